"""`ovcheck model --time`. The time runs out when a planted statement says so, and not by the clock."""

import threading
from pathlib import Path

import numpy as np
import pytest

import ovcheck as api
from ovcheck.engine.workers import Workers, WorkerSetup
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import Wiring
from ovcheck.localize import as_deployed, reference_values, search
from ovcheck.numerics.slices import slices
from ovcheck.reference.node import node_truths
from ovcheck.reference.walk import Walk
from ovcheck.time_limit import OutOfTime, TimeLimit
from tests.networks import overflowing

HANG = "open('over', 'w').close(); time.sleep(600)"


@pytest.fixture
def stall(monkeypatch, tmp_path):
    """Makes a method block, as a long native call would, and lets the time run out there."""
    released = threading.Event()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TimeLimit, "is_over", lambda self: Path("over").exists())

    def block(*arguments, **options):
        Path("over").touch()
        released.wait()

    yield lambda owner, name: monkeypatch.setattr(owner, name, block)
    released.set()


def walk():
    list(Walk(Wiring([Node.make("Neg", 18, ["x"], ["y"], {})]), lambda name: None))


def one_recurrent_node():
    node = Node.make("RNN", 14, ["x", "w", "r"], ["y"], {"hidden_size": 1})
    node_truths(node, {name: np.ones((1, 1, 1, 1), np.float32) for name in node.inputs})


def in_a_job():
    with Workers(lambda task: walk(), WorkerSetup(None), jobs=1, jobs_here=1) as workers:
        workers.submit(None).result()


@pytest.mark.parametrize("step", [walk, one_recurrent_node, lambda: list(slices((4, 4))), in_a_job])
def test_work_that_is_given_up_ends(step):
    ended = threading.Event()

    def forever():
        try:
            while True:
                step()
        finally:
            ended.set()

    with pytest.raises(OutOfTime):
        TimeLimit(0.05).run(forever)
    assert ended.wait(60)


def test_the_time_runs_out_in_the_reference(stall):
    stall(reference_values.ReferenceValues, "_evaluate")
    report = api.check_model(overflowing(4, 6).save("net.onnx"), time=60, providers="cpu")
    assert (report.ok, report.runs[0].status) == (False, "unjudged")
    assert "time ran out (--time 60)" in report.runs[0].reason
    assert "Raise --time" in report.errors[0]


@pytest.mark.usefixtures("naive_logsumexp", "stall")
def test_a_hanging_provider_leaves_the_nodes_found_before_it(ovcheck, plant_in):
    model = overflowing(8, 15, faults=("first", "second")).save("net.onnx")
    is_whole = "b'0:' not in model and b'Tanh' in model and b'MatMul' in model"
    plant_in("cpu", opening=f"if {is_whole} and options['settings'].threads == 1: {HANG}")
    result = ovcheck("model", model, "--time", 60, "--repro", "out")
    assert (result.code, result.report["complete"]) == (3, False)
    assert [finding["nodes"] for finding in result.findings()] == [["first"], ["second"]]
    assert [run["status"] for run in result.runs(case="net")] == ["unjudged", "diverged"]
    assert all("time ran out" in run["reason"] for run in result.runs(case="net"))
    assert list(Path("out").rglob("*.py"))


@pytest.mark.usefixtures("naive_logsumexp")
def test_a_finished_provider_stays_ok_when_the_time_runs_out_in_a_search(ovcheck, stall):
    stall(search.Search, "_reduce_all")
    result = ovcheck("model", overflowing(8, 15).save("net.onnx"), "--time", 60)
    assert (result.code, [run["status"] for run in result.runs(case="net")]) == (3, ["ok", "diverged"])
    assert "The whole model is wrong" in result.prose
    assert "1 faulty node, not finished" in result.prose


def test_an_error_alone_is_no_finding_before_the_whole_model_has_run(ovcheck, stall, plant_in):
    plant_in("cpu", opening="if b'ReduceLogSumExp' in model: raise RuntimeError('planted')")
    stall(search.Search, "run")
    result = ovcheck("model", overflowing(4, 6).save("net.onnx"), "--time", 60, "--provider", "cpu")
    assert (result.code, result.findings()) == (3, [])
    assert "the check ended before" in result.run(op="ReduceLogSumExp")["reason"]


def test_no_fault_is_gone_because_the_time_ran_out(ovcheck, stall, plant_in):
    """The fault is one of a default session, so the run stops with as many points checked as before."""
    plant_in(
        "openvino", opening="if b'lse' in model and options['settings'].threads > 1: raise OSError('no')"
    )
    command = ["model", overflowing(4, 6).save("net.onnx"), "--baseline", "b.json", "--accepted", "a.yaml"]
    first = ovcheck(*command, "--update-baseline", "--update-accepted")
    assert any(finding.get("only_in") == "default" for finding in first.findings(provider="openvino"))
    kept = Path("b.json").read_text(), Path("a.yaml").read_text()
    stall(as_deployed.DeployedCheck, "_blame")
    result = ovcheck(*command, "--update-baseline", "--update-accepted", "--time", 60)
    assert result.code == 3
    assert {change["kind"] for change in result.report["changes"]["items"]} == {"lost"}
    assert not result.report["accepted"].get("gone")
    assert kept == (Path("b.json").read_text(), Path("a.yaml").read_text())


def test_a_limit_that_is_not_reached_changes_nothing(ovcheck):
    command = ["model", overflowing(4, 6).save("net.onnx"), "--provider", "cpu"]
    assert ovcheck(*command, "--time", 3600).report == ovcheck(*command).report
    assert ovcheck(*command, "--time", 0).code == 2
