"""The steps of `ovcheck model`: the reference, each node alone, then the whole and its reduction."""

import contextlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ovcheck.engine.check_variant import VariantResult
from ovcheck.engine.run_status import make_run
from ovcheck.engine.scheduler import CheckResult, Progress, check, empty_report
from ovcheck.engine.settings import Settings
from ovcheck.engine.sweep_pieces import keep_freed_memory
from ovcheck.engine.trial import Trial
from ovcheck.errors import InputError, own_failure
from ovcheck.ir.node import Node
from ovcheck.localize.as_deployed import DeployedCheck
from ovcheck.localize.batch_nodes import cleared
from ovcheck.localize.body_checks import BodyChecks
from ovcheck.localize.confirmer import Confirmer
from ovcheck.localize.duplicates import Duplicates
from ovcheck.localize.reach import Reach
from ovcheck.localize.reference_values import ReferenceValues
from ovcheck.localize.results import model_report
from ovcheck.localize.search import Search
from ovcheck.localize.step_by_step import StepByStep
from ovcheck.localize.subgraph_check import SubgraphCheck
from ovcheck.localize.taken_out import TakenOut
from ovcheck.localize.target_findings import FaultyNodes, TargetFindings, handed_over
from ovcheck.localize.whole_first import WholeFirst
from ovcheck.numerics.threads import on_threads
from ovcheck.plan.model_inputs import ModelInputs
from ovcheck.plan.points import Points, single_block
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import AS_PROBE, Experiment
from ovcheck.reference.tensor_store import TensorStore
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import Status
from ovcheck.results.remarks import Note, Reason, Remark
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.pool import Pool
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.adapter import Refusal
from ovcheck.time_limit import OutOfTime, TimeLimit

# Roughly the share of the work that is done after each step.
_TRACED = 0.5
_EACH_NODE = 0.7  # the whole model takes the rest

# The opsets among which the newest that a runtime loads is sought.
_OLDEST_OPSET = 7  # ONNX Runtime guarantees none before it
_OPSET_CEILING = 99  # a model may name any number, and each try costs a session


@dataclass
class Localizer:
    """Checks one model on all of a pool's targets."""

    name: str
    inputs: ModelInputs
    pool: Pool
    settings: Settings
    progress: Progress  # told the share that is done
    limit: TimeLimit = field(default_factory=TimeLimit)
    tell: Callable[[Target, Remark], None] = lambda target, answer: None  # hears each answer once it is known
    reach: Reach = field(default_factory=Reach)  # learns which bodies the inputs reach
    _counterexamples: dict[str, Counterexample] = field(default_factory=dict)
    _checked: set[Node] = field(default_factory=set)  # the nodes that need no further check alone
    _errors: list[str] = field(default_factory=list)  # what could not be measured

    def run(self) -> CheckResult:
        """Takes all the steps, and reports what is known once they end or are stopped.

        Raises InputError when the model or its inputs cannot run.
        """
        with contextlib.ExitStack() as files, np.errstate(all="ignore"):
            store = files.enter_context(contextlib.closing(TensorStore()))
            checks = BodyChecks(self.inputs, store, self._check_excerpt, self.settings.strict)
            by_target = self._nothing_known(checks.model.cutter)
            stop = None
            interrupted = False
            try:
                self.limit.run(partial(self._run_with_bodies, checks, by_target))
            except OutOfTime:
                stop = Remark(Reason.OUT_OF_TIME, self.limit.seconds)
            except KeyboardInterrupt:
                stop = Remark(Reason.INTERRUPTED)
                interrupted = True
            # Copies, because a step that was given up may still be running.
            errors = list(self._errors)
            counterexamples = dict(self._counterexamples)
            empty = empty_report(self.pool, self.settings, "model")
            if stop:
                by_target = {target: checks.so_far(found, stop) for target, found in by_target.items()}
                _drop_cpu_faults(by_target)
                self.pool.close()  # after the copies, so that no failure of a killed runner is reported
            found = list(by_target.values())
            report = model_report(
                empty, checks, found, self.pool, errors, interrupted, self.settings.min_coverage, self.reach
            )
            return CheckResult(report, counterexamples, interrupted, models={self.name: checks.graphs})

    def _nothing_known(self, cutter: SubgraphCutter) -> dict[Target, TargetFindings]:
        whole = self._confirmer(cutter).variant(nodes=[])
        return {target: TargetFindings(whole, target) for target in self.pool.targets}

    def _run_with_bodies(self, checks: BodyChecks, by_target: dict[Target, TargetFindings]) -> None:
        self._run_steps(checks.model.values, by_target)
        if not self._errors:
            with np.errstate(all="ignore"):
                checks.run(by_target)

    def _check_excerpt(self, values: ReferenceValues) -> dict[Target, TargetFindings]:
        """Takes the steps on some nodes from the model's bodies, and tells the user nothing meanwhile."""
        quiet = replace(
            self, progress=lambda share: None, tell=lambda target, answer: None, _counterexamples={}
        )
        by_target = self._nothing_known(values.cutter)
        quiet._run_steps(values, by_target)
        self._counterexamples = quiet._counterexamples | self._counterexamples  # the first turn's stay
        return by_target

    def _run_steps(self, values: ReferenceValues, by_target: dict[Target, TargetFindings]) -> None:
        """Does the work. It may be stopped anywhere, so each result goes into `by_target` at once."""
        with np.errstate(all="ignore"), on_threads(self.settings.jobs):
            keep_freed_memory()
            self.pool.verify()
            with self.pool.runner_set() as runners:
                _require_opset(values.cutter.graph.opset, runners)
                as_written = self._check_of(values.cutter.whole, values.cutter, values.cutter.nodes)
                first = WholeFirst(values.cutter, as_written, by_target, self.tell)
                first.run(runners)
                originals = self._clear_nodes_in_packs(values, runners, by_target)
                if not values.unjudged and not values.random_sources:
                    first.tell_outputs(runners)
            self._check_each_node(values, by_target, later=originals)
            self._copy_verdicts(originals, by_target)
            self._check_each_node(values, by_target)  # the duplicates of faulty nodes
            if self._errors:  # a node that could not be checked would have its fault laid on its neighbours
                return
            try:
                self._check_whole_model(values, by_target, first)
            except InputError:
                raise
            except Exception as error:
                self._errors.append(own_failure(" on the whole model", error))

    def _confirmer(self, cutter: SubgraphCutter) -> Confirmer:
        return Confirmer(self.name, cutter, self.settings, self._counterexamples)

    def _clear_nodes_in_packs(
        self, values: ReferenceValues, runners: Sequence[Runner], by_target: dict[Target, TargetFindings]
    ) -> dict[Node, Node]:
        """Computes the reference, and clears most nodes while their truths are at hand.

        Returns the duplicates, which it leaves out, each with its original.
        """
        duplicates = Duplicates(values.cutter)
        evaluated = duplicates.skipping(values.walk(runners, lambda share: self.progress(_TRACED * share)))
        for node, totals in cleared(values.cutter, evaluated, runners, self.settings.strict):
            self._checked.add(node)
            variant = self._confirmer(values.cutter).variant([node])
            for target, counts in totals.items():
                by_target[target].add([node], make_run(variant, target, counts, findings=[], swept=""))
        return duplicates.originals

    def _check_each_node(
        self, values: ReferenceValues, by_target: dict[Target, TargetFindings], later: Collection[Node] = ()
    ) -> None:
        """Gives the engine's full check to each node that is still unchecked, except those in `later`."""
        cutter = values.cutter
        done = self._checked.union(later)

        def alone(node: Node) -> list[Experiment]:
            points, _ = cutter.alone(node)
            return [Experiment(points, AS_PROBE if isinstance(points.subject, Node) else "")]

        variants = {}
        for node in cutter.nodes:
            can_run = node not in values.without_inputs and any(map(cutter.can_feed, node.outputs))
            if can_run and node not in done:
                variants[node] = self._confirmer(cutter).variant([node], partial(alone, node))
        self._checked.update(variants)
        if not variants:
            return

        def show(checked: float) -> None:
            self.progress(_TRACED + (_EACH_NODE - _TRACED) * checked / len(variants))

        # The whole model runs in a default session, and a node alone there would say nothing of it.
        settings = replace(self.settings, default_session=False)
        by_case = {variant.case: node for node, variant in variants.items()}

        def keep(result: VariantResult) -> None:
            self._counterexamples |= result.counterexamples
            if result.error:
                self._errors.append(result.error)
            for target, run in result.runs.items():
                nodes = cutter.with_makers([by_case[run.case]])
                by_target[target].pending.append((nodes, run))
                self._tell_fault(target, FaultyNodes(nodes, run))

        rest = list(variants.values())
        checked = check(rest, self.pool, settings, command="model", progress=show, finished=keep)
        if checked.interrupted:
            raise KeyboardInterrupt
        by_label = {target.label: found for target, found in by_target.items()}
        for run in checked.report.runs:
            by_label[run.target].add(cutter.with_makers([by_case[run.case]]), run)
        _drop_cpu_faults(by_target)

    def _tell_fault(self, target: Target, faulty: FaultyNodes) -> None:
        """Tells of nodes with a wrong result, unless a later step may still withdraw that."""
        is_settled = faulty.has_wrong_result and not faulty.only_overshoots and not faulty.only_disagrees
        if faulty.together or (is_settled and not handed_over(faulty.nodes[-1], faulty.run)):
            names = [node.proto.name for node in faulty.nodes]
            self.tell(target, Remark(Note.FAULTY_NODES, names, faulty.run.findings[-1].kind))

    def _copy_verdicts(self, originals: Mapping[Node, Node], by_target: dict[Target, TargetFindings]) -> None:
        """Gives each duplicate its original's runs, unless they have a finding, which names the original."""
        for node, original in originals.items():
            runs = [(found, found.alone[original]) for found in by_target.values() if original in found.alone]
            if not any(run.findings for _, run in runs):
                self._checked.add(node)
                for found, run in runs:
                    found.add([node], run)

    def _check_whole_model(
        self, values: ReferenceValues, by_target: dict[Target, TargetFindings], first: WholeFirst
    ) -> None:
        """Judges the whole model on each target: isolated, with a search, and then as it is deployed."""
        cutter = values.cutter
        nodes = _judged_together(values, by_target)
        points = cutter.cut(nodes, must_load=len(nodes) == len(cutter.nodes))
        whole = None
        if nodes and points.subject.outputs:
            whole = first.check if points is cutter.whole else self._check_of(points, cutter, nodes)
        deployed = DeployedCheck(cutter, whole, nodes, self._confirmer(cutter), first)
        with self.pool.runner_set() as runners:
            for done, runner in enumerate(runners, 1):
                found = by_target[runner.target]
                in_time = self._check_whole_on(
                    runner, deployed, found, _wrong_on_cpu(by_target, runner.target)
                )
                if cutter.graph.folder:  # its last session may take gigabytes, which the next provider needs
                    runner.discard()
                found.finished = True
                self.progress(_EACH_NODE + (1 - _EACH_NODE) * done / len(runners))
                if not in_time:
                    label = runner.target.label
                    self._errors.append(f"{label} did not finish the whole model in time. Raise --timeout.")

    def _check_of(self, points: Points, cutter: SubgraphCutter, nodes: Sequence[Node]) -> SubgraphCheck:
        """The check of those nodes as the whole."""
        strict = self.settings.strict
        return SubgraphCheck(points, strict, StepByStep(cutter, nodes, strict, points.subject.outputs))

    def _check_whole_on(
        self, runner: Runner, deployed: DeployedCheck, found: TargetFindings, wrong_on_cpu: Collection[Node]
    ) -> bool:
        """Checks the whole model on one target. Returns False if the provider hangs on it."""
        search = None
        if whole := deployed.judged:
            nodes = deployed.members
            taken_out = TakenOut(nodes, found.faulty_nodes, tell=partial(self._tell_fault, runner.target))
            search = Search(
                deployed.cutter, whole, runner, deployed.confirmer, taken_out, found.notes, deployed.rounding
            )
            runs = found.deployed is not None and found.deployed.outputs_at(0) is not None
            result = search.run(wrong_on_cpu, partial(found.set_whole, nodes), runs_as_deployed=runs)
            if result.execution.hangs:
                return False
            found.set_whole(nodes, result)
        deployed.run(runner, found, search)
        return not (found.deployed and found.deployed.hangs)


def _judged_together(values: ReferenceValues, by_target: dict[Target, TargetFindings]) -> list[Node]:
    """The nodes that make up the whole: all but the unjudged, and those that hand on random results."""
    cutter = values.cutter
    left_out = values.random_sources.union(values.unjudged)
    for node in cutter.nodes:
        runs = [found.alone[node] for found in by_target.values() if node in found.alone]
        unjudged = [run for run in runs if run.status == Status.UNJUDGED]
        too_wide = any(run.reason and run.reason.code is Reason.TOO_WIDE for run in unjudged)
        # One provider's failure on a node does not keep the node out of another provider's whole.
        if too_wide or (unjudged and not any(run.judged for run in runs)):
            left_out.add(node)
    for node in reversed(cutter.nodes):  # what goes into a sequence that nothing reads is judged instead
        readers = (reader for name in node.outputs for reader in cutter.wiring.readers.get(name, ()))
        if not any(map(cutter.can_feed, node.outputs)) and left_out.issuperset(readers):
            left_out.add(node)
    return [node for node in cutter.nodes if left_out.isdisjoint(cutter.with_makers([node]))]


def _drop_cpu_faults(by_target: dict[Target, TargetFindings]) -> None:
    for target, found in by_target.items():
        found.drop_cpu_faults(_wrong_on_cpu(by_target, target))


def _wrong_on_cpu(by_target: dict[Target, TargetFindings], target: Target) -> list[Node]:
    """The nodes that the CPU provider of the target's environment gets wrong."""
    return [
        node
        for other in by_target.values()
        if other.target.runtime.is_fallback and other.target.env == target.env
        for faulty in other.faulty_nodes
        for node in faulty.nodes
    ]


def _require_opset(opset: int, runners: Sequence[Runner]) -> None:
    """Raises InputError if the model's opset is too new for every target."""
    if not opset or not runners or _loads_opset(opset, runners):
        return
    newest = min(opset, _OPSET_CEILING) - 1
    while newest > _OLDEST_OPSET and not _loads_opset(newest, runners):
        newest -= 1
    newest = max(newest, _OLDEST_OPSET)
    raise InputError(
        f"the model needs opset {opset}, and the runtime loads none above {newest}. "
        f"Export the model at opset {newest} or lower, or name a newer runtime with --env."
    )


def _loads_opset(opset: int, runners: Sequence[Runner]) -> bool:
    """Whether some target does not refuse a model of one node for its opset or IR version."""
    node = Node.make("Identity", opset, ["x"], ["y"], attributes={})
    block = single_block(node, {"x": np.ones(2, np.float32)}, constants=frozenset())
    for runner in runners:
        refusal = Trial.on(runner).run(block).declined
        if refusal is None or refusal.code not in (Refusal.OPSET, Refusal.IR_VERSION):
            return True
    return False
