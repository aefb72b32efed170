"""Judging a flat range from its ends only saves time: the report stays the same."""

import json

import numpy as np
import pytest

from ovcheck.engine.bulk.flat_ranges import FlatRanges
from ovcheck.engine.counts import RunCounts
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import default_opset
from ovcheck.numerics.dtypes import FLOAT32
from ovcheck.numerics.ulp import from_ordinals, ordinal
from ovcheck.operators.registry import recorded_operators
from ovcheck.reference.node import node_truths

MONOTONIC = [name for name, record in recorded_operators().items() if record.numerics.monotonic]
CHUNK = 256
# Where a flat range of one of them ends: at 1/2 or 1, at a bound, at zero, or at overflow.
BRINKS = [0, 2**-25, 2**-24, 2**-23, 2.5, 3.919206, 9.010914, 17.32868, 88.72284, 89.41599, 103.97208, 2**25]
FLAT_AT_ONE = "op: Exp\nsweep: {from: 1e-20, to: 1.001e-20, scale: bits}\n"
ONE_INPUT = "x == np.float32(1.0005e-20)"


@pytest.fixture
def skipped(monkeypatch):
    """Makes short sweeps have flat ranges. Returns the counts of points that were judged from ends."""
    monkeypatch.setattr("ovcheck.numerics.sweeps._SORTED_UP_TO", 0)
    monkeypatch.setattr("ovcheck.plan.points.BLOCK_ELEMENTS", CHUNK)
    monkeypatch.setattr("ovcheck.plan.points.LARGE_BLOCK_ELEMENTS", CHUNK)
    monkeypatch.setattr("ovcheck.engine.error_histogram._BANDS", 7)
    monkeypatch.setattr("ovcheck.engine.ways._SAMPLE_POINTS", 4)
    counts, real = [], RunCounts.add_correctly_rounded

    def add(self, points, beside):
        counts.append(points)
        real(self, points, beside)

    monkeypatch.setattr(RunCounts, "add_correctly_rounded", add)
    return counts


def truth_of(op, x):
    return node_truths(Node.make(op, default_opset(op), ["x"], ["y"], {}), {"x": x})["y"]


@pytest.mark.parametrize("op", MONOTONIC)
def test_an_operator_marked_monotonic_is(op):
    top = ordinal(np.inf, FLOAT32)
    ranks = np.sort([-top - 1, top, *np.random.default_rng(1).integers(-top, top, 100_000)])
    rounded = truth_of(op, from_ordinals(ranks, FLOAT32)).rounded()
    assert (rounded[1:] >= rounded[:-1]).all()


@pytest.mark.parametrize("op", MONOTONIC)
def test_flat_ranges_never_change_a_report(op, run_case, skipped, monkeypatch):
    centres = [ordinal(sign * brink, FLOAT32) for brink in BRINKS for sign in (1, -1)]
    centres += np.random.default_rng(2).integers(-0x7F000000, 0x7F000000, 12).tolist()
    ends = [from_ordinals([rank - 400, rank + 400], FLOAT32).tolist() for rank in centres]
    case = json.dumps({"op": op, "sweep": [{"from": low, "to": high, "scale": "bits"} for low, high in ends]})
    quick = run_case(case).runs()
    assert sum(skipped) > 10 * CHUNK
    monkeypatch.setattr(FlatRanges, "find", lambda *_: None)
    full = run_case(case).runs()
    for run in quick + full:
        del run["accuracy"]["worst_input"]  # any of the inputs that have the worst error
    assert quick == full


@pytest.mark.parametrize(
    ("fault", "kind"), [("np.nan", "nan"), ("np.inf", "inf"), ("1.001", "value"), ("0.999", "value")]
)
def test_one_wrong_result_inside_a_flat_range_is_found(run_case, skipped, plant_in_cpu, fault, kind):
    plant_in_cpu(f"y[{ONE_INPUT}] = {fault}")
    (finding,) = run_case(FLAT_AT_ONE).findings()
    assert skipped
    assert (finding["kind"], finding["count"], finding["from"]) == (kind, 1, 1.0005e-20)


def test_one_result_that_is_off_within_budget_is_measured(run_case, skipped, plant_in_cpu):
    plant_in_cpu(f"y.view(np.int32)[{ONE_INPUT}] += 3")
    run = run_case(FLAT_AT_ONE).run(status="ok")
    accuracy = run["accuracy"]
    assert skipped
    assert (accuracy["worst_ulp"], accuracy["worst_input"]) == (3, 1.0005e-20)
    assert [item["count"] for item in accuracy["histogram"]] == [run["points"] - 1, 0, 0, 1]


@pytest.mark.parametrize(("fault", "kind"), [("y *= 2", "value"), ("y = y.astype(float)", "shape")])
def test_a_flat_range_that_is_wrong_throughout_is_found(run_case, skipped, plant_in_cpu, fault, kind):
    plant_in_cpu(fault)
    run = run_case(FLAT_AT_ONE).run()
    assert not skipped
    assert [(finding["kind"], finding["count"]) for finding in run["findings"]] == [(kind, run["points"])]


def test_a_crash_inside_a_flat_range_is_pinned_on_its_input(run_case, skipped, plant_in_cpu):
    plant_in_cpu(f"({ONE_INPUT}).any() and os.abort()")
    (finding,) = run_case(FLAT_AT_ONE).findings()
    assert skipped
    assert (finding["kind"], finding["count"], finding["from"]) == ("crash", 1, 1.0005e-20)
