"""An exported test passes whatever the judge accepts, and little else."""

from dataclasses import replace

import numpy as np
import pytest
from onnx.backend.test import BackendTest

from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import ExpectedBlock, expected_blocks
from ovcheck.engine.judge_block import judge_block
from ovcheck.exporting.accepted import REASONS, SETTLED, accepted_block
from ovcheck.exporting.samples import considered_points, evenly_spaced
from ovcheck.exporting.tolerances import MOST_PARTS, Needs, split
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT
from ovcheck.numerics import dtypes
from ovcheck.numerics.sources import fixed
from ovcheck.numerics.ulp import round_to, ulp
from ovcheck.plan.points import Points
from ovcheck.plan.scan import plan_scan
from ovcheck.plan.variant import Experiment


def tried_results(expected, name, random):
    """Results at, around and far from the edges of what the truth allows."""
    truth = expected.truths[name]
    if dtypes.is_string(truth.dtype):
        return
    shape = truth.value.shape
    if not dtypes.is_float(truth.dtype):
        for step in (-2, -1, 1, 2):
            yield (truth.value.astype(np.int64) + step).astype(truth.dtype)
        return
    for special in (0, np.inf, -np.inf, np.nan, dtypes.float_info(truth.dtype).max):
        yield round_to(np.full(shape, special, np.float64), truth.dtype)
    allowance = np.fmax(truth.allowance(at_floor=True), ulp(truth.value, truth.dtype))
    for factor in (1, -1, random.uniform(-1.2, 1.2, shape), random.uniform(-8, 8, shape)):
        yield round_to(truth.value + factor * allowance, truth.dtype)


def check_soundness(variant, most_points=64):
    """Holds what the judge accepts against ONNX's comparison. Returns how many of those differ."""
    random = np.random.default_rng(0)
    differing = 0
    for experiment in variant.experiments():
        numbers = considered_points(experiment.points)
        for block in experiment.points.blocks(numbers[evenly_spaced(len(numbers), most_points)]):
            for expected in expected_blocks(experiment, block):
                accepted = accepted_block(expected, strict=False)
                rows = np.flatnonzero(accepted.reasons() == SETTLED)
                if not rows.size:
                    continue
                for name, output in accepted.take(rows).outputs.items():
                    parts = list(split(Needs.of([output])))
                    for tried in tried_results(expected, name, random):
                        stacks = [tried if key == name else tried[:0] for key in block.output_names]
                        execution = Execution.of(stacks, expected.block.count)
                        verdicts = judge_block(expected.only([name]), execution, strict=False).verdicts[name]
                        got = np.where(verdicts[rows] < FIRST_FAULT, tried[rows], output.value)
                        differing += np.count_nonzero(~dtypes.same_values(got, output.value))
                        for members, pair in parts:
                            BackendTest.assert_similar_outputs([output.value[members]], [got[members]], *pair)
    return differing


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("Exp", "float32"),
        ("Log", "float64"),
        ("Elu", "float16"),
        ("Neg", "float16"),
        ("Div", "bfloat16"),
        ("ReduceSum", "float16"),
        ("DynamicQuantizeLinear", "float32"),
    ],
)
def test_what_the_judge_accepts_passes(op, dtype):
    (variant,) = plan_scan([op], [dtype], [18], exhaustive=False)
    with np.errstate(all="ignore"):
        assert check_soundness(variant) > 0


def expected_of(op, *inputs, **attributes):
    names = [f"in{position}" for position in range(len(inputs))]
    node = Node.make(op, 18, names, ["out"], attributes)
    experiment = Experiment(Points(node, dict(zip(names, map(fixed, inputs), strict=True))))
    (expected,) = expected_blocks(experiment, experiment.points.first_block())
    return expected


@pytest.mark.parametrize(
    ("op", "inputs", "why"),
    [
        ("Div", [np.int32([1]), np.int32([0])], "undefined"),
        ("Relu", [np.float32([np.nan])], "convention"),
        ("Sub", [np.uint8([1]), np.uint8([2])], "convention"),
        ("Softsign", [np.float32([np.inf])], "excused"),
        ("Ceil", [np.float32([1e-40])], "subnormal"),
        ("Log", [np.float32([1e-40])], "subnormal"),
        ("RandomUniformLike", [np.float32([1])], "random"),
        ("Identity", [np.float32([1e-40])], None),
        ("Sub", [np.uint8([2]), np.uint8([1])], None),
        ("Log", [np.float32([-1, 0, np.inf])], None),
    ],
)
def test_a_point_with_no_one_right_result_is_left_out(op, inputs, why):
    (reason,) = accepted_block(expected_of(op, *map(np.asarray, inputs)), strict=False).reasons()
    assert [*REASONS, None][reason] == why


def test_the_digits_of_a_float_are_left_out():
    (reason,) = accepted_block(expected_of("Cast", np.array([0.1], np.float32), to=8), strict=False).reasons()
    assert REASONS[reason] == "several-results"


def needs_of(values, strict=False, **budget):
    """The needs of one point for each value."""
    expected = expected_of("Neg", np.ones(1, np.float32))
    block = expected.block.take(np.zeros(len(values), int))
    truth = replace(Truth(np.array(values, np.float64)[:, None], dtypes.FLOAT32), **budget)
    accepted = accepted_block(ExpectedBlock(expected.experiment, block, {"out": truth}), strict=strict)
    return Needs.of([accepted.outputs["out"]])


def test_an_exact_result_gets_no_tolerance():
    ((_, pair),) = split(needs_of([0, 1.5, -3e38]))
    assert pair == (0, 0)


def test_a_budget_in_ulp_becomes_an_rtol_and_a_floor_scale_an_atol():
    values = np.geomspace(1e-20, 1e20, 200)
    eps = 2.0**-23
    ((_, pair),) = split(needs_of(values, ulps=16.0, floor=1.0))
    assert 8 * eps <= pair.atol <= 20 * eps and 8 * eps <= pair.rtol <= 20 * eps
    ((_, pair),) = split(needs_of(values, ulps=16.0, floor=1.0, strict=True))
    assert pair.atol == 0 and 8 * eps <= pair.rtol <= 20 * eps


def test_points_of_other_scales_are_split():
    needs = needs_of([1, 1, 1, 1], slack=np.array([[1e-6], [1e-2], [1e-6], [0]]))
    parts = list(split(needs))
    assert sorted(rows.tolist() for rows, _ in parts) == [[0, 2], [1], [3]]
    assert not any(needs.take(rows).is_loose(pair) for rows, pair in parts)


def test_the_last_part_covers_all_that_are_left_and_is_called_loose():
    needs = needs_of(np.ones(9), slack=100.0 ** np.arange(9)[:, None])
    parts = list(split(needs))
    assert len(parts) == MOST_PARTS
    assert sorted(np.concatenate([rows for rows, _ in parts])) == list(range(9))
    assert all((needs.take(rows).allowed(pair) >= needs.least[rows]).all() for rows, pair in parts)
    rows, pair = parts[-1]
    assert needs.take(rows).is_loose(pair)
