"""Puts the findings that have one root together (docs/judging/faults.md)."""

import re
from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from ovcheck.results.errors import error_words
from ovcheck.results.kinds import FindingKind, Region, Severity
from ovcheck.results.report import Finding, Report, Run, stable_id
from ovcheck.text import grouped

Member = tuple[Run, Finding]
Root = tuple[str, ...]

# These lie in how a provider holds a dtype, and so strike many operators alike.
PROVIDER_WIDE = (
    "int32-narrowing",
    "integer-in-float32",
    "integer-in-float64",
    "float64-in-float32",
    "signed-low-half",
)
# Parts of a probe's name that say how its values are laid out, and not what it asks of the operator.
_PLAIN = {"", "ordinary", "defaults", "node", "values", "tails"}
_WRONG_RESULTS = (FindingKind.NAN, FindingKind.INF, FindingKind.VALUE, FindingKind.MASKED)


class Group(NamedTuple):
    id: str
    members: list[Member]  # the plainest of the worst comes first


def group_findings(report: Report) -> list[Group]:
    """Worst first."""
    members = sorted(report.findings(), key=plainness)
    roots = {id_: root for same in grouped(members, _subject) for id_, root in _roots(same).items()}
    groups = grouped(members, lambda member: roots[member[1].id])
    return [Group(stable_id("fault", *roots[group[0][1].id]), group) for group in groups]


def features(finding: Finding) -> frozenset[str]:
    """What sets the finding's probe apart from the ordinary one."""
    return frozenset(re.sub(r"\[x,.\]", "", finding.probe).split(",")) - _PLAIN


def plainness(member: Member) -> tuple[object, ...]:
    run, finding = member
    kind = [*FindingKind, finding.kind].index(finding.kind)
    size = sum(map(prod, finding.example.shapes.values())) if finding.example else 0
    onset = min((abs(float(end)) for end in (finding.first, finding.last) if end and end != "nan"), default=0)
    simple = finding.first is None, finding.region is Region.NEGATIVE, len(features(finding)), size, onset
    return finding.severity.rank, not finding.cause, kind, run.dtype != "float32", *simple, -run.opset


def _subject(member: Member) -> tuple[str, ...]:
    run, finding = member
    return run.provider, run.env, "+".join(dict.fromkeys(finding.ops)) or run.subject


def _roots(members: list[Member]) -> dict[str, Root]:
    """By finding, for those of one subject on one target."""
    subject, roots = _subject(members[0]), {}
    beside: dict[tuple[object, ...], Root] = {}
    for run, finding in members:
        if finding.root and finding.cause not in PROVIDER_WIDE:
            roots[finding.id] = (*subject[:2], finding.root)
        elif finding.cause:
            cause = "naive" if finding.cause.startswith("naive-") else finding.cause
            own = subject[:2] if cause in PROVIDER_WIDE else subject
            roots[finding.id] = (*own, cause, finding.optimizer_pass)
            beside.setdefault((run.case, run.dtype, finding.probe, finding.severity), roots[finding.id])
    # A simulation can miss one of a probe's findings, and explain the next.
    for run, finding in members:
        root = beside.get((run.case, run.dtype, finding.probe, finding.severity))
        if root and features(finding) and finding.kind in _WRONG_RESULTS:
            roots.setdefault(finding.id, root)
    for alike in grouped((member for member in members if member[1].id not in roots), _symptom):
        for group in [alike] if alike[0][1].kind is FindingKind.ERROR else _by_features(alike):
            names = [] if group is alike else sorted(feature_names(features(group[0][1])))
            root = (*subject, *_symptom(group[0]), *names)
            roots |= dict.fromkeys((finding.id for _, finding in group), root)
    return roots


def _symptom(member: Member) -> tuple[str, ...]:
    """Findings with no cause are one fault only if they share this."""
    run, finding = member
    case = "" if finding.probe and not finding.ops else run.case
    if finding.kind is FindingKind.ERROR and finding.message and (said := finding.message.first_quote):
        values = {part.rpartition("=")[2].lower() for part in features(finding)}
        words = (word for word in error_words(said) if word not in values)
        return finding.kind, " ".join(words)
    if finding.severity is Severity.SERIOUS and finding.kind in _WRONG_RESULTS:
        return case, finding.severity
    return case, finding.severity, finding.kind, finding.region * (finding.region is Region.NAN)


def feature_names(parts: Iterable[str]) -> frozenset[str]:
    return frozenset(part.partition("=")[0] for part in parts)


def _by_features(members: list[Member]) -> list[list[Member]]:
    """Probes that differ only in a feature's value go together, and so do those that add to a failing one."""

    def breadth(group: list[Member]) -> tuple[object, ...]:
        own = features(group[0][1])
        return bool(own), len(_traits(group[0][1])), sorted(own)

    groups: list[list[Member]] = []
    for group in sorted(grouped(members, lambda member: feature_names(features(member[1]))), key=breadth):
        if plainer := next((other for other in groups if _explains(other, group)), None):
            plainer += group
        else:
            groups.append(group)
    return groups


def _traits(finding: Finding) -> set[str]:
    """Its features, and the attributes that its probe sets without naming them."""
    attributes = finding.example.attributes if finding.example else {}
    unnamed = attributes.keys() - feature_names(features(finding))
    return {*features(finding), *(f"{name}={attributes[name]}" for name in unnamed)}


def _explains(plainer: list[Member], group: list[Member]) -> bool:
    """Whether each finding's call has all the features of a plainer one that fails in its variant too."""
    return all(
        any(
            (other.dtype, other.opset) == (run.dtype, run.opset) and features(known) <= _traits(finding)
            for other, known in plainer
        )
        for run, finding in group
    )
