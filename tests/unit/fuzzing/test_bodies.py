"""Graphs with control flow, containers and functions have the results that a runtime gives them."""

import random

import numpy as np
import pytest
from onnx import TensorProto, helper

from ovcheck.fuzzing import shrink
from ovcheck.fuzzing.candidates.fewer_bodies import smaller_bodies, unfolded_bodies
from ovcheck.fuzzing.candidates.fewer_nodes import bypassed_nodes
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.graphs.generate import generate, opsets_with
from ovcheck.fuzzing.graphs.holders import HOLDERS
from ovcheck.fuzzing.graphs.varied import varied
from ovcheck.fuzzing.nodes import make_node, node_results, rounded
from ovcheck.fuzzing.symptom import PASSED, execute, outcome_of
from ovcheck.ir.graph import bodies
from ovcheck.numerics.containers import unwrap
from ovcheck.operators.operator import NoReference
from ovcheck.runtimes.calls import Calls


@pytest.fixture(scope="module")
def drafts():
    ops = [*HOLDERS, *["If", "Loop", "Scan"] * 3] * 3
    return [generate(0, number, opsets_with((op,))[-3], [op]) for number, op in enumerate(ops)]


def test_the_cpu_provider_gives_their_results_with_no_optimizer(drafts, cpu_runner):
    outcomes = [
        outcome_of(cpu_runner, item, execute(cpu_runner, item, Calls()), strict=False) for item in drafts
    ]
    assert outcomes.count(PASSED) > 0.8 * len(drafts)


def test_a_branch_in_place_of_its_if_gives_the_same(drafts):
    lone = [draft for draft in drafts if [node.op for node in draft.nodes if bodies(node)] == ["If"]]
    assert len(lone) > 8
    for draft in lone:
        unfolded = next(unfolded_bodies(draft))()
        for name in draft.outputs:
            np.testing.assert_array_equal(unfolded.values[name], draft.values[name])


def test_changing_them_gives_a_graph_or_is_refused(drafts):
    rng = random.Random(0)
    passes = [item for stage in shrink.stages([], deadly=False) for item in stage.passes]
    changed = []
    for draft in drafts[::3]:
        candidates = [make for item in passes for make in item(draft)]
        changed += [*shrink.valid(rng.sample(candidates, 4)), *filter(None, [varied(draft, rng, (), ())])]
    assert sum(draft.passes_onnx_checks for draft in changed) > 0.9 * len(changed) > 50


def test_a_vector_is_split_into_scalars():
    node = make_node("SplitToSequence", 17, ["x"], ["y"], {"keepdims": 0})
    parts = unwrap(rounded(node_results(node, {"x": np.float32([1, 2])})["y"]))
    assert [(part.shape, part.item()) for part in parts] == [((), 1), ((), 2)]


def test_no_port_gives_a_rank_to_an_if_whose_branches_differ_in_it():
    def branch(op, name, inputs):
        port = helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(op, inputs, [name])], "body", [], [port])

    branches = {"then_branch": branch("Neg", "a", ["x"]), "else_branch": branch("Flatten", "b", ["x"])}
    nodes = [make_node("If", 17, ["c"], ["t"], branches), make_node("Flatten", 17, ["t"], ["y"], {})]
    tensors = {"c": np.array(True), "x": np.float32([1, 2])}
    draft = Draft(17, [], {}, frozenset(), [], {}).changed(nodes, tensors, outputs=["y"])
    assert draft.passes_onnx_checks and not draft.changed(outputs=["t"]).passes_onnx_checks


def test_a_body_may_not_give_a_sequence_for_a_tensor():
    port = helper.make_tensor_value_info("s", TensorProto.FLOAT, None)
    branch = helper.make_graph([helper.make_node("SequenceConstruct", ["x"], ["s"])], "body", [], [port])
    node = make_node("If", 17, ["c"], ["t"], {"then_branch": branch, "else_branch": branch})
    with pytest.raises(NoReference, match="stands for a tensor"):
        node_results(node, {"c": np.array(True), "x": np.float32([1, 2])})


def test_a_dequantized_constant_node_can_be_shrunk():
    nodes = [
        make_node("Constant", 17, [], ["q"], {"value": np.uint8([1, 2])}),
        make_node("DequantizeLinear", 17, ["q", "s"], ["y"], {}),
    ]
    draft = Draft(17, [], {}, frozenset(), [], {}).changed(nodes, {"s": np.array(0.5, "f")}, outputs=["y"])
    assert [item.ops for item in shrink.valid(bypassed_nodes(draft))] == [["Constant"]]


def test_a_shrunk_loop_keeps_a_bool_for_its_condition(drafts):
    loops = [draft for draft in drafts if "Loop" in [node.op for node in draft.nodes]][:4]
    shrunk = [item for draft in loops for item in shrink.valid(smaller_bodies(draft))]
    held = [bodies(node)["body"] for draft in shrunk for node in draft.graph.nodes if node.op == "Loop"]
    assert {body.model.graph.output[0].type.tensor_type.elem_type for body in held} == {TensorProto.BOOL}
