"""Follows one target's wrong outputs back to faulty nodes, and to nodes that fail only together."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property

from ovcheck import reference
from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.judge_block import Effort, identical
from ovcheck.engine.trial import Trial
from ovcheck.ir.build import NO_PADDING
from ovcheck.ir.node import Node
from ovcheck.localize.affected_outputs import AffectedOutputs
from ovcheck.localize.confirmer import Confirmer
from ovcheck.localize.far_outputs import FarOutputs, Rounding
from ovcheck.localize.reducer import MANY_NODES, Reducer
from ovcheck.localize.subgraph_check import SubgraphCheck, SubgraphResult
from ovcheck.localize.taken_out import MOST_SUBGRAPHS, TakenOut
from ovcheck.localize.target_findings import FaultyNodes
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Experiment
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Note, Remark
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, Runner
from ovcheck.runtimes.worker.adapter import Refusal


@dataclass
class Search:
    """One target's search. It changes `taken_out` and `notes` in place, so that it can be stopped."""

    cutter: SubgraphCutter
    whole: SubgraphCheck
    runner: Runner
    confirmer: Confirmer
    taken_out: TakenOut
    notes: list[Remark]
    rounding: Rounding
    _isolated: SubgraphResult | None = None  # the verdict of `run`
    _rest_is_right: bool = False  # the latest call that was judged passed without the faulty nodes

    def run(
        self,
        wrong_on_cpu: Collection[Node],
        early: Callable[[SubgraphResult], None],
        *,
        runs_as_deployed: bool,
    ) -> SubgraphResult:
        """Runs the whole model, finds the nodes to blame, and returns the verdict on the whole.

        If the search cannot change that verdict, `early` is told it beforehand.
        """
        faulty_nodes = self.taken_out.faulty
        execution = self.whole.execute(self.runner)
        if execution.hangs:
            return SubgraphResult(execution, failure=execution.failure)
        ran = not execution.failure and not execution.declined
        if runs_as_deployed and _fails_only_when_padded(execution):
            execution = Execution(declined=Remark(Refusal.NOT_TAKEN, ""), calls=execution.calls)
            ran = True
        if ran:
            faulty_nodes[:] = [item for item in faulty_nodes if not self._fails_only_when_cut_out(item)]
        else:
            reducer = self._reducer(calls=None)  # one for all nodes, as it asks ONNX about the whole once
            faulty_nodes[:] = [
                item for item in faulty_nodes if not self._is_invalid_when_cut_out(item, reducer)
            ]
        handed_over = {name for name, _, taken in execution.placement if not taken}
        left_to_cpu = [node for node in wrong_on_cpu if node.proto.name in handed_over]
        self.taken_out.left_to_cpu = left_to_cpu
        result = self._judge(execution, calls=None)
        if faulty_nodes or not result.wrong:
            early(result)
        if result.fails:
            self._reduce_all(self._reducer(calls=None, failure=result.failure))
            if left_to_cpu:
                self.notes.append(Remark(Note.CPU_IS_WRONG, [node.proto.name for node in left_to_cpu]))
            elif not faulty_nodes:
                result = self.whole.run(self.runner, effort=Effort.FULL)
        if not result.unjudged:
            self._affected.set_by_wiring(faulty_nodes, result)
            self._affected.narrow(faulty_nodes, result, all_known=not left_to_cpu)
        self._drop_harmless_overshoots()
        self._isolated = result
        return result

    def judge_default_session(self, execution: Execution) -> SubgraphResult:
        """The verdict on the whole's call in a default session. It adds the faults that jumps there show."""
        known = len(self.taken_out.faulty)
        if self._isolated and self._isolated.wrong and _same_outputs(self._isolated.execution, execution):
            return replace(self._isolated, execution=execution)
        result = self._judge(execution, execution.calls)
        self._affected.set_by_wiring(self.taken_out.faulty[known:], result)
        return result

    def run_in_default_session(self, result: SubgraphResult, calls: Calls) -> None:
        """Adds the nodes that fail only in a default session. `result` is the whole model's there."""
        known = len(self.taken_out.faulty)
        self._rest_is_right = False  # a later call may be what is wrong
        self._reduce_all(self._reducer(calls, result.failure))
        self._affected.set_by_wiring(self.taken_out.faulty[known:], result)

    @cached_property
    def _affected(self) -> AffectedOutputs:
        return AffectedOutputs(self.cutter, self.whole, self.taken_out.nodes, self.runner)

    def _reducer(self, calls: Calls | None, failure: Failure | None = None) -> Reducer:
        return Reducer(self.cutter, self.runner, self.confirmer, self.taken_out, calls, failure)

    def _judge(self, execution: Execution, calls: Calls | None) -> SubgraphResult:
        far_outputs = FarOutputs(self.whole, self._reducer(calls), self.rounding)
        result = far_outputs.judge(execution)
        self._rest_is_right = far_outputs.rest_is_right and not self.rounding.sensitive
        if result.sensitive:
            note = Remark(Note.CARRIED_ON, [node.proto.name for node in result.sensitive])
            if note not in self.notes:
                self.notes.append(note)
        return result

    def _fails_only_when_cut_out(self, faulty: FaultyNodes) -> bool:
        """Whether a node of the whole has no finding but a failed call. Ask only if the whole ran."""
        return faulty.nodes[-1] in self.taken_out.nodes and not faulty.has_wrong_result

    def _is_invalid_when_cut_out(self, faulty: FaultyNodes, reducer: Reducer) -> bool:
        """Whether a node has no finding but a failed call, and the cutting made that call invalid."""
        if faulty.has_wrong_result:
            return False
        return reducer.is_invalid_only_as_a_part(self.cutter.cut(faulty.nodes))

    def _reduce_all(self, of_whole: Reducer) -> None:
        """Takes out what is known to be wrong, and looks again for as long as the rest fails."""
        if self._rest_is_right:
            return
        # An unfolded graph is not the whole either: the fault may lie in the If that it lacks.
        is_unfolded = self.cutter.whole.subject is not self.cutter.graph
        for found in range(MOST_SUBGRAPHS):
            rest = self.taken_out.rest()
            is_part = len(rest) < len(self.taken_out.nodes) or is_unfolded
            # Each extra output changes how a provider compiles the rest, so a first look asks for few.
            reducer = of_whole.for_the_rest(rest, self.cutter.ends(rest)) if is_part else of_whole
            if reducer is None:
                return
            if found and reducer.repeats_an_error and len(rest) > MANY_NODES:
                self.notes.append(Remark(Note.SEARCH_STOPPED, found))  # each place is slow, and tells no more
                return
            faulty = reducer.reduce(rest, effort=Effort.UNLESS_FAR_OFF)
            if faulty is None and not reducer.is_further_error and reducer.fails(rest, effort=Effort.FULL):
                faulty = reducer.reduce(rest, effort=Effort.FULL)
            if faulty is None or set(rest).isdisjoint(faulty.nodes):
                return
            self.taken_out.add(faulty)
            faulty.also_at = reducer.places_with_same_error(faulty, self.taken_out.rest())
            if reducer.failure and any(
                item.optimizer_pass for item in faulty.run.findings if not item.output
            ):
                return  # the pass fails wherever its pattern recurs, and one place shows that
        self.notes.append(Remark(Note.SEARCH_STOPPED, MOST_SUBGRAPHS))

    def _drop_harmless_overshoots(self) -> None:
        """Replaces with a note the findings of each node that only just leaves its range, to no effect."""
        harmless = [
            item for item in self.taken_out.faulty if item.affects == [] and self._only_overshoots(item)
        ]
        self.taken_out.faulty[:] = [faulty for faulty in self.taken_out.faulty if faulty not in harmless]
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


def _fails_only_when_padded(execution: Execution) -> bool:
    """Whether the error is that of a model which the provider takes only with our Identity nodes in it."""
    failure = execution.failure
    return (
        failure is not None and failure.kind is FindingKind.ERROR and execution.attempt.padding != NO_PADDING
    )


def _same_outputs(one: Execution, other: Execution) -> bool:
    outputs, others = one.outputs_at(0), other.outputs_at(0)
    return outputs is not None and others is not None and all(map(identical, outputs, others))
