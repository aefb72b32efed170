"""Follows faults through the releases that were tried, and chooses the release to try next."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ovcheck.baseline.presence import is_same, presence
from ovcheck.results.kinds import Presence, Severity
from ovcheck.results.remarks import Remark
from ovcheck.results.report import Fault, Report
from ovcheck.results.timeline import Timeline, TriedRelease
from ovcheck.triage.alike import Member

# By version: the release's report, or why it has none.
Tried = Mapping[str, Report | Remark]


@dataclass
class _FollowedFault:
    fault: Fault
    members: list[Member]  # in the newest release that was seen to have it

    def is_same_as(self, members: Sequence[Member]) -> bool:
        """Whether the fault of an older release that has those findings is the followed fault."""
        return any(
            seen[0].provider == member[0].provider and is_same(seen, member)
            for seen in self.members
            for member in members
        )


def _followed_faults(listed: Sequence[str], tried: Tried) -> list[_FollowedFault]:
    """Each fault of the tried releases once, worst first."""
    followed: list[_FollowedFault] = []
    for version in reversed(listed):
        report = tried.get(version)
        if not isinstance(report, Report):
            continue
        of_newer_releases = list(followed)
        for fault in report.faults or ():
            if fault.severity is Severity.UNSUPPORTED:  # the release cannot run the case, which is no fault
                continue
            members = report.members(fault)
            if not any(known.is_same_as(members) for known in of_newer_releases):
                followed.append(_FollowedFault(fault, members))
    return sorted(followed, key=lambda item: item.fault.severity.rank)


def _tried_release(item: _FollowedFault, version: str, outcome: Report | Remark) -> TriedRelease:
    """What one release showed of the fault."""
    if not isinstance(outcome, Report):
        return TriedRelease(version, Presence.UNCHECKED, outcome)
    providers = {run.provider for run, _ in item.members}
    runs = [run for run in outcome.runs if run.provider in providers]
    return TriedRelease(version, *presence(item.members, runs))


def timelines(listed: Sequence[str], tried: Tried) -> list[Timeline]:
    """A timeline for each fault that a tried release has."""
    result = []
    for item in _followed_faults(listed, tried):
        releases = [_tried_release(item, version, tried[version]) for version in listed if version in tried]
        introduced, fixed = _introduced_and_fixed(releases)
        fault = item.fault
        result.append(
            Timeline(fault.id, fault.provider, fault.severity, fault.title, introduced, fixed, releases)
        )
    return result


def _introduced_and_fixed(releases: Sequence[TriedRelease]) -> tuple[str | None, str | None]:
    """The versions in which a fault began and ended. If it came back, they are those of its last spell."""
    introduced = fixed = None
    checked = [release for release in releases if release.status is not Presence.UNCHECKED]
    for before, after in pairwise(checked):
        if (before.status, after.status) == (Presence.PASSES, Presence.FAILS):
            introduced = after.version
            fixed = None
        elif (before.status, after.status) == (Presence.FAILS, Presence.PASSES):
            fixed = after.version
    return introduced, fixed


def _stretches_to_search(listed: Sequence[str], timeline: Timeline) -> Iterator[range]:
    """Each stretch of positions between a release that fails and either one that passes or the list's end."""
    known = [
        (listed.index(item.version), item.status is Presence.FAILS)
        for item in timeline.releases
        if item.status is not Presence.UNCHECKED
    ]
    for (low, fails), (high, next_fails) in pairwise([(-1, False), *known, (len(listed), False)]):
        if fails != next_fails:
            yield range(low + 1, high)


def next_release(listed: Sequence[str], tried: Tried, *, oldest_early: bool = False) -> str | None:
    """The release to try next, or None when the search is over.

    The newest comes first, and with `oldest_early` the oldest second. Then it halves the stretches in which
    a fault begins or ends or, until some release fails, the longest untried stretch.
    """
    if listed[-1] not in tried:
        return listed[-1]
    if oldest_early and listed[0] not in tried:
        return listed[0]
    if found := timelines(listed, tried):
        stretches = [gap for timeline in found for gap in _stretches_to_search(listed, timeline)]
    else:
        ends = [-1, *(at for at, version in enumerate(listed) if version in tried)]
        stretches = sorted((range(low + 1, high) for low, high in pairwise(ends)), key=len, reverse=True)
    for stretch in stretches:
        if untried := [listed[at] for at in stretch if listed[at] not in tried]:
            return untried[len(untried) // 2]
    return None
