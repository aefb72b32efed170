"""A tensor that is judged in slices gets the same results as one that is judged whole."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ovcheck.ir.node import Node
from ovcheck.judge.verdict import Verdict, judge
from ovcheck.numerics import dtypes, slices
from ovcheck.numerics.sources import Seeded
from ovcheck.operators.math import in_order
from ovcheck.reference.node import node_truths
from ovcheck.runtimes.worker import repeats, wire

FIELDS = ("value", "ulps", "scale", "floor", "slack", "undefined", "excused", "nan_excused", "step")


def whole_and_sliced(compute, size):
    whole = compute()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slices, "SLICE_ELEMENTS", size)
        return whole, compute()


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def with_last(tensor, value):
    tensor.flat[-1] = value
    return tensor


def truths_of(op, inputs, attributes, outputs=1, opset=23):
    names = [f"in{position}" if tensor is not None else "" for position, tensor in enumerate(inputs)]
    node = Node.make(op, opset, names, [f"out{position}" for position in range(outputs)], attributes)
    return node_truths(node, {name: item[None] for name, item in zip(names, inputs, strict=True) if name})


@given(arrays(np.int8, array_shapes(min_dims=1, max_dims=4), elements=st.integers(0, 3)), st.integers(1, 30))
def test_the_highest_scores_are_found_in_slices(scores, size):
    for most in (1, 4):
        found = whole_and_sliced(lambda: slices.highest(scores.shape, scores.__getitem__, most), size)  # noqa: B023
        right = np.argsort(-scores.reshape(len(scores), -1), axis=1, kind="stable")[:, :most]
        assert found[0].tolist() == found[1].tolist() == right.tolist()


@pytest.mark.parametrize("dtype", [dtypes.FLOAT16, dtypes.FLOAT32, dtypes.INT64])
@pytest.mark.parametrize("is_normal", [False, True])
def test_random_streams_do_not_depend_on_the_slices(is_normal, dtype):
    source = Seeded(is_normal, (1, 90), 4, 7, 1, (5, 11), dtype)
    for indices in ([2], [3], [0, 1, 3]):
        whole, sliced = whole_and_sliced(lambda: source.take(np.array(indices)), 7)  # noqa: B023
        assert whole.tobytes() == sliced.tobytes()


QKV = [normal(2, 4, 5, 3), normal(2, 2, 170, 3), normal(2, 2, 170, 2)]
PAST = [normal(2, 1, 170, 3), normal(2, 1, 170, 2)]
MASK, LENGTHS = normal(2, 1, 5, 170) > -1, np.array([170, 165])
CALLS = [
    ("Softplus", [with_last(normal(3, 301), np.inf)], {}),
    ("Pow", [normal(30, 1), normal(17)], {}),
    ("Div", [np.arange(500), with_last(np.arange(1, 501), 0)], {}),
    ("Sum", [normal(3, 200, dtype=np.float16), normal(200, dtype=np.float16)], {}),
    ("Clip", [normal(500), np.float32(0), np.float32(1)], {}),
    ("PRelu", [normal(4, 5, 30), normal(5, 1)], {}),
    ("CastLike", [normal(500), normal(3, dtype=np.float16)], {}),
    ("Softmax", [with_last(normal(3, 3, 170), np.inf)], {}),
    ("Softmax", [normal(2, 170, 5)], {"axis": 1}),
    ("LogSoftmax", [normal(5, 17, 10)], {"axis": 1}, 1, 11),
    ("LayerNormalization", [normal(5, 170), normal(170), normal(5, 1)], {}, 3),
    ("RMSNormalization", [normal(5, 2, 90, dtype=np.float64), normal(90, dtype=np.float64)], {"axis": 1}),
    ("LpNormalization", [normal(170, 5)], {"axis": 0}),
    ("ReduceSum", [normal(5, 170, 2), np.array([1])], {"keepdims": 0}),
    ("ReduceLogSumExp", [normal(3, 3, 170), np.array([-1])], {}),
    ("MatMul", [normal(2, 1, 25, 170), normal(2, 170, 23)], {}),
    ("Gemm", [normal(170, 25), normal(23, 170), normal(23)], {"transA": 1, "transB": 1}),
    ("Conv", [normal(2, 20, 9, 9), normal(11, 20, 3, 3), normal(11)], {}),
    ("Conv", [normal(3, 4, 9, 9), with_last(normal(4, 2, 3, 3), np.inf)], {"group": 2, "pads": [1] * 4}),
    ("AveragePool", [normal(2, 3, 15, 15)], {"kernel_shape": [13, 13]}),
    ("MaxPool", [normal(2, 3, 15, 15)], {"kernel_shape": [2, 2]}, 2),
    ("InstanceNormalization", [normal(2, 3, 170), normal(3), normal(3)], {}),
    ("GroupNormalization", [normal(3, 4, 90), normal(4), normal(4)], {"num_groups": 2}),
    ("QuantizeLinear", [normal(500), np.float32(0.1)], {}),
    ("Attention", QKV, {"is_causal": 1, "qk_matmul_output_mode": 3}, 4),
    ("Attention", [*QKV, MASK, None, None, LENGTHS], {"is_causal": 1}, 1, 24),
    ("Attention", [normal(2, 5, 6), normal(2, 1, 3), normal(2, 1, 2), normal(5, 171), *PAST],
     {"q_num_heads": 2, "kv_num_heads": 1, "is_causal": 1}, 3),
]  # fmt: skip


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_truths_do_not_depend_on_the_slices(call, monkeypatch):
    monkeypatch.setattr(in_order, "_MOST_TERMS", 2000)  # so that only some sums are simulated
    whole, sliced = whole_and_sliced(lambda: truths_of(*call), 400)
    for one, other in zip(whole.values(), sliced.values(), strict=True):
        assert (one.value.shape, one.value.dtype) == (other.value.shape, other.value.dtype)
        assert (one.dtype, one.bounds, one.why_undefined) == (other.dtype, other.bounds, other.why_undefined)
        for name in FIELDS:
            # A library may add the terms of a smaller product in another order.
            pair = (np.broadcast_to(getattr(truth, name), one.value.shape) * 1.0 for truth in (one, other))
            np.testing.assert_allclose(*pair, rtol=1e-9, atol=1e-300, err_msg=name)
        assert bool(one.drift) == bool(other.drift)
        if one.drift:
            priority = np.random.default_rng(0).random(one.value.shape)
            for ask in (
                lambda *given: given[0].excess(*given[1:]),
                lambda *given: given[0].results(*given[1:], 4),
            ):
                pair = (ask(truth.drift, priority > 0.3, priority) for truth in (one, other))
                np.testing.assert_allclose(*pair, rtol=1e-6, atol=1e-300)


def test_a_drift_explains_the_same_elements_in_slices():
    data = np.full((12, 20_000), 0.1, np.float32) * np.arange(1, 13, dtype=np.float32)[:, None]
    got = np.cumsum(data, axis=1)[None, :, -1:].copy()
    got[0, -1] *= 1.1
    whole, sliced = whole_and_sliced(
        lambda: judge(got, truths_of("ReduceSum", [data, np.array([1])], {})["out0"]), 5
    )
    assert whole.tolist() == sliced.tolist()
    assert {Verdict.IMPRECISE, Verdict.VALUE} <= set(whole.flat)


RANDOM = "{shape: [6, 170], random: {mean: 0, std: 40}}"
CASES = {
    "one-point": f"op: Softplus\ndtype: [float16, float32]\ninputs: [{RANDOM}]",
    "long-rows": f"op: Softmax\ninputs: [{RANDOM}]",
    "tolerance": f"op: Add\ntolerance: {{ulp: 1}}\ninputs: [{RANDOM}, [2]]",
    "sweep": "op: Tanh\ninputs: [{shape: [3, 130], sweep: [-3, 0.5, 7]}]",
    "graph": f"""graph: |
  g (float[6, 170] input) => (float[6, 170] y) {{
    a = Softmax(input)
    b = Div(input, a)
    y = Add(b, input)
  }}
inputs: [{RANDOM.replace("40", "2")}]""",
}


@pytest.mark.parametrize("name", CASES)
def test_a_report_does_not_depend_on_the_slices(name, run_case, plant_in_cpu):
    plant_in_cpu("y[y > 0.9] *= 1.01; y.flat[-3] = np.inf")
    whole, sliced = whole_and_sliced(lambda: run_case(CASES[name]), 300)
    assert whole.findings()
    assert (whole.report["runs"], whole.report["tables"]) == (sliced.report["runs"], sliced.report["tables"])


def test_a_difference_at_the_end_of_a_large_output_is_seen():
    first = np.ones(2**19 + 3, np.float32)
    later = with_last(first.copy(), 3)
    assert wire.same_bits(first, first.copy())
    assert not wire.same_bits(first, later)
    assert repeats.least_alike(iter([[first.copy()], [later]]).__next__, [first], 2, 1)[0] is later


def test_an_array_that_is_given_twice_is_sent_once():
    stream, tensor = io.BytesIO(), normal(1000)
    wire.send(stream, {}, [tensor, -tensor, tensor])
    assert stream.tell() < 3 * tensor.nbytes
    stream.seek(0)
    np.testing.assert_array_equal(wire.receive(stream)[1], [tensor, -tensor, tensor])
