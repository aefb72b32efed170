"""Lays a Table out as cells of text, for any format."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from ovcheck.render.error_size import HUGE_ULP, counts_in_ulp, difference_text
from ovcheck.results.report import Cell, Row, Table
from ovcheck.text import grouped, show, ulp_text

_PASSING = ("ok", "undefined", "excused", "flushed", "imprecise", "unchecked")
_UNJUDGED = {"undefined", "unchecked"}
_SHORT_WORDS = {"undefined": "undef", "flushed": "ftz"}
_IMPRECISE, _ALLOWED = "~", "*"
_MARKS = {
    _IMPRECISE: "is imprecise, and a finding only under --strict: the error is small at the operator's "
    "floor scale, or comes from the order of a long sum",
    _ALLOWED: "looks large but passes: the allowance is that wide here, as where large terms cancel, "
    "or the rules allow this result too",
}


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
    in_ulp = any(counts_in_ulp(cell.value, row.stable) for row in table.rows for cell in row.cells.values())
    error = "ULP" if in_ulp else "error"
    headers += [header for label in targets for header in (label.replace("@", "\n@"), error)]
    rows = []
    for row in table.rows:
        texts = [_input_text(row, table, "\n" if two_line_ranges else " "), *[row.element] * elements]
        texts += ["-" if value is None else show(value) for value in (row.stable, *map(row.naive.get, naive))]
        mark = fault_mark if row.finding else "ok" if _is_judged(row) else "-"
        cells = [(mark, row.finding), *((text, False) for text in texts)]
        rows.append(cells + [part for label in targets for part in _result(row, label, fault_mark)])
    captions = [f"{table.omitted:,} more not shown."] if table.omitted else []
    captions += ["The rows are a sample of the sweep; the findings count every point."] * table.sampled
    return Grid(headers, rows, captions)


def legend(tables: Sequence[Table], fault_mark: str) -> str:
    ranges = any(row.last for table in tables for row in table.rows)
    about_ranges = " A range shows the values at its first point." * ranges
    unjudged = "; - was not judged" * any(not _is_judged(row) for table in tables for row in table.rows)
    used = {_mark(cell, row) for table in tables for row in table.rows for cell in row.cells.values()}
    marks = "".join(f" An error with {mark} {meaning}." for mark, meaning in _MARKS.items() if mark in used)
    return f"{fault_mark} is a finding; ok is none{unjudged}.{about_ranges}{marks}"


def _input_text(row: Row, table: Table, separator: str) -> str:
    if not row.last:
        return row.input
    extent = row.input if row.last == row.input else f"{row.input}{separator}to {row.last}"
    return extent + ("" if table.sampled else f" ({row.count:,})")


def _mark(cell: Cell, row: Row) -> str:
    """For an error that passes although it is over the budget, or looks so."""
    if cell.verdict == "imprecise":
        return _IMPRECISE
    large = cell.ulp is not None and float(cell.ulp) >= HUGE_ULP and cell.value != row.stable
    return _ALLOWED * (cell.verdict == "ok" and large)


def _result(row: Row, target: str, fault_mark: str) -> list[tuple[str, bool]]:
    if (cell := row.cells.get(target)) is None or cell.verdict == "unchecked":
        return [("-", False), ("", False)]
    if cell.ulp is not None and counts_in_ulp(cell.value, row.stable):
        error = ulp_text(float(cell.ulp))
    else:
        error = "0" if cell.ulp == 0 else difference_text(cell.value, row.stable)
    if is_fault(cell):
        value = "dtype" if cell.wrong_dtype else cell.verdict if cell.value is None else show(cell.value)
        return [(value, True), (f"{fault_mark} {error}".strip(), True)]
    error = f"{_mark(cell, row)} {error}".strip()
    return [(show(cell.value), False), (_SHORT_WORDS.get(cell.verdict, error or cell.verdict), False)]
