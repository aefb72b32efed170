"""The one way to run and judge, at each effort, and the one screen."""

import numpy as np
import onnx.parser
import pytest

from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import expected_blocks, expected_on_demand
from ovcheck.engine.judge_block import Effort, judge_block, judge_outputs
from ovcheck.engine.screen import PackedModel, screen_models
from ovcheck.engine.trial import Trial
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.numerics.sources import fixed
from ovcheck.plan.points import Block, Points, single_block
from ovcheck.plan.variant import Experiment
from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.calls import Calls
from tests.networks import random_graph


def points_of(model, **inputs):
    if isinstance(model, str):
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19]> {model}')
    return Points(Graph(model), {name: fixed(tensor) for name, tensor in inputs.items()})


def expected_of(points):
    (expected,) = expected_blocks(Experiment(points), points.first_block())
    return expected


def kinds(outcome):
    return [(item.output, item.kind) for item in outcome.mismatches]


def test_a_trial_runs_and_judges(cpu_runner):
    points = points_of("g (float[3] x) => (float[3] y) { t = Exp(x) y = Log(t) }", x=np.float32([1, 2, 3]))
    trial = Trial.on(cpu_runner)
    np.testing.assert_allclose(trial.run(points.first_block()).outputs_at(0)[0], [1, 2, 3], rtol=1e-6)
    assert all(trial.check(expected_of(points), effort=effort).passes for effort in Effort)


@pytest.mark.parametrize("form", ["float32", "float16", "qdq"])
def test_what_has_no_mismatch_at_a_lower_effort_has_none_at_a_higher(form):
    seen = set()
    for seed in (0, 3):  # the second graph has discontinuous nodes
        model, x = random_graph(seed, form)
        points = points_of(model, x=x)
        expected = expected_of(points)
        for error in (0, 1e-6, 1e-3, 1e-2, 0.5):
            outputs = {
                name: (truth.rounded()[0] * (1 + error)).astype(truth.dtype)
                for name, truth in expected.truths.items()
            }
            wrong = [
                bool(judge_outputs(expected, outputs, strict=False, effort=effort).mismatches)
                for effort in Effort
            ]
            assert wrong == sorted(wrong, reverse=True), (seed, error)
            on_demand = judge_outputs(expected_on_demand(points), outputs, strict=False)
            assert bool(on_demand.mismatches) == wrong[-1], (seed, error)
            seen.add(wrong[-1])
    assert seen == {False, True}


def test_only_a_higher_effort_looks_for_an_excuse():
    """A provider may read a subnormal input as zero."""
    text = "g (float[1] x) => (float[1] y) <float c = {1e30}> { y = Mul(x, c) }"
    expected, flushed = expected_of(points_of(text, x=np.float32([1e-39]))), {"y": np.float32([0])}
    assert judge_outputs(expected, flushed, strict=False, effort=Effort.FIRST_TRIALS).mismatches
    assert judge_outputs(expected, flushed, strict=False).passes


@pytest.mark.parametrize("make", [expected_of, expected_on_demand])
def test_one_undefined_output_does_not_excuse_the_shape_of_another(make):
    text = "g (int64[2] a, int64[2] b) => (int64[2] q, int64[2] n) { q = Div(a, b) n = Neg(a) }"
    expected = make(points_of(text, a=np.int64([4, 6]), b=np.int64([2, 0])))
    right = {"q": np.int64([2, 0]), "n": np.int64([-4, -6])}
    assert kinds(judge_outputs(expected, right, strict=False)) == []
    wrong = right | {"n": np.int64([[-4, -6]])}
    assert kinds(judge_outputs(expected, wrong, strict=False)) == [("n", FindingKind.SHAPE)]


@pytest.mark.parametrize("make", [expected_of, expected_on_demand])
def test_a_shape_that_an_allowed_truth_has_is_right(make):
    text = "g (float[2] x) => (int64[1,?] y) { t = Abs(x) y = NonZero(t) }"
    expected = make(points_of(text, x=np.float32([1, 1e-39])))
    assert kinds(judge_outputs(expected, {"y": np.int64([[0]])}, strict=False)) == []
    assert kinds(judge_outputs(expected, {"y": np.int64([[1]])}, strict=False)) == [("y", FindingKind.SHAPE)]


def judged_together(text, points, *outputs):
    """The verdicts on several points of a graph with the input `x`."""
    graph = points_of(text).subject
    block = Block(graph, {"x": np.float32(points)}, frozenset(), np.arange(len(points)))
    (expected,) = expected_blocks(Experiment(Points(graph, {})), block)
    return judge_block(
        expected, Execution.of([np.int64(item) for item in outputs], len(points)), strict=False
    )


def test_points_that_need_different_alternatives_are_each_excused():
    text = """g (float[4] x) => (int64[1,1] a, int64[1,1] b) {
        p, q = Split <num_outputs = 2> (x)  i = NonZero(p)  j = NonZero(q)
        a = ReduceSum(i)  b = ReduceSum(j) }"""
    points = [[1, 1e-39, 1, 1], [1, 1, 1, 1e-39]]
    assert judged_together(text, points, [[[0]], [[1]]], [[[1]], [[0]]]).passes
    (mismatch,) = judged_together(text, points, [[[0]], [[1]]], [[[1]], [[7]]]).mismatches
    assert (mismatch.output, mismatch.points.tolist()) == ("b", [False, True])


@pytest.mark.parametrize(("second", "wrong"), [([2, 1e-39], []), ([2, 3], [[False, True]])])
def test_a_points_shape_is_judged_as_if_it_were_alone(second, wrong):
    text = "g (float[2] x) => (int64[1,?] y) { t = Abs(x) y = NonZero(t) }"
    outcome = judged_together(text, [[1, 1e-39], second], [[[0]], [[0]]])
    assert [item.points.tolist() for item in outcome.mismatches] == wrong


def test_a_model_that_spoils_its_pack_takes_few_others_with_it(cpu_runner):
    def packed(op, **inputs):
        block = single_block(Node.make(op, 18, list(inputs), ["y"], {}), inputs, frozenset())
        return PackedModel(block.model().SerializeToString(), [block])

    good = [packed("Neg", x=np.float32([number])) for number in range(15)]
    bad = packed("Gather", x=np.float32([1]), at=np.int64([5]))
    results = screen_models(cpu_runner, [*good, bad], Calls())
    assert bad not in results and len(results) == 12
    for model, ((output,),) in results.items():
        assert output.tolist() == [[-good.index(model)]]
