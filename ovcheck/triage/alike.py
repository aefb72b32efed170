"""Puts together the findings that look alike, with no experiment (docs/judging/faults.md).

Accepted lists hold the ids of these groups, so the facts from which an id is made must not change.
"""

import re
from collections.abc import Iterable, Mapping
from math import prod
from typing import NamedTuple

from ovcheck.results.errors import error_words
from ovcheck.results.kinds import FindingKind, Region, Severity, position_in
from ovcheck.results.parts import parts_of
from ovcheck.results.report import Finding, Report, Run, stable_id
from ovcheck.text import grouped
from ovcheck.triage.migration import as_first_judged

Member = tuple[Run, Finding]
Root = tuple[str, ...]  # what the findings of a fault share; the fault's id is a digest of it

# These causes lie in how a provider holds a dtype, and so strike many operators alike.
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


def alike_groups(report: Report) -> list[Group]:
    """The report's findings, grouped by their looks, with the worst group first."""
    roots: dict[str, Root] = {}
    for part in parts_of(report):  # a finding keeps the id that its own command gave it
        first_judged = [(run, as_first_judged(finding)) for run, finding in part.findings()]
        for same_subject in grouped(sorted(first_judged, key=plainness), _target_and_subject):
            roots |= _roots(same_subject)
    members = sorted(report.findings(), key=plainness)
    groups = []
    for same_root in grouped(members, lambda member: roots[member[1].id]):
        _, finding = same_root[0]
        groups.append(Group(stable_id("fault", *roots[finding.id]), same_root))
    return groups


def features(finding: Finding) -> frozenset[str]:
    """What sets the finding's probe apart from the ordinary one."""
    return frozenset(re.sub(r"\[x,.\]", "", finding.probe).split(",")) - _PLAIN


def plainness(member: Member) -> tuple[object, ...]:
    """A sort key that puts the worst findings first, and among those the one that is easiest to follow."""
    run, finding = member
    return (
        finding.severity.rank,
        not finding.cause,
        position_in(FindingKind, finding.kind),
        run.dtype != "float32",
        finding.first is None,
        finding.region is Region.NEGATIVE,
        len(features(finding)),
        _example_size(finding),
        _distance_from_zero(finding),
        -run.opset,
    )


def _example_size(finding: Finding) -> int:
    if finding.example is None:
        return 0
    return sum(prod(shape) for shape in finding.example.shapes.values())


def _distance_from_zero(finding: Finding) -> float:
    """The size of the smaller end of the failing range, leaving out an end that is zero or NaN."""
    ends = [end for end in (finding.first, finding.last) if end and end != "nan"]
    return min((abs(float(end)) for end in ends), default=0)


def _target_and_subject(member: Member) -> tuple[str, ...]:
    run, finding = member
    operators = "+".join(dict.fromkeys(finding.ops))
    return run.provider, run.env, operators or run.subject


def _roots(members: list[Member]) -> dict[str, Root]:
    """The root of each finding by its id, for the findings of one subject on one target."""
    roots = _known_roots(members)
    rest = [(run, finding) for run, finding in members if finding.id not in roots]
    return roots | _roots_by_symptom(rest)


def _known_roots(members: list[Member]) -> dict[str, Root]:
    """The roots that follow from fuzzing, from a finding's cause, or from the cause of its neighbour."""
    roots: dict[str, Root] = {}
    by_probe: dict[tuple[object, ...], Root] = {}
    for run, finding in members:
        if finding.root and finding.cause not in PROVIDER_WIDE:
            roots[finding.id] = (run.provider, run.env, finding.root)
        elif finding.cause:
            roots[finding.id] = _root_of_cause(run, finding, finding.cause)
            by_probe.setdefault(_probe_and_severity(run, finding), roots[finding.id])
    # A cause's simulation may reproduce only some of a probe's findings. The rest get the same root.
    for run, finding in members:
        root = by_probe.get(_probe_and_severity(run, finding))
        if root and features(finding) and finding.kind in _WRONG_RESULTS:
            roots.setdefault(finding.id, root)
    return roots


def _root_of_cause(run: Run, finding: Finding, cause: str) -> Root:
    if cause in PROVIDER_WIDE:
        return run.provider, run.env, cause, finding.optimizer_pass
    return *_target_and_subject((run, finding)), cause_in_id(cause), finding.optimizer_pass


def cause_in_id(cause: str) -> str:
    """The cause as an id has it. The naive formula is one cause, whichever dtype it is computed in."""
    return "naive" if cause.startswith("naive-") else cause


def _probe_and_severity(run: Run, finding: Finding) -> tuple[object, ...]:
    return run.case, run.dtype, finding.probe, finding.severity


def _roots_by_symptom(members: list[Member]) -> dict[str, Root]:
    """The roots of findings with no cause: errors go by their words, and all others by features too."""
    roots: dict[str, Root] = {}
    for alike in grouped(members, _symptom):
        shared = (*_target_and_subject(alike[0]), *_symptom(alike[0]))
        if _first_finding(alike).kind is FindingKind.ERROR:
            roots |= _with_root(alike, shared)
            continue
        for group in _by_features(alike):
            names = feature_names(features(_first_finding(group)))
            roots |= _with_root(group, (*shared, *sorted(names)))
    return roots


def _with_root(members: list[Member], root: Root) -> Mapping[str, Root]:
    return {finding.id: root for _, finding in members}


def _first_finding(members: list[Member]) -> Finding:
    return members[0][1]


def _symptom(member: Member) -> tuple[str, ...]:
    """What findings with no cause must share to be one fault."""
    run, finding = member
    if finding.kind is FindingKind.ERROR and finding.message and finding.message.first_quote:
        # A message may quote the value of a feature, which differs from probe to probe.
        values = {part.rpartition("=")[2].lower() for part in features(finding)}
        words = finding.error_words.split() or error_words(finding.message.first_quote)
        return finding.kind, " ".join(word for word in words if word not in values)
    case = "" if finding.probe and not finding.ops else run.case
    if finding.severity is Severity.SERIOUS and finding.kind in _WRONG_RESULTS:
        return case, finding.severity
    region = Region.NAN if finding.region is Region.NAN else Region.NONE  # both tails are one fault
    return case, finding.severity, finding.kind, region


def feature_names(parts: Iterable[str]) -> frozenset[str]:
    """The features without their values, such as "axis" for "axis=1"."""
    return frozenset(part.partition("=")[0] for part in parts)


def _by_features(members: list[Member]) -> list[list[Member]]:
    """Groups the probes that differ only in a feature's value, and those that add to a failing probe."""
    same_names = grouped(members, lambda member: feature_names(features(member[1])))
    groups: list[list[Member]] = []
    for group in sorted(same_names, key=_fewest_traits):
        for plainer in groups:
            if _explains(plainer, group):
                plainer.extend(group)
                break
        else:
            groups.append(group)
    return groups


def _fewest_traits(group: list[Member]) -> tuple[object, ...]:
    """A sort key that puts the ordinary probe first, and then those that add the least to it."""
    finding = _first_finding(group)
    named = features(finding)
    return bool(named), len(_traits(finding)), sorted(named)


def _traits(finding: Finding) -> set[str]:
    """Its features, and the attributes that its probe sets without naming them."""
    attributes = finding.example.attributes if finding.example else {}
    unnamed = attributes.keys() - feature_names(features(finding))
    return {*features(finding), *(f"{name}={attributes[name]}" for name in unnamed)}


def _explains(plainer: list[Member], group: list[Member]) -> bool:
    """Whether each finding's call has all the features of a finding of `plainer` in the same variant."""
    return all(
        any(
            (other.dtype, other.opset) == (run.dtype, run.opset) and features(known) <= _traits(finding)
            for other, known in plainer
        )
        for run, finding in group
    )
