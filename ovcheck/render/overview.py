"""A scan at a glance, for any format: the matrix of operators by target."""

from collections.abc import Mapping, Sequence

from ovcheck.results.kinds import Status
from ovcheck.results.report import Report, Run
from ovcheck.text import grouped
from ovcheck.triage.alike import PROVIDER_WIDE

NO_FINDING = (Status.OK, Status.UNJUDGED, Status.DECLINED, Status.SKIPPED)


def matrix(report: Report) -> dict[str, dict[str, str]]:
    """One word for each operator (for a graph, each case) and target, keyed in that order.

    It is the worst severity of the faults that only this operator has; else the cause of a fault that it
    shares with other operators; else `ok`; else why nothing was judged.
    """
    shared_causes: dict[str, str] = {}  # by finding
    for fault in report.faults or ():
        if fault.cause in PROVIDER_WIDE and len(fault.ops) > 1:
            shared_causes |= dict.fromkeys(fault.findings, str(fault.cause))
    rows = {}
    for runs in grouped(report.runs, lambda run: run.subject):
        by_target = grouped(runs, lambda run: run.target)
        rows[runs[0].subject] = {same[0].target: _cell(same, shared_causes) for same in by_target}
    return rows


def _cell(runs: Sequence[Run], shared_causes: Mapping[str, str]) -> str:
    findings = [finding for run in runs for finding in run.findings]
    findings.sort(key=lambda finding: finding.severity.rank)
    for finding in findings:
        if finding.id not in shared_causes:
            return finding.severity or Status.DIVERGED
    if findings:
        return shared_causes[findings[0].id]
    statuses = {run.status for run in runs}
    return next(status for status in NO_FINDING if status in statuses)
