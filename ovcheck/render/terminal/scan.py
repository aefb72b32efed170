"""The report of `ovcheck scan`, for a terminal or a log."""

from ovcheck.render import overview
from ovcheck.render.case import extra_sections
from ovcheck.render.finding import FindingText
from ovcheck.render.run import variants_text
from ovcheck.render.terminal.console import Console
from ovcheck.render.terminal.run import print_header, print_sections, print_statuses, print_summary
from ovcheck.results.kinds import DEADLY
from ovcheck.results.report import Finding, Report, Run
from ovcheck.text import counted, grouped, listed

# With no more operators than this, there is room for every distinct finding and every note.
_DETAILED_OPERATORS = 3


def print_report(console: Console, report: Report, *, show_all: bool = False) -> None:
    matrix = overview.matrix(report)
    detailed = show_all or len(matrix) <= _DETAILED_OPERATORS
    print_header(console, report)
    console.line()
    _print_matrix(console, matrix, detailed=detailed)
    entries = overview.entries(report)
    # A long scan lists what has no known cause last, and briefly, unless it ends a process.
    brief = [item for item in entries if not (detailed or item.cause or item.members[0][1].kind in DEADLY)]
    for entry in entries:
        if entry not in brief:
            _print_entry(console, entry, detailed=detailed)
    for group in grouped(brief, lambda entry: entry.members[0][0].target):
        _print_briefly(console, group)
    if sections := extra_sections(report.runs):
        console.line()
        print_sections(console, sections)
    for runs in grouped(report.runs, lambda run: run.op) if detailed else ():
        console.line()
        console.line(runs[0].op, "bold")
        print_statuses(console, runs)
    print_summary(console, report)


def _print_entry(console: Console, entry: overview.Entry, *, detailed: bool) -> None:
    console.line()
    console.line(entry.headline, "bold", indent=f"{console.fault_mark} ")
    if len(entry.operators) > 1:
        console.line(f"Operators: {listed(entry.operators)}.", indent="  ")
    if detailed:
        alike = grouped(entry.members, lambda member: (member[0].op, member[0].dtype, _place(member[1])))
    else:
        alike = entry.by_operator()[:1]
    for members in alike:
        console.line(_line(members), indent="  ", hang="    ")


def _print_briefly(console: Console, entries: list[overview.Entry]) -> None:
    """One target's findings with no known cause: each operator's worst."""
    count = counted(sum(len(entry.members) for entry in entries), "finding")
    console.line()
    target = entries[0].members[0][0].target
    title = f"{target}: no known cause ({count}). 'ovcheck scan OP' shows all of an operator's."
    console.line(title, "bold", indent=f"{console.fault_mark} ")
    for group in grouped(entries, lambda entry: entry.operators[0]):
        run, finding = group[0].members[0]
        where = f"{run.dtype}, opset {run.opset}, {finding.probe}"
        console.line(f"{run.op} ({where}): {FindingText(finding).brief}", indent="  ", hang="    ")


def _print_matrix(console: Console, matrix: dict[str, dict[str, str]], *, detailed: bool) -> None:
    """Operators with a finding get a row; the others are listed by their statuses."""
    targets = list(next(iter(matrix.values()), {}))
    clean = [op for op, cells in matrix.items() if set(cells.values()) <= set(overview.NO_FINDING)]
    listed_only = [] if detailed else clean
    rows = [
        [(op, ""), *((text, "" if text in overview.NO_FINDING else "red") for text in cells.values())]
        for op, cells in matrix.items()
        if op not in listed_only
    ]
    if rows and not console.table(["operator", *targets], rows, left=range(len(targets) + 1)):
        listed_only = list(matrix)
    for ops in grouped(listed_only, lambda op: tuple(matrix[op].values())):
        cells = "; ".join(f"{target} {text}" for target, text in matrix[ops[0]].items())
        console.line(f"{cells}: {listed(ops)}.", hang="  ")


def _place(finding: Finding) -> str:
    """Only findings on a sweep differ in where they are."""
    return f"{finding.kind} {finding.first} {finding.last}"


def _line(members: list[tuple[Run, Finding]]) -> str:
    run, finding = members[0]
    text = FindingText(finding)
    message = f" {text.why(with_cause=False)}".rstrip()
    elsewhere = [other for other, _ in members if (other.opset, other.dtype) != (run.opset, run.dtype)]
    also = f" Also in {variants_text(elsewhere)}." if elsewhere else ""
    head = f"{run.op} {text.what}{text.swept_range} in {variants_text([run])}"
    return f"{head}: {text.example}.{message}{also}"
