"""The sentences of `ovcheck bisect`."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ovcheck.render.remarks import sentence
from ovcheck.results.kinds import Presence
from ovcheck.results.report import Report
from ovcheck.results.timeline import Releases, Timeline, TriedRelease
from ovcheck.text import clipped, counted, listed

_REASON_CHARACTERS = 300  # an installer's error can fill a screen, and several releases may fail to install


def stretches(releases: Sequence[TriedRelease]) -> Iterator[tuple[Presence, str]]:
    """A line for each stretch of neighbours that ended alike, which names only releases that were tried."""
    for (status, reason), same in groupby(releases, lambda item: (item.status, sentence(item.reason))):
        word = "stepped over" if status is Presence.UNCHECKED else status
        why = f": {clipped(reason, _REASON_CHARACTERS)}" if reason else ""
        yield status, f"{word:<13}{listed(item.version for item in same)}{why}"


def conclusion(timeline: Timeline, releases: Releases) -> str:
    """Two sentences: when the fault came, and when it was fixed."""
    checked = [item.version for item in timeline.releases if item.status is not Presence.UNCHECKED]

    def changed(verb: str, version: str) -> str:
        before = checked[checked.index(version) - 1]
        if releases.listed.index(version) == releases.listed.index(before) + 1:
            return f"{verb} in {version}."
        return f"{verb} after {before}, and no later than {version}."

    if timeline.introduced:
        start = changed("Introduced", timeline.introduced)
    elif checked[0] == releases.listed[0]:
        start = f"Already in {checked[0]}, the oldest release listed."
    else:
        start = f"Already in {checked[0]}."
    if timeline.fixed:
        end = changed("Fixed", timeline.fixed)
    elif checked[-1] == releases.listed[-1]:
        end = f"Still in {checked[-1]}, the newest release listed."
    else:
        end = f"Still in {checked[-1]}."
    return f"{start} {end}"


def search_summary(report: Report, releases: Releases) -> str:
    if len(releases.tried) == len(releases.unchecked):
        found = "Nothing was judged"
    elif report.bisect:
        found = counted(len(report.bisect), "fault")
    else:
        found = "No fault to follow"
    oldest, newest = releases.listed[0], releases.listed[-1]
    span = oldest if oldest == newest else f"{oldest} to {newest}"
    summary = (
        f"{found}. Tried {len(releases.tried):,} of {counted(len(releases.listed), 'release')} of "
        f"{releases.package} ({span}), with {counted(releases.installs, 'install')}."
    )
    return summary if report.complete else f"{summary} The search did not finish."
