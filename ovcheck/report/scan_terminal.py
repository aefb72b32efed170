"""The report of `ovcheck scan`, for a terminal or a log."""

import textwrap

from ovcheck.report import overview, terminal, wording
from ovcheck.report.model import DEADLY, Finding, Report, Run
from ovcheck.report.numbers import counted, show
from ovcheck.report.screen import Screen
from ovcheck.report.sections import extra_sections
from ovcheck.report.wording import grouped, listed, variants_text

# With no more operators than this, there is room for every distinct finding and every note.
_DETAILED_OPERATORS = 3
_BRIEF_MESSAGE = 90
_NO_FINDING = ("ok", "unjudged", "declined", "skipped")


def print_scan(screen: Screen, report: Report, *, show_all: bool = False) -> None:
    matrix = overview.matrix(report)
    detailed = show_all or len(matrix) <= _DETAILED_OPERATORS
    terminal.print_header(screen, report)
    screen.line()
    _print_matrix(screen, matrix, detailed=detailed)
    entries = overview.entries(report)
    # A long scan lists what has no known cause last, and briefly, unless it ends a process.
    brief = [
        entry for entry in entries if not (detailed or entry.cause or entry.members[0][1].kind in DEADLY)
    ]
    for entry in entries:
        if entry not in brief:
            _print_entry(screen, entry, detailed=detailed)
    for group in grouped(brief, lambda entry: entry.members[0][0].target):
        _print_briefly(screen, group)
    if sections := extra_sections(report.runs):
        screen.line()
        terminal.print_sections(screen, sections)
    for runs in grouped(report.runs, lambda run: run.op) if detailed else ():
        screen.line()
        screen.line(runs[0].op, "bold")
        terminal.print_statuses(screen, runs)
    terminal.print_summary(screen, report)


def _print_entry(screen: Screen, entry: overview.Entry, *, detailed: bool) -> None:
    screen.line()
    screen.line(entry.headline, "bold", indent=f"{screen.fault_mark} ")
    if len(entry.operators) > 1:
        screen.line(f"Operators: {listed(entry.operators)}.", indent="  ")
    if detailed:
        alike = grouped(entry.members, lambda member: (member[0].op, member[0].dtype, _place(member[1])))
    else:
        alike = entry.by_operator()[:1]
    for members in alike:
        screen.line(_line(members), indent="  ", hang="    ")


def _print_briefly(screen: Screen, entries: list[overview.Entry]) -> None:
    """One target's findings with no known cause: each operator's worst."""
    count = counted(sum(len(entry.members) for entry in entries), "finding")
    screen.line()
    target = entries[0].members[0][0].target
    title = f"{target}: no known cause ({count}). 'ovcheck scan OP' shows all of an operator's."
    screen.line(title, "bold", indent=f"{screen.fault_mark} ")
    for group in grouped(entries, lambda entry: entry.operators[0]):
        run, finding = group[0].members[0]
        example = finding.example
        if example and example.index is not None:
            detail = f"it gives {show(example.got_value)}, not {show(example.expected_value)}"
        else:
            lead = "it fails: " if finding.kind == "error" else ""
            detail = lead + textwrap.shorten(finding.message, _BRIEF_MESSAGE, placeholder=" [...]")
        where = f"{run.dtype}, opset {run.opset}, {finding.probe}"
        screen.line(f"{run.op} ({where}): {detail}", indent="  ", hang="    ")


def _print_matrix(screen: Screen, matrix: dict[str, dict[str, str]], *, detailed: bool) -> None:
    """Operators with a finding get a row; the others are listed by their statuses."""
    targets = list(next(iter(matrix.values()), {}))
    listed_only = [
        op for op, cells in matrix.items() if not detailed and set(cells.values()) <= set(_NO_FINDING)
    ]
    rows = [
        [(op, ""), *((text, "" if text in _NO_FINDING else "red") for text in cells.values())]
        for op, cells in matrix.items()
        if op not in listed_only
    ]
    if rows and not screen.table(["operator", *targets], rows, left=range(len(targets) + 1)):
        listed_only = list(matrix)
    for ops in grouped(listed_only, lambda op: tuple(matrix[op].values())):
        cells = "; ".join(f"{target} {text}" for target, text in matrix[ops[0]].items())
        screen.line(f"{cells}: {listed(ops)}.", hang="  ")


def _place(finding: Finding) -> str:
    """Only findings on a sweep differ in where they are."""
    return f"{finding.kind} {finding.first} {finding.last}"


def _line(members: list[tuple[Run, Finding]]) -> str:
    run, finding = members[0]
    span = f" {wording.where(finding)}" if finding.first is not None else ""
    message = f" {wording.why(finding, with_cause=False)}".rstrip()
    elsewhere = [other for other, _ in members if (other.opset, other.dtype) != (run.opset, run.dtype)]
    also = f" Also in {variants_text(elsewhere)}." if elsewhere else ""
    head = f"{run.op} {wording.what_happens(finding)}{span} in {variants_text([run])}"
    return f"{head}: {wording.example_text(finding)}.{message}{also}"
