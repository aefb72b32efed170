"""The report of `ovcheck model`, for a terminal or a log."""

from collections.abc import Sequence

from ovcheck.render.finding import FindingText
from ovcheck.render.model import told_once, with_unjudged_folded
from ovcheck.render.remarks import Forms, as_sentence, sentence
from ovcheck.render.run import run_notes, summary_lines, verdict
from ovcheck.render.terminal.console import Console
from ovcheck.render.terminal.faults import print_fault_list, print_workaround
from ovcheck.render.terminal.run import print_header
from ovcheck.results.kinds import FindingKind, SessionKind, Status
from ovcheck.results.remarks import Detail, Reason, Remark
from ovcheck.results.report import Finding, Report, Run, any_judged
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


def _harms_only_isolated_run(run: Run) -> bool:
    """Whether some findings may make the model's outputs wrong, and a default session has none of those."""
    # `affects` is [] for a finding that is known to be harmless, and None if its effect is not known.
    harmful = [item for item in run.findings if item.affects is None or item.affects]
    return bool(harmful) and all(item.only_in is SessionKind.ISOLATED for item in harmful)


def _print_target(
    console: Console, report: Report, run: Run, unjudged_runs: Sequence[Run], *, show_all: bool
) -> None:
    """Prints one target: its `run` of the model, and the runs that say which parts were not judged."""
    status = f"{run.target}: {run.status}"
    if run.reason:
        status += f" ({sentence(run.reason)})"
    if _harms_only_isolated_run(run):
        status += " in the isolated run, but not in a default session"
    style = {Status.OK: "bold green", Status.DIVERGED: "bold red"}.get(run.status, "bold yellow")
    console.line(status, style, hang="  ")
    _print_notes(console, run, "  ")
    if show_all:
        _print_who_ran(console, run)
        _print_findings(console, run.findings, show_all=True)
        _print_unjudged(console, run, unjudged_runs, _EVERY_NODE)
    else:
        _print_findings(console, [finding for _, finding in told_once(report, [run])], show_all=False)
        _print_unjudged(console, run, with_unjudged_folded(unjudged_runs))


def _print_who_ran(console: Console, run: Run) -> None:
    for who, names in ((run.target, run.nodes_on_provider), ("the CPU provider", run.nodes_on_cpu)):
        if names:
            console.line(f"Run by {who}: {listed(names)}.", "dim", indent="  ", hang="    ")


def _print_findings(console: Console, findings: Sequence[Finding], *, show_all: bool) -> None:
    for same_nodes in grouped(findings, lambda finding: tuple(finding.nodes)):
        first = same_nodes[0]
        nodes = " + ".join(f"{name} ({op})" for name, op in zip(first.nodes, first.ops, strict=True))
        console.line(nodes or "The whole model", "bold", indent=f"{console.fault_mark} ")
        for finding in same_nodes:
            _print_finding(console, FindingText(finding), show_all=show_all)


def _print_unjudged(
    console: Console, run: Run, unjudged_runs: Sequence[Run], forms: Forms | None = None
) -> None:
    for unjudged in unjudged_runs:
        repeats_status_line = unjudged.reason == Remark(Reason.IN_WHOLE_MODEL, run.reason)
        if not repeats_status_line:
            console.line(
                f"{unjudged.status}: {sentence(unjudged.reason, forms)}.", "yellow", indent="- ", hang="    "
            )
        _print_notes(console, unjudged, "    ")


def _print_notes(console: Console, run: Run, indent: str) -> None:
    for note in run_notes(run):
        console.line(as_sentence(note), indent=indent, hang="    ")


def _print_finding(console: Console, text: FindingText, *, show_all: bool) -> None:
    message = text.finding.message
    fails_on_any_input = message and message.has(Detail.DOES_NOT_LOAD)
    example = f" Example: {text.example}." if text.example and not fails_on_any_input else ""
    console.line(f"It {text.what}.{example} {text.why()}", indent="    ")
    if show_all:
        for nodes in text.finding.also_at:
            console.line(f"Also at {' + '.join(nodes)}.", "dim", indent="    ")
    print_workaround(console, text, "    ")


def _faulty_places_text(run: Run) -> str:
    """Such as "2 faulty nodes". A faulty subgraph counts once, as its nodes are not each at fault."""
    kinds = {}  # by the nodes of each place
    for finding in run.findings:
        for nodes in (finding.nodes, *finding.also_at):
            if nodes:
                kinds[tuple(nodes)] = finding.kind
    if not kinds:
        if run.findings:
            return "the whole model is at fault"
        return "ok" if run.judged else "not checked"
    wrong = {tuple(finding.nodes) for finding in run.findings if finding.kind is not FindingKind.DISAGREE}
    disputed = {nodes for nodes, kind in kinds.items() if kind is FindingKind.DISAGREE} - wrong
    faulty = kinds.keys() - disputed
    counts = {
        "faulty node": sum(len(nodes) == 1 for nodes in faulty),
        "faulty subgraph": sum(len(nodes) > 1 for nodes in faulty),
        "disagreeing node": len(disputed),
    }
    return listed(counted(count, noun) for noun, count in counts.items() if count)


def _target_summary(run: Run, unjudged_runs: Sequence[Run]) -> str:
    """One target's part of the closing line: what was found there, and what was not judged."""
    parts = [_faulty_places_text(run)]
    if _harms_only_isolated_run(run):
        parts.append("but none in a default session")
    if run.judged:
        # In the runs of a model, each node is one point, and the model as a whole is one more.
        unjudged_nodes = sum(unjudged.points for unjudged in unjudged_runs)
        whole_is_unjudged = run.unchecked > unjudged_nodes
        not_reached = sum(
            unjudged.points
            for unjudged in unjudged_runs
            if unjudged.reason and unjudged.reason.code is Reason.BODY_NOT_REACHED
        )
        if unjudged_nodes > not_reached:
            parts.append(f"{counted(unjudged_nodes - not_reached, 'node')} not judged alone")
        if not_reached:
            parts.append(f"{counted(not_reached, 'node')} not reached")
        if whole_is_unjudged:
            parts.append("the whole model not judged")
        if run.reason and run.reason.code in (Reason.OUT_OF_TIME, Reason.INTERRUPTED):
            parts.append("not finished")
    return f"{run.target}: {listed(parts)}"


def _summary(report: Report) -> str:
    """The closing line. Of each target's runs, the first is of the model and the rest of unjudged parts."""
    targets = [_target_summary(runs[0], runs[1:]) for runs in grouped(report.runs, lambda run: run.target)]
    partly_judged = not any_judged(report.runs) and any(run.coverage for run in report.runs)
    total = "No finding, but too little was judged" if partly_judged else verdict(report)
    faults = report.faults or []
    if len(faults) < len(report.findings()):
        total = f"{counted(len(faults), 'fault')} in {total}"
    return f"{total}. {'; '.join(targets)}."
