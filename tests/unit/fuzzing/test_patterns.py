"""Patterns, their mutations, and what exporters add to a graph."""

import random
from functools import partial

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from ovcheck.fuzzing import shrink
from ovcheck.fuzzing.candidates.needless_nodes import without_needless_nodes
from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.graphs.computed_sizes import compute_settings
from ovcheck.fuzzing.graphs.mutations import mutate
from ovcheck.fuzzing.graphs.needless import add_needless_node, as_constant_nodes
from ovcheck.fuzzing.graphs.patterns import PATTERNS
from ovcheck.fuzzing.nodes import REJECTIONS
from ovcheck.fuzzing.traits import outline
from ovcheck.numerics.dtypes import FLOAT32
from ovcheck.runtimes.client import Request

# Those that no chain of operators is likely to fire.
FUSIONS = {
    *("AttentionFusion", "EmbedLayerNormFusion", "SkipLayerNormFusion", "SimplifiedLayerNormFusion"),
    *("LayerNormFusionL2", "GeluFusionL2", "FastGeluFusion", "BiasGeluFusion", "ConvAddActivationFusion"),
    *("MatMulNBitsFusion", "DynamicQuantizeMatMulFusion", "WhereDummyDq", "QDQFinalCleanupTransformer"),
    "TransposeOptimizer_CPUExecutionProvider",
}


def builder(seed, shape, opset=18):
    b = Builder(random.Random(seed), opset, FLOAT32)
    return b, b.give(b.data(shape, FLOAT32), constant=False)


def sliced_and_reshaped(seed):
    b, x = builder(seed, (2, 3, 4), opset=(13, 18)[seed % 2])
    part = b.write("Slice", b.write("Mul", x, np.float32([[2], [3], [4]])), starts=[1], ends=[3], axes=[2])
    b.write("Expand", b.write("Reshape", part, shape=[2, 1, -1]), shape=[2, 3, 6])
    b.evaluate()
    return b


def test_every_pattern_is_valid_and_together_they_fire_the_fusions(cpu_runner):
    drafts = []
    for pattern in PATTERNS:
        made = len(drafts)
        for seed in range(min(max(pattern.weight, 2) * 2, 8)):
            b, x = builder(seed, (2, 3, 3, 4)[-pattern.ranks[seed % len(pattern.ranks)] :], opset=12)
            if b.attempt(partial(pattern.write, b, x), tries=3):
                drafts.append(b.draft(dynamic=False))
        assert len(drafts) > made, pattern.write
    assert all(draft.passes_onnx_checks for draft in drafts)
    requests = [Request(draft.serialized, draft.block.stacks, 1) for draft in drafts]
    calls = cpu_runner.run_each(requests, cpu_runner.target.default_session)
    assert {name for call in calls for name, fired in call.passes.items() if fired} >= FUSIONS


@pytest.mark.parametrize("add", [compute_settings, add_needless_node, as_constant_nodes])
def test_what_exporters_add_changes_no_result(add):
    ops = set()
    for seed in range(40):
        b = sliced_and_reshaped(seed)
        plain = b.draft(dynamic=False)
        (name,) = plain.outputs
        before = set(plain.ops)
        add(b)
        draft = b.draft(dynamic=False)
        ops |= set(draft.ops) - before
        assert draft.outputs == [name] and draft.passes_onnx_checks
        (result,) = ReferenceEvaluator(draft.graph.model).run(None, draft.fed)
        np.testing.assert_array_equal(result, plain.values[name])
    wanted = {
        compute_settings: {"Shape", "Gather", "Concat", "Unsqueeze", "Sub"},
        add_needless_node: {"Cast", "Identity"},
        as_constant_nodes: {"Constant"},
    }
    assert ops >= wanted[add]


def test_computed_sizes_shrink_to_constants_in_one_step():
    shrunk = 0
    for seed in range(10):
        b = sliced_and_reshaped(seed)
        compute_settings(b)
        draft = b.draft(dynamic=False)
        if len(draft.nodes) > 5 and len(draft.fed) == 1 and "Size" not in draft.ops:
            first = next(shrink.valid(without_needless_nodes(draft)))
            assert first.ops == ["Mul", "Slice", "Reshape", "Expand"]
            shrunk += 1
    assert shrunk >= 3


def test_a_way_there_and_back_is_dropped_whole():
    b, x = builder(0, (2, 3))
    b.write("Relu", b.write("Squeeze", b.write("Unsqueeze", x, axes=[0]), axes=[0]))
    b.evaluate()
    candidates = shrink.valid(without_needless_nodes(b.draft(dynamic=False)))
    assert [candidate.ops for candidate in candidates] == [["Relu"]]


def test_a_copy_and_a_repeated_node_are_dropped():
    b, x = builder(0, (2, 3))
    b.write("Mul", b.write("Sin", x), b.write("Sin", b.write("Identity", x)))
    b.evaluate()
    candidates = shrink.valid(without_needless_nodes(b.draft(dynamic=False)))
    assert [candidate.ops for candidate in candidates] == [["Sin", "Sin", "Mul"], ["Sin", "Mul"]]


def test_a_mutation_that_is_taken_back_leaves_the_tensors_as_they_were():
    widened = 0
    for seed in range(60):
        b, x = builder(seed, (2, 3))
        scale = b.give(b.data([3], FLOAT32), constant=True)
        before = dict(b.values)
        b.write("Mul", b.write("Sub", x, b.write("ReduceMean", x, axes=[-1])), scale)
        try:
            mutate(b, (2, 3))
            b.evaluate()
        except REJECTIONS:
            continue
        finally:
            assert all(b.values[name] is tensor for name, tensor in before.items())
        widened += any(tensor.shape == (2, 1) for tensor in b.draft(dynamic=False).fed.values())
    assert widened >= 3


def test_a_pattern_that_its_scale_widens_has_an_outline_of_its_own():
    def rms_outline(width, epsilons, scales):
        b, x = builder(0, (2, width))
        mean = b.write("ReduceMean", b.write("Pow", x, 2), axes=[-1])
        root = b.write("Sqrt", b.write("Add", mean, np.ones(epsilons, FLOAT32)))
        b.write("Mul", b.write("Div", x, root), np.ones(scales, FLOAT32))
        b.evaluate()
        return outline(b.draft(dynamic=False))

    assert rms_outline(3, 1, 3) == rms_outline(1, 3, 1) != rms_outline(1, 1, 3)
