import math

import numpy as np
import pytest

from ovcheck.comparison import own_error
from ovcheck.comparison.difference import Loss
from ovcheck.comparison.own_error import OwnError, OwnResult, own_errors
from tests.tiny_graphs import f32, graph, measure

# On x = 1: a = 1, b = 100, y = 101.
SUM = graph("a = Abs(x)  b = Mul(x, w)  y = Add(a, b)", w=f32(100))


def errors_of(subject, values, inherited=None, **details):
    """The own errors where the other model gives those values, on x = 1."""
    original = measure(subject, [1])
    maker = original.trace.wiring.maker
    details.setdefault("losses", [])
    results = [OwnResult(maker[name], name, f32([value]), **details) for name, value in values.items()]
    return own_errors(original, results, inherited or {}, share=1)


def test_the_effect_is_the_outputs_error_from_that_result_alone():
    a, b, y = errors_of(SUM, {"y": 101, "b": 110, "a": 2}, {"a": 0.5})
    assert (a.tensor, a.error, a.effect, a.inherited) == ("a", 1, pytest.approx(1 / 101), 0.5)
    assert (b.tensor, b.error, b.effect, b.inherited) == ("b", 0.1, pytest.approx(10 / 101), math.inf)
    assert (y.tensor, y.error, y.effect, y.cause) == ("y", 0, None, "")
    assert b.rank > a.rank > y.rank


def test_an_error_with_an_effect_ranks_above_any_without():
    node = SUM.nodes[0]
    assert OwnError(node, "a", 0, 0.1, effect=0).rank > OwnError(node, "a", 0, math.inf).rank


def test_a_shared_input_changes_for_its_other_readers_too():
    (a,) = errors_of(SUM, {"a": 2}, shared={"x": f32([2])})
    assert a.effect == 1


def test_only_the_largest_errors_are_followed_in_a_large_model(monkeypatch):
    monkeypatch.setattr(own_error, "_FOLLOWED_ELEMENTS", 1)
    chain = graph("a = Abs(x)  b = Abs(a)  c = Abs(b)  d = Abs(c)  e = Abs(d)  y = Abs(e)")
    errors = errors_of(chain, {"a": 7, "b": 2, "c": 5, "d": 3, "e": 6, "y": 4})
    assert [found.effect for found in errors] == [6, None, 4, None, 5, 3]


def test_a_result_that_a_later_node_cannot_take_has_an_infinite_effect():
    lookup = graph("a = Abs(x)  i = Cast<to=7>(a)  y = Gather(table, i)", table=f32([3, 4]))
    (a,) = errors_of(lookup, {"a": 9})
    assert a.effect == math.inf


@pytest.mark.parametrize(
    ("losses", "cause", "source"),
    [
        pytest.param([Loss(0.1, "clipping", "w")], "clipping", "w", id="a weight"),
        pytest.param(
            [Loss(0.01, "clipping", "w"), Loss(0.1, "overflow", "x")], "overflow", "x", id="the larger"
        ),
        pytest.param(
            [Loss(1, "underflow", "w"), Loss(0.06, "clipping", "b")], "clipping", "", id="the result"
        ),
        pytest.param(
            [Loss(1, "underflow", "w"), Loss(0.04, "clipping", "b")], "underflow", "w", id="too little"
        ),
        pytest.param([Loss(0.002, "clipping", "w")], "clipping", "w", id="magnified 50 times"),
        pytest.param([Loss(0.0005, "clipping", "w")], "other-result", "", id="magnified 200 times"),
    ],
)
def test_which_loss_explains_an_error_of_a_tenth(losses, cause, source):
    (b,) = errors_of(SUM, {"b": 110}, losses=losses)
    assert (b.cause, b.source) == (cause, source)


@pytest.mark.parametrize(
    ("value", "other_nodes", "cause"),
    [(190, [], "coarse-steps"), (110, ["Fused"], "coarse-steps"), (190, ["Fused"], "other-result")],
)
def test_other_nodes_that_are_far_off_compute_something_else(value, other_nodes, cause):
    (b,) = errors_of(SUM, {"b": value}, cause="coarse-steps", other_nodes=other_nodes)
    assert b.cause == cause


def test_a_lost_guard_is_an_underflow_though_the_rest_of_its_tensor_loses_more():
    original = measure(graph("a = Abs(x)  y = Reciprocal(a)"), [2049, 1e-9])
    lost = Loss(1 / 2049, "coarse-steps", "a", to_zero=True)
    result = OwnResult(original.trace.wiring.maker["a"], "a", np.float16([2048, 0]), [lost])
    (a,) = own_errors(original, [result], {}, share=1)
    assert (a.cause, a.effect) == ("underflow", math.inf)
