"""The faults that each command's report leads with."""

from collections.abc import Sequence

from ovcheck.render.fault import MEANINGS, fault_counts
from ovcheck.render.finding import FindingText
from ovcheck.render.model import ordered_faults
from ovcheck.render.run import variants_text
from ovcheck.render.terminal.console import Console
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.results.report import Fault, Finding, Report
from ovcheck.text import grouped, listed

_FEW = 3  # faults, which need no count
_SHORT_EXAMPLE = 160  # characters


def severity_style(severity: str) -> str:
    return "red" if severity == Severity.SERIOUS else "yellow" if severity in MEANINGS else ""


def _headline(fault: Fault) -> str:
    return f"{fault.target}: {fault.title} [{fault.id}{', accepted' * fault.accepted}]"


def print_fault_list(console: Console, report: Report) -> None:
    """One line each, above a report that has the details."""
    faults = ordered_faults(report)
    if len(faults) > _FEW:
        console.line(f"{fault_counts(faults)}.", "bold")
    for fault in faults:
        line = f"{fault.severity.capitalize()} fault of {_headline(fault)}".strip()
        console.line(line, severity_style(fault.severity), indent=f"{console.fault_mark} ")


def print_faults(console: Console, report: Report, *, every: bool) -> None:
    """By severity, each with its example. Unless `every`, a lesser fault of one operator is only counted."""
    for faults in grouped(report.faults or (), lambda fault: fault.severity):
        severity = faults[0].severity
        console.line()
        heading = (
            f"{severity.capitalize()} ({len(faults):,}): {MEANINGS.get(severity, 'of no known severity')}"
        )
        console.line(heading, f"bold {severity_style(severity)}", hang="  ")
        wide = [item for item in faults if len(item.ops) > 1 and not report.fuzzing]
        shown = faults if every or severity is Severity.SERIOUS else wide
        for fault in shown:
            _print_fault(console, report, fault, in_full=every)
        rest = [fault for fault in faults if fault not in shown]
        for fault in rest if report.fuzzing else ():
            console.line(_headline(fault), indent="- ")
        _print_operators(console, [] if report.fuzzing else rest)


def _print_fault(console: Console, report: Report, fault: Fault, *, in_full: bool) -> None:
    members = report.members(fault)
    (run, finding), text = members[0], FindingText(members[0][1])
    several = len(fault.ops) > 1 and not finding.graph
    console.line(_headline(fault), "bold", indent=f"{console.fault_mark} ")
    print_graph(console, finding, "    ")
    where = f"{run.op} in" if several else "In"
    example = text.example if in_full else _short_example(text)
    if in_full or example:
        why = text.why(with_cause=False) * in_full
        console.line(f"{where} {variants_text([run])}{': ' * bool(example)}{example}. {why}", indent="  ")
    if text.workaround:
        console.code(f"  Workaround: {text.workaround}")
    if several:
        console.line(f"Operators: {listed(fault.ops)}.", "dim", indent="  ")
    elif in_full and (
        others := [item for item, _ in members if (item.opset, item.dtype) != (run.opset, run.dtype)]
    ):
        console.line(f"Also in {variants_text(others)}.", "dim", indent="  ")


def print_graph(console: Console, finding: Finding, indent: str) -> None:
    for line in finding.graph.splitlines():
        console.code(indent + line)


def _short_example(text: FindingText) -> str:
    """An error's title says it all, unless it gives the cause instead."""
    if text.finding.kind is FindingKind.ERROR and not text.finding.cause:
        return ""
    has_values = text.finding.example and text.finding.example.index is not None
    return text.example if has_values and len(text.example) <= _SHORT_EXAMPLE else text.brief


def _print_operators(console: Console, faults: Sequence[Fault]) -> None:
    for same in grouped(faults, lambda fault: fault.target):
        by_operator = grouped(sorted(same, key=lambda fault: fault.ops), lambda fault: fault.ops[0])
        names = (own[0].ops[0] + f" ({len(own)})" * (len(own) > 1) for own in by_operator)
        console.line(f"{same[0].target}: {listed(names)}.", indent="- ")
