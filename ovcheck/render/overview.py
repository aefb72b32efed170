"""A scan at a glance, for any format: the operator matrix, and the findings by cause."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from ovcheck.render.causes import explain_cause
from ovcheck.render.finding import FindingText
from ovcheck.results.faults import PROVIDER_WIDE
from ovcheck.results.kinds import FindingKind, Region, Status
from ovcheck.results.report import Finding, Report, Run
from ovcheck.text import counted, grouped

NO_FINDING = (Status.OK, Status.UNJUDGED, Status.DECLINED, Status.SKIPPED)


def severity(kind: FindingKind) -> int:
    return [*FindingKind, kind].index(kind)


def rank(run: Run, finding: Finding) -> tuple[object, ...]:
    """The worst kind first, and then the plainest example of it."""
    return severity(finding.kind), run.dtype != "float32", finding.region is not Region.POSITIVE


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


@dataclass(frozen=True, eq=False)
class Entry:
    """One target's findings that share a cause or, where none is known, an operator and a kind."""

    members: Sequence[tuple[Run, Finding]]  # the most telling first

    @property
    def cause(self) -> str | None:
        return self.members[0][1].cause

    @property
    def operators(self) -> list[str]:
        return sorted({run.subject for run, _ in self.members})

    @property
    def headline(self) -> str:
        run, finding = self.members[0]
        count = counted(len(self.members), "finding")
        if self.cause:
            return f"{run.target}: {explain_cause(self.cause)} [{self.cause}] ({count})"
        return f"{run.target}: {run.subject} {FindingText(finding).what} ({count})"

    def by_operator(self) -> list[list[tuple[Run, Finding]]]:
        return grouped(self.members, lambda member: member[0].subject)


def _telling(member: tuple[Run, Finding]) -> tuple[object, ...]:
    run, finding = member
    plain_input = finding.region is not Region.NAN and not finding.probe.startswith(("nan", "infinity"))
    return severity(finding.kind), not plain_input, run.dtype != "float32", finding.first is None, -run.opset


def entries(report: Report) -> list[Entry]:
    """Worst first."""

    def key(member: tuple[Run, Finding]) -> tuple[str, ...]:
        run, finding = member
        return (run.target, finding.cause) if finding.cause else (run.target, run.subject, finding.kind)

    groups = [Entry(members) for members in grouped(sorted(report.findings(), key=_telling), key)]
    groups.sort(key=lambda entry: (_telling(entry.members[0])[:2], -len(entry.operators), entry.headline))
    return groups
