"""The accepted list and the reports that commit 5206a95 wrote, whatever experiments make of the findings."""

import shutil

import pytest
from msgspec.structs import replace

from ovcheck.baseline.accepted import updated_entries, with_accepted
from ovcheck.baseline.accepted_edit import update_accepted
from ovcheck.baseline.accepted_file import read_accepted
from ovcheck.baseline.diff import compare
from ovcheck.render.accepted import accepted_lines
from ovcheck.render.fault import with_faults
from ovcheck.results.kinds import Severity
from ovcheck.results.report import stable_id
from ovcheck.results.stored import read_report
from tests.support import DATA

STORED = DATA / "release-5206a95"


def joined(finding):
    return replace(finding, fault="a" * 12, blamed="cpu")


def parted(finding):
    return replace(finding, fault=stable_id("fault", finding.id))


def lowered(finding):
    return replace(finding, severity=Severity.UNSUPPORTED, lowered_from=finding.severity)


def with_cause_ruled_out(finding):
    if not finding.cause:
        return finding
    first = {"ruled_out": finding.cause, "ruled_out_pass": finding.optimizer_pass}
    return replace(finding, cause=None, optimizer_pass="", **first)


@pytest.mark.parametrize("change", [joined, parted, lowered, with_cause_ruled_out])
@pytest.mark.parametrize("command", ["scan", "run", "fuzz"])
def test_the_same_findings_stay_accepted_and_are_no_change(command, change, tmp_path):
    old = read_report(STORED / f"{command}.json")
    runs = [replace(run, findings=list(map(change, run.findings))) for run in old.runs]
    new = with_faults(replace(old, runs=runs, faults=None))
    path = tmp_path / "accepted.yaml"
    shutil.copy(STORED / "accepted.yaml", path)
    for _ in ("as it was written", "once it is updated"):
        held = with_accepted(new, read_accepted(path))
        assert ({fault.accepted for fault in held.faults}, accepted_lines(held)) == ({True}, [])
        added, _, dropped = update_accepted(path, lambda entries: updated_entries(new, entries))
        assert (added, dropped) == (0, 0)
    changes = compare(old, new)
    assert (changes.items, changes.faults) == ([], [])
