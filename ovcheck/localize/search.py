"""Follows one target's wrong outputs back to faulty nodes, and to nodes that fail only together."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

from msgspec import structs

from ovcheck import reference
from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.judge_block import Effort
from ovcheck.engine.shrink import shrink_list
from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.localize.affected_outputs import AffectedOutputs
from ovcheck.localize.confirmer import Confirmer
from ovcheck.localize.jump_faults import JumpFaults
from ovcheck.localize.jumps import results_by_name
from ovcheck.localize.lookalikes import lookalikes
from ovcheck.localize.nearness import CLOSE, distances, furthest, rounds_coarsely
from ovcheck.localize.subgraph_check import SubgraphCheck, SubgraphResult
from ovcheck.localize.target_findings import FaultyNodes
from ovcheck.numerics import Array
from ovcheck.plan.points import Points
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Experiment
from ovcheck.results.errors import error_words
from ovcheck.results.kinds import FindingKind, SessionKind
from ovcheck.results.remarks import Note, Remark
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, Runner

# Two judgement calls, which trade further findings against the time of the search.
_MOST_SUBGRAPHS = 16  # each takes a reduction, which is up to hundreds of sessions
_MOST_LOOKALIKES = 256  # each takes one session
_MOST_NAMED = 16  # nodes; a larger model that cannot be reduced at all is blamed as a whole
# Outputs that were looked into in vain show what rounding does. Others up to this many times as far off
# are not looked into.
_LIKE_ROUNDING = 3
_FAULTS_SHARE = 8  # an output is wrong if taking the faulty nodes out brings all this many times nearer


@dataclass
class Search:
    """One target's search. It changes `faulty_nodes` and `notes` in place, so that it can be stopped."""

    cutter: SubgraphCutter
    whole: SubgraphCheck
    nodes: Sequence[Node]  # the whole's
    runner: Runner
    confirmer: Confirmer
    faulty_nodes: list[FaultyNodes]  # at first, the nodes that are wrong alone
    notes: list[Remark]
    rounding: dict[str, float]  # by output, the distance that rounding explains; all targets share it
    tell: Callable[[FaultyNodes], None]  # hears of each fault that the search finds
    _failure_kind: FindingKind | None = None  # how the whole model's call failed, if it did
    _must_load: bool = False  # the whole model did not load, so a part that does not load counts as failing
    _calls: Calls | None = None  # the kind of session that is being searched
    _right_rest: Sequence[Node] = ()  # all but the faulty nodes, if those passed in that kind of session
    left_to_cpu: Sequence[Node] = ()  # nodes that the target hands to a CPU provider that gets them wrong

    def run(self, wrong_on_cpu: Collection[Node], early: Callable[[SubgraphResult], None]) -> SubgraphResult:
        """Runs the whole model, finds the nodes to blame, and returns the verdict on the whole.

        If the search cannot change that verdict, `early` is told it beforehand.
        """
        execution = self.whole.execute(self.runner)
        if execution.hangs:
            return SubgraphResult(execution, failure=execution.failure)
        if not execution.failure and not execution.declined:
            self.faulty_nodes[:] = [
                item for item in self.faulty_nodes if not self._fails_only_when_cut_out(item)
            ]
        handed_over = {name for name, _, taken in execution.placement if not taken}
        self.left_to_cpu = [node for node in wrong_on_cpu if node.proto.name in handed_over]
        result = self._judge_whole(execution)
        if self.faulty_nodes or not result.wrong:
            early(result)
        if result.fails:
            self._set_sought_failure(result)
            self._reduce_all()
            if self.left_to_cpu:
                self.notes.append(Remark(Note.CPU_IS_WRONG, [node.proto.name for node in self.left_to_cpu]))
            elif not self.faulty_nodes:
                result = self.whole.run(self.runner, effort=Effort.FULL)
        if not result.unjudged:
            self._affected.set_by_wiring(self.faulty_nodes, result)
            self._affected.narrow(self.faulty_nodes, result, all_known=not self.left_to_cpu)
        self._drop_harmless_overshoots()
        return result

    def judge_default_session(self, execution: Execution) -> SubgraphResult:
        """The verdict on the whole's call in a default session. It adds the faults that jumps there show."""
        known = len(self.faulty_nodes)
        self._failure_kind = None
        self._must_load = False
        self._calls = execution.calls
        result = self._judge_whole(execution)
        self._affected.set_by_wiring(self.faulty_nodes[known:], result)
        return result

    def run_in_default_session(self, result: SubgraphResult, calls: Calls) -> None:
        """Adds the nodes that fail only in a default session. `result` is the whole model's there."""
        known = len(self.faulty_nodes)
        self._set_sought_failure(result, calls)
        self._reduce_all()
        self._affected.set_by_wiring(self.faulty_nodes[known:], result)

    @cached_property
    def _affected(self) -> AffectedOutputs:
        return AffectedOutputs(self.cutter, self.whole, self.nodes, self.runner)

    def _judge_whole(self, execution: Execution) -> SubgraphResult:
        """The verdict on the whole's call. Outputs that are far off are first followed back to their faults.

        That finds errors far inside the whole's allowance, and spares a wrong model its noise trials.
        """
        self._right_rest = ()
        got = results_by_name(execution, self.whole.block.subject.outputs)
        if got is None or rounds_coarsely(self.cutter):
            return self.whole.judge(self.runner, execution)
        far = {
            name: distance
            for name, distance in distances(self.cutter, got).items()
            if distance > max(CLOSE, _LIKE_ROUNDING * self.rounding.get(name, 0))
        }
        if not far:
            return self.whole.judge(self.runner, execution)
        without_faults = self._take_out_faults(max(far.values()))
        wrong_nodes = [node for item in self.faulty_nodes if item.has_wrong_result for node in item.nodes]
        reached = self.cutter.reached_by([*wrong_nodes, *self.left_to_cpu], self.nodes)
        spoiled = [name for name in far if name in reached and far[name] > _FAULTS_SHARE * without_faults]
        if spoiled and not all(item.only_overshoots for item in self.faulty_nodes):
            others = {name: tensor for name, tensor in got.items() if name not in spoiled}
            wrong = self.whole.differences({name: got[name] for name in spoiled})
            if others:
                wrong |= self.whole.wrong(others)
            return SubgraphResult(execution, {name: wrong[name] for name in got if name in wrong})
        result = self.whole.judge(self.runner, execution)
        if not result.fails:
            self.rounding |= {name: far[name] for name in far if name not in reached and far[name] < math.inf}
        return result

    def _take_out_faults(self, distance: float) -> float:
        """Finds faults by their jumps until the other nodes are close, and returns how far off those are.

        `distance` is that of the whole's furthest output.
        """
        trial = Trial.on(
            self.runner, self._calls and self._calls._replace(repeats=0), strict=self.whole.strict
        )
        level = max([CLOSE, *(_LIKE_ROUNDING * usual for usual in self.rounding.values())])
        for _ in range(_MOST_SUBGRAPHS):
            rest = self._rest()
            if len(rest) < len(self.nodes):
                block = self.cutter.cut(rest).first_block()
                if not block.subject.outputs:
                    return 0.0
                got = results_by_name(trial.run(block), block.subject.outputs)
                if got is None:
                    return math.inf
                distance = furthest(self.cutter, got)
                if distance <= level:
                    if not self._has_wrong_output(rest, got):
                        self._right_rest = rest
                    return distance
            in_whole = partial(self.confirmer.in_whole, trial)
            faulty = JumpFaults(self.cutter, rest, trial, self._confirmed_if_wrong, in_whole).first(distance)
            if faulty is None:
                return distance
            self._add(faulty)
            self._add_wrong_lookalikes(faulty)
        return distance

    def _has_wrong_output(self, rest: Sequence[Node], got: Mapping[str, Array]) -> bool:
        """Whether some element is wrong in those of the model's outputs that these nodes gave."""
        outputs = {name: got[name] for name in self.whole.block.subject.outputs if name in got}
        if not outputs:
            return False
        return bool(SubgraphCheck(self.cutter.cut(rest, list(outputs)), self.whole.strict).wrong(outputs))

    def _add(self, faulty: FaultyNodes) -> None:
        self.faulty_nodes.append(faulty)
        self.tell(faulty)

    def _add_wrong_lookalikes(self, faulty: FaultyNodes) -> None:
        """Adds the other places that look like the faulty nodes and are wrong too, as each layer may be."""
        if faulty.only_in_whole:
            return
        for nodes in islice(lookalikes(self.cutter, faulty.nodes, self._rest()), _MOST_LOOKALIKES):
            is_free = set(self._rest()).issuperset(nodes)
            if is_free and (other := self._confirmed_if_wrong(self.cutter.with_makers(nodes))):
                self._add(other)

    def _rest(self) -> list[Node]:
        """The whole's nodes, less those that are known to be wrong."""
        known = set(self.left_to_cpu)
        for faulty in self.faulty_nodes:
            known.update(faulty.every_node)
        return [node for node in self.nodes if node not in known]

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
            rest = self._rest()
            if rest == self._right_rest and not self._failure_kind:
                return
            # Each extra output changes how a provider compiles the rest, so a first look asks for few.
            # An unfolded graph is not the whole either: the fault may lie in the If that it lacks.
            is_part = len(rest) < len(self.nodes) or self.cutter.whole.subject is not self.cutter.graph
            if is_part and not self._fails(rest, self.cutter.ends(rest), effort=Effort.UNLESS_FAR_OFF):
                return
            faulty = self._reduce(rest, effort=Effort.UNLESS_FAR_OFF)
            if faulty is None and self._fails(rest, effort=Effort.FULL):
                faulty = self._reduce(rest, effort=Effort.FULL)
            if faulty is None or set(rest).isdisjoint(faulty.nodes):
                return
            self._add(faulty)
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
        return self._confirmed(kept)

    def _confirmed_if_wrong(self, nodes: Sequence[Node]) -> FaultyNodes | None:
        """The nodes with their findings, if they are wrong once they are cut out."""
        if not self._fails(nodes, effort=Effort.UNLESS_FAR_OFF):
            return None
        return self._confirmed(self.cutter.with_makers(nodes))

    def _confirmed(self, kept: list[Node]) -> FaultyNodes | None:
        """The nodes with the findings of the engine's full check, or None if that finds nothing."""
        run = self.confirmer.cut_out(
            self.runner, kept, Experiment(self.cutter.cut(kept, must_load=self._must_load))
        )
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
