"""The report of `ovcheck compare`, for a terminal or a log."""

from ovcheck.render import comparison
from ovcheck.render.tables import Section
from ovcheck.render.terminal.console import Console, fault_styled
from ovcheck.results.report import Report


def print_report(console: Console, report: Report, *, show_all: bool = False) -> None:
    console.line(comparison.title(report), "bold", hang="  ")
    for section in comparison.sections(report, show_all=show_all):
        console.line()
        _print_section(console, section)
    console.line()
    for line in comparison.notes(report):
        console.line(line, "yellow", hang="  ")
    console.line(comparison.verdict(report), "bold", hang="  ")
    advice, code = comparison.advice(report)
    if advice:
        console.line(advice, hang="  ")
        console.code(code)


def _print_section(console: Console, section: Section) -> None:
    assert section.grid is not None
    headers, rows, captions = section.grid
    console.line(section.title, "bold")
    styled_rows = fault_styled(rows)
    text_columns = [at for at, header in enumerate(headers) if header in comparison.TEXT_COLUMNS]
    if not console.table(headers, styled_rows, left=text_columns):
        _print_as_list(console, headers, styled_rows)
    for line in (*captions, *section.lines):
        console.line(line, "dim", hang="  ")


def _print_as_list(console: Console, headers: list[str], rows: list[list[tuple[str, str]]]) -> None:
    """Prints a table that is too wide: each row's name, and its other cells below that."""
    for row in rows:
        name, style = row[0]
        console.line(name, style)
        facts = [f"{header}: {text}" for header, (text, _) in zip(headers[1:], row[1:], strict=True) if text]
        console.line("; ".join(facts), indent="    ")
