"""How a report differs from a baseline, and from an accepted list."""

from ovcheck.results.kinds import ALARMS, ChangeKind, FindingKind, Severity, target_label
from ovcheck.results.record import Record
from ovcheck.results.remarks import Remark


class Change(Record, frozen=True):
    """A finding that is new, worse, moved or fixed, a run whose coverage is lost, or a new unjudged case."""

    kind: ChangeKind
    case: str
    op: str
    opset: int
    dtype: str
    provider: str
    env: str
    text: Remark
    alternative: str = ""
    finding: str = ""  # its id
    tolerated: bool = False  # the finding is new or worse, but accepted or below --fail-on

    @property
    def alarming(self) -> bool:
        return self.kind in ALARMS and not self.tolerated

    @property
    def target(self) -> str:
        return target_label(self.provider, self.env)


class FaultChange(Record, frozen=True):
    """The changes to the findings of one fault."""

    kind: ChangeKind
    id: str
    severity: Severity
    provider: str
    env: str
    title: str
    findings: list[str]  # the ids of those that changed, the most telling first
    accepted: bool = False

    @property
    def target(self) -> str:
        return target_label(self.provider, self.env)


class Changes(Record, frozen=True):
    items: list[Change]
    faults: list[FaultChange] = []
    removed: list[str] = []  # the targets that ran only in the earlier report
    added: list[str] = []  # and only in the later one
    versions: list[Remark] = []  # those that differ
    context: list[Remark] = []  # differences that are no change by themselves, such as the host

    @property
    def alarming(self) -> bool:
        return any(change.alarming for change in self.items)


class GoneFault(Record, frozen=True):
    """An entry of the accepted list whose fault was not found, or whose coverage is lost."""

    id: str
    severity: Severity
    target: str
    title: str
    reason: str = ""
    link: str = ""


class WorseFault(Record, frozen=True):
    """A fault that is on the accepted list, and has grown beyond its entry."""

    id: str
    was: Severity = Severity.UNKNOWN  # the severity that was accepted, if it is now worse
    ops: list[str] = []  # the operators that it newly reaches
    variants: list[str] = []  # newly reached variants of accepted operators, such as "Exp float16@13"
    kinds: list[FindingKind] = []  # of findings that it did not have
    points: int = 0  # that fail, in the variants where clearly more do
    accepted_points: int = 0  # in those variants
    still_accepted: list[str] = []  # the ids of its findings whose own entries still hold
    unlisted: list[str] = []  # the ids of its findings that no entry names


class Acceptance(Record, frozen=True):
    gone: list[GoneFault] = []
    worse: list[WorseFault] = []
    lost: list[GoneFault] = []  # what showed them was tried, and is no longer judged
    unchecked: int = 0  # entries whose fault was neither found nor looked for in full
