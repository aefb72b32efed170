"""Follows one target's wrong outputs back to faulty nodes, and to nodes that fail only together."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import filterfalse, islice

from msgspec import structs

from ovcheck import reference
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.judge_block import Effort
from ovcheck.engine.shrink import shrink_list
from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.localize.lookalikes import lookalikes
from ovcheck.localize.subgraph_check import SubgraphCheck, SubgraphResult
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Experiment
from ovcheck.reference.interpreter import Interpreter
from ovcheck.reference.trace import StoppedAtNode
from ovcheck.results.errors import error_words
from ovcheck.results.kinds import FindingKind, SessionKind
from ovcheck.results.remarks import Note, Remark
from ovcheck.results.report import Run
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner

_MOST_SUBGRAPHS = 16
_MOST_LOOKALIKES = 256
_MOST_NAMED = 16  # nodes; a larger model that cannot be reduced at all is blamed as a whole
# Each costs a pass through the reference. Beyond this many, each affects every wrong output it feeds.
_MOST_FOLLOWED = 16


@dataclass(eq=False)
class FaultyNodes:
    nodes: list[Node]
    run: Run  # of these nodes alone, with their findings
    together: bool = False  # found by reducing the model
    affects: list[str] | None = None
    also_at: list[list[Node]] = field(default_factory=list)  # other such nodes, which give the same error

    @property
    def every_node(self) -> list[Node]:
        return [node for nodes in (self.nodes, *self.also_at) for node in nodes]


@dataclass
class Search:
    cutter: SubgraphCutter
    whole: SubgraphCheck
    nodes: Sequence[Node]  # the whole's
    runner: Runner
    confirm: Callable[[Sequence[Node], Experiment], Run]  # the engine's full check on this target
    faulty_nodes: list[FaultyNodes]  # at first, the nodes that are wrong alone
    notes: list[Remark] = field(default_factory=list)
    _failure: FindingKind | None = None  # how the whole model's call failed, if it did
    _must_load: bool = False  # it did not load, so a part that does not load counts
    _calls: Calls | None = None  # the kind of session that is being searched
    borrowed: Sequence[Node] = ()  # wrong on the CPU provider, and left to it

    def run(self, wrong_on_cpu: Collection[Node], early: Callable[[SubgraphResult], None]) -> SubgraphResult:
        """Returns the verdict on the whole model. `early` is told it before the search, if it is final."""
        result = self.whole.run(self.runner)
        if result.failure and result.execution.hangs:
            return result
        self._look_for(result)
        if not result.failure and not result.execution.declined:
            self.faulty_nodes[:] = filterfalse(self._fails_only_when_cut_out, self.faulty_nodes)
        if self.faulty_nodes or not result.wrong:
            early(result)
        handed_over = {name for name, _, taken in result.execution.placement if not taken}
        self.borrowed = [node for node in wrong_on_cpu if node.proto.name in handed_over]
        if result.fails:
            self._reduce_all()
            if self.borrowed:
                self.notes.append(Remark(Note.CPU_IS_WRONG, [node.proto.name for node in self.borrowed]))
            elif not self.faulty_nodes:
                result = self.whole.run(self.runner, effort=Effort.FULL)
        if not result.unjudged:
            self._follow(result)
        self._drop_harmless_overshoots()
        return result

    def run_in_default_session(self, result: SubgraphResult, calls: Calls) -> None:
        """Adds the nodes that fail only there. `result` is the whole model's in such a session."""
        known = len(self.faulty_nodes)
        self._look_for(result, calls)
        self._reduce_all()
        for faulty in self.faulty_nodes[known:]:
            reached = self.cutter.reached_by(faulty.nodes, set(self.nodes))
            faulty.affects = [name for name in self._spoiled(result) if name in reached]

    def _spoiled(self, result: SubgraphResult) -> list[str]:
        return list(self.whole.block.subject.outputs if result.failure else result.wrong)

    def _look_for(self, result: SubgraphResult, calls: Calls | None = None) -> None:
        self._failure = result.failure.kind if result.failure else None
        self._must_load, self._calls = bool(result.failure and result.failure.any_input), calls

    def _fails_only_when_cut_out(self, faulty: FaultyNodes) -> bool:
        return faulty.nodes[-1] in self.nodes and not any(item.output for item in faulty.run.findings)

    def _reduce_all(self) -> None:
        """Takes out what is known to be wrong, and looks again for as long as the rest fails."""
        for _ in range(_MOST_SUBGRAPHS):
            known = {*self.borrowed, *(node for faulty in self.faulty_nodes for node in faulty.every_node)}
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
            faulty.also_at = self._same_error(faulty, [node for node in rest if node not in faulty.nodes])
            if self._failure and any(item.optimizer_pass for item in faulty.run.findings if not item.output):
                return  # the pass fails wherever its pattern recurs, and one place shows that
        self.notes.append(Remark(Note.SEARCH_STOPPED, _MOST_SUBGRAPHS))

    def _same_error(self, faulty: FaultyNodes, rest: Sequence[Node]) -> list[list[Node]]:
        """One call tries each place that looks alike, where a reduction would take hundreds."""
        if self._failure is not FindingKind.ERROR or not (error := self._error(faulty.nodes)):
            return []
        places = islice(lookalikes(self.cutter, faulty.nodes, rest), _MOST_LOOKALIKES)
        return [nodes for nodes in places if self._error(nodes) == error]

    def _error(self, nodes: Sequence[Node]) -> list[str]:
        points = self.cutter.cut(nodes, must_load=self._must_load)
        if not points.subject.outputs:
            return []
        failure = Trial.on(self.runner, self._calls).run(points.first_block()).failure
        if failure is None or failure.kind is not FindingKind.ERROR:
            return []
        names = {name for node in nodes for name in (node.proto.name, *node.inputs, *node.outputs)}
        message = failure.message
        for name in sorted((name for name in names if not name.isalpha()), key=len, reverse=True):
            message = message.replace(name, " ") if name else message
        return error_words(message)

    def _fails(self, nodes: Sequence[Node], outputs: list[str] | None = None, *, effort: Effort) -> bool:
        """A crash or an error that the model itself lacks comes from the cutting, and does not count."""
        points = self.cutter.cut(nodes, outputs, must_load=self._must_load)
        if not points.subject.outputs:
            return False
        if self._failure:  # that takes no reference
            failure = Trial.on(self.runner, self._calls).run(points.first_block()).failure
            if failure or not self.faulty_nodes:
                return failure is not None and failure.kind == self._failure
        result = SubgraphCheck(points, self.whole.strict).run(self.runner, self._calls, effort=effort)
        return result.failure.kind == self._failure if result.failure else result.fails

    def _reduce(self, nodes: Sequence[Node], *, effort: Effort) -> FaultyNodes | None:
        kept = self.cutter.with_makers(shrink_list(nodes, partial(self._fails, effort=effort)))
        if len(kept) == len(self.cutter.nodes) and (len(kept) > _MOST_NAMED or self._file_is_at_fault()):
            return None
        run = self.confirm(kept, Experiment(self.cutter.cut(kept, must_load=self._must_load)))
        if not self._calls:  # what else a part does in a default session says nothing of the model
            findings = [item for item in run.findings if item.only_in is not SessionKind.DEFAULT]
            run = structs.replace(run, findings=findings)
        found = any(finding.output or finding.kind == self._failure for finding in run.findings)
        return FaultyNodes(kept, run, together=True) if found else None

    def _file_is_at_fault(self) -> bool:
        """The same nodes run in a model of our own, so it is the IR version or a function that fails."""
        if not self._failure:
            return False
        block = self.cutter.cut(self.cutter.nodes).first_block()
        return Trial.on(self.runner, self._calls).run(block).failure is None

    def _drop_harmless_overshoots(self) -> None:
        """Tanh at 1.0000001 is within its budget, and is at fault in a model only if an output suffers."""
        harmless = [item for item in self.faulty_nodes if item.affects == [] and self._only_overshoots(item)]
        self.faulty_nodes[:] = [faulty for faulty in self.faulty_nodes if faulty not in harmless]
        if harmless:
            self.notes.append(Remark(Note.OVERSHOOT, [faulty.nodes[0].proto.name for faulty in harmless]))

    def _only_overshoots(self, faulty: FaultyNodes) -> bool:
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

    def _follow(self, result: SubgraphResult) -> None:
        spoiled = self._spoiled(result)
        within = set(self.nodes)
        for faulty in self.faulty_nodes:
            if not within.issuperset(faulty.nodes):
                continue  # the whole ran without it, and so shows nothing of its effect
            reached = self.cutter.reached_by(faulty.nodes, within) if spoiled or result.unstable else set()
            faulty.affects = [name for name in spoiled if name in reached]
            if not faulty.affects and not reached.isdisjoint(result.unstable):
                faulty.affects = None
        if 1 < len(self.faulty_nodes) <= _MOST_FOLLOWED:
            self._keep_own_effects(spoiled)

    def _keep_own_effects(self, spoiled: Sequence[str]) -> None:
        """An output that no fault spoils alone stays with all that feed it, as their errors add up."""
        alone: dict[FaultyNodes, Collection[str]] = {}
        for faulty in self.faulty_nodes:
            if faulty.affects:
                own = self._spoiled_by(faulty)
                alone[faulty] = faulty.affects if own is None else own
        joint = set() if self.borrowed else set(spoiled).difference(*alone.values())
        for faulty, own in alone.items():
            faulty.affects = [name for name in faulty.affects or () if name in own or name in joint]

    def _spoiled_by(self, faulty: FaultyNodes) -> Collection[str] | None:
        """The outputs that go wrong when the reference carries on from the faulty nodes' results."""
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
