"""The report of `ovcheck compare`, for a terminal or a log."""

from ovcheck.render import comparison
from ovcheck.render.terminal.console import Console
from ovcheck.results.report import Report


def print_report(console: Console, report: Report, *, show_all: bool = False) -> None:
    console.line(comparison.title(report), "bold", hang="  ")
    for section in comparison.sections(report, show_all=show_all):
        assert section.grid is not None
        headers, rows, captions = section.grid
        console.line()
        console.line(section.title, "bold")
        cells = [[(text, "bold red" * bad) for text, bad in row] for row in rows]
        words = [at for at, header in enumerate(headers) if header in comparison.TEXT_COLUMNS]
        if not console.table(headers, cells, left=words):
            for (name, style), *others in cells:
                console.line(name, style)
                facts = (
                    f"{header}: {text}" for header, (text, _) in zip(headers[1:], others, strict=True) if text
                )
                console.line("; ".join(facts), indent="    ")
        for line in (*captions, *section.lines):
            console.line(line, "dim", hang="  ")
    console.line()
    for line in comparison.notes(report):
        console.line(line, "yellow", hang="  ")
    console.line(comparison.verdict(report), "bold", hang="  ")
    if (advice := comparison.advice(report))[0]:
        console.line(advice[0], hang="  ")
        console.code(advice[1])
