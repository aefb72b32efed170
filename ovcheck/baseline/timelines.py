"""Follows faults through the releases that were tried, and chooses the release to try next."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ovcheck.baseline.presence import is_same, presence
from ovcheck.results.kinds import Presence, Severity
from ovcheck.results.remarks import Remark
from ovcheck.results.report import Fault, Report
from ovcheck.results.timeline import Timeline, TriedRelease
from ovcheck.triage.faults import Member

# By version: the release's report, or why it has none.
Tried = Mapping[str, Report | Remark]


@dataclass
class _Followed:
    fault: Fault
    members: list[Member]  # in the newest release that was seen to have it


def _followed(listed: Sequence[str], tried: Tried) -> list[_Followed]:
    """A release that says it does not support the case cannot run it, which is no fault to follow."""
    followed: list[_Followed] = []
    for report in map(tried.get, reversed(listed)):
        if not isinstance(report, Report):
            continue
        newer = list(followed)
        for fault in (item for item in report.faults or () if item.severity is not Severity.UNSUPPORTED):
            members = report.members(fault)
            if not any(
                known.fault.provider == fault.provider and is_same(seen, member)
                for known in newer
                for seen in known.members
                for member in members
            ):
                followed.append(_Followed(fault, members))
    return sorted(followed, key=lambda item: item.fault.severity.rank)


def _release(item: _Followed, version: str, outcome: Report | Remark) -> TriedRelease:
    if not isinstance(outcome, Report):
        return TriedRelease(version, Presence.UNCHECKED, outcome)
    runs = [run for run in outcome.runs if run.provider == item.fault.provider]
    return TriedRelease(version, *presence(item.members, runs))


def timelines(listed: Sequence[str], tried: Tried) -> list[Timeline]:
    """Of a fault that came back, `introduced` and `fixed` are about the last time."""
    result = []
    for item in _followed(listed, tried):
        releases = [_release(item, version, tried[version]) for version in listed if version in tried]
        introduced = fixed = None
        for before, after in pairwise(own for own in releases if own.status is not Presence.UNCHECKED):
            if (before.status, after.status) == (Presence.PASSES, Presence.FAILS):
                introduced, fixed = after.version, None
            elif (before.status, after.status) == (Presence.FAILS, Presence.PASSES):
                fixed = after.version
        fault = item.fault
        result.append(
            Timeline(fault.id, fault.provider, fault.severity, fault.title, introduced, fixed, releases)
        )
    return result


def _gaps(listed: Sequence[str], timeline: Timeline) -> Iterator[range]:
    """The positions between a release that fails, and one that passes or an end of the list."""
    known = [
        (listed.index(item.version), item.status is Presence.FAILS)
        for item in timeline.releases
        if item.status is not Presence.UNCHECKED
    ]
    for (low, fails), (high, next_fails) in pairwise([(-1, False), *known, (len(listed), False)]):
        if fails != next_fails:
            yield range(low + 1, high)


def next_release(listed: Sequence[str], tried: Tried, *, oldest_early: bool = False) -> str | None:
    """None when the search is over. Until some release fails, it halves the longest untried stretch."""
    for version in [listed[-1], *listed[: int(oldest_early)]]:
        if version not in tried:
            return version
    if found := timelines(listed, tried):
        stretches = [gap for timeline in found for gap in _gaps(listed, timeline)]
    else:
        ends = [-1, *(at for at, version in enumerate(listed) if version in tried)]
        stretches = sorted((range(low + 1, high) for low, high in pairwise(ends)), key=len, reverse=True)
    for stretch in stretches:
        if untried := [listed[at] for at in stretch if listed[at] not in tried]:
            return untried[len(untried) // 2]
    return None
