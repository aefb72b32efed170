"""The graphs are valid, varied, and the same every time."""

import copy
import warnings

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx.reference import ReferenceEvaluator

from ovcheck.engine.findings.ordinary import is_ordinary
from ovcheck.errors import SourceLocation
from ovcheck.fuzzing import shrink
from ovcheck.fuzzing.bodies import all_nodes_of
from ovcheck.fuzzing.graphs.generate import can_fuzz, generate, opsets_with
from ovcheck.fuzzing.nodes import Unfit, make_node, node_results
from ovcheck.fuzzing.text import graph_text, renamed
from ovcheck.fuzzing.traits import DYNAMIC, EMPTY, traits_of
from ovcheck.ir.load import as_graph
from ovcheck.ir.wiring import Wiring
from ovcheck.numerics.containers import elements
from ovcheck.operators.registry import recorded_operators
from ovcheck.operators.signature import index_inputs, shape_inputs

OPSETS = sorted(set(opsets_with(())))


@pytest.fixture(scope="module")
def drafts():
    return [generate(0, number, OPSETS[number % len(OPSETS)]) for number in range(1500)]


def test_onnx_takes_them_and_every_value_is_ordinary(drafts):
    # ONNX's own body of the first is float32 alone, and it has no schema for the second.
    known = {"MeanVarianceNormalization", "SimplifiedLayerNormalization"}
    refused = [draft.ops for draft in drafts if not draft.passes_onnx_checks and known.isdisjoint(draft.ops)]
    assert len(refused) <= 2, refused  # its shape inference gets a few computed sizes wrong
    for draft in drafts:
        assert len(draft.ops) > 1
        # A Slice may end at 2^63.
        settings = {name for node in draft.nested_nodes for name in index_inputs(node)}
        data = {name: elements(value) for name, value in draft.values.items() if name not in settings}
        assert all(np.isfinite(value).all() for value in data.values())
        assert all(
            is_ordinary(value) or name in draft.constants for name, value in data.items()
        )  # or epsilon


def test_they_cover_the_operators_and_types_and_invite_rewriting(drafts):
    assert len({op for draft in drafts for op in draft.ops}) >= 120
    types = {value.dtype.name for draft in drafts for value in draft.values.values()}
    assert types >= {"float32", "float16", "float64", "int32", "int64", "int8", "uint8"}
    traits = set().union(*map(traits_of, drafts))
    assert traits >= {DYNAMIC, EMPTY, ("ReduceSum", "keepdims=0"), ("Conv", "reads", "DequantizeLinear")}
    nodes = [(draft, node) for draft in drafts for node in draft.nodes]
    assert any(node.attributes.get("perm") == [0, 1, 2] for _, node in nodes)
    assert any(node.attributes.get("axis", 0) < 0 for _, node in nodes)
    added = [[draft.values[name] for name in node.inputs] for draft, node in nodes if node.op == "Add"]
    assert any(b.ndim > a.ndim and not b.any() for a, b in added)
    assert any(name in draft.outputs for draft, node in nodes for name in node.inputs)


def test_sizes_are_computed_for_every_operator_that_takes_them(drafts):
    computed = set()
    for draft in drafts:
        wiring = Wiring(draft.nodes)
        for node in draft.nodes:
            if any(item.op == "Shape" for item in wiring.upstream(shape_inputs(node))):
                computed.add((node.op, bool(draft.dynamic)))
    for op in ("Reshape", "Expand", "Slice", "TopK", "Range", "Tile", "ConstantOfShape", "Pad"):
        assert {(op, False), (op, True)} <= computed


def test_a_bound_of_clip_is_a_scalar_as_the_spec_demands():
    node = make_node("Clip", 13, ["x", "low"], ["y"], {})
    assert node_results(node, {"x": np.float32([1]), "low": np.array(2, np.float32)})["y"].value == 2
    with pytest.raises(Unfit):
        node_results(node, {"x": np.float32([1]), "low": np.float32([2])})


def test_a_graph_depends_only_on_its_seed_and_number(drafts):
    again = generate(0, 1234, OPSETS[1234 % len(OPSETS)])
    assert again.serialized == drafts[1234].serialized
    assert all(np.array_equal(again.fed[name], value) for name, value in drafts[1234].fed.items())
    assert generate(1, 1234, again.opset).serialized != again.serialized


def test_every_operator_with_probes_can_be_named():
    ops = list(filter(can_fuzz, recorded_operators()))
    assert len(ops) >= 169
    for op in ops:
        for opset in (opsets_with((op,))[0], opsets_with((op,))[-1]):
            draft = generate(0, 0, opset, [op])
            assert op in draft.ops and len(draft.ops) > 1, op


def test_several_named_operators_are_all_in_each_graph():
    for number in range(20):
        assert {"LSTM", "Not", "Conv"} <= set(generate(0, number, 17, ["Conv", "LSTM", "Not"]).ops)


def test_the_text_is_the_graph(drafts):
    for draft in map(renamed, drafts[:300]):
        parsed = onnx.parser.parse_model(graph_text(draft))
        expanded = as_graph(copy.copy(parsed), SourceLocation("text"))
        assert [node.op for node in all_nodes_of(expanded.nodes)] == draft.ops
        assert {node.domain for node in parsed.graph.node} <= {item.domain for item in parsed.opset_import}
        for tensor in parsed.graph.initializer:
            np.testing.assert_array_equal(onnx.numpy_helper.to_array(tensor), draft.tensors[tensor.name])


def test_a_shrunk_graph_is_valid_and_its_truths_are_its_own(drafts):
    """A candidate keeps the results of the nodes that did not change, so those must not be stale."""
    plain = {"Add", "Mul", "Neg", "Relu", "Transpose", "Concat", "MatMul", "Reshape", "ReduceSum", "Sub"}
    chosen = [draft for draft in drafts if set(draft.ops) <= plain and draft.opset >= 14][:25]
    passes = [item for stage in shrink.stages([], deadly=False) for item in stage.passes]
    candidates = [item for draft in chosen for make in passes for item in shrink.valid(make(draft))]
    assert len(candidates) > 200
    for draft in candidates:
        assert draft.passes_onnx_checks
        with warnings.catch_warnings(action="ignore"):
            results = ReferenceEvaluator(draft.graph.model).run(None, draft.fed)
        for name, result in zip(draft.outputs, results, strict=True):
            np.testing.assert_allclose(draft.values[name], result, rtol=2e-3, atol=2e-3)
