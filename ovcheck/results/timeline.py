"""What `ovcheck bisect` adds to a report (docs/reference/report.md)."""

from ovcheck.results.kinds import Presence, Severity
from ovcheck.results.record import Record
from ovcheck.results.remarks import Remark


class TriedRelease(Record, frozen=True):
    version: str
    status: Presence
    reason: Remark | None = None  # why it is unchecked


class Timeline(Record, frozen=True):
    """One fault through the releases."""

    fault: str  # its id in the newest release that was seen to have it
    provider: str
    severity: Severity
    title: str
    introduced: str | None  # None unless an earlier release passes
    fixed: str | None
    releases: list[TriedRelease]  # oldest first


class Releases(Record, frozen=True):
    package: str
    listed: list[str]  # oldest first
    tried: list[str]
    installs: int  # those that were not in the cache
    unchecked: list[TriedRelease] = []  # the releases on which nothing was judged
