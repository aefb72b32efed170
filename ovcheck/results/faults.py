"""Puts the findings that have one root together (docs/faults.md)."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from ovcheck.results.kinds import OPTIMIZER, FindingKind, Region
from ovcheck.results.report import GRAPH, Finding, Report, Run, stable_id
from ovcheck.text import grouped

Member = tuple[Run, Finding]

# These lie in how a provider holds a dtype, and so strike many operators alike.
PROVIDER_WIDE = (
    "int32-narrowing",
    "integer-in-float32",
    "integer-in-float64",
    "float64-in-float32",
    "signed-low-half",
)
_WRONG_RESULTS = (FindingKind.NAN, FindingKind.INF, FindingKind.VALUE, FindingKind.MASKED)


class Group(NamedTuple):
    id: str
    members: list[Member]  # the plainest of the worst comes first


def group_findings(report: Report) -> list[Group]:
    """Worst first."""
    members = sorted(report.findings(), key=plainness)
    roots = {finding.id: root for same in grouped(members, _subject) for finding, root in _roots(same)}
    groups = grouped(members, lambda member: roots[member[1].id])
    return [Group(stable_id("fault", *roots[group[0][1].id]), group) for group in groups]


def features(finding: Finding) -> frozenset[str]:
    """What sets the finding's probe apart from the ordinary one."""
    return frozenset(finding.probe.split(",")) - {"", "ordinary", "defaults", "node"}


def plainness(member: Member) -> tuple[object, ...]:
    run, finding = member
    kind = [*FindingKind, finding.kind].index(finding.kind)
    size = sum(map(prod, finding.example.shapes.values())) if finding.example else 0
    simple = finding.first is None, finding.region is Region.NEGATIVE, len(features(finding)), size
    return finding.severity.rank, kind, run.dtype != "float32", *simple, -run.opset


def _subject(member: Member) -> tuple[str, ...]:
    run, finding = member
    return run.provider, run.env, "+".join(dict.fromkeys(finding.ops)) or run.subject


def _roots(members: list[Member]) -> Iterator[tuple[Finding, tuple[str, ...]]]:
    """For the findings of one subject on one target."""
    subject = _subject(members[0])
    for run, finding in members:
        if finding.cause in PROVIDER_WIDE:
            yield finding, (*subject[:2], str(finding.cause))
        elif finding.cause == OPTIMIZER and finding.optimizer_pass:
            yield finding, (*subject, OPTIMIZER, finding.optimizer_pass)
        elif finding.cause:
            yield finding, (*subject, finding.cause.removesuffix("-ftz"))
        else:
            symptom = "wrong" if finding.kind in _WRONG_RESULTS else finding.kind
            yield finding, (*subject, symptom, run.case * (run.op != GRAPH), *sorted(features(finding)))
