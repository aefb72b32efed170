"""What is hidden in a report of a user's model, and what is not."""

from msgspec.structs import replace

from ovcheck.baseline.diff import compare
from ovcheck.render.fault import with_faults
from ovcheck.render.markdown_changes import render_changes
from ovcheck.render.public import published_changes
from ovcheck.results.stored import read_report
from tests.support import DATA

STORED = read_report(DATA / "report-format-1.json")


def test_a_findings_id_is_not_taken_for_a_value_of_the_model():
    run, finding = STORED.findings()[0]
    finding = replace(finding, id="1234abcdef56")
    old = with_faults(replace(STORED, command="model", runs=[replace(run, findings=[])]))
    new = with_faults(replace(STORED, command="model", runs=[replace(run, findings=[finding])]))
    changes, warning = published_changes(old, new, compare(old, new), "")
    assert [fault.findings for fault in changes.faults] == [[finding.id]]
    assert "1 new fault" in render_changes(changes, warning)
