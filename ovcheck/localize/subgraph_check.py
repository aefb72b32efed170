"""Runs many of a model's nodes together, and says which of their outputs are wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import ExpectedBlock, expected_on_demand
from ovcheck.engine.judge_block import Effort, JudgedBlock, identical, judge_outputs
from ovcheck.engine.trial import Trial
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import outputs_of
from ovcheck.judge.truth import Truth, exactly, stack_truths
from ovcheck.localize.last_nodes import LastNodes
from ovcheck.localize.nearness import rounds_coarsely
from ovcheck.localize.step_by_step import StepByStep
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.stacks import Stacks
from ovcheck.operators.operator import NoReference
from ovcheck.plan.points import Block, Points
from ovcheck.plan.subgraphs import Part
from ovcheck.plan.variant import Experiment
from ovcheck.reference.blocking import Blocking, blocking_node
from ovcheck.reference.signal import NEAR, WIDEST_ALLOWANCE, error_share
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Reason, Remark, quoted
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, Runner
from ovcheck.runtimes.target import Target

_MOST_OPEN = 0.5  # of an output's elements; ties leave a few open, and a blocking node nearly all
_MOST_REMEMBERED = 4  # results that passed: both kinds of session, on two targets


@dataclass(frozen=True)
class SubgraphResult:
    """What one target made of a subgraph."""

    execution: Execution
    wrong: dict[str, FindingKind] = field(default_factory=dict)  # by output
    failure: Failure | None = None
    unjudged: Remark | None = None  # why nothing could be said
    unstable: Sequence[str] = ()  # outputs with a NaN or an infinity that rounding alone can explain
    allowance: float = 0.0  # the largest, as a share of its output
    step_by_step: bool = False  # it passed because each node is right on the provider's own inputs
    sensitive: Sequence[Node] = ()  # it passed once the reference carried on from these nodes' own results

    @property
    def fails(self) -> bool:
        return bool(self.wrong or self.failure)


@dataclass
class SubgraphCheck:
    """Keeps a subgraph's reference for all targets and sessions. It makes no finding: `VariantCheck` does."""

    points: Points
    strict: bool
    step_by_step: StepByStep | None = None  # for the whole model, where the allowance says too little
    _passed: list[SubgraphResult] = field(default_factory=list)  # the latest results that passed
    _blocking: dict[str, Blocking | None] = field(default_factory=dict)  # by output
    _has_all_noise: bool = False  # the allowance of all the nodes is measured, so the last ones save nothing
    _ran_ahead: dict[tuple[Target, Calls | None], Execution] = field(default_factory=dict)

    @cached_property
    def block(self) -> Block:
        return self.points.first_block()

    @cached_property
    def _expected(self) -> ExpectedBlock:
        """The reference's truths, whose noise trials run on demand. Raises NoReference."""
        if isinstance(self.points, Part):
            return expected_on_demand(self.points, self.points.known)
        return expected_on_demand(self.points)

    @cached_property
    def has_reference(self) -> bool:
        """Whether the reference runs, and leaves no output wholly undefined."""
        try:
            return not any(truth.wholly_undefined for truth in self._expected.after_trials().truths.values())
        except NoReference:
            return False

    @cached_property
    def _last_nodes(self) -> LastNodes | None:
        """The quick way to a pass, where there is a trace and rounding may stay small."""
        if not isinstance(self.points, Part) or rounds_coarsely(self.points.cutter):
            return None
        cutter = self.points.cutter
        made = set(outputs_of(self.block.subject.nodes))
        nodes = [node for node in cutter.nodes if not made.isdisjoint(node.outputs)]
        if self.points is cutter.whole:
            nodes = cutter.nodes
        return LastNodes(cutter, nodes, self.block.subject.outputs, self.strict)

    def run_ahead(self, runner: Runner, calls: Calls | None = None) -> Execution:
        """Runs the subgraph now, and keeps the execution for the next `execute` with such calls."""
        execution = Trial.on(runner, calls).run(self.block)
        self._ran_ahead[_key(runner, calls)] = execution
        return execution

    def execute(self, runner: Runner, calls: Calls | None = None) -> Execution:
        """Runs the subgraph, unless that was done ahead, and judges nothing."""
        return self._ran_ahead.pop(_key(runner, calls), None) or Trial.on(runner, calls).run(self.block)

    def run(
        self, runner: Runner, calls: Calls | None = None, effort: Effort = Effort.UNLESS_FAR_OFF
    ) -> SubgraphResult:
        """Runs the subgraph, and judges it."""
        return self.judge(runner, self.execute(runner, calls), effort)

    def judge(
        self, runner: Runner, execution: Execution, effort: Effort = Effort.UNLESS_FAR_OFF
    ) -> SubgraphResult:
        """Judges the subgraph by its first call, or by a later call if only that one is bad."""
        if execution.declined:
            return SubgraphResult(execution, unjudged=execution.declined)
        first_call, *later_calls = execution.each_call()
        try:
            first = self._judge(runner, first_call, effort)
            if first.fails or not later_calls:
                return first
            later = self._judge(runner, later_calls[0], effort)
        except NoReference as reason:
            return SubgraphResult(execution, unjudged=quoted(reason))
        if later.fails or (first.step_by_step and later.unjudged):
            return later
        return first

    def wrong(self, outputs: Mapping[str, Array]) -> dict[str, FindingKind]:
        """Which of those outputs are wrong, and how. They need not come from a run of this subgraph."""
        if self._quick_allowance(outputs) is not None or not self.has_reference:
            return {}
        outcome = judge_outputs(self._expected, outputs, strict=self.strict, effort=Effort.UNLESS_FAR_OFF)
        return _worst_kinds(outcome)

    def differences(self, outputs: Mapping[str, Array]) -> dict[str, FindingKind]:
        """How each of those outputs differs from the trace, with nothing allowed."""
        assert isinstance(self.points, Part)
        truths = {name: stack_truths([exactly(self.points.cutter.values[name])]) for name in outputs}
        expected = ExpectedBlock(Experiment(self.points), self.block, truths)
        return _worst_kinds(judge_outputs(expected, outputs, strict=False, effort=Effort.FIRST_TRIALS))

    def _quick_allowance(self, outputs: Mapping[str, Array]) -> float | None:
        """The allowance of the last nodes, if the outputs are within it."""
        if self._last_nodes is None or self._has_all_noise:
            return None
        return self._last_nodes.allowance_that_passes(outputs)

    def _judge(self, runner: Runner, execution: Execution, effort: Effort) -> SubgraphResult:
        """The verdict on one call. Raises NoReference."""
        outputs = execution.outputs_at(0)
        if outputs is None:
            return SubgraphResult(execution, failure=execution.failure)
        if passed := self._earlier_pass(outputs):
            return replace(passed, execution=execution)
        got = dict(zip(self.block.subject.outputs, outputs, strict=True))
        allowance = self._quick_allowance(got)
        if allowance is None:
            result = self._judge_with_noise(runner, execution, got, effort)
        else:
            result = SubgraphResult(execution, allowance=allowance)
        return result if result.fails or result.unjudged else self.keep_pass(result)

    def keep_pass(self, result: SubgraphResult) -> SubgraphResult:
        """Remembers a result that passed, as most later calls give the very same outputs, and returns it."""
        self._passed = [result, *self._passed][:_MOST_REMEMBERED]
        return result

    def has_passed(self, execution: Execution) -> bool:
        """Whether the very outputs of the execution's first call have passed before."""
        outputs = execution.outputs_at(0)
        return outputs is not None and self._earlier_pass(outputs) is not None

    def _earlier_pass(self, outputs: Sequence[Array]) -> SubgraphResult | None:
        for passed in self._passed:
            if all(map(identical, outputs, passed.execution.outputs_at(0) or ())):
                return passed
        return None

    def _judge_with_noise(
        self, runner: Runner, execution: Execution, got: Mapping[str, Array], effort: Effort
    ) -> SubgraphResult:
        """The verdict by the allowance of all the nodes. Raises NoReference."""
        outcome = judge_outputs(self._expected, got, strict=self.strict, effort=effort)
        self._has_all_noise = True
        wrong = _worst_kinds(outcome)
        truths = outcome.expected.truths
        unstable = [name for name in got if name not in wrong and _is_unstable(got[name][None], truths[name])]
        allowance = max(outcome.expected.allowances.values())
        result = SubgraphResult(execution, wrong, unstable=unstable, allowance=allowance)
        return result if wrong else self._with_doubts(result, runner, outcome, got)

    def _with_doubts(
        self, result: SubgraphResult, runner: Runner, outcome: JudgedBlock, got: Mapping[str, Array]
    ) -> SubgraphResult:
        """Marks a result with no wrong output as unjudged if the truths say too little.

        It still passes if each node is right on the provider's own inputs.
        """
        truths = outcome.expected.truths
        left_open = [name for name in got if _is_left_open(got[name][None], truths[name], self.block.stacks)]
        if not left_open and not outcome.too_wide:
            return result
        if self.step_by_step is None:
            reason = Remark(Reason.OUTPUT_OPEN, left_open[0]) if left_open else outcome.too_wide
            return replace(result, unjudged=reason)
        if outcome.too_wide:
            explained = self._is_recognizable(got, truths) and self.step_by_step.explains(runner, got)
        else:
            explained = self.step_by_step.explains(runner, {name: got[name] for name in left_open})
        if explained:
            return replace(result, step_by_step=True)
        if not left_open:
            return replace(result, unjudged=outcome.too_wide)
        output = left_open[0]
        return replace(result, unjudged=Remark(Reason.OUTPUT_OPEN, output, self._blocking_node(output)))

    def _blocking_node(self, output: str) -> Blocking | None:
        """The node that leaves this output open, if one does."""
        assert isinstance(self.block.subject, Graph)
        if output not in self._blocking:
            self._blocking[output] = blocking_node(self.block.subject, self.block.stacks, output)
        return self._blocking[output]

    def _is_recognizable(self, got: Mapping[str, Array], truths: Mapping[str, Truth]) -> bool:
        """Whether the outputs are still near the reference's. If not, even right nodes make no pass."""
        for name, truth in truths.items():
            rows = got[name][None]
            if not truth.fits(rows) or not error_share(rows, truth, self.block.stacks)[0] <= WIDEST_ALLOWANCE:
                return False
        return True


def _key(runner: Runner, calls: Calls | None) -> tuple[Target, Calls | None]:
    """What tells one execution that ran ahead from another. An earlier call's inputs cannot be hashed."""
    return runner.target, calls._replace(earlier=None) if calls else None


def _worst_kinds(outcome: JudgedBlock) -> dict[str, FindingKind]:
    """How each wrong output is wrong. Its mismatches come in rising order of concern, so the last stays."""
    return {mismatch.output: mismatch.kind for mismatch in outcome.mismatches}


def _is_left_open(got: Array, truth: Truth, stacks: Stacks) -> bool:
    """Whether most of an output was not judged, and it is not the reference's own result either."""
    if not np.any(truth.undefined) or np.mean(truth.undefined) <= _MOST_OPEN:
        return False
    if not truth.fits(got):
        return True
    if not dtypes.is_float(got.dtype):
        return not np.array_equal(got, truth.rounded())
    if not np.array_equal(np.isfinite(got), np.isfinite(truth.rounded())):
        return True
    return bool(error_share(got, replace(truth, undefined=False), stacks)[0] > NEAR)


def _is_unstable(got: Array, truth: Truth) -> bool:
    """Whether the output has a NaN or an infinity where the reference has a number."""
    if not dtypes.is_float(got.dtype) or got.shape != truth.value.shape or np.isfinite(got).all():
        return False
    return bool((~np.isfinite(got) & np.isfinite(truth.rounded())).any())
