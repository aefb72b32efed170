"""Which bodies of a model some set of inputs reached, and what a report says of the others."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from ovcheck.ir.graph import Graph, bodies
from ovcheck.ir.node import Node
from ovcheck.ir.scopes import Body, nested_nodes
from ovcheck.localize.body_checks import BodyChecks
from ovcheck.numerics import dtypes
from ovcheck.plan.branches import deciders
from ovcheck.results.kinds import Status
from ovcheck.results.remarks import Note, Reason, Remark
from ovcheck.results.report import Report, Run


@dataclass
class _Tally:
    """Names of nodes, on one target."""

    reached: set[str] = field(default_factory=set)
    covered: set[str] = field(default_factory=set)


@dataclass
class Reach:
    """Gathers what each set of inputs reached. A node counts as judged if it was on any set."""

    _checks: list[BodyChecks] = field(default_factory=list)
    _tallies: dict[str, _Tally] = field(default_factory=lambda: defaultdict(_Tally))  # by the target's label

    def add(self, checks: BodyChecks) -> None:
        self._checks.append(checks)

    def count(self, label: str, reached: Collection[Node], covered: Collection[Node]) -> None:
        """Adds the nodes of one set of inputs on one target."""
        tally = self._tallies[label]
        tally.reached.update(node.proto.name for node in reached)
        tally.covered.update(node.proto.name for node in covered)

    def completed(self, report: Report) -> Report:
        """The report of all sets, with a run for each body that none entered, and all nodes counted."""
        if not self._checks or not any(self._checks[0].around.values()):
            return report
        missed = list(self._bodies_not_entered())
        missed_nodes = sum(nodes for _, _, nodes, _ in missed)
        runs = []
        more = []
        for run in report.runs:
            if run.case not in report.cases or run.label not in self._tallies:
                runs.append(run)
                continue
            runs.append(_with_all_nodes(run, self._tallies[run.label], missed_nodes))
            for holder, body, nodes, reason in missed:
                more.append(_unjudged_run(run, holder, body, nodes, reason))
        return replace(report, runs=[*runs, *more])

    def _bodies_not_entered(self) -> Iterator[tuple[Node, Body, int, Remark]]:
        """Yields each outermost such body, after its holder, with the number of its nodes and the reason."""
        entered = {body for checks in self._checks for body in checks.entered}
        for holder, around in nested_nodes(self._checks[0].graph):
            if not entered.issuperset(around):
                continue
            for attribute, graph in bodies(holder).items():
                body = Body(holder.proto.name, attribute)
                if body not in entered and (nodes := _node_count(graph)):
                    yield holder, body, nodes, self._why_not_entered(holder, body, nodes)

    def _why_not_entered(self, holder: Node, body: Body, nodes: int) -> Remark:
        first = self._checks[0]
        if not all(checks.finished for checks in self._checks) and body.node not in first.settled:
            return Remark(Reason.IN_NODES, op=holder.op, names=[body.node], why=Remark(Reason.NOT_RUN))
        if not any(body.node in checks.settled for checks in self._checks):
            return Remark(Reason.BODY_NOT_FOLLOWED, body=body, nodes=nodes)
        by_value, by_size = deciders(first.graph, holder)
        wanted = None
        if len(by_value) == 1 and not by_size:
            flags = [checks.model.cutter.inputs[by_value[0]] for checks in self._checks]
            tried = {bool(flag.item()) for flag in flags if flag.dtype == dtypes.BOOL and flag.size == 1}
            if len(tried) == 1:
                wanted = not tried.pop()
        return Remark(
            Reason.BODY_NOT_REACHED, body=body, nodes=nodes, values=by_value, sizes=by_size, wanted=wanted
        )


def _node_count(graph: Graph) -> int:
    return sum(node.op != "Constant" for node, _ in nested_nodes(graph))


def _with_all_nodes(run: Run, tally: _Tally, missed_nodes: int) -> Run:
    """The model's run, with the nodes of every set and of the bodies that were not entered in its counts."""
    total = len(tally.reached) + missed_nodes
    covered = len(tally.covered)
    notes = [note for note in run.notes if note.code is not Note.COVERAGE]
    if covered < total or len(notes) < len(run.notes):
        notes.append(Remark(Note.COVERAGE, covered, total))
    return replace(
        run,
        points=max(run.points, len(tally.reached) + 1) + missed_nodes,  # the whole model is one point
        unchecked=run.unchecked + missed_nodes,
        coverage=covered / total if total else 1.0,
        notes=notes,
    )


def _unjudged_run(model: Run, holder: Node, body: Body, nodes: int, reason: Remark) -> Run:
    return Run(
        case="/".join([model.case, holder.op, *body]),
        op=holder.op,
        opset=model.opset,
        dtype=model.dtype,
        provider=model.provider,
        env=model.env,
        status=Status.UNJUDGED,
        points=nodes,
        findings=[],
        reason=reason,
    )
