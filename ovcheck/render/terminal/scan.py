"""The report of `ovcheck scan`, for a terminal or a log."""

from ovcheck.render import overview
from ovcheck.render.case import extra_sections
from ovcheck.render.fault import fault_counts
from ovcheck.render.terminal.console import Console
from ovcheck.render.terminal.faults import print_faults, severity_style
from ovcheck.render.terminal.run import print_header, print_sections, print_statuses, print_summary
from ovcheck.results.kinds import SEVERITIES
from ovcheck.results.report import Report
from ovcheck.text import grouped, listed

_DETAILED_OPERATORS = 10  # with no more than this, there is room for every fault
_NOTED_OPERATORS = 3  # and with no more than this, for every note


def print_report(console: Console, report: Report, *, show_all: bool = False) -> None:
    matrix = overview.matrix(report)
    detailed = show_all or len(matrix) <= _DETAILED_OPERATORS
    print_header(console, report)
    print_faults(console, report, every=detailed)
    console.line()
    _print_matrix(console, matrix, detailed=detailed)
    if sections := extra_sections(report.runs):
        console.line()
        print_sections(console, sections)
    if show_all or len(matrix) <= _NOTED_OPERATORS:
        for runs in grouped(report.runs, lambda run: run.op):
            console.line()
            console.line(runs[0].op, "bold")
            print_statuses(console, runs)
    print_summary(console, report)
    if report.faults:
        more = "" if detailed else " 'ovcheck scan OP' or --all shows each one."
        console.line(f"{fault_counts(report.faults)}.{more}", "bold", hang="  ")


def _print_matrix(console: Console, matrix: dict[str, dict[str, str]], *, detailed: bool) -> None:
    """Prints a row for each operator with an unshared fault, and lists the rest by their statuses.

    When `detailed` all get a row, and when the table is too wide all are listed.
    """
    targets = list(next(iter(matrix.values()), {}))
    clean = [op for op, cells in matrix.items() if set(cells.values()).isdisjoint(SEVERITIES)]
    listed_only = [] if detailed else clean
    rows = [
        [(op, ""), *((text, severity_style(text)) for text in cells.values())]
        for op, cells in matrix.items()
        if op not in listed_only
    ]
    if rows and not console.table(["operator", *targets], rows, left=range(len(targets) + 1)):
        listed_only = list(matrix)
    for ops in grouped(listed_only, lambda op: tuple(matrix[op].values())):
        cells = "; ".join(f"{target} {text}" for target, text in matrix[ops[0]].items())
        console.line(f"{cells}: {listed(ops)}.", hang="  ")
