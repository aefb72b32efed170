"""Which bodies of a model some set of inputs reached, and what a report says of the others."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec.structs import replace

from ovcheck.ir.node import Node
from ovcheck.localize.body_checks import BodyChecks
from ovcheck.plan.branches import MissedBody, bodies_missed, why_not_reached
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
        if not self._checks or not self._checks[0].has_bodies:
            return report
        entered = {body for checks in self._checks for body in checks.entered}
        reasons = {
            item: self._why_not_entered(item) for item in bodies_missed(self._checks[0].graph, entered)
        }
        missed_nodes = sum(missed.nodes for missed in reasons)
        runs = []
        more = []
        for run in report.runs:
            if run.case not in report.cases or run.label not in self._tallies:
                runs.append(run)
                continue
            runs.append(_with_all_nodes(run, self._tallies[run.label], missed_nodes))
            more += [_unjudged_run(run, missed, reason) for missed, reason in reasons.items()]
        return replace(report, runs=[*runs, *more])

    def _why_not_entered(self, missed: MissedBody) -> Remark:
        holder, body, nodes = missed
        if any(body.node in checks.settled for checks in self._checks):
            tried = [checks.model.cutter.inputs for checks in self._checks]
            return why_not_reached(self._checks[0].graph, missed, tried)
        if all(checks.finished for checks in self._checks):
            return Remark(Reason.BODY_NOT_FOLLOWED, body=body, nodes=nodes)
        return Remark(Reason.IN_NODES, op=holder.op, names=[body.node], why=Remark(Reason.NOT_RUN))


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


def _unjudged_run(model: Run, missed: MissedBody, reason: Remark) -> Run:
    holder, body, nodes = missed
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
