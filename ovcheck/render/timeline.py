"""The sentences of `ovcheck bisect`."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ovcheck.render.remarks import sentence
from ovcheck.results.kinds import Presence
from ovcheck.results.report import Report
from ovcheck.results.timeline import Releases, Timeline, TriedRelease
from ovcheck.text import clipped, counted, listed

_REASON_CHARACTERS = 300


def stretches(releases: Sequence[TriedRelease]) -> Iterator[tuple[Presence, str]]:
    """Neighbours that ended alike share a line, which names only releases that were tried."""
    for (status, reason), same in groupby(releases, lambda item: (item.status, sentence(item.reason))):
        word = "stepped over" if status is Presence.UNCHECKED else status
        why = f": {clipped(reason, _REASON_CHARACTERS)}" * bool(reason)
        yield status, f"{word:<13}{listed(item.version for item in same)}{why}"


def conclusion(timeline: Timeline, releases: Releases) -> str:
    checked = [item for item in timeline.releases if item.status is not Presence.UNCHECKED]
    versions = [item.version for item in checked]

    def changed(verb: str, version: str) -> str:
        before = versions[versions.index(version) - 1]
        if releases.listed.index(version) == releases.listed.index(before) + 1:
            return f"{verb} in {version}."
        return f"{verb} after {before}, and no later than {version}."

    oldest = ", the oldest release listed" * (versions[0] == releases.listed[0])
    newest = ", the newest release listed" * (versions[-1] == releases.listed[-1])
    start = changed("Introduced", timeline.introduced) if timeline.introduced else ""
    end = changed("Fixed", timeline.fixed) if timeline.fixed else ""
    return f"{start or f'Already in {versions[0]}{oldest}.'} {end or f'Still in {versions[-1]}{newest}.'}"


def search_summary(report: Report, releases: Releases) -> str:
    checked = len(releases.tried) - len(releases.unchecked)
    found = counted(len(report.bisect), "fault") if report.bisect else "No fault to follow"
    span = f"{counted(len(releases.listed), 'release')} of {releases.package}"
    span += f" ({' to '.join(dict.fromkeys([releases.listed[0], releases.listed[-1]]))})"
    tried = f"Tried {len(releases.tried):,} of {span}, with {counted(releases.installs, 'install')}."
    return f"{found if checked else 'Nothing was judged'}. {tried}" + " The search did not finish." * (
        not report.complete
    )
