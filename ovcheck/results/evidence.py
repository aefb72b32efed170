"""Whether a report has earned a pass. Every command and the API ask here."""

from ovcheck.results.kinds import NO_RESULT, ChangeKind, FindingKind, Status
from ovcheck.results.parts import has_no_work, parts_of
from ovcheck.results.report import Report, Run, any_judged
from ovcheck.text import grouped


def is_pass(report: Report) -> bool:
    """Whether nothing fails, and all that was asked for was judged."""
    if not report.complete or report.errors or report.alarming:
        return False
    if has_no_work(report):
        return True
    return all(any_judged(part.runs) for part in parts_of(report)) and not newly_unjudged(report)


def unjudged(report: Report) -> list[list[Run]]:
    """The runs of each case that no target judged, and of each target that ran a case with no verdict.

    A target that declines a case is not held to it. A report that names no case counts as one case.
    """
    if report.parts:
        return [runs for part in parts_of(report) for runs in unjudged(part)]
    named = [run for run in report.runs if run.case in report.cases]
    if not named:
        return _unjudged_in_case(report, report.runs)
    found = []
    for case in grouped(named, lambda run: run.case):
        found += _unjudged_in_case(report, case)
    return found


def _unjudged_in_case(report: Report, case: list[Run]) -> list[list[Run]]:
    """The runs of each target that owes the case a verdict, or all its runs if no target ran it."""
    if report.releases:  # some release must run each provider, or the search shows nothing of it
        providers = grouped(case, lambda run: run.provider)
        return [runs for runs in providers if not _has_evidence(report, runs)]
    targets = grouped(case, lambda run: run.label)
    lacking = [runs for runs in targets if not _has_evidence(report, runs)]
    tried = [runs for runs in lacking if any(was_run(run) for run in runs)]
    if tried:
        return tried
    if targets and len(lacking) == len(targets):
        return [case]
    return []


def newly_unjudged(report: Report) -> list[list[Run]]:
    """What `unjudged` gives, less the cases that the baseline accepts by having them unjudged too."""
    if report.parts:
        return [runs for part in parts_of(report) for runs in newly_unjudged(part)]
    found = unjudged(report)
    if report.changes is None or report.command not in ("run", "scan"):
        return found
    changed = {change.case for change in report.changes.items if change.kind is ChangeKind.UNJUDGED}
    return [runs for runs in found if any(run.case in changed for run in runs)]


def failed_points(run: Run) -> int:
    """The number of points at which the provider gave no result."""
    return sum(item.count for item in run.findings if item.kind in NO_RESULT)


def was_run(run: Run) -> bool:
    return run.status not in (Status.DECLINED, Status.SKIPPED)


def _has_evidence(report: Report, runs: list[Run]) -> bool:
    return any(_is_evidence(report, run) for run in runs)


def _is_evidence(report: Report, run: Run) -> bool:
    """Whether the run judged a result. An error below --fail-on fails nothing, but is no result either."""
    if not run.judged or run.reason:  # a model with findings may still have a reason for doubt
        return False
    errors = [
        finding
        for finding in run.findings
        if finding.kind is FindingKind.ERROR
        and not report.fails_on(finding.severity)
        and finding.id not in report.accepted_findings()
    ]
    if not errors:
        return True
    if any(finding.affects for finding in errors):  # the whole model failed
        return False
    judged_points = run.points - run.unchecked - run.undefined
    return sum(finding.count for finding in errors) < judged_points
