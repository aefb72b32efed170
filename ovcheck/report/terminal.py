"""The report of `ovcheck run`, for a terminal or a log."""

from collections.abc import Sequence

from ovcheck.report import wording
from ovcheck.report.grid import Grid, Section, alike_tables, legend, make_grid
from ovcheck.report.model import CaseInfo, Finding, Report, Run, Table
from ovcheck.report.screen import Screen
from ovcheck.report.sections import extra_sections
from ovcheck.report.wording import grouped, variants_text

_STATUS_STYLES = {"ok": "green", "unchecked": "yellow", "note": "dim"}


def print_header(screen: Screen, report: Report) -> None:
    for line in wording.header_lines(report):
        screen.line(line, "dim", hang="  ")


def print_summary(screen: Screen, report: Report) -> None:
    screen.line()
    for position, line in enumerate(wording.summary_lines(report)):
        screen.line(line, "" if position else "bold", hang="  ")


def print_report(screen: Screen, report: Report) -> None:
    print_header(screen, report)
    for runs in grouped(report.runs, lambda run: run.case):
        name = runs[0].case
        print_case(
            screen, runs, report.cases.get(name, CaseInfo()), [t for t in report.tables if t.case == name]
        )
    print_summary(screen, report)


def print_case(screen: Screen, runs: Sequence[Run], info: CaseInfo, tables: Sequence[Table]) -> None:
    screen.line()
    screen.line(f"{runs[0].case}: {info.description or runs[0].op}", "bold", hang="  ")
    if info.link:
        screen.line(info.link, "dim")
    for alike in alike_tables(tables):
        screen.line()
        screen.line(f"{alike[0].op}, {variants_text(alike)}", "bold")
        _print_grid(
            screen, [make_grid(alike[0], screen.fault_mark, two_line_ranges=two) for two in (False, True)]
        )
    if tables:
        screen.line(legend(tables, screen.fault_mark), "dim")
        screen.line()
    print_sections(screen, extra_sections(runs))
    print_findings(screen, runs, examples=not all(run.swept for run in runs if run.findings) or not tables)
    print_statuses(screen, runs)


def print_sections(screen: Screen, sections: Sequence[Section]) -> None:
    for section in sections:
        screen.line(section.title, "bold")
        if section.grid:
            _print_grid(screen, [section.grid])
        for line in section.lines:
            screen.line(line, hang="  ")
        screen.line()


def _print_grid(screen: Screen, layouts: Sequence[Grid]) -> None:
    """The first layout that fits the screen, or else a list."""
    for grid in layouts:
        rows = [[(text, "bold red" if fault else "") for text, fault in row] for row in grid.rows]
        if screen.table(grid.headers, rows, left=(0, 1)):
            break
    else:
        _print_as_list(screen, layouts[0])
    for caption in layouts[0].captions:
        screen.line(caption, "dim")


def _print_as_list(screen: Screen, grid: Grid) -> None:
    headers = [header.replace("\n@", "@").replace("\n", "-") for header in grid.headers]
    for row in grid.rows:
        parts: list[str] = []
        for header, (text, _) in zip(headers, row, strict=True):
            if header == "ULP" and text:
                parts[-1] += f" ({text}{' ULP' * text[-1].isdigit()})"
            elif text:
                parts.append(f"{header}={text}" if header else text)
        screen.line("  ".join(parts), "red" if any(fault for _, fault in row) else "", hang="    ")


def same_findings(runs: Sequence[Run]) -> list[tuple[list[Run], Finding]]:
    """Each finding once, with the runs that have it alike: those with one cause lie together."""
    pairs = [(run, finding) for run in runs for finding in run.findings]

    def likeness(pair: tuple[Run, Finding]) -> tuple[object, ...]:
        run, item = pair
        values = item.example and (item.example.got_value, item.example.expected_value)
        return run.actor, run.dtype, wording.finding_sentence(runs[:1], item, with_example=False), values

    by_cause = [
        pair for group in grouped(pairs, lambda pair: (pair[0].target, pair[1].cause)) for pair in group
    ]
    return [([run for run, _ in group], group[0][1]) for group in grouped(by_cause, likeness)]


def print_findings(screen: Screen, runs: Sequence[Run], *, examples: bool = True) -> None:
    for having, finding in same_findings(runs):
        sentence = wording.finding_sentence(having, finding, with_example=examples or finding.kind == "value")
        screen.line(sentence, indent=f"{screen.fault_mark} ")


def print_statuses(screen: Screen, runs: Sequence[Run]) -> None:
    for kind, text in wording.statuses(runs):
        screen.line(text, _STATUS_STYLES[kind], indent="- " if kind == "unchecked" else "  ")
