"""Slowness between environments, reports and hosts, on stored reports."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ovcheck.render.json_report import render_json
from ovcheck.render.remarks import sentence
from ovcheck.results.report import Host
from ovcheck.results.stored import read_report
from ovcheck.timing.slowdown import compare, slowdowns, slower_than_peers
from tests.support import DATA

STORED = DATA / "timing-resize-round.json"
ROUND = "Round_2"
OTHER_HOST = Host("Windows 11", "another CPU", "AVX2")


@pytest.fixture(scope="module")
def stored():
    """resize-round on the CPU provider of ONNX Runtime 1.20.1 (as `old`) and 1.24.1."""
    return read_report(STORED)


def scaled(run, machine=1, calibration=None, **nodes):
    (size,) = run.sizes
    times = {name: seconds * machine * nodes.get(name, 1) for name, seconds in size.nodes.items()}
    whole = sum(times.values()) / sum(size.nodes.values())
    size = replace(
        size, median=size.median * whole, low=size.low * whole, high=size.high * whole, nodes=times
    )
    timing = replace(
        run.timing, calibration=run.timing.calibration * (machine if calibration is None else calibration)
    )
    return replace(run, sizes=[size], timing=timing)


def elsewhere(report, host=OTHER_HOST, **changes):
    return replace(report, host=host, runs=[scaled(run, **changes) for run in report.runs])


def test_round_changed_most_between_the_two_runtimes(stored):
    old, new = stored.runs
    assert compare(old, new).nodes[0].node == compare(new, old).nodes[0].node == ROUND


@given(st.floats(0.05, 100), st.floats(0.4, 2.5), st.booleans())
def test_a_slower_machine_is_no_finding(stored, machine, mismatch, same_host):
    host = stored.host if same_host else OTHER_HOST
    assert slowdowns(stored, elsewhere(stored, host, machine=machine, calibration=machine * mismatch)) == []


@given(st.floats(0.2, 20), st.floats(0.5, 2), st.sampled_from([ROUND, "Resize_1", "Cast_3"]))
def test_one_node_fifty_times_slower_is_named_on_any_machine(stored, machine, mismatch, node):
    found = slowdowns(
        stored, elsewhere(stored, machine=machine, calibration=machine * mismatch, **{node: 50})
    )
    assert [(finding.kind, finding.nodes) for _, finding in found] == [("slow", [node])] * 2
    assert len({finding.id for _, finding in found}) == 2


def test_without_calibration_the_shares_decide(stored):
    assert slowdowns(stored, elsewhere(stored, machine=30, calibration=0)) == []
    found = slowdowns(stored, elsewhere(stored, machine=30, calibration=0, **{ROUND: 50}))
    assert [finding.nodes for _, finding in found] == [[ROUND]] * 2


def test_a_whole_call_that_calibration_does_not_excuse_is_slow(stored):
    (_, finding), _ = slowdowns(stored, elsewhere(stored, stored.host, machine=8, calibration=1))
    assert "8.00 times" in sentence(finding.message)


def test_a_faster_node_is_no_finding(stored):
    assert slowdowns(elsewhere(stored, **{ROUND: 50}), stored) == []


def test_a_slow_node_that_the_plain_calls_do_not_show_is_no_finding(stored):
    run = stored.runs[1]
    size = replace(run.sizes[0], nodes=scaled(run, **{ROUND: 50}).sizes[0].nodes)
    assert slowdowns(stored, replace(stored, runs=[replace(run, sizes=[size])])) == []


def test_a_slow_node_in_a_call_that_is_hardly_slower_is_no_finding(stored):
    run = stored.runs[1]
    size = replace(scaled(run, machine=1.03).sizes[0], nodes=scaled(run, **{ROUND: 12}).sizes[0].nodes)
    assert slowdowns(stored, replace(stored, runs=[replace(run, sizes=[size])])) == []


def test_only_like_is_compared_with_like(stored):
    slow = scaled(stored.runs[1], **{ROUND: 50})
    for unlike in (
        replace(slow, sizes=[replace(slow.sizes[0], bytes=1)]),
        replace(slow, timing=replace(slow.timing, alternative="another")),
        replace(slow, status="unjudged"),
    ):
        assert slowdowns(stored, replace(stored, runs=[unlike])) == []


def test_peers_in_one_run(stored):
    old, new = stored.runs
    assert slower_than_peers(old, [new]) is None
    assert slower_than_peers(scaled(old, **{ROUND: 20}), [new]).nodes == [ROUND]
    assert slower_than_peers(replace(scaled(new, machine=6), provider="openvino"), [new]) is None
    assert "on cpu" in sentence(
        slower_than_peers(replace(scaled(new, machine=50), provider="openvino"), [new]).message
    )


def test_diff_reports_the_slow_node_of_another_host(stored, ovcheck, tmp_path):
    for name, nodes, code in (("slower.json", {}, 0), ("round.json", {ROUND: 50}, 1)):
        (tmp_path / name).write_text(render_json(elsewhere(stored, machine=3, **nodes)))
        result = ovcheck("diff", STORED, name)
        assert (result.code, ROUND in result.out) == (code, bool(code))
