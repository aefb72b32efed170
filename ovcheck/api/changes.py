"""The public view of what changed between two reports. Like report.py, it is a promise to users."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ovcheck.text import printable

if TYPE_CHECKING:
    from ovcheck.api.diffing import DiffResult
    from ovcheck.results import report as internal


@dataclass(frozen=True)
class Change:
    """A finding that is new, worse, moved or fixed, or a run that is lost or unjudged."""

    kind: str
    case: str
    op: str
    opset: int
    dtype: str
    provider: str
    env: str
    alternative: str
    finding: str
    tolerated: bool
    text: str


@dataclass(frozen=True)
class FaultChange:
    """The changes to the findings of one fault."""

    kind: str
    id: str
    severity: str
    provider: str
    env: str
    title: str
    accepted: bool
    changes: list[Change] = field(repr=False, hash=False)


class Diff:
    """What `diff` returns. It is true when it is `ok`, and `str()` gives the changes in words."""

    def __init__(self, result: DiffResult) -> None:
        self._result = result
        self.ok: bool = result.is_pass
        self.errors: list[str] = [result.doubt] if result.doubt and not result.is_pass else []
        self.changes: list[Change] = [_change(item) for item in result.changes.items]
        by_finding = {change.finding: change for change in self.changes}
        self.faults: list[FaultChange] = [_fault_change(item, by_finding) for item in result.changes.faults]

    def to_markdown(self) -> str:
        """The text that `--markdown` writes."""
        return self._result.markdown()

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        from ovcheck.render.changes import change_lines, change_summary, context_lines

        changes = self._result.shown_changes
        lines = [change_summary(changes), *context_lines(changes)]
        lines += [f"error: {error}" for error in self.errors]
        lines += [f"{kind}: {text}" for kind, text in change_lines(changes)]
        return printable("\n".join(lines))

    def __repr__(self) -> str:
        return f"<ovcheck.Diff ok={self.ok} changes={len(self.changes)}>"


def _change(item: internal.Change) -> Change:
    from ovcheck.render.changes import change_text

    return Change(
        kind=str(item.kind),
        case=item.case,
        op=item.op,
        opset=item.opset,
        dtype=item.dtype,
        provider=item.provider,
        env=item.env,
        alternative=item.alternative,
        finding=item.finding,
        tolerated=item.tolerated,
        text=change_text(item.text),
    )


def _fault_change(item: internal.FaultChange, by_finding: dict[str, Change]) -> FaultChange:
    return FaultChange(
        kind=str(item.kind),
        id=item.id,
        severity=str(item.severity),
        provider=item.provider,
        env=item.env,
        title=item.title,
        accepted=item.accepted,
        changes=[by_finding[id_] for id_ in item.findings],
    )
