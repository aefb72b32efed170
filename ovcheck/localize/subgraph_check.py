"""Runs many nodes together, and judges their outputs."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ovcheck.engine.execute import Execution, Executor
from ovcheck.engine.judge_block import too_wide_reason
from ovcheck.ir.graph import Graph
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, fault_threshold, judge
from ovcheck.localize.step_by_step import StepByStep
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.stacks import Stacks
from ovcheck.operators.operator import NoReference
from ovcheck.plan.points import Block, Points
from ovcheck.plan.subgraphs import Part
from ovcheck.reference.alternatives import alternative_truths, reconsider, settle_borderline
from ovcheck.reference.blocking import Blocking, blocking_node
from ovcheck.reference.graph_tolerance import FIRST_TRIALS, GraphTolerance
from ovcheck.reference.signal import NEAR, WIDEST_ALLOWANCE, allowance_share, error_share, too_wide
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Reason, Remark, quoted
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, Runner
from ovcheck.runtimes.worker.wire import same_bits

# An error this many times the largest allowance is not one that more trials would explain.
_FAR_OFF = 8
_MOST_OPEN = 0.5  # of an output's elements; ties leave a few open, and a blocking node nearly all


@dataclass(frozen=True)
class SubgraphResult:
    """What one target made of a subgraph."""

    execution: Execution
    wrong: dict[str, FindingKind] = field(default_factory=dict)  # by output
    failure: Failure | None = None
    unjudged: Remark | None = None  # why nothing could be said
    unstable: Sequence[str] = ()  # outputs with a NaN or an infinity that rounding alone can explain
    allowance: float = 0.0  # the largest, as a share of its output
    open_outputs: Sequence[str] = ()  # those of which the spec or rounding leaves too much open
    step_by_step: bool = False  # it passed as each node was judged on the provider's own inputs

    @property
    def fails(self) -> bool:
        return bool(self.wrong or self.failure)


@dataclass
class SubgraphCheck:
    """It makes no finding: the engine's full check does that."""

    points: Points
    strict: bool
    step_by_step: StepByStep | None = None  # for the whole model, where the allowance says too little
    _passed: SubgraphResult | None = None
    _blocking: dict[str, Blocking | None] = field(default_factory=dict)  # by output

    @cached_property
    def block(self) -> Block:
        return self.points.first_block()

    @cached_property
    def _tolerance(self) -> GraphTolerance:
        assert isinstance(self.block.subject, Graph)
        if isinstance(self.points, Part):
            return GraphTolerance(self.block.subject, self.block.stacks, known=self.points.known)
        return GraphTolerance(self.block.subject, self.block.stacks)

    @cached_property
    def has_reference(self) -> bool:
        try:
            return not any(truth.wholly_undefined for truth in self._tolerance.truths(1).values())
        except NoReference:
            return False

    def run(self, runner: Runner, calls: Calls | None = None, *, thorough: bool = False) -> SubgraphResult:
        thread = ThreadPoolExecutor(1)  # the provider works while the reference does
        pending = thread.submit(Executor(runner).execute, self.block, None, calls)
        thread.shutdown(wait=False)
        try:
            self._tolerance.truths(1)
        except NoReference as reason:
            return SubgraphResult(pending.result(), unjudged=quoted(reason))
        execution = pending.result()
        if execution.declined:
            return SubgraphResult(execution, unjudged=execution.declined)
        first = self._judge(runner, execution, thorough=thorough)
        if first.fails or not execution.later:
            return first
        later = self._judge(runner, replace(execution, slices=execution.later), thorough=thorough)
        return later if later.fails or (first.step_by_step and later.unjudged) else first

    def _judge(self, runner: Runner, execution: Execution, *, thorough: bool) -> SubgraphResult:
        outputs = execution.outputs_at(0)
        if outputs is None:
            return SubgraphResult(execution, failure=execution.failure)
        # Most calls give the very outputs that have passed before.
        known = self._passed
        if known and all(map(_identical, outputs, known.execution.outputs_at(0) or ())):
            return replace(known, execution=execution)
        got = dict(zip(self.block.subject.outputs, outputs, strict=True))
        result = self._judge_outputs(execution, got, thorough=thorough)
        if result.unjudged and self.step_by_step:
            result = self._stepwise(result, runner, got, self.step_by_step)
        self._passed = known if result.fails or result.unjudged else result
        return result

    def _stepwise(
        self, result: SubgraphResult, runner: Runner, got: Mapping[str, Array], step_by_step: StepByStep
    ) -> SubgraphResult:
        """Passes a result that the allowance says too little of, if each node on the way to it is right."""
        # With no open output, the width is why the result is unjudged.
        wide = self._too_wide(got) if result.open_outputs else result.unjudged
        doubtful = got if wide else {name: got[name] for name in result.open_outputs}
        if (not wide or self._is_recognizable(got)) and step_by_step.explains(runner, doubtful):
            return replace(result, unjudged=None, step_by_step=True)
        if result.open_outputs:
            output = result.open_outputs[0]
            return replace(result, unjudged=Remark(Reason.OUTPUT_OPEN, output, self._blocking_node(output)))
        return result

    def _blocking_node(self, output: str) -> Blocking | None:
        assert isinstance(self.block.subject, Graph)
        if output not in self._blocking:
            self._blocking[output] = blocking_node(self.block.subject, self.block.stacks, output)
        return self._blocking[output]

    def _is_recognizable(self, got: Mapping[str, Array]) -> bool:
        """Outputs that rounding has turned into something else are no pass, even if no node is to blame."""
        pairs = ((got[name][None], truth) for name, truth in self._tolerance.truths(1).items())
        return all(
            truth.fits(rows) and error_share(rows, truth, self.block.stacks)[0] <= WIDEST_ALLOWANCE
            for rows, truth in pairs
        )

    def _judge_outputs(
        self, execution: Execution, got: Mapping[str, Array], *, thorough: bool
    ) -> SubgraphResult:
        wrong = self.wrong(got, thorough=thorough)
        truths = self._tolerance.truths(1)  # with all the trials so far
        unstable = [name for name in got if name not in wrong and _is_unstable(got[name][None], truths[name])]
        stacks = self.block.stacks
        allowance = max(float(allowance_share(truth, stacks)[0]) for truth in truths.values())
        result = SubgraphResult(execution, wrong, unstable=unstable, allowance=allowance)
        if wrong:
            return result
        if left_open := [name for name in got if _is_left_open(got[name][None], truths[name], stacks)]:
            return replace(result, unjudged=Remark(Reason.OUTPUT_OPEN, left_open[0]), open_outputs=left_open)
        return replace(result, unjudged=self._too_wide(got))

    def _too_wide(self, got: Mapping[str, Array]) -> Remark | None:
        """Why a pass says too little, if the allowance of an output is that wide."""
        subject, stacks = self.block.subject, self.block.stacks
        for name, truth in self._tolerance.truths(1).items():
            if truth.fits(got[name][None]) and too_wide(subject, stacks, name, got[name][None], truth).any():
                return too_wide_reason(name, float(allowance_share(truth, stacks)[0]))
        return None

    def wrong(self, outputs: Mapping[str, Array], *, thorough: bool = False) -> dict[str, FindingKind]:
        """The allowance only grows with more trials, so a right result costs few."""
        threshold, subject, stacks = fault_threshold(self.strict), self.block.subject, self.block.stacks
        got = {name: tensor[None] for name, tensor in outputs.items()}
        # An output of another shape fails as a whole, even if it has no element.
        verdicts = {name: np.array(Verdict.INF, np.uint8) for name in got}

        def failing(truths: Mapping[str, Truth]) -> dict[str, Array]:
            suspects = (name for name in verdicts if not truths[name].wholly_undefined)
            return {name: verdicts[name] for name in suspects if verdicts[name].max(initial=0) >= threshold}

        for trials in (1, 2, FIRST_TRIALS):
            truths = self._tolerance.truths(trials)
            fitting = {name for name in verdicts if truths[name].fits(got[name])}
            for name in fitting:
                verdicts[name] = judge(got[name], truths[name])
                settle_borderline(verdicts[name], subject, stacks, name, got[name].dtype)
            if not (verdicts := failing(truths)):
                return {}
        if thorough or not all(name in fitting and _is_far_off(got[name], truths[name]) for name in verdicts):
            reconsider(verdicts, got, alternative_truths(subject, stacks, self._tolerance), threshold)
        verdicts = failing(self._tolerance.truths())
        worst = {name: Verdict(item.max(initial=FIRST_FAULT)) for name, item in verdicts.items()}
        return {name: FindingKind[worst[name].name if name in fitting else "SHAPE"] for name in worst}


def _identical(one: Array, other: Array) -> bool:
    return one.dtype == other.dtype and same_bits(one, other)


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
    comparable = dtypes.is_float(got.dtype) and got.shape == truth.value.shape
    return (
        comparable
        and not np.isfinite(got).all()
        and bool((~np.isfinite(got) & np.isfinite(truth.rounded())).any())
    )


def _is_far_off(got: Array, truth: Truth) -> bool:
    generous = replace(truth, slack=_FAR_OFF * float(np.max(truth.slack, initial=0)))
    return bool(judge(got, generous).max(initial=0) >= FIRST_FAULT)
