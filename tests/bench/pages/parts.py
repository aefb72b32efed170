"""What the scripts that write the pages of docs/results/ share."""

from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path


def day_written(report: Path) -> date:
    """The day of a measurement. A report holds no date, so this is that of its file."""
    return date.fromtimestamp(report.stat().st_mtime)


def table_row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(str(cell) for cell in cells) + " |"


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    rule = "|---" * len(columns) + "|"
    return "\n".join([table_row(columns), rule, *(table_row(row) for row in rows)])
