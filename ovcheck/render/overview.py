"""A scan at a glance, for any format: the matrix of operators by target."""

from collections.abc import Sequence
from itertools import chain

from ovcheck.results.kinds import Status
from ovcheck.results.report import Report, Run
from ovcheck.text import grouped
from ovcheck.triage.faults import PROVIDER_WIDE

NO_FINDING = (Status.OK, Status.UNJUDGED, Status.DECLINED, Status.SKIPPED)


def matrix(report: Report) -> dict[str, dict[str, str]]:
    """By operator (for a graph, by case), then by target.

    A cell is the worst severity of the operator's own faults; else the cause of one that it shares with other
    operators; else `ok`; else why nothing was judged.
    """
    wide = (fault for fault in report.faults or () if fault.cause in PROVIDER_WIDE and len(fault.ops) > 1)
    shared = {id_: str(fault.cause) for fault in wide for id_ in fault.findings}

    def cell(runs: Sequence[Run]) -> str:
        findings = sorted(
            (item for run in runs for item in run.findings), key=lambda item: item.severity.rank
        )
        own = (item.severity or Status.DIVERGED for item in findings if item.id not in shared)
        statuses = (status for status in NO_FINDING if any(run.status is status for run in runs))
        return next(chain(own, (shared[item.id] for item in findings), statuses))

    return {
        runs[0].subject: {same[0].target: cell(same) for same in grouped(runs, lambda run: run.target)}
        for runs in grouped(report.runs, lambda run: run.subject)
    }
