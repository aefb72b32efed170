"""How a report differs from an earlier one."""

from ovcheck.results.record import Record

ALARMS = ("new", "worse", "lost")
KINDS = (*ALARMS, "moved", "fixed")


class Change(Record, frozen=True):
    """A finding that is new, worse, moved or fixed, or a run whose coverage is lost."""

    kind: str
    case: str
    op: str
    opset: int
    dtype: str
    provider: str
    env: str
    text: str
    alternative: str = ""
    finding: str = ""  # its id

    @property
    def target(self) -> str:
        return self.provider if self.env == "default" else f"{self.provider}@{self.env}"


class Changes(Record, frozen=True):
    items: list[Change]
    versions: list[str] = []  # those that differ
    context: list[str] = []  # differences that are no change by themselves, such as the host

    @property
    def alarming(self) -> bool:
        return any(change.kind in ALARMS for change in self.items)
