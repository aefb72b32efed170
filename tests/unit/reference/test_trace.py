import numpy as np
import pytest

from ovcheck.reference.interpreter import Interpreter
from ovcheck.reference.trace import StoppedAtNode, Trace
from tests.tiny_graphs import f32, graph, names

BRANCHES = "k = Neg(w)  a = Add(x, k)  b = Mul(a, w)  c = Neg(x)  y = Add(b, c)"
SEQUENCE = (
    "a = Neg(x)  s = SequenceConstruct(x, x)  t = SequenceInsert(s, a)  y = ConcatFromSequence<axis=0>(t)"
)


def filled(body, **weights):
    trace = Trace(graph(body, **weights), {"x": f32([5])})
    for node, results in trace.evaluate(Interpreter()):
        trace.keep(node, results)
    return trace


def tensors(evaluated):
    return {
        name: value.data[0].tolist()
        for _, results in evaluated
        for name, value in results.items()
        if value.is_tensor
    }


def test_it_holds_every_tensor_and_knows_which_no_input_changes():
    trace = filled(BRANCHES, w=f32([2]))
    assert [trace.values[name].item() for name in "xwkabcy"] == [5, 2, -2, 3, 6, -5, 1]
    assert trace.constants == {"w", "k"}


def test_an_input_that_overrides_a_weight_is_no_constant():
    trace = Trace(graph("y = Neg(x)", x=f32([1])), {"x": f32([5])})
    assert tensors(trace.evaluate(Interpreter())) == {"y": [-5]}
    assert not trace.constants


def test_only_the_nodes_after_a_change_run_again_and_the_trace_stays():
    trace = filled(BRANCHES, w=f32([2]))
    assert tensors(trace.results_after(Interpreter(), {"a": f32([10])})) == {"b": [20], "y": [15]}
    assert trace.values["y"].item() == 1


def test_a_changed_tensor_is_not_made_again_from_an_earlier_change():
    trace = filled(BRANCHES, w=f32([2]))
    assert tensors(trace.results_after(Interpreter(), {"a": f32([10]), "b": f32([0])})) == {"y": [-5]}


def test_a_change_passes_only_through_the_given_nodes():
    trace = filled(BRANCHES, w=f32([2]))
    within = {trace.wiring.maker["c"], trace.wiring.maker["y"]}
    assert tensors(trace.results_after(Interpreter(), {"x": f32([1])}, within)) == {"c": [-1], "y": [5]}


def test_a_sequence_is_made_again_as_it_is_not_stored():
    trace = filled(SEQUENCE)
    assert not trace.can_feed("s")
    assert names(trace.with_makers([trace.wiring.maker["y"]])) == ["S", "T", "Y"]
    assert tensors(trace.results_after(Interpreter(), {"a": f32([7])})) == {"y": [5, 5, 7]}


def test_it_stops_at_the_node_that_a_change_does_not_fit():
    trace = filled("a = Neg(x)  b = Reshape(a, shape)  y = Neg(b)", shape=np.array([1, 1]))
    with pytest.raises(StoppedAtNode) as stop:
        list(trace.results_after(Interpreter(), {"a": f32([1, 2])}))
    assert stop.value.node.proto.name == "B"


def test_it_stops_at_a_node_whose_operand_has_no_value():
    trace = Trace(graph("a = Neg(x)  y = Neg(a)"), {"x": f32([5])})
    with pytest.raises(StoppedAtNode) as stop:
        list(trace.evaluate(Interpreter(), trace.graph.nodes[1:]))
    assert stop.value.node.proto.name == "Y"
