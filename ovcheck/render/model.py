"""What every format shows of a model: each fault once, and what was not judged in a few lines."""

from collections.abc import Sequence

from msgspec.structs import replace

from ovcheck.results.kinds import NO_RESULT
from ovcheck.results.remarks import Reason, Remark
from ovcheck.results.report import Fault, Finding, Report, Run
from ovcheck.text import grouped


def ordered_faults(report: Report) -> list[Fault]:
    """Worst first. In a model, wrong numbers come before all failures, which show themselves anyway."""

    def fails(fault: Fault) -> bool:
        return report.command == "model" and report.members(fault)[0][1].kind in NO_RESULT

    return sorted(report.faults or (), key=fails)


def told_once(report: Report, runs: Sequence[Run]) -> list[tuple[Run, Finding]]:
    """One finding stands for those of its fault that differ only in their nodes, and names those too."""

    def likeness(item: Finding) -> tuple[object, ...]:
        affects = None if item.affects is None else tuple(item.affects)
        output = item.output * (len(item.nodes) == 1)
        return item.kind, item.cause, item.severity, item.only_in, affects, output, tuple(item.ops)

    told, places = [], {item.id: at for run in runs for at, item in enumerate(run.findings)}
    for fault in ordered_faults(report):
        members = [member for member in report.members(fault) if member[1].id in places]
        members.sort(key=lambda member: (member[1].severity.rank, places[member[1].id]))
        for (run, first), *others in grouped(members, lambda member: likeness(member[1])):
            more = [nodes for _, item in others for nodes in (item.nodes, *item.also_at)]
            told.append(
                (run, replace(first, also_at=[n for n in (*first.also_at, *more) if n != first.nodes]))
            )
    return told


def folded_gaps(runs: Sequence[Run]) -> list[Run]:
    """The runs of nodes that were not judged for one reason become one, which counts them by operator."""

    def cause(run: Run) -> object:
        of_nodes = run.reason and run.reason.code is Reason.IN_NODES and not run.notes
        return (run.target, run.status, run.reason.details[-1]) if run.reason and of_nodes else id(run)

    def folded(alike: list[Run]) -> Run:
        first, total = alike[0], sum(run.points for run in alike)
        if len(alike) == 1 or first.reason is None:
            return first
        counts = sorted(((run.op, run.points) for run in alike), key=lambda pair: -pair[1])
        return replace(
            first, points=total, reason=Remark(Reason.IN_MANY_NODES, counts, first.reason.details[-1])
        )

    return [folded(alike) for alike in grouped(runs, cause)]
