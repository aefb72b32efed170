"""ONNX Runtime's quantized operators, against the unfused graphs that they replace."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from ovcheck.ir.node import Node
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, judge
from ovcheck.numerics import slices
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import Invalid
from ovcheck.reference.node import node_truths

f32, u8, i8 = np.float32, np.uint8, np.int8
BYTES = pytest.mark.parametrize("dtype", [u8, i8])


def truth_of(op, *inputs, **attributes):
    names = ["" if item is None else f"x{at}" for at, item in enumerate(inputs)]
    node = Node.make(f"com.microsoft.{op}", 1, names, ["y"], attributes)
    stacks = {name: np.asarray(item)[None] for name, item in zip(names, inputs, strict=True) if name}
    return node_truths(node, stacks)["y"].take(0)


def onnx_op(op, *inputs, **attributes):
    """One node of an unfused graph, by onnx.reference."""
    feeds = {f"x{at}": np.asarray(item) for at, item in enumerate(inputs)}
    outputs = ["y", "scale", "zero"][: 3 if op == "DynamicQuantizeLinear" else 1]
    results = ReferenceEvaluator(helper.make_node(op, list(feeds), outputs, **attributes)).run(None, feeds)
    return results if len(results) > 1 else results[0]


def passes(got, truth):
    assert truth.fits(got)
    return bool((judge(got, truth) == Verdict.OK).all())


def caught(got, truth):
    """The share of the elements that are findings."""
    return (judge(got, truth) >= FIRST_FAULT).mean()


def any_bytes(random, dtype, *shape):
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, dtype)


def grid(dtype, scale, steps):
    return f32(scale), dtype(np.iinfo(dtype).min + steps)


def packed(values, bits):
    stream = np.unpackbits(values[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(stream.reshape(*values.shape[:-1], -1), axis=-1, bitorder="little")


class Layer:
    def __init__(self, terms, columns=24, rows=5, bits=4, block=32, dtype=f32):
        random, blocks = np.random.default_rng(terms + bits), -(-terms // block)
        self.attributes = {"K": terms, "N": columns, "bits": bits, "block_size": block}
        self.a = random.normal(size=(rows, terms)).astype(dtype)
        self.weights = random.integers(0, 2**bits, (columns, blocks, block), u8)
        self.scales = (random.uniform(0.5, 2, (columns, blocks)) / 2**bits).astype(dtype)
        self.zeros = random.integers(2**bits // 4, 2**bits * 3 // 4 + 1, (columns, blocks), u8)
        self.bias = random.normal(size=columns).astype(dtype)

    def truth(self, groups=None, accuracy_level=0, **changes):
        bits = self.attributes["bits"]
        given = {"a": self.a, "weights": packed(self.weights, bits), "scales": self.scales}
        given |= {"zeros": packed(self.zeros, bits), **changes}
        inputs = (*given.values(), groups, self.bias)
        return truth_of("MatMulNBits", *inputs, **self.attributes, accuracy_level=accuracy_level)

    def unfused(self, **changes):
        own = {**vars(self), **changes}
        flat, block = own["weights"].reshape(len(self.weights), -1), self.attributes["block_size"]
        weights = onnx_op("DequantizeLinear", flat, own["scales"], own["zeros"], axis=1, block_size=block)
        product = onnx_op("MatMul", own["a"].astype(f32), weights[:, : self.a.shape[-1]].T.astype(f32))
        return onnx_op("Add", product, self.bias.astype(f32)).astype(self.a.dtype)


@pytest.mark.parametrize("dtype", [f32, np.float16])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("terms", "block"), [(5, 16), (96, 32), (301, 128), (1024, 512)])
def test_matmul_nbits_is_dequantize_and_matmul(terms, block, bits, dtype):
    layer = Layer(terms, bits=bits, block=block, dtype=dtype)
    right = layer.unfused()
    assert passes(right, layer.truth())
    assert passes(right, layer.truth(zeros=layer.zeros.astype(dtype)))
    assert passes(right, layer.truth(scales=layer.scales.ravel(), zeros=packed(layer.zeros, bits).ravel()))
    assert passes(layer.unfused(zeros=np.full_like(layer.zeros, 2 ** (bits - 1))), layer.truth(zeros=None))


def test_g_idx_gives_each_row_of_weights_its_block():
    layer = Layer(96)
    order = np.random.default_rng(0).permutation(96)
    weights = layer.weights.reshape(24, 96)[:, order].reshape(layer.weights.shape)
    shuffled = layer.truth((order // 32).astype(np.int32), a=layer.a[:, order], weights=packed(weights, 4))
    assert passes(layer.unfused(), shuffled)
    assert "the group 3 is outside [0, 2]" in layer.truth(np.full(96, 3, np.int32)).why_undefined[0]


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("terms", [64, 4096])
def test_a_fault_in_one_block_is_caught(terms, level):
    """At level 4, one step in one of 128 zero points is as small as the rounding, so few rows show it."""
    layer = Layer(terms, rows=32)
    truth, zeros, scales, weights = (
        layer.truth(accuracy_level=level),
        *map(np.copy, (layer.zeros, layer.scales, layer.weights)),
    )
    zeros[:, 1] += 1
    scales[:, 1] = scales[:, 0]
    weights[:, 1] = weights[:, 1].reshape(24, -1, 2)[..., ::-1].reshape(24, -1)
    for fault in ({"zeros": zeros}, {"scales": scales}, {"weights": weights}):
        assert caught(layer.unfused(**fault), truth) > (0.01 if level else 0.9), fault.keys()


def in_int8(a, block, rounding=np.rint):
    blocks = a.reshape(len(a), -1, block)
    step = np.abs(blocks).max(axis=2, keepdims=True) / 127
    return (rounding(blocks / step) * step).reshape(a.shape)


@pytest.mark.parametrize("terms", [32, 2048])
def test_only_its_accuracy_level_permits_a_rounding_of_a(terms):
    layer = Layer(terms, rows=40)
    roundings = {
        2: layer.a.astype(np.float16),
        3: layer.a.astype(ml_dtypes.bfloat16),
        4: in_int8(layer.a, 32),
    }
    truths = [layer.truth(accuracy_level=level) for level in range(5)]
    assert all(passes(layer.unfused(), truth) for truth in truths)
    for level, a in roundings.items():
        got = layer.unfused(a=a)
        assert all(passes(got, truth) for truth in truths[level:])
        assert all(caught(got, truth) for truth in truths[: min(level, 3)])
    assert passes(layer.unfused(a=in_int8(layer.a, 16)), truths[4])
    assert np.linalg.norm(truths[4].allowance()) < 0.05 * np.linalg.norm(truths[4].value)


@pytest.mark.parametrize("values", [[0.4], [0.5, 1.5]], ids=["equal", "ties"])
def test_values_of_a_may_all_round_one_way(values):
    layer = Layer(4096, rows=1)
    layer.a[:], layer.weights[:] = np.resize(values, 4096), 15
    layer.a[:, ::32] = 127
    got = layer.unfused(a=in_int8(layer.a, 32, lambda steps: np.floor(steps + 0.5)))
    assert passes(got, layer.truth(accuracy_level=4))


def test_weights_are_dequantized_in_slices(monkeypatch):
    layer = Layer(512, columns=1024, rows=2)
    inputs = layer.a, packed(layer.weights, 4), layer.scales
    whole = truth_of("MatMulNBits", *inputs, **layer.attributes, accuracy_level=4)
    monkeypatch.setattr(slices, "SLICE_ELEMENTS", 2**13)
    tracemalloc.start()
    sliced = truth_of("MatMulNBits", *inputs, **layer.attributes, accuracy_level=4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * layer.weights.size
    np.testing.assert_allclose([sliced.value, sliced.allowance()], [whole.value, whole.allowance()], 1e-9)


def test_bits_that_straddle_bytes_have_no_reference():
    with pytest.raises(NoReference, match="how 3 bits are packed"):
        Layer(32, bits=3).truth()


@BYTES
@pytest.mark.parametrize("terms", [17, 2048])
def test_products_to_float_are_matmul_integer_and_mul(terms, dtype):
    random = np.random.default_rng(terms)
    a, b = random.normal(size=(2, 3, terms)).astype(f32), any_bytes(random, dtype, terms, 9)
    b_scale, bias = random.uniform(0.005, 0.02, (2, 9)).astype(f32)
    b_zero = grid(dtype, 1, 120)[1] + random.integers(0, 5, 9, dtype)
    q, a_scale, a_zero = onnx_op("DynamicQuantizeLinear", a)

    def unfused(a_zero, b_zero):
        return onnx_op("MatMulInteger", q, b, a_zero, b_zero).astype(f32) * (a_scale * b_scale) + bias

    for truth in (
        truth_of("DynamicQuantizeMatMul", a, b, b_scale, b_zero, bias),
        truth_of("MatMulIntegerToFloat", q, b, a_scale, b_scale, a_zero, b_zero, bias),
        truth_of("MatMulIntegerToFloat", q, b, b_scale, a_scale, a_zero, b_zero, bias),
    ):
        assert passes(unfused(a_zero, b_zero), truth)
        assert caught(unfused(a_zero + u8(1), b_zero), truth) > 0.7
        assert caught(unfused(a_zero, b_zero + dtype(1)), truth) > 0.7


def test_a_tie_in_dynamic_quantization_excuses_only_its_own_step():
    b = np.eye(4, dtype=i8)
    truth = truth_of("DynamicQuantizeMatMul", f32([[0, 25.5, 0.25, 0.7]]), b, f32(1))
    assert passes(f32([[0, 25.5, 0.2, 0.7]]), truth)
    assert passes(f32([[0, 25.5, 0.3, 0.7]]), truth)
    assert caught(f32([[0, 25.5, 0.2, 0.8]]), truth) == 0.25
    # The zero point is 127.5, and either neighbour moves only the ends.
    truth = truth_of("DynamicQuantizeMatMul", f32([[-12.75, 12.75, 0.2, 0.7]]), b, f32(1))
    assert passes(f32([[-12.7, 12.8, 0.2, 0.7]]), truth)
    assert passes(f32([[-12.8, 12.7, 0.2, 0.7]]), truth)
    assert caught(f32([[-12.8, 12.7, 0.3, 0.6]]), truth) == 0.5


@pytest.mark.parametrize(("left", "right"), [((300,), (300, 4)), ((3, 300), (300,)), ((2, 3, 300), (300, 4))])
def test_the_order_of_a_long_scaled_sum_can_be_simulated(left, right):
    a, b = np.full(left, 3, u8), np.full(right, 5, u8)
    shape = (a @ b).shape
    scales = np.arange(1, 1 + np.prod(shape), dtype=f32).reshape(shape) / 7
    truth = truth_of("MatMulIntegerToFloat", a, b, f32(1), scales)
    in_order = truth.drift.results(np.ones(shape, bool), np.ones(shape), 1)
    terms = np.repeat(15 * scales[..., None].astype(float), 300, axis=-1).astype(f32)
    np.testing.assert_allclose(in_order, terms.cumsum(axis=-1, dtype=f32)[..., -1], 2e-7)


def assert_is_quantized(floats, y, truth):
    """And that two steps off is always caught, and one step nearly always."""
    right = onnx_op("QuantizeLinear", floats, *y)
    assert passes(right, truth)
    assert len(np.unique(right)) > 5
    inward = np.where(right > np.iinfo(right.dtype).max - 2, -1, 1)
    assert caught((right + 2 * inward).astype(right.dtype), truth) == 1
    assert caught((right + inward).astype(right.dtype), truth) > 0.9


@BYTES
@pytest.mark.parametrize("attributes", [{}, {"transA": 1, "alpha": 0.5}, {"transB": 1}], ids=str)
def test_qgemm_is_gemm_between_quantize_pairs(attributes, dtype):
    random = np.random.default_rng(0)
    a, b = any_bytes(random, dtype, 20, 20), any_bytes(random, i8, 20, 20)
    x, y = grid(dtype, 0.02, 120), grid(dtype, 0.21, 131)
    w = random.uniform(0.005, 0.02, 20).astype(f32), random.integers(-9, 9, 20, i8)
    c = random.integers(-9000, 9000, 20, np.int32)
    weights = onnx_op("DequantizeLinear", b, *w, axis=0 if attributes.get("transB") else 1)
    bias = c.astype(f32) * f32(attributes.get("alpha", 1)) * x[0] * w[0]
    floats = onnx_op("Gemm", onnx_op("DequantizeLinear", a, *x), weights, bias, **attributes)
    assert passes(floats, truth_of("QGemm", a, *x, b, *w, c, **attributes))
    assert_is_quantized(floats, y, truth_of("QGemm", a, *x, b, *w, c, *y, **attributes))
    assert truth_of("QGemm", a, *x, b, *w, c, y[0], **attributes).wholly_undefined


@BYTES
@pytest.mark.parametrize("op", ["Add", "Mul", "Concat"])
def test_a_qlinear_operator_of_two_tensors(op, dtype):
    random = np.random.default_rng(0)
    a, b = any_bytes(random, dtype, 9, 35), any_bytes(random, dtype, 1, 35)
    first, second, y = grid(dtype, 0.0517, 120), grid(dtype, 0.0313, 101), grid(dtype, 0.0731, 133)
    operands = onnx_op("DequantizeLinear", a, *first), onnx_op("DequantizeLinear", b, *second)
    attributes = {"axis": 0} if op == "Concat" else {}
    inputs = (*y, a, *first, b, *second) if op == "Concat" else (a, *first, b, *second, *y)
    truth = truth_of(f"QLinear{op}", *inputs, **attributes)
    assert_is_quantized(onnx_op(op, *operands, **attributes), y, truth)


@BYTES
@pytest.mark.parametrize(
    ("op", "attributes", "y_scale"),
    [
        ("Sigmoid", {}, 1 / 256),
        ("LeakyRelu", {"alpha": 0.2}, 0.0431),
        ("Softmax", {"axis": 1}, 1 / 256),
        ("AveragePool", {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1]}, 0.0233),
        ("AveragePool", {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "count_include_pad": 1}, 0.0233),
        ("AveragePool", {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}, 0.0233),
        ("GlobalAveragePool", {}, 0.0133),
    ],
)
def test_a_qlinear_operator_of_one_tensor(op, attributes, y_scale, dtype):
    x, own = any_bytes(np.random.default_rng(0), dtype, 3, 9, 6, 7), grid(dtype, 0.0517, 120)
    y = grid(dtype, y_scale, 0 if op[0] == "S" else 133)
    floats = onnx_op(op, onnx_op("DequantizeLinear", x, *own), **attributes)
    attributes = {**attributes, "opset": 13} if op == "Softmax" else attributes
    assert_is_quantized(floats, y, truth_of(f"QLinear{op}", x, *own, *y, **attributes))
    if op.endswith("Pool"):
        truth = truth_of(f"QLinear{op}", np.moveaxis(x, 1, -1), *own, *y, **attributes, channels_last=1)
        assert_is_quantized(np.moveaxis(floats, 1, -1), y, truth)
    if op == "Softmax":
        rows = onnx_op(op, onnx_op("DequantizeLinear", x, *own).reshape(3, 9, -1)).reshape(x.shape)
        assert_is_quantized(rows, y, truth_of("QLinearSoftmax", x, *own, *y, axis=2, opset=11))


def test_a_large_sum_of_two_tensors_is_the_same_in_slices(monkeypatch):
    random, own = np.random.default_rng(0), grid(u8, 0.05, 120)
    inputs = any_bytes(random, u8, 9, 35), *own, any_bytes(random, u8, 35), *own, *grid(u8, 0.1, 3)
    whole = truth_of("QLinearAdd", *inputs)
    monkeypatch.setattr(slices, "SLICE_ELEMENTS", 64)
    sliced = truth_of("QLinearAdd", *inputs)
    np.testing.assert_array_equal([sliced.value, sliced.slack], [whole.value, whole.slack])


def test_a_wrong_layout_says_what_is_wanted():
    with pytest.raises(Invalid, match=r"scales needs the shape \[24, 3\], or \[72\], as \[N, blocks\]"):
        Layer(96).truth(scales=np.ones((3, 24), f32))
    with pytest.raises(Invalid, match="Each tensor needs its scale and its zero point"):
        truth_of("QLinearConcat", f32(1), u8(0), u8([1]), f32(1), axis=0)
