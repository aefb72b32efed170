"""Large sweeps: bulk workers and exact counts."""

import pytest

from ovcheck.engine import sweep_pieces, worker_process
from ovcheck.engine.bulk.in_workers import runs_in_process
from ovcheck.numerics.dtypes import FLOAT32
from ovcheck.numerics.ulp import ordinal
from ovcheck.plan import points
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.target import Target

EXP = "op: Exp\nsweep: {from: 80, to: 81, scale: bits}\n"
NEG = "op: Neg\nsweep: {from: 1, to: 1.01, scale: bits}\n"


def rank(value):
    return ordinal(value, FLOAT32)


@pytest.fixture
def small_bulk(monkeypatch):
    """Makes short sweeps take the bulk path. Returns the pieces that runners had to count."""
    monkeypatch.setattr(points, "BULK_ELEMENTS", 20_000)
    monkeypatch.setattr(points, "BLOCK_ELEMENTS", 2048)
    monkeypatch.setattr(points, "LARGE_BLOCK_ELEMENTS", 2048)
    monkeypatch.setattr(sweep_pieces, "PIECE_CHUNKS", 4)
    replayed, real = [], sweep_pieces.SweepJob.run

    def run(self, piece, checkers, counted, **options):
        if checkers:
            replayed.append(piece)
        return real(self, piece, checkers, counted, **options)

    monkeypatch.setattr(sweep_pieces.SweepJob, "run", run)
    return replayed


def test_bulk_workers_give_the_same_exact_report_as_runners(run_case, small_bulk, monkeypatch, plant_in):
    plant_in("openvino", "y[(x >= np.float32(80.37627)) & (x <= np.float32(80.72283))] = np.inf")
    one, two = run_case(EXP, "--jobs", 1), run_case(EXP, "--jobs", 2)
    assert not small_bulk
    monkeypatch.setattr(worker_process, "WORKER_CODE", "raise SystemExit")
    by_runners = run_case(EXP, "--jobs", 2)
    assert small_bulk
    assert one.report["runs"] == two.report["runs"] == by_runners.report["runs"]
    assert one.out == two.out == by_runners.out
    assert one.run(provider="cpu")["status"] == "ok"
    (finding,) = one.findings(provider="openvino")
    count = rank(80.72283) - rank(80.37627) + 1
    assert (finding["kind"], finding["count"]) == ("inf", count)
    assert finding["ranges"] == [{"from": 80.37627, "to": 80.72283, "count": count}]
    accuracy = one.run(provider="openvino")["accuracy"]
    assert accuracy["histogram"][-1] == {"ulp": "inf", "count": count}
    assert sum(band.get("failing", 0) for band in accuracy["bands"]) == count
    assert f"wrong Inf/NaN 0 {count:,}" in one.prose


@pytest.mark.parametrize("failure", ["os.abort()", "time.sleep(60)"])
def test_a_worker_that_dies_or_hangs_costs_no_point(run_case, small_bulk, monkeypatch, failure):
    sabotage = (
        "import os, time; from ovcheck.engine.sweep_pieces import SweepJob; real = SweepJob.run; "
        f"SweepJob.run = lambda s, piece, *a: {failure} if 30_000 in piece[2] else real(s, piece, *a); "
    )
    code = worker_process.WORKER_CODE.replace("serve(Server)", sabotage + "serve(Server)")
    monkeypatch.setattr(worker_process, "WORKER_CODE", code)
    monkeypatch.setattr(sweep_pieces, "PIECE_CHUNKS", 3 * 4)
    result = run_case(NEG, "--provider", "cpu", "--timeout", 2, "--jobs", 1)
    run = result.run()
    assert [30_000 in counted[2] for counted in small_bulk] == [True]
    assert (run["status"], run["points"], run.get("unchecked")) == ("ok", rank(1.01) - rank(1) + 1, None)
    assert run["accuracy"]["histogram"] == [{"ulp": 0.5, "count": run["points"]}]


def test_scattered_failures_are_counted_exactly_and_merge_into_a_few_ranges(
    run_case, small_bulk, plant_in_cpu
):
    plant_in_cpu("y[x.view(np.int32) % 7 == 0] *= np.float32(1.5)")
    (finding,) = run_case(NEG, "--jobs", 2).findings()
    bad = [number for number in range(rank(1), rank(1.01) + 1) if number % 7 == 0]
    assert not small_bulk
    assert finding["count"] == sum(span["count"] for span in finding["ranges"]) == len(bad)
    assert len(finding["ranges"]) <= 16
    assert (rank(finding["from"]), rank(finding["to"])) == (bad[0], bad[-1])


def test_a_crash_in_a_large_sweep_is_pinned_on_its_input(run_case, small_bulk, plant_in_cpu):
    plant_in_cpu("(x == np.float32(1.005)).any() and os.abort()")
    run = run_case(NEG, "--jobs", 1).run()
    (finding,) = run["findings"]
    assert (finding["kind"], finding["count"], finding["from"], finding["to"]) == ("crash", 1, 1.005, 1.005)
    assert sum(item["count"] for item in run["accuracy"]["histogram"]) == run["points"] - 1


def test_a_provider_that_keeps_crashing_ends_its_sweep(run_case, small_bulk, plant_in_cpu, monkeypatch):
    monkeypatch.setattr(worker_process, "WORKER_CODE", "raise SystemExit")
    monkeypatch.setattr("ovcheck.engine.counts._MOST_DEATHS", {"crash": 1})
    plant_in_cpu("(x == np.float32(1.0001)).any() and os.abort()")
    result = run_case(NEG)
    assert result.run()["unchecked"] == result.run()["points"] - 2048
    assert "not run after a streak of crashes" in result.prose


def test_a_declined_sweep_is_no_pass_and_ends_early(run_case, small_bulk):
    result = run_case(
        "op: Exp\ndtype: float64\nsweep: {from: 1, to: 2, count: 1000000}", "--provider", "openvino"
    )
    assert (result.code, result.run()["status"], result.run()["unchecked"]) == (3, "declined", 1_000_000)
    assert "accuracy" not in result.run()


def test_variants_in_threads_take_turns_with_the_workers(run_case, small_bulk, monkeypatch):
    monkeypatch.setattr("ovcheck.engine.scheduler._SECONDS_BEFORE_MORE_JOBS", -1)
    result = run_case(EXP + "opset: [12, 13]", "--jobs", 2, "--provider", "cpu")
    first, second = result.runs(status="ok")
    assert first["accuracy"] == second["accuracy"]
    assert not small_bulk


def test_only_plain_providers_share_a_process_with_the_reference():
    assert runs_in_process(Target(runtime("openvino")))
    assert not runs_in_process(Target(runtime("openvino"), options={"load_config": "{}"}))
    assert not runs_in_process(Target(runtime("openvino"), env="old"))
    assert not runs_in_process(Target(runtime("openvino-native")))
    assert not runs_in_process(Target(runtime("CUDAExecutionProvider")))
