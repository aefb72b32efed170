"""Compares two reports, for the command line and the API alike."""

from dataclasses import dataclass

from msgspec.structs import replace

from ovcheck.baseline.diff import compare
from ovcheck.render.evidence import no_pass_reasons
from ovcheck.render.fault import with_faults
from ovcheck.render.own_versions import with_own_versions
from ovcheck.results.evidence import is_pass
from ovcheck.results.kinds import Severity
from ovcheck.results.report import Changes, Report
from ovcheck.results.stored import check_earlier


@dataclass(frozen=True)
class DiffResult:
    old: Report
    new: Report
    changes: Changes
    shown_changes: Changes  # the same, with each provider labelled by the version of its package
    is_pass: bool
    doubt: str  # why the new report is no pass whatever changed; empty if there is no such reason

    def markdown(self) -> str:
        """The changes as a page to publish, with neutral names in place of a model's names."""
        from ovcheck.render.markdown_changes import render_changes
        from ovcheck.render.public import published_changes

        return render_changes(*published_changes(self.old, self.new, self.shown_changes, self.doubt))


def diff_reports(old: Report, new: Report, fail_on: Severity, new_name: str) -> DiffResult:
    """What changed, and whether that is a pass. `new_name` is what a message calls the new report."""
    check_earlier(old, new.command)
    old = with_faults(old)
    new = with_faults(new)
    changes = compare(old, replace(new, fail_on=fail_on))
    shown_changes = with_own_versions(replace(new, changes=changes)).changes or changes
    # The new report as it would be with the old one as its baseline.
    against_old = replace(new, fail_on=fail_on, changes=changes, accepted=None)
    return DiffResult(old, new, changes, shown_changes, is_pass(against_old), _doubt(against_old, new_name))


def _doubt(report: Report, name: str) -> str:
    if not report.complete:
        return f"{name} is incomplete, so this is no pass."
    reasons = [*report.errors, *no_pass_reasons(report)]
    return f"{name}: {reasons[0]}" if reasons else ""
