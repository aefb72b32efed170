"""What every format shows of a model: each fault once, and what was not judged in a few lines."""

from collections.abc import Sequence

from msgspec.structs import replace

from ovcheck.render.fault import ordered_faults
from ovcheck.results.remarks import Reason, Remark
from ovcheck.results.report import Report, Run
from ovcheck.text import grouped
from ovcheck.triage.alike import Member


def told_once(report: Report, runs: Sequence[Run]) -> list[Member]:
    """The runs' findings. Those of one fault that differ only in their nodes are merged into one."""
    positions = {finding.id: at for run in runs for at, finding in enumerate(run.findings)}

    def order(member: Member) -> tuple[int, int]:
        _, finding = member
        return finding.severity.rank, positions[finding.id]

    told = []
    for fault in ordered_faults(report):
        members = [(run, finding) for run, finding in report.members(fault) if finding.id in positions]
        for alike in grouped(sorted(members, key=order), _all_but_nodes):
            told.append(_merged(alike))
    return told


def _all_but_nodes(member: Member) -> tuple[object, ...]:
    _, finding = member
    affects = None if finding.affects is None else tuple(finding.affects)
    output = finding.output if len(finding.nodes) == 1 else ""  # a subgraph's output is named for its place
    where = finding.only_in, tuple(finding.input_sets)
    return finding.kind, finding.cause, finding.severity, where, affects, output, tuple(finding.ops)


def _merged(alike: Sequence[Member]) -> Member:
    """The first finding, with the places of all the others in its `also_at`."""
    run, first = alike[0]
    places = [nodes for _, finding in alike for nodes in (finding.nodes, *finding.also_at)]
    return run, replace(first, also_at=[nodes for nodes in places if nodes != first.nodes])


def with_unjudged_folded(runs: Sequence[Run]) -> list[Run]:
    """The runs, with one run in place of all whose nodes were left unjudged for the same reason."""
    return [_folded(alike) for alike in grouped(runs, _unjudged_key)]


def _unjudged_key(run: Run) -> object:
    """A key that is equal only for the runs of nodes that were not judged for the same reason."""
    if run.reason and run.reason.code is Reason.IN_NODES and not run.notes:
        why = run.reason.named["why"]
        return run.target, run.status, why
    return id(run)


def _folded(alike: list[Run]) -> Run:
    """One run whose reason counts the nodes of all, by operator."""
    first = alike[0]
    if len(alike) == 1 or first.reason is None:
        return first
    why = first.reason.named["why"]
    # In these runs, each point is a node.
    counts = [(run.op, run.points) for run in sorted(alike, key=lambda run: -run.points)]
    total = sum(run.points for run in alike)
    return replace(first, points=total, reason=Remark(Reason.IN_MANY_NODES, counts, why))
