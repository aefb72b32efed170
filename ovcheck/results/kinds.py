"""The names by which results are told apart. Their values are what the JSON report holds."""

from enum import StrEnum, auto
from typing import Self

from ovcheck.errors import InputError, suggest


class _Open(StrEnum):
    """A later release may add members, and its reports must still open."""

    @classmethod
    def _missing_(cls, value: object) -> Self:
        member = str.__new__(cls, value)
        member._name_ = member._value_ = str(value)
        return member


class FindingKind(_Open):
    """Worst first."""

    CRASH = auto()
    TIMEOUT = auto()
    SHAPE = auto()
    NAN = auto()
    INF = auto()
    VALUE = auto()
    MASKED = auto()
    ERROR = auto()
    DISAGREE = auto()
    GROWTH = auto()
    SLOW = auto()


class Severity(_Open):
    """Worst first."""

    UNKNOWN = ""  # in a report from before there were severities
    SERIOUS = auto()
    EXTREME = auto()
    ACCURACY = auto()
    CONVENTION = auto()
    UNSUPPORTED = auto()

    @property
    def rank(self) -> int:
        """Lower is worse. One that this release does not know counts as the worst."""
        return list(Severity).index(self) if self in list(Severity) else 0


SEVERITIES = tuple(filter(None, Severity))


class Status(StrEnum):
    OK = auto()
    DIVERGED = auto()
    DECLINED = auto()
    UNJUDGED = auto()
    SKIPPED = auto()


class Region(_Open):
    """Of a swept value. Two tails are two findings."""

    NONE = ""
    NEGATIVE = auto()
    POSITIVE = auto()
    NAN = auto()


class SessionKind(_Open):
    ANY = ""
    ISOLATED = auto()
    DEFAULT = auto()


class ChangeKind(_Open):
    NEW = auto()
    WORSE = auto()
    LOST = auto()
    MOVED = auto()
    FIXED = auto()
    UNJUDGED = auto()


class GrowthVerdict(_Open):
    NONE = ""
    KEPT = auto()
    EXCEEDED = auto()
    CACHES = auto()
    UNCLEAR = auto()
    TOO_SMALL = "too-small"


UNDECIDED_GROWTH = (GrowthVerdict.UNCLEAR, GrowthVerdict.TOO_SMALL)  # the promise may be broken, or not


class Presence(_Open):
    """Of one fault in one release."""

    FAILS = auto()
    PASSES = auto()
    UNCHECKED = auto()


DEFAULT_ENV, LATEST_ENV = "default", "latest"
# The causes that change what is done with a finding.
OPTIMIZER, THREADS, LATER_CALL = "optimizer", "threads", "later-call"
UNWRITTEN, STRAY_MEMORY = "unwritten-output", "stray-memory"
DEADLY = (FindingKind.CRASH, FindingKind.TIMEOUT)  # they end a process
NO_RESULT = (FindingKind.ERROR, *DEADLY)
ALARMS = (ChangeKind.NEW, ChangeKind.WORSE, ChangeKind.LOST)


def parse_severity(text: str, option: str) -> Severity:
    if text.lower() not in SEVERITIES:
        raise InputError(f"{option}: '{text}' is no severity. {suggest(text, SEVERITIES)}")
    return Severity(text.lower())


def target_label(provider: str, env: str) -> str:
    return provider if env == DEFAULT_ENV else f"{provider}@{env}"
