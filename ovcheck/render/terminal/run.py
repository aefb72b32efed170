"""The report of `ovcheck run`, for a terminal or a log."""

from collections.abc import Sequence
from itertools import groupby

from msgspec.structs import replace

from ovcheck.render.case import extra_sections, same_findings
from ovcheck.render.finding import FindingText
from ovcheck.render.remarks import sentence
from ovcheck.render.run import header_lines, statuses, summary_lines, variants_text
from ovcheck.render.tables import Grid, Section, alike_tables, legend, make_grid
from ovcheck.render.terminal.console import Console, fault_styled
from ovcheck.render.terminal.faults import print_fault_list, print_graph, print_workaround
from ovcheck.results.kinds import FindingKind, Status
from ovcheck.results.report import CaseInfo, Finding, Report, Run, Table
from ovcheck.text import grouped


def print_header(console: Console, report: Report) -> None:
    for line in header_lines(report):
        console.line(line, "dim", hang="  ")


def print_summary(console: Console, report: Report) -> None:
    console.line()
    verdict, *others = summary_lines(report)
    console.line(verdict, "bold", hang="  ")
    for line in others:
        console.line(line, hang="  ")


def print_report(console: Console, report: Report, *, show_all: bool = False) -> None:
    print_header(console, report)
    print_fault_list(console, report)
    for runs in grouped(report.runs, lambda run: run.case):
        name = runs[0].case
        tables = [table for table in report.tables if table.case == name]
        info = report.cases.get(name, CaseInfo())
        if any(info.link == finding.link for run in runs for finding in run.findings):
            info = replace(info, link="")  # its fault shows it
        print_case(console, runs, info, tables)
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
    tables_show_inputs = bool(tables) and all(run.swept for run in runs if run.findings)
    print_findings(console, runs, examples=not tables_show_inputs)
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
    """Prints the first layout that fits the screen, or else a list."""
    for grid in layouts:
        if console.table(grid.headers, fault_styled(grid.rows), left=(0, 1)):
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
                parts[-1] += f" ({text} ULP)" if text[-1].isdigit() else f" ({text})"
            elif text:
                parts.append(f"{header}={text}" if header else text)
        console.line("  ".join(parts), "red" if any(fault for _, fault in row) else "", hang="    ")


def print_findings(console: Console, runs: Sequence[Run], *, examples: bool = True) -> None:
    """Prints a sentence for each finding. A cause that neighbours share is said once, after the last."""
    for _, neighbours in groupby(same_findings(runs), _target_and_cause):
        alike = list(neighbours)
        for count, (having, finding) in enumerate(alike, 1):
            text = FindingText(finding)
            with_example = examples or finding.kind is FindingKind.VALUE
            line = text.sentence(having, with_example=with_example, with_cause=False)
            if finding.cause and count == len(alike):
                which = {1: "", 2: " of both"}.get(count, f" of these {count}")
                line += f" Cause{which}: {text.cause} [{finding.cause}]."
            console.line(line, indent=f"{console.fault_mark} ")
            print_graph(console, finding, "    ")
        print_workaround(console, text, "  ")


def _target_and_cause(pair: tuple[list[Run], Finding]) -> tuple[object, ...]:
    having, finding = pair
    return having[0].label, finding.cause, finding.optimizer_pass, finding.only_exposed


def print_statuses(console: Console, runs: Sequence[Run]) -> None:
    for status, text in statuses(runs):
        if status is None:  # a note
            console.line(text, "dim", indent="  ")
        elif status is Status.OK:
            console.line(text, "green", indent="  ")
        else:
            console.line(text, "yellow", indent="- ")


def print_findings_only(console: Console, report: Report) -> None:
    print_fault_list(console, report)
    for runs in grouped((run for run in report.runs if run.findings), lambda run: run.case):
        console.line(f"{runs[0].case}:", "bold")
        print_findings(console, runs)
    print_unjudged_cases(console, report)


def print_unjudged_cases(console: Console, report: Report) -> None:
    for runs in report.unjudged_cases():
        console.line(f"{runs[0].case}: nothing was judged.", "bold")
        print_statuses(console, runs)
