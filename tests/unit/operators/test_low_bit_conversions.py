"""Casting and quantizing to and from the low-bit types, against values worked out from the spec."""

import tracemalloc
from math import inf, nan

import numpy as np
import pytest

from ovcheck.ir.node import Node
from ovcheck.ir.schemas import onnx_type
from ovcheck.judge.verdict import FIRST_FAULT, judge
from ovcheck.numerics import dtypes, slices
from ovcheck.numerics.dtypes import E4M3FN, E4M3FNUZ, E5M2, E5M2FNUZ, INT4, UINT4, UINT8
from ovcheck.operators.validity import Invalid
from ovcheck.plan.scan import choose_operators, scan_variants
from ovcheck.reference.node import node_truths

GATHER = "com.microsoft.GatherBlockQuantized"


def truth_of(op, *tensors, opset=21, **attributes):
    names = [f"input{i}" for i in range(len(tensors))]
    node = Node.make(op, 1 if "." in op else opset, names, ["y"], attributes)
    stacks = {name: np.asarray(tensor)[None] for name, tensor in zip(names, tensors, strict=True)}
    return node_truths(node, stacks)["y"].take(0)


def passing(truth, *candidates):
    """Those that a truth of one element accepts."""
    return [item for item in candidates if judge(np.array([item], truth.dtype), truth)[0] < FIRST_FAULT]


@pytest.mark.parametrize(
    ("dtype", "opset", "saturate", "x", "y"),
    [
        (E4M3FN, 19, 1, [inf, -inf, nan, 465, -1e9, 1.0625, 1.1875], [448, -448, nan, 448, -448, 1, 1.25]),
        (E4M3FN, 19, 0, [inf, 464, 465, -465, 2**-10, 3 * 2**-10], [nan, 448, nan, nan, 0, 2**-8]),
        (E4M3FNUZ, 23, 1, [inf, -inf, 1e9, -248], [nan, nan, 240, -240]),
        (E4M3FNUZ, 24, 1, [inf, -inf, nan], [240, -240, nan]),
        (E4M3FNUZ, 24, 0, [inf, 247, 248], [nan, 240, nan]),
        (E5M2, 19, 1, [inf, -inf, 61440], [57344, -57344, 57344]),
        (E5M2, 19, 0, [inf, 61439, 61440, -61440], [inf, 57344, inf, -inf]),
        (E5M2FNUZ, 23, 1, [inf, 61440], [nan, 57344]),
        (E5M2FNUZ, 24, 0, [-inf, 61439, 61440], [nan, 57344, nan]),
    ],
)
def test_the_tables_of_float8(dtype, opset, saturate, x, y):
    x, zero, rules = np.float32(x), np.zeros((), dtype), {"opset": opset, "saturate": saturate}
    for truth in (
        truth_of("Cast", x, to=onnx_type(dtype), **rules),
        truth_of("CastLike", x, zero, **rules),
        truth_of("QuantizeLinear", x / 4, np.float32(0.25), zero, **rules),
    ):
        assert not np.any(truth.undefined)
        assert not truth.allowance().any()
        np.testing.assert_array_equal(truth.rounded().astype(float), y)


def test_a_float8_is_neither_flushed_nor_excused_near_overflow():
    assert passing(truth_of("Cast", np.float32([2**-9]), to=17), 0, 2**-9, 2**-8) == [2**-9]
    assert passing(truth_of("Cast", np.float32([60000]), to=19, saturate=0), 57344, inf, nan) == [57344]


@pytest.mark.parametrize(("steps", "accepted"), [(1.0625, [1, 1.125]), (1.06, [1]), (1.001, [1])])
def test_only_a_tie_that_the_division_hides_lets_either_float8_pass(steps, accepted):
    scale = np.float32(0.1)
    truth = truth_of("QuantizeLinear", np.float32([steps]) * scale, scale, np.zeros((), E4M3FN))
    assert passing(truth, 0.9375, 1, 1.125, 1.25) == accepted


def test_a_cast_to_four_bits_rounds_floats_and_wraps_integers():
    truth = truth_of("Cast", np.float32([1.75, -2.75, 2.5, -0.5, 7.4, 7.5, -9, nan]), to=22)
    assert truth.value[:5].tolist() == [2, -3, 2, 0, 7]
    assert truth.undefined.tolist() == [False] * 5 + [True] * 3
    assert truth_of("Cast", np.int32([8, 200, -9]), to=22).value.tolist() == [-8, -8, 7]
    assert truth_of("Cast", np.array([-1, 7], INT4), to=21).value.tolist() == [15, 7]


@pytest.mark.parametrize(
    ("scales", "attributes"), [((7,), {"axis": 1}), ((2, 7), {"axis": 0, "block_size": 5})]
)
def test_large_weights_are_dequantized_alike_in_slices(monkeypatch, scales, attributes):
    random = np.random.default_rng(0)
    inputs = random.integers(-8, 8, (9, 7)).astype(INT4), random.random(scales, np.float32)
    whole = truth_of("DequantizeLinear", *inputs, **attributes)
    monkeypatch.setattr(slices, "SLICE_ELEMENTS", 4)
    cut = truth_of("DequantizeLinear", *inputs, **attributes)
    assert (cut.value.tolist(), cut.allowance().tolist()) == (
        whole.value.tolist(),
        whole.allowance().tolist(),
    )


@pytest.mark.parametrize("dtype", [UINT8, np.dtype(np.int16), INT4, UINT4], ids=str)
@pytest.mark.parametrize(("shape", "attributes"), [((), {}), ((5,), {}), ((3,), {"axis": 0})])
def test_onnx_runtimes_own_pair_is_the_standard_one(dtype, shape, attributes):
    random = np.random.default_rng(0)
    x, scale = 9 * random.standard_normal((3, 5), np.float32), np.float32(random.uniform(0.1, 2, shape))
    zero = np.asarray(random.integers(0, 8, shape)).astype(dtype)
    for op in ("QuantizeLinear", "DequantizeLinear"):
        own, standard = (truth_of(name, x, scale, zero, **attributes) for name in (f"com.microsoft.{op}", op))
        np.testing.assert_array_equal(x := own.rounded(), standard.rounded(), strict=True)


def in_bytes(values, bits):
    """Each row on its own, from the low bits."""
    rows = [np.append(row, [0] * (-len(row) % (8 // bits))).reshape(-1, 8 // bits) for row in values]
    return np.array([row @ 2 ** np.arange(0, 8, bits) for row in rows], np.uint8)


@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits", "gather_axis", "quantize_axis"),
    [(UINT8, bits, 0, 1) for bits in (2, 4, 8)] + [(INT4, 4, 0, 1), (UINT4, 4, 0, 0), (INT4, 4, -1, 0)],
)
def test_a_quantized_table_is_dequantize_then_gather(dtype, bits, gather_axis, quantize_axis, zero_points):
    random, blocks = np.random.default_rng(0), (3, 44) if quantize_axis == 0 else (35, 3)
    data, zeros = (random.integers(0, 2**bits, shape) for shape in ((35, 44), blocks))
    if not zero_points:
        zeros[...] = 2 ** (bits - 1) * (dtype == UINT8)
    scales, indices = random.standard_normal(blocks, np.float32), np.array([[34, -1], [16, -20]])
    plain = data.astype(dtype), scales, zeros.astype(dtype)
    table = truth_of("DequantizeLinear", *plain, axis=quantize_axis, block_size=16).value
    data, zeros = (in_bytes(item, bits) if dtype == UINT8 else item.astype(dtype) for item in (data, zeros))
    settings = {"bits": bits, "block_size": 16, "gather_axis": gather_axis, "quantize_axis": quantize_axis}
    truth = truth_of(GATHER, data, indices, scales, *[zeros] * zero_points, **settings)
    np.testing.assert_array_equal(truth.value, truth_of("Gather", table, indices, axis=gather_axis).value)


@pytest.mark.parametrize(("dtype", "width"), [(INT4, 1024), (UINT8, 512)])
def test_only_the_wanted_rows_of_a_large_table_are_read(dtype, width):
    data = np.broadcast_to(np.array(7, dtype), (150_000, width))
    scales = np.broadcast_to(np.float32(2), (150_000, 8))
    truth_of(GATHER, data[:1], [0], scales[:1])  # the imports
    tracemalloc.start()
    truth = truth_of(GATHER, data, [0, 149_999], scales)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (truth.value.shape, truth.value[1, 0]) == ((2, 1024), 14 if dtype == INT4 else -2)
    assert peak < 2**20


def test_a_quantized_table_is_held_to_its_constraints():
    data, scales = np.zeros((2, 16), np.uint8), np.ones((2, 2), np.float32)
    assert truth_of(GATHER, data, [2], scales, block_size=16).wholly_undefined
    for attributes, words in (
        ({"block_size": 24}, "power of 2"),
        ({"block_size": 32}, "one for each block"),
        ({"block_size": 16, "gather_axis": 1}, "be 0 for uint8"),
    ):
        with pytest.raises(Invalid, match=words):
            truth_of(GATHER, data, [0], scales, **attributes)


def test_a_scan_tries_them_unasked_only_where_they_are_converted():
    names = {dtype.name for dtype in dtypes.LOW_BIT_TYPES}
    tried = {op for op in choose_operators([]) if names & {item.dtype for item in scan_variants(op, [], [])}}
    assert tried == {"Cast", "CastLike", "DequantizeLinear", "com.microsoft.DequantizeLinear", GATHER}
    assert [item.dtype for item in scan_variants("Transpose", [INT4], [21])] == ["int4"]
