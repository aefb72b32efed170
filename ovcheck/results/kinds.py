"""The names by which results are told apart. Their values are what the JSON report holds."""

from enum import StrEnum, auto
from typing import Self

from ovcheck.errors import InputError, suggest


class OpenEnum(StrEnum):
    """An enum that takes any value: a later release may add members, and its reports must still open."""

    @classmethod
    def _missing_(cls, value: object) -> Self:
        member = str.__new__(cls, value)
        member._name_ = member._value_ = str(value)
        return member


class FindingKind(OpenEnum):
    """How a result is wrong, worst first."""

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


class Severity(OpenEnum):
    """How much a finding matters, worst first."""

    UNKNOWN = ""  # in a report from before there were severities
    SERIOUS = auto()
    EXTREME = auto()
    ACCURACY = auto()
    CONVENTION = auto()
    UNSUPPORTED = auto()

    @property
    def rank(self) -> int:
        """Its place in the order, where lower is worse. A severity unknown to this release is the worst."""
        known = list(Severity)
        return known.index(self) if self in known else 0


SEVERITIES = tuple(severity for severity in Severity if severity is not Severity.UNKNOWN)


class Status(StrEnum):
    OK = auto()
    DIVERGED = auto()
    DECLINED = auto()
    UNJUDGED = auto()
    SKIPPED = auto()


class Region(OpenEnum):
    """The side of a sweep on which a finding lies. Two tails are two findings."""

    NONE = ""
    NEGATIVE = auto()
    POSITIVE = auto()
    NAN = auto()


class SessionKind(OpenEnum):
    ANY = ""
    ISOLATED = auto()
    DEFAULT = auto()


class ChangeKind(OpenEnum):
    NEW = auto()
    WORSE = auto()
    LOST = auto()
    MOVED = auto()
    FIXED = auto()
    UNJUDGED = auto()


class GrowthVerdict(OpenEnum):
    NONE = ""
    KEPT = auto()
    EXCEEDED = auto()
    CACHES = auto()
    UNCLEAR = auto()
    TOO_SMALL = "too-small"


UNDECIDED_GROWTH = (GrowthVerdict.UNCLEAR, GrowthVerdict.TOO_SMALL)  # the promise may be broken, or not


class Presence(OpenEnum):
    """Whether one release has one fault."""

    FAILS = auto()
    PASSES = auto()
    UNCHECKED = auto()


DEFAULT_ENV = "default"
LATEST_ENV = "latest"

# The causes that change what is done with a finding.
OPTIMIZER = "optimizer"
THREADS = "threads"
LATER_CALL = "later-call"
SESSION_OPTION = "session-option"
SHARED_INPUT = "shared-input"
OVERWRITTEN = "overwritten-output"
UNWRITTEN = "unwritten-output"
STRAY_MEMORY = "stray-memory"
SESSION_CAUSES = (OPTIMIZER, THREADS, LATER_CALL, SESSION_OPTION)
# These say what goes wrong and not why, so several faults of one operator may have them.
VAGUE_CAUSES = (None, OPTIMIZER, UNWRITTEN, STRAY_MEMORY)
# ONNX Runtime itself has these, whichever provider ran the nodes.
ONNXRUNTIME_CAUSES = (OPTIMIZER, SESSION_OPTION, SHARED_INPUT)

INVALID_BODY = "invalid-body"  # the code of the convention that is ONNX's own fault

DEADLY = (FindingKind.CRASH, FindingKind.TIMEOUT)  # they end a process
NO_RESULT = (FindingKind.ERROR, *DEADLY)
ALARMS = (ChangeKind.NEW, ChangeKind.WORSE, ChangeKind.LOST)


def position_in(kinds: type[StrEnum], kind: str) -> int:
    """The kind's place among the members, for sorting. A kind unknown to this release comes last."""
    known: list[str] = list(kinds)
    return known.index(kind) if kind in known else len(known)


def parse_severity(text: str, option: str) -> Severity:
    if text.lower() not in SEVERITIES:
        raise InputError(f"{option}: '{text}' is no severity. {suggest(text, SEVERITIES)}")
    return Severity(text.lower())


def target_label(provider: str, env: str) -> str:
    return provider if env == DEFAULT_ENV else f"{provider}@{env}"
