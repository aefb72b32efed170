"""Puts the findings that have one root together (docs/judging/faults.md)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ovcheck.results.kinds import NO_RESULT, VAGUE_CAUSES, FindingKind, Severity
from ovcheck.results.report import Report
from ovcheck.results.trigger import ORDINARY_VALUES, Trigger
from ovcheck.text import grouped
from ovcheck.triage.alike import Member, alike_groups, plainness
from ovcheck.triage.blamed import ids_as_blamed
from ovcheck.triage.ranking import rank


class OneRoot(NamedTuple):
    """The findings of one fault."""

    id: str
    members: list[Member]  # the plainest of the worst comes first
    other_ids: list[str]  # that its findings have on their own, or by their looks


def group_findings(report: Report) -> list[OneRoot]:
    """The report's findings, grouped into faults, with the worst fault first."""
    members = sorted(report.findings(), key=_as_example)
    by_looks = {finding.id: group.id for group in alike_groups(report) for _, finding in group.members}
    untraced = by_looks | ids_as_blamed(report)
    ids = {finding.id: finding.fault or untraced[finding.id] for _, finding in members}
    joined: dict[str, str] = {}
    for (_, finding), (_, plainer) in _of_one_root(members, by_looks):
        id_, into = _last(joined, ids[finding.id]), _last(joined, ids[plainer.id])
        if id_ != into:
            joined[id_] = into
    faults = []
    for same_root in grouped(members, lambda member: _last(joined, ids[member[1].id])):
        id_ = _last(joined, ids[same_root[0][1].id])
        other_ids = {table[finding.id] for table in (ids, by_looks) for _, finding in same_root} - {id_}
        faults.append(OneRoot(id_, same_root, sorted(other_ids)))
    return sorted(faults, key=lambda fault: rank(fault.id, fault.members))


def _as_example(member: Member) -> tuple[object, ...]:
    """A sort key that puts the worst findings first, and among those one with the plainest trigger."""
    run, finding = member
    trigger = finding.trigger
    if trigger is None:
        return finding.severity.rank, True, plainness(member)
    is_inside = bool(not trigger.formula and trigger.ops != (finding.ops or [run.op]))
    size = is_inside, bool(finding.blamed), len(trigger.ops), len(trigger.keys)
    return finding.severity.rank, False, (*size, *plainness(member))


def _last(joined: Mapping[str, str], id_: str) -> str:
    """The id of the fault that this one has joined, directly or through others."""
    while id_ in joined:
        id_ = joined[id_]
    return id_


def _target(member: Member) -> tuple[str, str]:
    run, finding = member
    return finding.blamed or run.provider, run.env


def _of_one_root(members: Sequence[Member], by_looks: Mapping[str, str]) -> Iterator[tuple[Member, Member]]:
    """Yields pairs of findings that have one root, whatever their own ids. The plainer comes second."""
    crashes = [member for member in members if member[1].crash_place]
    for first, *others in grouped(crashes, lambda member: (_target(member), member[1].crash_place)):
        yield from ((other, first) for other in others)
    traced = [member for member in members if member[1].trigger]
    for alike in grouped(traced, lambda member: (_target(member), by_looks[member[1].id])):
        yield from _pairs(alike, _overlaps)
    for same_symptom in grouped(filter(_has_no_cause, traced), _all_but_settings):
        yield from _pairs(same_symptom, _only_adds_untested_settings)


def _pairs(
    members: Sequence[Member], joins: Callable[[Trigger, Trigger], bool]
) -> Iterator[tuple[Member, Member]]:
    """Yields each finding with the first before it whose trigger its own `joins`."""
    for position, member in enumerate(members):
        for plainer in members[:position]:
            if joins(_trigger(member), _trigger(plainer)):
                yield member, plainer
                break


def _trigger(member: Member) -> Trigger:
    trigger = member[1].trigger
    assert trigger is not None
    return trigger


def _overlaps(one: Trigger, other: Trigger) -> bool:
    """Whether the triggers of two findings that look alike have a need in common, and none that conflicts."""
    if one.formula or other.formula:
        return False
    if one.keys and other.keys:
        names = {key.partition("=")[0] for key in (*one.keys, *other.keys)}
        have_one_value = len(names) == len({*one.keys, *other.keys})
        return have_one_value and not set(one.keys).isdisjoint(other.keys)
    if any(item.keys for item in (one, other)) and one.keys + other.keys == one.untested + other.untested:
        return True  # nothing showed that those settings matter
    first, second = ({*item.needs, *item.fed, *item.missing} for item in (one, other))
    return not first.isdisjoint(second)


def _has_no_cause(member: Member) -> bool:
    _, finding = member
    return finding.cause in VAGUE_CAUSES and finding.severity in (Severity.SERIOUS, Severity.EXTREME)


def _all_but_settings(member: Member) -> tuple[object, ...]:
    """The target, the operator, the symptom and the traits."""
    _, finding = member
    trigger = _trigger(member)
    needs = [need for need in trigger.needs if need not in ORDINARY_VALUES]
    traits = *trigger.ops, *needs, *trigger.dtypes, *trigger.fed, *trigger.missing
    kind = finding.kind if finding.kind in (*NO_RESULT, FindingKind.SHAPE) else FindingKind.VALUE
    return _target(member), finding.optimizer_pass, kind, finding.error_words, traits


def _only_adds_untested_settings(one: Trigger, plainer: Trigger) -> bool:
    """Whether it has the plainer trigger's settings at their values, and no further one that it needs."""
    if not set(plainer.settings) <= set(one.settings) or (plainer.on_data and one.keys == plainer.keys):
        return False
    needed = set(one.keys) - set(one.untested)
    return bool(plainer.keys) and needed <= set(plainer.keys) <= set(one.keys)
