"""The report of `ovcheck model`, for a terminal or a log."""

from collections.abc import Sequence

from ovcheck.report import terminal, wording
from ovcheck.report.model import Finding, Report, Run
from ovcheck.report.numbers import counted
from ovcheck.report.screen import Screen
from ovcheck.report.wording import grouped, listed


def print_model(screen: Screen, report: Report, *, show_all: bool = False) -> None:
    terminal.print_header(screen, report)
    for name, info in report.cases.items():
        screen.line()
        screen.line(f"{name}: {info.description}", "bold", hang="  ")
    for runs in grouped(report.runs, lambda run: run.target):
        screen.line()
        _print_target(screen, runs[0], runs[1:], show_all=show_all)
    screen.line()
    screen.line(_summary(report), "bold", hang="  ")
    for line in wording.summary_lines(report)[1:]:
        screen.line(line.replace("Points that", "Nodes that"), hang="  ")


def _print_target(screen: Screen, run: Run, gaps: Sequence[Run], *, show_all: bool) -> None:
    style = {"ok": "bold green", "diverged": "bold red"}.get(run.status, "bold yellow")
    screen.line(f"{run.target}: {run.status}" + ("" if run.judged else f" ({run.reason})"), style, hang="  ")
    for note in wording.run_notes(run):
        screen.line(f"{note[0].upper()}{note[1:]}.", indent="  ", hang="    ")
    if show_all:
        for who, names in ((run.target, run.nodes_on_provider), ("the CPU provider", run.nodes_on_cpu)):
            if names:
                screen.line(f"Run by {who}: {listed(names)}.", "dim", indent="  ", hang="    ")
    for findings in grouped(run.findings, lambda finding: tuple(finding.nodes)):
        first = findings[0]
        nodes = " + ".join(f"{name} ({op})" for name, op in zip(first.nodes, first.ops, strict=True))
        screen.line(nodes, "bold", indent=f"{screen.fault_mark} ")
        for finding in findings:
            screen.line(_sentence(finding), indent="    ")
    for gap in gaps:
        screen.line(f"{gap.status}: {gap.reason}.", "yellow", indent="- ", hang="    ")


def _sentence(finding: Finding) -> str:
    example = wording.example_text(finding)
    shown = f" Example: {example}." if example else ""
    return f"It {wording.what_happens(finding)}.{shown} {wording.why(finding)}"


def _summary(report: Report) -> str:
    verdicts = []
    for runs in grouped(report.runs, lambda run: run.target):
        run = runs[0]
        guilty = len({name for finding in run.findings for name in finding.nodes})
        verdict = counted(guilty, "guilty node") if guilty else "ok" if run.judged else "not checked"
        unchecked = sum(gap.points for gap in runs[1:])
        gaps = [f"{counted(unchecked, 'node')} not judged alone"] if unchecked else []
        gaps += ["the whole model not judged"] if run.unchecked > unchecked else []
        verdicts.append(f"{run.target}: {listed([verdict, *(gaps if run.judged else ())])}")
    findings = len(report.findings())
    headline = counted(findings, "finding") if findings else "No finding"
    judged = any(run.judged for run in report.runs)
    return f"{headline if judged else 'Nothing was judged'}. {'; '.join(verdicts)}."
