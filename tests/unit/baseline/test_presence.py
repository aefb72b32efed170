"""A release passes only where it was asked the question that showed the fault."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from ovcheck.baseline.presence import presence
from ovcheck.render.latest import in_latest
from ovcheck.results.kinds import Presence, SessionKind, Status
from ovcheck.results.stored import read_report


@pytest.fixture
def report(ovcheck, plant_in):
    plant_in("openvino", "y[x == 2] = 7")
    Path("case.yaml").write_text("op: Relu\nopset: 14\nsweep: [1, 2]\n")
    ovcheck("run", "case.yaml", "--provider", "openvino")
    return read_report(Path("last-report.json"))


def passing(run, **changes):
    return replace(run, status=Status.OK, findings=[], **changes)


def test_a_node_that_shares_the_finding_of_another_still_fails(report):
    run, finding = report.findings()[0]
    other = replace(run, findings=[replace(finding, nodes=["a"], also_at=[["b"]])])
    assert presence([(run, replace(finding, nodes=["b"]))], [other])[0] is Presence.FAILS


def test_a_fault_of_the_default_session_needs_one_to_pass(report):
    run, finding = report.findings()[0]
    members = [(replace(run, default_session=True), replace(finding, only_in=SessionKind.DEFAULT))]
    assert presence(members, [passing(run, default_session=False)])[0] is Presence.UNCHECKED
    assert presence(members, [passing(run, default_session=True)])[0] is Presence.PASSES


def test_a_run_without_the_provider_options_does_not_clear_the_newest_release(report):
    native = passing(report.runs[0], provider="openvino-native", env="latest")
    both = replace(
        report,
        runs=[*report.runs, native],
        environments={**report.environments, "latest": {}},
        requirements={native.target: ["openvino==2030.1.0"]},
    )
    assert in_latest(both, both.faults[0])[0].startswith("not in openvino 2030.1.0")
    with_options = replace(both, provider_options={"openvino": {"device_type": "GPU"}})
    assert in_latest(with_options, both.faults[0])[0] == "not checked in the newest release"
