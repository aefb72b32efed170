"""Lays a Table out as cells of text, for any format."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from ovcheck.results.report import Cell, Row, Table
from ovcheck.text import grouped, show, ulp_text

_PASSING = ("ok", "undefined", "excused", "flushed", "imprecise", "unchecked")
_UNJUDGED = {"undefined", "unchecked"}
_SHORT_WORDS = {"undefined": "undef", "flushed": "ftz"}


class Grid(NamedTuple):
    headers: list[str]  # a header may have two lines
    rows: list[list[tuple[str, bool]]]  # text, and whether it is a fault
    captions: list[str]


class Section(NamedTuple):
    """More about a case's runs than its table of points shows."""

    title: str
    grid: Grid | None = None
    lines: Sequence[str] = ()


def is_fault(cell: Cell) -> bool:
    return cell.verdict not in _PASSING


def _is_judged(row: Row) -> bool:
    return any(cell.verdict not in _UNJUDGED for cell in row.cells.values())


def alike_tables(tables: Sequence[Table]) -> list[list[Table]]:
    """Groups the tables that differ only in their opset."""
    return grouped(tables, lambda table: (table.case, table.dtype, msgspec.json.encode(table.rows)))


def make_grid(table: Table, fault_mark: str, *, two_line_ranges: bool = False) -> Grid:
    naive = list(dict.fromkeys(name for row in table.rows for name in row.naive))
    targets = list(dict.fromkeys(label for row in table.rows for label in row.cells))
    elements = any(row.element for row in table.rows)
    headers = ["", table.heading, *["element"] * elements, "stable", *(f"naive\n{name}" for name in naive)]
    headers += [header for label in targets for header in (label.replace("@", "\n@"), "ULP")]
    rows = []
    for row in table.rows:
        texts = [_input_text(row, table, "\n" if two_line_ranges else " "), *[row.element] * elements]
        texts += ["-" if value is None else show(value) for value in (row.stable, *map(row.naive.get, naive))]
        mark = fault_mark if row.finding else "ok" if _is_judged(row) else "-"
        cells = [(mark, row.finding), *((text, False) for text in texts)]
        rows.append(cells + [part for label in targets for part in _result(row.cells.get(label), fault_mark)])
    captions = [f"{table.omitted:,} more not shown."] if table.omitted else []
    captions += ["The rows are a sample of the sweep; the findings count every point."] * table.sampled
    return Grid(headers, rows, captions)


def legend(tables: Sequence[Table], fault_mark: str) -> str:
    ranges = any(row.last for table in tables for row in table.rows)
    about_ranges = " A range shows the values at its first point." * ranges
    unjudged = "; - was not judged" * any(not _is_judged(row) for table in tables for row in table.rows)
    return f"{fault_mark} is a finding; ok is none{unjudged}.{about_ranges}"


def _input_text(row: Row, table: Table, separator: str) -> str:
    if not row.last:
        return row.input
    extent = row.input if row.last == row.input else f"{row.input}{separator}to {row.last}"
    return extent + ("" if table.sampled else f" ({row.count:,})")


def _result(cell: Cell | None, fault_mark: str) -> list[tuple[str, bool]]:
    if cell is None or cell.verdict == "unchecked":
        return [("-", False), ("", False)]
    error = "" if cell.ulp is None else ulp_text(float(cell.ulp))
    if is_fault(cell):
        value = cell.verdict if cell.value is None else show(cell.value)
        return [(value, True), (f"{fault_mark} {error}".strip(), True)]
    return [(show(cell.value), False), (_SHORT_WORDS.get(cell.verdict, error or cell.verdict), False)]
