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
_IMPRECISE = "~"
_ALLOWED = "*"
_MARKS = {
    _IMPRECISE: "is imprecise, and a finding only under --strict: the error is small at the operator's "
    "floor scale, or comes from the order of a long sum",
    _ALLOWED: "looks large but passes: the allowance is that wide here, as where large terms cancel, "
    "or the rules allow this result too",
}


GridCell = tuple[str, bool]  # text, and whether it is a fault


class Grid(NamedTuple):
    headers: list[str]  # a header may have two lines
    rows: list[list[GridCell]]
    captions: list[str]


class Section(NamedTuple):
    """More about a case's runs than its table of points shows."""

    title: str
    grid: Grid | None = None
    lines: Sequence[str] = ()


def plain_cells(*texts: str) -> list[GridCell]:
    """Cells of which none is a fault."""
    return [(text, False) for text in texts]


def is_fault(cell: Cell) -> bool:
    return cell.verdict not in _PASSING


def _is_judged(row: Row) -> bool:
    return any(cell.verdict not in _UNJUDGED for cell in row.cells.values())


def alike_tables(tables: Sequence[Table]) -> list[list[Table]]:
    """Groups the tables that differ only in their opset."""
    return grouped(tables, lambda table: (table.case, table.dtype, msgspec.json.encode(table.rows)))


def make_grid(table: Table, fault_mark: str, *, two_line_ranges: bool = False) -> Grid:
    """A row for each point: its mark, input and references, and each target's value and error."""
    naive_dtypes = list(dict.fromkeys(name for row in table.rows for name in row.naive))
    targets = list(dict.fromkeys(target for row in table.rows for target in row.cells))
    has_elements = any(row.element for row in table.rows)
    in_ulp = any(counts_in_ulp(cell.value, row.stable) for row in table.rows for cell in row.cells.values())

    headers = ["", table.heading]
    if has_elements:
        headers.append("element")
    headers += ["stable", *(f"naive\n{name}" for name in naive_dtypes)]
    for target in targets:
        headers += [target.replace("@", "\n@"), "ULP" if in_ulp else "error"]

    rows = []
    for row in table.rows:
        texts = [_input_text(row, table, "\n" if two_line_ranges else " ")]
        if has_elements:
            texts.append(row.element)
        references = [row.stable, *(row.naive.get(name) for name in naive_dtypes)]
        texts += ["-" if value is None else show(value) for value in references]
        cells = [(_row_mark(row, fault_mark), row.finding), *plain_cells(*texts)]
        for target in targets:
            cells += _value_and_error(row, target, fault_mark)
        rows.append(cells)
    return Grid(headers, rows, _captions(table))


def _row_mark(row: Row, fault_mark: str) -> str:
    if row.finding:
        return fault_mark
    return "ok" if _is_judged(row) else "-"


def _captions(table: Table) -> list[str]:
    captions = []
    if table.omitted:
        captions.append(f"{table.omitted:,} more not shown.")
    if table.sampled:
        captions.append("The rows are a sample of the sweep; the findings count every point.")
    return captions


def legend(tables: Sequence[Table], fault_mark: str) -> str:
    """Explains the marks that these tables use."""
    rows = [row for table in tables for row in table.rows]
    text = f"{fault_mark} is a finding; ok is none"
    text += "." if all(_is_judged(row) for row in rows) else "; - was not judged."
    if any(row.last for row in rows):
        text += " A range shows the values at its first point."
    used = {_error_mark(cell, row) for row in rows for cell in row.cells.values()}
    for mark, meaning in _MARKS.items():
        if mark in used:
            text += f" An error with {mark} {meaning}."
    return text


def _input_text(row: Row, table: Table, separator: str) -> str:
    if not row.last:
        return row.input
    extent = row.input if row.last == row.input else f"{row.input}{separator}to {row.last}"
    return extent + ("" if table.sampled else f" ({row.count:,})")


def _error_mark(cell: Cell, row: Row) -> str:
    """The mark of an error that passes although it is over the budget, or looks so. Else ""."""
    if cell.verdict == "imprecise":
        return _IMPRECISE
    large = cell.ulp is not None and float(cell.ulp) >= HUGE_ULP and cell.value != row.stable
    return _ALLOWED if cell.verdict == "ok" and large else ""


def _value_and_error(row: Row, target: str, fault_mark: str) -> list[GridCell]:
    """A target's two cells in a row."""
    cell = row.cells.get(target)
    if cell is None or cell.verdict == "unchecked":
        return plain_cells("-", "")
    error = _error_text(cell, row)
    if is_fault(cell):
        return [(_wrong_value(cell), True), (f"{fault_mark} {error}".strip(), True)]
    if cell.verdict in _SHORT_WORDS:
        return plain_cells(show(cell.value), _SHORT_WORDS[cell.verdict])
    marked_error = f"{_error_mark(cell, row)} {error}".strip()
    return plain_cells(show(cell.value), marked_error or cell.verdict)


def _error_text(cell: Cell, row: Row) -> str:
    if cell.ulp is not None and counts_in_ulp(cell.value, row.stable):
        return ulp_text(float(cell.ulp))
    return "0" if cell.ulp == 0 else difference_text(cell.value, row.stable)


def _wrong_value(cell: Cell) -> str:
    if cell.wrong_dtype:
        return "dtype"
    return cell.verdict if cell.value is None else show(cell.value)
