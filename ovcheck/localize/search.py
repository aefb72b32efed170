"""Follows one target's wrong outputs back to faulty nodes, and to nodes that fail only together."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from msgspec import structs

from ovcheck import reference
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.judge_block import Effort
from ovcheck.engine.shrink import shrink_list
from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.localize.lookalikes import lookalikes
from ovcheck.localize.subgraph_check import SubgraphCheck, SubgraphResult
from ovcheck.localize.target_findings import FaultyNodes
from ovcheck.plan.points import Points
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Experiment
from ovcheck.reference.interpreter import Interpreter
from ovcheck.reference.trace import StoppedAtNode
from ovcheck.results.errors import error_words
from ovcheck.results.kinds import FindingKind, SessionKind
from ovcheck.results.remarks import Note, Remark
from ovcheck.results.report import Run
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, Runner

# Two judgement calls, which trade further findings against the time of the search.
_MOST_SUBGRAPHS = 16  # each takes a reduction, which is up to hundreds of sessions
_MOST_LOOKALIKES = 256  # each takes one session
_MOST_NAMED = 16  # nodes; a larger model that cannot be reduced at all is blamed as a whole
# Following a fault to the outputs costs a pass through the reference. With more faults than this, each is
# taken to affect every wrong output that it feeds.
_MOST_FOLLOWED = 16


@dataclass
class Search:
    """One target's search. It changes `faulty_nodes` and `notes` in place, so that it can be stopped."""

    cutter: SubgraphCutter
    whole: SubgraphCheck
    nodes: Sequence[Node]  # the whole's
    runner: Runner
    confirm: Callable[[Sequence[Node], Experiment], Run]  # the engine's full check on this target
    faulty_nodes: list[FaultyNodes]  # at first, the nodes that are wrong alone
    notes: list[Remark] = field(default_factory=list)
    _failure_kind: FindingKind | None = None  # how the whole model's call failed, if it did
    _must_load: bool = False  # the whole model did not load, so a part that does not load counts as failing
    _calls: Calls | None = None  # the kind of session that is being searched
    left_to_cpu: Sequence[Node] = ()  # nodes that the target hands to a CPU provider that gets them wrong

    def run(self, wrong_on_cpu: Collection[Node], early: Callable[[SubgraphResult], None]) -> SubgraphResult:
        """Runs the whole model, finds the nodes to blame, and returns the verdict on the whole.

        If the search cannot change that verdict, `early` is told it beforehand.
        """
        result = self.whole.run(self.runner)
        if result.failure and result.execution.hangs:
            return result
        self._set_sought_failure(result)
        if not result.failure and not result.execution.declined:
            self.faulty_nodes[:] = [
                item for item in self.faulty_nodes if not self._fails_only_when_cut_out(item)
            ]
        if self.faulty_nodes or not result.wrong:
            early(result)
        handed_over = {name for name, _, taken in result.execution.placement if not taken}
        self.left_to_cpu = [node for node in wrong_on_cpu if node.proto.name in handed_over]
        if result.fails:
            self._reduce_all()
            if self.left_to_cpu:
                self.notes.append(Remark(Note.CPU_IS_WRONG, [node.proto.name for node in self.left_to_cpu]))
            elif not self.faulty_nodes:
                result = self.whole.run(self.runner, effort=Effort.FULL)
        if not result.unjudged:
            self._set_affected_outputs(result)
        self._drop_harmless_overshoots()
        return result

    def run_in_default_session(self, result: SubgraphResult, calls: Calls) -> None:
        """Adds the nodes that fail only in a default session. `result` is the whole model's there."""
        known = len(self.faulty_nodes)
        self._set_sought_failure(result, calls)
        self._reduce_all()
        for faulty in self.faulty_nodes[known:]:
            reached = self.cutter.reached_by(faulty.nodes, set(self.nodes))
            faulty.affects = [name for name in self._spoiled_outputs(result) if name in reached]

    def _spoiled_outputs(self, result: SubgraphResult) -> list[str]:
        """The outputs that are wrong, or all of them if the call failed."""
        return list(self.whole.block.subject.outputs if result.failure else result.wrong)

    def _set_sought_failure(self, result: SubgraphResult, calls: Calls | None = None) -> None:
        """Sets what the search is after: the whole model's kind of failure, in that kind of session."""
        self._failure_kind = result.failure.kind if result.failure else None
        self._must_load = bool(result.failure and result.failure.any_input)
        self._calls = calls

    def _fails_only_when_cut_out(self, faulty: FaultyNodes) -> bool:
        """Whether a node of the whole has no finding but a failed call. Ask only if the whole ran."""
        return faulty.nodes[-1] in self.nodes and not faulty.has_wrong_result

    def _failure_of(self, points: Points) -> Failure | None:
        """Runs a part in the kind of session that is being searched, and judges nothing."""
        return Trial.on(self.runner, self._calls).run(points.first_block()).failure

    def _reduce_all(self) -> None:
        """Takes out what is known to be wrong, and looks again for as long as the rest fails."""
        for _ in range(_MOST_SUBGRAPHS):
            known = set(self.left_to_cpu)
            for earlier in self.faulty_nodes:
                known.update(earlier.every_node)
            rest = [node for node in self.nodes if node not in known]
            # Each extra output changes how a provider compiles the rest, so a first look asks for few.
            if known and not self._fails(rest, self.cutter.ends(rest), effort=Effort.UNLESS_FAR_OFF):
                return
            faulty = self._reduce(rest, effort=Effort.UNLESS_FAR_OFF)
            if faulty is None and self._fails(rest, effort=Effort.FULL):
                faulty = self._reduce(rest, effort=Effort.FULL)
            if faulty is None or known.issuperset(faulty.nodes):
                return
            self.faulty_nodes.append(faulty)
            faulty.also_at = self._places_with_same_error(
                faulty, [node for node in rest if node not in faulty.nodes]
            )
            if self._failure_kind and any(
                item.optimizer_pass for item in faulty.run.findings if not item.output
            ):
                return  # the pass fails wherever its pattern recurs, and one place shows that
        self.notes.append(Remark(Note.SEARCH_STOPPED, _MOST_SUBGRAPHS))

    def _places_with_same_error(self, faulty: FaultyNodes, rest: Sequence[Node]) -> list[list[Node]]:
        """The other places that look like the faulty nodes, and give the same error.

        One call tries each, where a reduction would take hundreds.
        """
        if self._failure_kind is not FindingKind.ERROR:
            return []
        error = self._error_words_of(faulty.nodes)
        if not error:
            return []
        places = islice(lookalikes(self.cutter, faulty.nodes, rest), _MOST_LOOKALIKES)
        return [nodes for nodes in places if self._error_words_of(nodes) == error]

    def _error_words_of(self, nodes: Sequence[Node]) -> list[str]:
        """The words of the error that the nodes give together, without their names. Empty if none."""
        points = self.cutter.cut(nodes, must_load=self._must_load)
        if not points.subject.outputs:
            return []
        failure = self._failure_of(points)
        if failure is None or failure.kind is not FindingKind.ERROR:
            return []
        names = {name for node in nodes for name in (node.proto.name, *node.inputs, *node.outputs)}
        message = failure.message
        for name in sorted(names, key=len, reverse=True):
            if name and not name.isalpha():  # a name of letters alone may be one of the message's words
                message = message.replace(name, " ")
        return error_words(message)

    def _fails(self, nodes: Sequence[Node], outputs: list[str] | None = None, *, effort: Effort) -> bool:
        """Whether the nodes together give a wrong result, or fail as the whole model does.

        A crash or an error that the model itself lacks comes from the cutting, and does not count.
        """
        points = self.cutter.cut(nodes, outputs, must_load=self._must_load)
        if not points.subject.outputs:
            return False
        if self._failure_kind:  # a failed call shows without a reference
            if failure := self._failure_of(points):
                return failure.kind == self._failure_kind
            if not self.faulty_nodes:  # wrong values are sought only once the failure has its nodes
                return False
        result = SubgraphCheck(points, self.whole.strict).run(self.runner, self._calls, effort=effort)
        if result.failure:
            return result.failure.kind == self._failure_kind
        return result.fails

    def _reduce(self, nodes: Sequence[Node], *, effort: Effort) -> FaultyNodes | None:
        """The fewest of the nodes that still fail, with their findings. None if that is not confirmed."""
        kept = self.cutter.with_makers(shrink_list(nodes, partial(self._fails, effort=effort)))
        if len(kept) == len(self.cutter.nodes) and (len(kept) > _MOST_NAMED or self._file_is_at_fault()):
            return None
        run = self.confirm(kept, Experiment(self.cutter.cut(kept, must_load=self._must_load)))
        if not self._calls:  # what else a part does in a default session says nothing of the model
            findings = [item for item in run.findings if item.only_in is not SessionKind.DEFAULT]
            run = structs.replace(run, findings=findings)
        found = any(finding.output or finding.kind == self._failure_kind for finding in run.findings)
        return FaultyNodes(kept, run, together=True) if found else None

    def _file_is_at_fault(self) -> bool:
        """Whether a failing model's nodes run once they are rebuilt into a model of ours.

        If they do, the failure lies in the user's file: in its IR version or in a function.
        """
        if not self._failure_kind:
            return False
        return self._failure_of(self.cutter.cut(self.cutter.nodes)) is None

    def _drop_harmless_overshoots(self) -> None:
        """Replaces with a note the findings of each node that only just leaves its range, to no effect."""
        harmless = [item for item in self.faulty_nodes if item.affects == [] and self._only_overshoots(item)]
        self.faulty_nodes[:] = [faulty for faulty in self.faulty_nodes if faulty not in harmless]
        if harmless:
            self.notes.append(Remark(Note.OVERSHOOT, [faulty.nodes[0].proto.name for faulty in harmless]))

    def _only_overshoots(self, faulty: FaultyNodes) -> bool:
        """Whether the node is within its budget, and only outside its range, as Tanh is at 1.0000001."""
        kinds = {item.kind for item in faulty.run.findings}
        if self.whole.strict or faulty.together or kinds - {FindingKind.VALUE}:
            return False
        points, _ = self.cutter.alone(faulty.nodes[-1])
        block = points.first_block()
        truths = reference.truths(block.subject, block.stacks)
        if not any(truth.bounds for truth in truths.values()):
            return False
        unbounded = {name: replace(truth, bounds=None) for name, truth in truths.items()}
        expected = ExpectedBlock(Experiment(points), block, unbounded)
        outcome = Trial.on(self.runner).check(expected, effort=Effort.FIRST_TRIALS)
        return outcome.execution.outputs_at(0) is not None and not outcome.mismatches

    def _set_affected_outputs(self, result: SubgraphResult) -> None:
        """Works out which of the whole model's wrong outputs each fault affects."""
        spoiled = self._spoiled_outputs(result)
        within = set(self.nodes)
        for faulty in self.faulty_nodes:
            if not within.issuperset(faulty.nodes):
                continue  # the whole ran without it, and so shows nothing of its effect
            if not spoiled and not result.unstable:
                faulty.affects = []
                continue
            reached = self.cutter.reached_by(faulty.nodes, within)
            faulty.affects = [name for name in spoiled if name in reached]
            if not faulty.affects and not reached.isdisjoint(result.unstable):
                faulty.affects = None
        if 1 < len(self.faulty_nodes) <= _MOST_FOLLOWED:
            self._narrow_affected_outputs(spoiled)

    def _narrow_affected_outputs(self, spoiled: Sequence[str]) -> None:
        """Leaves each fault only the outputs that it spoils alone.

        An output that no fault spoils alone stays with all faults that feed it, because their errors add up.
        """
        spoils_alone: dict[FaultyNodes, Collection[str]] = {}
        for faulty in self.faulty_nodes:
            if faulty.affects:
                outputs = self._spoiled_by(faulty)
                spoils_alone[faulty] = faulty.affects if outputs is None else outputs
        joint: set[str] = set()
        if not self.left_to_cpu:  # otherwise the CPU provider's fault may be what spoils those outputs
            joint = set(spoiled).difference(*spoils_alone.values())
        for faulty, names in spoils_alone.items():
            faulty.affects = [name for name in faulty.affects or () if name in names or name in joint]

    def _spoiled_by(self, faulty: FaultyNodes) -> Collection[str] | None:
        """The outputs that go wrong when the reference carries on from the faulty nodes' results.

        None if that cannot be told.
        """
        if faulty.together:
            points = self.cutter.cut(faulty.nodes)
            names = list(points.subject.outputs)
        else:
            points, names = self.cutter.alone(faulty.nodes[-1])
        outputs = Trial.on(self.runner).run(points.first_block()).outputs_at(0)
        if outputs is None:
            return None
        got = dict(zip(names, outputs, strict=True))
        others = set(self.nodes).difference(faulty.nodes)
        wanted = faulty.affects or []
        try:
            for _, results in self.cutter.results_after(Interpreter(), dict(got), others):
                got |= {name: results[name].data[0, ...] for name in wanted if name in results}
        except StoppedAtNode:
            return None
        return self.whole.wrong({name: got[name] for name in wanted if name in got})
