"""The faults that each command's report leads with."""

import re
from collections import Counter
from collections.abc import Sequence

from ovcheck.render.backtrace import backtrace_lines
from ovcheck.render.fault import MEANINGS, fault_counts, ordered_faults
from ovcheck.render.finding import FindingText
from ovcheck.render.next_steps import notes, other_graphs
from ovcheck.render.run import variants_text
from ovcheck.render.terminal.console import Console
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.results.report import Fault, Finding, Report
from ovcheck.text import grouped, listed

_FEW = 3  # a list of up to this many faults needs no line that counts them
_LISTED_FRAMES = 5  # of a crash in a list of faults; the innermost say where it is
# A constant of more values would fill the screen, so its first eight stand for it. Saved cases have them all.
_LONG_CONSTANT = re.compile(r"(\{(?:[^,{}]+,){8})(?:[^,{}]+,){248,}[^,{}]+\}")
_SHORT_EXAMPLE = 160  # characters, which take two lines; a longer one shows only its values


def severity_style(severity: str) -> str:
    if severity == Severity.SERIOUS:
        return "red"
    return "yellow" if severity in MEANINGS else ""


def _headline(fault: Fault) -> str:
    accepted = ", accepted" if fault.accepted else ""
    return f"{fault.target}: {fault.title} [{fault.id}{accepted}]"


def print_fault_list(console: Console, report: Report) -> None:
    """Prints a line for each fault, above a report that has the details."""
    faults = ordered_faults(report)
    if len(faults) > _FEW:
        console.line(f"{fault_counts(faults)}.", "bold")
    for fault in faults:
        line = f"{fault.severity.capitalize()} fault of {_headline(fault)}".strip()
        console.line(line, severity_style(fault.severity), indent=f"{console.fault_mark} ")
        _print_frames(console, backtrace_lines(report, fault)[:_LISTED_FRAMES])
        _print_next_steps(console, fault)


def _print_frames(console: Console, frames: Sequence[str]) -> None:
    for frame in frames:
        console.code(f"    {frame}", "dim")


def _print_next_steps(console: Console, fault: Fault, *, with_session: bool = True) -> None:
    if text := notes(fault, with_session=with_session):
        console.line(text, indent="  ")
    if fault.next_command:
        console.code(f"  Next: {fault.next_command}", "dim")


def print_faults(console: Console, report: Report, *, every: bool) -> None:
    """Prints the faults by severity, with examples. Unless `every`, those that are not serious get less."""
    for faults in grouped(report.faults or (), lambda fault: fault.severity):
        severity = faults[0].severity
        meaning = MEANINGS.get(severity, "of no known severity")
        heading = f"{severity.capitalize()} ({len(faults):,}): {meaning}"
        console.line()
        console.line(heading, f"bold {severity_style(severity)}", hang="  ")
        if every or severity is Severity.SERIOUS:
            for fault in faults:
                _print_fault(console, report, fault, in_full=every)
        elif report.fuzzing:
            for fault in faults:
                console.line(_headline(fault), indent="- ")
                _print_next_steps(console, fault)
        else:
            for fault in faults:
                if len(fault.ops) > 1:
                    _print_fault(console, report, fault, in_full=False)
            _print_operators(console, [fault for fault in faults if len(fault.ops) <= 1])


def _print_fault(console: Console, report: Report, fault: Fault, *, in_full: bool) -> None:
    members = report.members(fault)
    run, finding = members[0]
    text = FindingText(finding)
    several_operators = len(fault.ops) > 1 and not finding.graph
    console.line(_headline(fault), "bold", indent=f"{console.fault_mark} ")
    print_graph(console, finding, "    ")
    where = f"{run.op} in {variants_text([run])}" if several_operators else f"In {variants_text([run])}"
    if run.provider != fault.provider:
        where += f" on {run.target}"
    if in_full:
        example = f": {text.example}" if text.example else ""
        console.line(f"{where}{example}. {text.why(with_cause=False)}", indent="  ")
    elif example := _short_example(text):
        console.line(f"{where}: {example}.", indent="  ")
    if text.padding and not finding.graph and not in_full and _short_example(text) != text.example:
        console.line(f"It ran {text.padding}.", indent="  ")
    if in_full:
        _print_frames(console, backtrace_lines(report, fault))
    print_workaround(console, text, "  ")
    if several_operators:
        console.line(f"Operators: {listed(fault.ops)}.", "dim", indent="  ")
    elif graphs := other_graphs(report, fault):
        console.line(f"Also in: {graphs}.", "dim", indent="  ")
    elif in_full:
        others = [other for other, _ in members if (other.opset, other.dtype) != (run.opset, run.dtype)]
        if others:
            console.line(f"Also in {variants_text(others)}.", "dim", indent="  ")
    _print_next_steps(console, fault, with_session=not in_full)


def print_workaround(console: Console, text: FindingText, indent: str) -> None:
    if text.workaround:
        console.code(f"{indent}Workaround: {text.workaround}")


def print_graph(console: Console, finding: Finding, indent: str) -> None:
    for line in finding.graph.splitlines():
        console.code(indent + _LONG_CONSTANT.sub(r"\1...}", line))


def _short_example(text: FindingText) -> str:
    """The example in a line or two, or "" for an error whose title has its message already."""
    if text.finding.kind is FindingKind.ERROR and not text.finding.cause:
        return ""
    has_values = text.finding.example and text.finding.example.index is not None
    return text.example if has_values and len(text.example) <= _SHORT_EXAMPLE else text.brief


def _print_operators(console: Console, faults: Sequence[Fault]) -> None:
    """Prints the faults' operators, in a line for each target. One with several faults gets their count."""
    for same in grouped(faults, lambda fault: fault.target):
        counts = Counter(fault.ops[0] for fault in same)
        names = [f"{op} ({count})" if count > 1 else op for op, count in counts.items()]
        console.line(f"{same[0].target}: {listed(names)}.", indent="- ")
