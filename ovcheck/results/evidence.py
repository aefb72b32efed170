"""Whether a report has earned a pass. Every command and the API ask here."""

from ovcheck.results.kinds import NO_RESULT, ChangeKind, FindingKind, Status
from ovcheck.results.report import Report, Run
from ovcheck.text import grouped


def is_pass(report: Report) -> bool:
    """Nothing fails, and all that was asked for was judged."""
    if not report.complete or report.errors or report.alarming:
        return False
    return any(run.judged for run in report.runs) and not newly_unjudged(report)


def unjudged(report: Report) -> list[list[Run]]:
    """The runs of each case that no target judged, and of each target that ran a case with no verdict.

    A target that declines a case is not held to it. A report that names no case counts as one.
    """
    runs = [run for run in report.runs if run.case in report.cases]
    cases = grouped(runs, lambda run: run.case) if runs else grouped(report.runs, lambda run: None)
    found = []
    for case in cases:
        targets = grouped(case, lambda run: run.provider if report.releases else run.label)
        lacking = [runs for runs in targets if not any(_is_evidence(report, run) for run in runs)]
        if report.releases:  # some release must run each provider, or the search shows nothing of it
            found += lacking
        elif tried := [runs for runs in lacking if any(map(was_run, runs))]:
            found += tried
        elif len(lacking) == len(targets):
            found.append(case)
    return found


def newly_unjudged(report: Report) -> list[list[Run]]:
    """Without the cases that the baseline has as unjudged too, as storing it accepted that."""
    found = unjudged(report)
    if report.changes is None or report.command not in ("run", "scan"):
        return found
    changed = {change.case for change in report.changes.items if change.kind is ChangeKind.UNJUDGED}
    return [runs for runs in found if any(run.case in changed for run in runs)]


def failed_points(run: Run) -> int:
    """Those at which the provider gave no result."""
    return sum(item.count for item in run.findings if item.kind in NO_RESULT)


def was_run(run: Run) -> bool:
    return run.status not in (Status.DECLINED, Status.SKIPPED)


def _is_evidence(report: Report, run: Run) -> bool:
    """A model with findings may still have a reason for doubt. An error below --fail-on is no result."""
    if not run.judged or run.reason:
        return False
    errors = [
        finding
        for finding in run.findings
        if finding.kind is FindingKind.ERROR
        and not report.fails_on(finding.severity)
        and finding.id not in report.accepted_findings()
    ]
    if any(finding.affects for finding in errors):  # the whole model failed
        return False
    return not errors or sum(finding.count for finding in errors) < run.points - run.unchecked - run.undefined
