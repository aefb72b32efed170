"""The report of `ovcheck run`, for a terminal or a log."""

from collections.abc import Sequence
from itertools import groupby

from ovcheck.render.case import extra_sections, same_findings
from ovcheck.render.finding import FindingText
from ovcheck.render.remarks import sentence
from ovcheck.render.run import header_lines, statuses, summary_lines, variants_text
from ovcheck.render.tables import Grid, Section, alike_tables, legend, make_grid
from ovcheck.render.terminal.console import Console
from ovcheck.render.terminal.faults import print_fault_list, print_graph
from ovcheck.results.kinds import FindingKind, Status
from ovcheck.results.report import CaseInfo, Report, Run, Table
from ovcheck.text import grouped


def print_header(console: Console, report: Report) -> None:
    for line in header_lines(report):
        console.line(line, "dim", hang="  ")


def print_summary(console: Console, report: Report) -> None:
    console.line()
    for position, line in enumerate(summary_lines(report)):
        console.line(line, "" if position else "bold", hang="  ")


def print_report(console: Console, report: Report, *, show_all: bool = False) -> None:
    print_header(console, report)
    print_fault_list(console, report)
    for runs in grouped(report.runs, lambda run: run.case):
        name = runs[0].case
        tables = [table for table in report.tables if table.case == name]
        print_case(console, runs, report.cases.get(name, CaseInfo()), tables)
    print_summary(console, report)


def print_case(console: Console, runs: Sequence[Run], info: CaseInfo, tables: Sequence[Table]) -> None:
    console.line()
    console.line(f"{runs[0].case}: {sentence(info.description) or runs[0].op}", "bold", hang="  ")
    if info.link:
        console.line(info.link, "dim")
    for alike in alike_tables(tables):
        console.line()
        console.line(f"{alike[0].op}, {variants_text(alike)}", "bold")
        layouts = [make_grid(alike[0], console.fault_mark, two_line_ranges=two) for two in (False, True)]
        _print_grid(console, layouts)
    if tables:
        console.line(legend(tables, console.fault_mark), "dim")
        console.line()
    print_sections(console, extra_sections(runs))
    print_findings(console, runs, examples=not all(run.swept for run in runs if run.findings) or not tables)
    print_statuses(console, runs)


def print_sections(console: Console, sections: Sequence[Section]) -> None:
    for section in sections:
        console.line(section.title, "bold")
        if section.grid:
            _print_grid(console, [section.grid])
        for line in section.lines:
            console.line(line, hang="  ")
        console.line()


def _print_grid(console: Console, layouts: Sequence[Grid]) -> None:
    """The first layout that fits the screen, or else a list."""
    for grid in layouts:
        rows = [[(text, "bold red" if fault else "") for text, fault in row] for row in grid.rows]
        if console.table(grid.headers, rows, left=(0, 1)):
            break
    else:
        _print_as_list(console, layouts[0])
    for caption in layouts[0].captions:
        console.line(caption, "dim")


def _print_as_list(console: Console, grid: Grid) -> None:
    headers = [header.replace("\n@", "@").replace("\n", "-") for header in grid.headers]
    for row in grid.rows:
        parts: list[str] = []
        for header, (text, _) in zip(headers, row, strict=True):
            if header == "ULP" and text:
                parts[-1] += f" ({text}{' ULP' * text[-1].isdigit()})"
            elif text:
                parts.append(f"{header}={text}" if header else text)
        console.line("  ".join(parts), "red" if any(fault for _, fault in row) else "", hang="    ")


def print_findings(console: Console, runs: Sequence[Run], *, examples: bool = True) -> None:
    """Findings that follow each other with one cause say it once, after the last."""
    for _, group in groupby(
        same_findings(runs), lambda pair: (pair[0][0].label, pair[1].cause, pair[1].optimizer_pass)
    ):
        alike = list(group)
        for count, (having, finding) in enumerate(alike, 1):
            text = FindingText(finding)
            line = text.sentence(
                having, with_example=examples or finding.kind is FindingKind.VALUE, with_cause=False
            )
            if finding.cause and count == len(alike):
                which = {1: "", 2: " of both"}.get(count, f" of these {count}")
                line += f" Cause{which}: {text.cause} [{finding.cause}]."
            console.line(line, indent=f"{console.fault_mark} ")
            print_graph(console, finding, "    ")
        print_workaround(console, text, "  ")


def print_workaround(console: Console, text: FindingText, indent: str) -> None:
    if text.workaround:
        console.code(f"{indent}Workaround: {text.workaround}")


def print_statuses(console: Console, runs: Sequence[Run]) -> None:
    for status, text in statuses(runs):
        style, indent = {Status.OK: ("green", "  "), None: ("dim", "  ")}.get(status, ("yellow", "- "))
        console.line(text, style, indent=indent)


def print_findings_only(console: Console, report: Report) -> None:
    for runs in grouped((run for run in report.runs if run.findings), lambda run: run.case):
        console.line(f"{runs[0].case}:", "bold")
        print_findings(console, runs)
    print_unjudged_cases(console, report)


def print_unjudged_cases(console: Console, report: Report) -> None:
    for runs in report.unjudged_cases():
        console.line(f"{runs[0].case}: nothing was judged.", "bold")
        print_statuses(console, runs)
