"""The operators that quantizers and exporters write for ONNX Runtime, against kernels and unfused graphs."""

import numpy as np
import pytest

from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.judge.verdict import FIRST_FAULT, judge
from ovcheck.operators import registry
from ovcheck.operators.operator import NoReference
from ovcheck.operators.signature import Signature
from ovcheck.operators.validity import Invalid
from ovcheck.plan.points import single_block
from ovcheck.plan.probes import Overrides, probe_context, probe_experiment
from ovcheck.reference.node import node_truths
from ovcheck.render.terminal.operators import detail

f32, u8, i8 = np.float32, np.uint8, np.int8


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(f32)


def block_of(op, tensors, outputs=1, **attributes):
    op = f"com.microsoft.{op}"
    names = [formal.name if formal.name in tensors else "" for formal in Signature(op, 1).formals]
    node = Node.make(op, 1, names, [f"out{at}" for at in range(outputs)], attributes)
    return single_block(node, {name: np.asarray(item) for name, item in tensors.items()}, frozenset())


def probe_blocks(op, dtype):
    signature, dtype = Signature(f"com.microsoft.{op}", 1), np.dtype(dtype)
    for probe in registry.operator(signature.op).probes(probe_context(signature, dtype)):
        yield probe.hazard, probe_experiment(probe, signature, dtype, Overrides()).points.first_block()


def probed(op, dtype, hazard):
    """The tensors and attributes of one probe."""
    block = next(block for name, block in probe_blocks(op, dtype) if name == hazard)
    return dict(block.tensors), dict(block.subject.attributes)


def truths_of(block):
    return [truth.take(0) for truth in node_truths(block.subject, block.stacks).values()]


def truth_of(op, tensors, **attributes):
    return truths_of(block_of(op, tensors, **attributes))[0]


def caught(got, truth):
    """The share of the elements that are findings."""
    assert truth.fits(got)
    return (judge(got, truth) >= FIRST_FAULT).mean()


def spoiled(got, share):
    """Floats that are off by that share, or integers that are off by one."""
    return got * got.dtype.type(1 + share) if got.dtype.kind == "f" else got ^ 1


# The probes that some release's kernel refuses or gets wrong.
UNSOUND = ("do_rotary", "transB=0", "swiglu_fusion=2", "fc3", "tiny-scale", "int8-input")
UNSOUND_IN_QMOE = ("bits=4", "block_size", "activation_type", "normalize_routing_weights=0")


@pytest.mark.parametrize(
    ("op", "dtype", "error"),
    [
        ("QAttention", i8, 2e-3),
        ("QAttention", u8, 2e-3),
        ("QEmbedLayerNormalization", i8, 1e-3),
        ("QEmbedLayerNormalization", u8, 1e-3),
        ("MatMulBnb4", f32, 1e-3),
        ("MoE", f32, 2e-3),
        ("QMoE", f32, 2e-3),
        ("DynamicQuantizeLSTM", i8, 0.1),
        ("DynamicQuantizeLSTM", u8, 0.1),
        ("QLinearWhere", i8, None),
        ("QLinearConv", u8, None),
        ("NhwcMaxPool", i8, None),
    ],
)
def test_the_kernel_passes_each_probe_and_a_small_error_does_not(cpu_runner, op, dtype, error):
    unsound = UNSOUND + UNSOUND_IN_QMOE if op == "QMoE" else UNSOUND
    for hazard, block in probe_blocks(op, dtype):
        if any(word in hazard for word in unsound):
            continue
        results = Trial.on(cpu_runner).run(block).outputs_at(0)
        truths = truths_of(block)
        for got, truth in zip(results, truths, strict=True):
            assert not got.size or caught(got, truth) == 0, hazard
        assert not results[0].size or caught(spoiled(results[0], error), truths[0]) > 0.4, hazard


def test_an_lstms_first_step_has_no_state_to_quantize_and_so_a_tight_budget(cpu_runner):
    tensors, attributes = probed("DynamicQuantizeLSTM", i8, "ordinary")
    block = block_of("DynamicQuantizeLSTM", tensors, **attributes)
    (got,) = Trial.on(cpu_runner).run(block).outputs_at(0)
    assert caught(spoiled(got[0], 1e-3), truths_of(block)[0].take(0)) > 0.6


@pytest.mark.parametrize("seed", range(6))
def test_a_long_quantized_lstm_gives_no_alarm(cpu_runner, seed):
    random = np.random.default_rng(seed)
    hidden, batch = random.choice([1, 2, 5, 24]), random.integers(1, 5)
    tensors = {"X": random.integers(-2, 3, (40, batch, 6)).astype(f32) / 2}  # many are ties when quantized
    for name, rows in (("W", 6), ("R", hidden)):
        tensors[name] = random.integers(-64, 64, (1, rows, 4 * hidden), i8)
        tensors |= {f"{name}_scale": f32([0.03 / rows**0.5]), f"{name}_zero_point": i8([0])}
    block = block_of("DynamicQuantizeLSTM", tensors, 3, hidden_size=int(hidden))
    results = Trial.on(cpu_runner).run(block).outputs_at(0)
    assert [caught(*pair) for pair in zip(results, truths_of(block), strict=True)] == [0, 0, 0]


@pytest.mark.parametrize(("hazard", "other"), [("do_rotary=1", 0), ("int8-input", 1)])
def test_quantized_attention_is_attention_on_dequantized_tensors(hazard, other):
    tensors, attributes = probed("QAttention", u8, hazard)
    x, weights = (
        (tensors[name].astype(f32) - tensors[f"{name}_zero_point"]) * tensors[f"{name}_scale"]
        for name in ("input", "weight")
    )
    unfused = truth_of("Attention", {"input": x, "weights": weights, "bias": tensors["bias"]}, **attributes)
    truth = truth_of("QAttention", tensors, **attributes)
    assert caught(unfused.rounded(), truth) == 0
    assert caught(truth_of("QAttention", tensors, **attributes | {"do_rotary": other}).rounded(), truth) > 0.9


def test_bnb4_without_transposing_multiplies_by_the_weights_as_they_are_stored():
    tensors, attributes = probed("MatMulBnb4", f32, "partial-block")
    stored = truth_of("MatMulBnb4", tensors | {"A": np.eye(41, dtype=f32)}, **attributes).value.T
    a = normal(3, 5)
    truth = truth_of("MatMulBnb4", tensors | {"A": a}, **attributes, transB=0)
    np.testing.assert_allclose(truth.value, a @ stored, atol=1e-12)


def test_each_layout_of_swiglu_gives_the_same():
    tensors, attributes = probed("MoE", f32, "swiglu_limit,bias")
    wanted = truth_of("MoE", tensors, **attributes).value
    joined, apart = dict(tensors), dict(tensors)
    for name in ("experts_weights", "experts_bias"):
        gate, linear = tensors[f"fc1_{name}"][:, ::2], tensors[f"fc1_{name}"][:, 1::2]
        joined[f"fc1_{name}"] = np.concatenate([gate, linear], axis=1)
        apart |= {f"fc1_{name}": gate, f"fc3_{name}": linear}
    for given, fusion in ((joined, 2), (apart, 0)):
        np.testing.assert_allclose(
            truth_of("MoE", given, **attributes | {"swiglu_fusion": fusion}).value, wanted
        )
    plain = {"k": 2, "swiglu_fusion": 0}
    gated = [truth_of("MoE", apart, **plain, activation_type=name).value for name in ("silu", "swiglu")]
    np.testing.assert_allclose(*gated)


@pytest.mark.parametrize("hazard", ["zero-points", "block_size=16,bias,zero-points", "bias"])
def test_four_bit_experts_are_experts_with_dequantized_weights(hazard):
    tensors, attributes = probed("QMoE", f32, f"expert_weight_bits=4,{hazard}")

    def halves(pairs):
        return np.stack([pairs % 16, pairs // 16], axis=-1).reshape(*pairs.shape[:-1], -1).astype(f32)

    floats = {name: item for name, item in tensors.items() if "scales" not in name and "zero" not in name}
    for layer in ("fc1", "fc2"):
        steps, scales = halves(tensors[f"{layer}_experts_weights"]), tensors[f"{layer}_scales"]
        zeros = halves(tensors[f"{layer}_zero_points"])[..., None] if "zero" in hazard else 8
        blocks = (steps.reshape(*scales.shape, -1) - zeros) * scales[..., None]
        floats[f"{layer}_experts_weights"] = blocks.reshape(steps.shape)
    settings = {name: item for name, item in attributes.items() if "bits" not in name and "block" not in name}
    assert caught(truth_of("MoE", floats, **settings).rounded(), truth_of("QMoE", tensors, **attributes)) == 0


def test_a_token_whose_experts_tie_or_that_holds_nan_is_not_judged():
    tensors, attributes = probed("MoE", f32, "ordinary")
    tensors["router_probs"] = f32([[2, 1, 1], [1, 1, 0], [3, 2, 1], [np.nan, 2, 1], [0, 1e-9, 3]])
    tensors["input"] = np.where(np.arange(5)[:, None] == 2, np.nan, tensors["input"])
    assert truth_of("MoE", tensors, **attributes).undefined.all(axis=1).tolist() == [1, 0, 1, 1, 1]
    with pytest.raises(NoReference, match="use_sparse_mixer"):
        truth_of("MoE", tensors, **attributes, use_sparse_mixer=1)


def test_a_quantized_mean_is_the_mean_on_another_grid():
    grids = {"data_scale": f32(0.5), "data_zero_point": u8(10), "reduced_scale": f32(0.25)}
    truth = truth_of("QLinearReduceMean", {"data": u8([[10, 13], [20, 40]]), **grids}, axes=[1], keepdims=0)
    assert truth.value.tolist() == [3, 40]


@pytest.mark.parametrize(
    ("op", "tensors", "attributes"),
    [
        ("Range", {"start": f32(1), "limit": f32(4.5)}, {}),
        ("Range", {"start": np.int32([9]), "limit": np.int32([2]), "delta": np.int32([-3])}, {}),
        ("ExpandDims", {"X": normal(2, 3), "axis": np.int32(-1)}, {}),
        ("GatherND", {"data": normal(3, 4), "indices": np.int32([[2], [0]])}, {}),
        ("Pad", {"data": normal(2, 3), "pads": np.int64([[0, 2, 1, 0]]), "value": f32([7])}, {}),
        ("Pad", {"data": normal(2, 3), "pads": np.int64([0, 2, 1, 0])}, {"mode": "edge"}),
        ("GridSample", {"X": normal(1, 2, 4, 5), "Grid": normal(1, 3, 3, 2) / 3}, {}),
        ("GridSample", {"X": normal(1, 2, 4, 5), "Grid": normal(1, 3, 3, 2) / 3}, {"mode": "bicubic"}),
        (
            "ConvTransposeWithDynamicPads",
            {
                "X": normal(1, 2, 3, 3),
                "W": normal(2, 3, 3, 3),
                "Pads": np.int64([1, 0, 0, 1]),
                "B": normal(3),
            },
            {"strides": [2, 2]},
        ),
        ("CDist", {"A": normal(4, 7), "B": normal(3, 7)}, {"metric": "sqeuclidean"}),
        ("CDist", {"A": normal(4, 7), "B": normal(4, 7)}, {"metric": "euclidean"}),
    ],
)
def test_an_exporters_operator_is_judged(cpu_runner, op, tensors, attributes):
    block = block_of(op, tensors, **attributes)
    (got,) = Trial.on(cpu_runner).run(block).outputs_at(0)
    (truth,) = truths_of(block)
    assert caught(got, truth) == 0
    assert caught(spoiled(got, 1e-3), truth) > 0.6


@pytest.mark.parametrize(
    ("op", "dtype", "changes", "message"),
    [
        ("QAttention", u8, {"weight_scale": normal(5)}, "weight_scale needs 24 values"),
        ("QEmbedLayerNormalization", u8, {"gamma_scale": normal(2)}, "gamma_scale needs a single value"),
        ("DynamicQuantizeLSTM", i8, {"W": np.zeros((1, 20, 7), i8)}, r"W needs the shape \[1, 7, 20\]"),
        (
            "DynamicQuantizeLSTM",
            i8,
            {"B": normal(1, 3)},
            r"DynamicQuantizeLSTM's B needs the shape \[1, 40\]",
        ),
        ("MatMulBnb4", f32, {"absmax": normal(3)}, "absmax needs 10 values"),
        ("QMoE", f32, {"fc2_scales": normal(3, 12)}, r"fc2_scales needs the shape \[3, 8\]"),
        ("MoE", f32, {"router_probs": normal(5, 1)}, "k must be from 1 to the 1 experts"),
    ],
)
def test_a_wrong_shape_is_named(op, dtype, changes, message):
    tensors, attributes = probed(op, dtype, "ordinary")
    with pytest.raises(Invalid, match=message):
        truth_of(op, tensors | changes, **attributes)


def test_an_operators_description_says_what_only_the_source_defines():
    def labels(op):
        return [line.label.strip() for line in detail(f"com.microsoft.{op}")]

    assert "from source" in labels("MatMulBnb4")
    assert "from source" not in labels("QLinearWhere")
