"""How a report differs from an earlier one."""

from ovcheck.results.kinds import ALARMS, ChangeKind, target_label
from ovcheck.results.record import Record
from ovcheck.results.remarks import Remark


class Change(Record, frozen=True):
    """A finding that is new, worse, moved or fixed, or a run whose coverage is lost."""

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

    @property
    def target(self) -> str:
        return target_label(self.provider, self.env)


class Changes(Record, frozen=True):
    items: list[Change]
    versions: list[Remark] = []  # those that differ
    context: list[Remark] = []  # differences that are no change by themselves, such as the host

    @property
    def alarming(self) -> bool:
        return any(change.kind in ALARMS for change in self.items)
