"""The report of `ovcheck model`, for a terminal or a log."""

from collections.abc import Sequence

from ovcheck.render.finding import FindingText
from ovcheck.render.model import folded_gaps, told_once
from ovcheck.render.remarks import Forms, sentence
from ovcheck.render.run import run_notes, summary_lines, verdict
from ovcheck.render.terminal.console import Console
from ovcheck.render.terminal.faults import print_fault_list
from ovcheck.render.terminal.run import print_header, print_workaround
from ovcheck.results.kinds import FindingKind, SessionKind, Status
from ovcheck.results.remarks import Detail, Reason, Remark
from ovcheck.results.report import Report, Run
from ovcheck.text import counted, grouped, listed

_EVERY_NODE: Forms = {Reason.IN_NODES: lambda op, names, why: f"{op} ({listed(names)}): {sentence(why)}"}


def print_report(console: Console, report: Report, *, show_all: bool = False) -> None:
    print_header(console, report)
    print_fault_list(console, report)
    for name, info in report.cases.items():
        console.line()
        console.line(f"{name}: {sentence(info.description)}", "bold", hang="  ")
    for runs in grouped(report.runs, lambda run: run.target):
        console.line()
        _print_target(console, report, runs[0], runs[1:], show_all=show_all)
    console.line()
    console.line(_summary(report), "bold", hang="  ")
    for line in summary_lines(report, "Nodes")[1:]:
        console.line(line, hang="  ")


def _right_by_default(run: Run) -> bool:
    """Some finding is gone there, and none is left that harms an output."""
    harmful = [item for item in run.findings if item.affects != []]
    return bool(harmful) and all(item.only_in is SessionKind.ISOLATED for item in harmful)


def _print_target(console: Console, report: Report, run: Run, gaps: Sequence[Run], *, show_all: bool) -> None:
    style = {Status.OK: "bold green", Status.DIVERGED: "bold red"}.get(run.status, "bold yellow")
    why = f" ({sentence(run.reason)})" if run.reason else ""
    why += " in the isolated run, but not in a default session" * _right_by_default(run)
    console.line(f"{run.target}: {run.status}{why}", style, hang="  ")
    _print_notes(console, run, "  ")
    if show_all:
        for who, names in ((run.target, run.nodes_on_provider), ("the CPU provider", run.nodes_on_cpu)):
            if names:
                console.line(f"Run by {who}: {listed(names)}.", "dim", indent="  ", hang="    ")
    told = run.findings if show_all else [finding for _, finding in told_once(report, [run])]
    for findings in grouped(told, lambda finding: tuple(finding.nodes)):
        first = findings[0]
        nodes = " + ".join(f"{name} ({op})" for name, op in zip(first.nodes, first.ops, strict=True))
        console.line(nodes or "The whole model", "bold", indent=f"{console.fault_mark} ")
        for text in map(FindingText, findings):
            _print_finding(console, text, show_all=show_all)
    for gap in gaps if show_all else folded_gaps(gaps):
        if gap.reason != Remark(Reason.IN_WHOLE_MODEL, run.reason):
            why = sentence(gap.reason, _EVERY_NODE if show_all else None)
            console.line(f"{gap.status}: {why}.", "yellow", indent="- ", hang="    ")
        _print_notes(console, gap, "    ")


def _print_notes(console: Console, run: Run, indent: str) -> None:
    for note in run_notes(run):
        console.line(f"{note[0].upper()}{note[1:]}.", indent=indent, hang="    ")


def _print_finding(console: Console, text: FindingText, *, show_all: bool) -> None:
    message = text.finding.message
    any_input = message and message.has(Detail.DOES_NOT_LOAD)
    example = f" Example: {text.example}." if text.example and not any_input else ""
    console.line(f"It {text.what}.{example} {text.why()}", indent="    ")
    for nodes in text.finding.also_at if show_all else ():
        console.line(f"Also at {' + '.join(nodes)}.", "dim", indent="    ")
    print_workaround(console, text, "    ")


def _found(run: Run) -> str:
    """The nodes of a subgraph are not each at fault, so it counts once."""
    places = {
        tuple(nodes): item.kind for item in run.findings for nodes in (item.nodes, *item.also_at) if nodes
    }
    wrong = {tuple(item.nodes) for item in run.findings if item.kind is not FindingKind.DISAGREE}
    disputed = {nodes for nodes, kind in places.items() if kind is FindingKind.DISAGREE} - wrong
    single = sum(len(nodes) == 1 for nodes in places.keys() - disputed)
    counts = {
        "faulty node": single,
        "faulty subgraph": len(places) - len(disputed) - single,
        "disagreeing node": len(disputed),
    }
    if places:
        return listed(counted(count, noun) for noun, count in counts.items() if count)
    return "the whole model is at fault" if run.findings else "ok" if run.judged else "not checked"


def _summary(report: Report) -> str:
    verdicts = []
    for runs in grouped(report.runs, lambda run: run.target):
        run = runs[0]
        found = _found(run)
        if _right_by_default(run):
            found += ", but none in a default session"
        unchecked = sum(gap.points for gap in runs[1:])
        gaps = [f"{counted(unchecked, 'node')} not judged alone"] if unchecked else []
        gaps += ["the whole model not judged"] if run.unchecked > unchecked else []
        if run.reason and run.reason.code in (Reason.OUT_OF_TIME, Reason.INTERRUPTED):
            gaps.append("not finished")
        verdicts.append(f"{run.target}: {listed([found, *(gaps if run.judged else ())])}")
    partly = not any(run.judged for run in report.runs) and any(run.coverage for run in report.runs)
    total = "No finding, but too little was judged" if partly else verdict(report)
    if len(faults := report.faults or ()) < len(report.findings()):
        total = f"{counted(len(faults), 'fault')} in {total}"
    return f"{total}. {'; '.join(verdicts)}."
