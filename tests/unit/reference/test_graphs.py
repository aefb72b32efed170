"""The reference for graphs must accept what is right, and must not be blind."""

import numpy as np
import onnx.parser
import pytest

from ovcheck import reference
from ovcheck.errors import SourceLocation
from ovcheck.ir.graph import Graph
from ovcheck.ir.load import from_graph
from ovcheck.judge.verdict import FIRST_FAULT, judge
from ovcheck.operators.operator import NoReference
from ovcheck.reference.alternatives import alternative_truths, reconsider
from tests.networks import LOOP, Network, tangled


def parsed(text, opset=18):
    return from_graph(onnx.parser.parse_graph(text), opset, SourceLocation("test"))


def truths_of(graph, **inputs):
    return reference.truths(graph, {name: np.asarray(tensor)[None] for name, tensor in inputs.items()})


def refused(graph, got, **inputs):
    """A mask of the first output's elements that no truth accepts."""
    stacks = {name: np.asarray(tensor)[None] for name, tensor in inputs.items()}
    name = graph.outputs[0]
    verdicts = {name: judge(got[None], reference.truths(graph, stacks)[name])}
    reconsider(verdicts, {name: got[None]}, alternative_truths(graph, stacks), FIRST_FAULT)
    return verdicts[name][0] >= FIRST_FAULT


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 0.01), (np.float32, 0.001), (np.float16, 0.1)])
@pytest.mark.parametrize("seed", range(4))
def test_an_error_planted_in_the_middle_is_caught(dtype, error, seed):
    def network(factor):
        made = Network([4, 32], dtype, seed)
        made.dense(6)
        made.add("Mul", factor)
        made.dense(5)
        return Graph(made.model())

    x = np.random.default_rng(seed).normal(size=(4, 32)).astype(dtype)
    right, wrong = (next(iter(truths_of(network(f), x=x).values())).rounded()[0] for f in (1, 1 + error))
    assert not refused(network(1), right, x=x).any()
    assert refused(network(1), wrong, x=x).any()


def test_a_large_element_does_not_excuse_a_small_one():
    graph = parsed("g (float[2] x) => (float[2] y) { t = Exp(x) y = Mul(t, x) }")
    x = floats(20, 0.001)
    right = truths_of(graph, x=x)["y"].rounded()[0]
    assert refused(graph, right * floats(1, 1.01), x=x).tolist() == [False, True]


def test_a_tie_excuses_only_its_own_element():
    graph = parsed("g (float[2] x) => (float[2] y) <float c = {0.1}> { t = Mul(x, c) y = Floor(t) }")
    x = floats(30, 35)
    assert not refused(graph, floats(2, 3), x=x).any()
    assert not refused(graph, floats(3, 3), x=x).any()
    assert refused(graph, floats(3, 4), x=x).tolist() == [False, True]


def test_a_regrouped_sum_is_no_fault():
    graph = parsed(
        "g (float[1] x) => (float[1] y) <float a = {-300.1}, float b = {0.7}> { t = Add(x, a) y = Mul(t, b) }"
    )
    x, a, b = floats(300.11), np.float32(-300.1), np.float32(0.7)
    assert x * b + a * b != (x + a) * b
    assert not refused(graph, x * b + a * b, x=x).any()


def test_a_mask_of_the_lowest_float_does_not_blind():
    graph = parsed(
        """g (float[3] x, float[3] mask) => (float[3] y) <float one = {1}, float low = {-3.4028234e38}> {
            hidden = Sub(one, mask) penalty = Mul(hidden, low)
            logits = Add(x, penalty) y = Softmax(logits) }"""
    )
    inputs = {"x": floats(1, 2, 3), "mask": floats(1, 1, 0)}
    right = truths_of(graph, **inputs)["y"].rounded()[0]
    assert refused(graph, right * 1.001, **inputs).tolist() == [True, True, False]


def test_sizes_computed_in_floats_stay_sizes():
    graph = parsed(
        """g (float[6] x) => (float[3] y) <float half = {0.5}, int64[1] zero = {0}> {
            n = Shape(x) f = Cast <to = 1> (n) h = Mul(f, half) end = Cast <to = 7> (h)
            e = Exp(x) part = Slice(e, zero, end) y = Sqrt(part) }"""
    )
    x = floats(1, 2, 3, 4, 5, 6)
    assert not refused(graph, np.exp(x[:3] / 2), x=x).any()
    assert refused(graph, np.exp(x[:3] / 2) * 1.001, x=x).all()


def test_an_undefined_result_taints_only_the_outputs_that_rest_on_it():
    graph = parsed(
        "g (float[1] x) => (float[1] y, int32[1] z) { y = Exp(x) t = Cast <to = 6> (y) z = Abs(t) }"
    )
    truths = truths_of(graph, x=floats(50))
    assert (np.any(truths["y"].undefined), np.all(truths["z"].undefined)) == (False, True)


def test_float16_may_overflow_inside_or_be_kept_wider():
    graph = parsed("g (float16[1] x) => (float16[1] y) { t = Mul(x, x) y = Sqrt(t) }")
    verdicts = [refused(graph, np.float16([y]), x=np.float16([300])).any() for y in (np.inf, 300, 330)]
    assert verdicts == [False, False, True]


def test_a_point_is_judged_alike_alone_and_among_others():
    graph = Graph(tangled(1, np.float32).model())
    xs = np.random.default_rng(0).normal(size=(3, 3, 24)).astype(np.float32)
    (together,), (alone,) = (reference.truths(graph, {"x": rows}).values() for rows in (xs, xs[2:]))
    np.testing.assert_allclose(together.allowance()[2], alone.allowance()[0], rtol=1e-3)


BRANCH = """g (float[2] x, bool c) => (float[1] y) {
    y = If (c) <then_branch = a () => (float[1] p) { p = ReduceLogSumExp(x) },
                else_branch = b () => (float[1] q) { q = ReduceMax(x) }> }"""


def test_a_loop_is_not_blind():
    graph, x = parsed(LOOP.format(t="float")), floats(-1, 0, 1, 2)
    right = x.astype(np.float64)
    for _ in range(40):
        right += 1 / (1 + np.exp(-right))
    assert not refused(graph, right.astype(np.float32), x=x).any()
    assert refused(graph, (right * 1.001).astype(np.float32), x=x).all()


def test_a_branch_has_a_stable_reference():
    values = [
        truths_of(parsed(BRANCH), x=floats(1000, 1000), c=c)["y"].rounded().item() for c in (True, False)
    ]
    assert values == [np.float32(1000 + np.log(2)), 1000]


def test_a_custom_domain_has_no_reference():
    with pytest.raises(NoReference, match=r"com\.example\.Gelu"):
        truths_of(parsed("g (float[1] x) => (float[1] y) { y = com.example.Gelu(x) }"), x=floats(1))


def test_a_large_integer_may_move_only_as_far_as_its_float():
    graph = parsed("g (float[1] x) => (int64[1] y) { t = Exp(x) y = Cast <to = 7> (t) }")
    right = np.exp(floats(30)).astype(np.int64)
    assert [refused(graph, y, x=floats(30)).any() for y in (right + 2**20, right % 2**31)] == [False, True]


@pytest.mark.parametrize(("position", "expected"), [(2, [1, 1, -1]), (0, [-1, 1, 1]), (-1, [1, -1, 1])])
def test_a_tensor_may_be_inserted_at_either_end_of_a_sequence(position, expected):
    graph = parsed("""g (float[1] x, int64 at) => (float[3] y) {
        n = Neg(x) s = SequenceConstruct(x, x) t = SequenceInsert(s, n, at)
        y = ConcatFromSequence <axis = 0> (t) }""")
    assert truths_of(graph, x=floats(1), at=position)["y"].value.tolist() == [expected]


def test_an_optional_gives_back_what_it_holds():
    graph = parsed("""g (float[1] x) => (float[1] y, bool full, bool empty, bool plain) {
        o = Optional(x) same = Identity(o) t = OptionalGetElement(same) y = Neg(t)
        none = Optional <type = float[1]> () full = OptionalHasElement(o)
        empty = OptionalHasElement(none) plain = OptionalHasElement(x) }""")
    truths = truths_of(graph, x=floats(3))
    assert [truth.value.item() for truth in truths.values()] == [-3, True, False, True]


@pytest.mark.parametrize(
    ("step", "x"),
    [("e = Exp(x) keep = Greater(e, one)", 1e-8), ("i = Cast <to = 7> (x) keep = Cast <to = 9> (i)", np.nan)],
)
def test_an_empty_result_is_not_judged_where_its_shape_is_in_doubt(step, x):
    graph = parsed(f"g (float[1] x) => (int64[1, n] y) <float one = {{1}}> {{ {step} y = NonZero(keep) }}")
    assert truths_of(graph, x=floats(x))["y"].take(0).undefined
    certain = truths_of(graph, x=floats(-0.5))["y"]
    assert (certain.value.shape, np.any(certain.undefined)) == ((1, 1, 0), False)


def test_without_a_wide_long_double_only_inexact_float64_loses_its_reference(monkeypatch):
    monkeypatch.setattr("ovcheck.numerics.dtypes.WIDE_LONG_DOUBLE", False)
    with pytest.raises(NoReference, match="long double"):
        truths_of(parsed("g (double[1] x) => (double[1] y) { y = Exp(x) }"), x=[1.0])
    assert truths_of(parsed("g (double[1] x) => (double[1] y) { y = Neg(x) }"), x=[1.0])["y"].value == -1
    overflowing = parsed("g (float[1] x) => (float[1] y) { e = Exp(x) y = Log(e) }")
    assert not refused(overflowing, floats(100), x=floats(100)).any()


def test_floats_that_rounding_could_make_equal_may_be_equal():
    graph = parsed("g (float[3] x, float[3] z) => (bool[3] y) { t = Tanh(x) y = Equal(t, z) }")
    x = floats(0.3, 0.6, 0.9)
    tanh = np.tanh(x.astype(np.float64)).astype(np.float32)
    z = floats(np.nextafter(tanh[0], np.float32(1)), np.nextafter(tanh[1], np.float32(0)), tanh[2] * 1.001)
    assert refused(graph, np.ones(3, bool), x=x, z=z).tolist() == [False, False, True]
