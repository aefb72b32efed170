"""Runs points on one target and judges them. Every command does both through a Trial."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ovcheck.engine.execute import Execution, Executor
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.judge_block import Effort, JudgedBlock, identical, judge_block
from ovcheck.plan.points import Block
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner, stacked
from ovcheck.runtimes.target import Target


@dataclass(frozen=True)
class Trial:
    """Runs and judges blocks on one target.

    It remembers what the provider declined, and which padding made the provider take a model. So each variant
    or subgraph gets a new Trial, and its result cannot depend on what else ran.
    """

    executor: Executor
    strict: bool = False
    calls: Calls | None = None  # by default, the isolated session and one call a point

    @classmethod
    def on(cls, runner: Runner, calls: Calls | None = None, *, strict: bool = False) -> "Trial":
        return cls(Executor(runner), strict, calls)

    @property
    def runner(self) -> Runner:
        return self.executor.runner

    @property
    def target(self) -> Target:
        return self.executor.target

    def with_calls(self, calls: Calls) -> "Trial":
        return replace(self, calls=calls)

    def run(self, block: Block) -> Execution:
        """Runs the points, and judges nothing."""
        return self.executor.execute(block, calls=self.calls)

    def check(
        self, expected: ExpectedBlock, *, batched: bool = False, effort: Effort = Effort.FULL
    ) -> JudgedBlock:
        """Runs the points and judges them. With `batched`, they share one call where that works."""
        return self.judge(expected, self.run_expected(expected, batched=batched), effort)

    def run_expected(self, expected: ExpectedBlock, *, batched: bool = False) -> Execution:
        """Like `run`, but undefined points come last, because they may kill the runner."""
        if expected.too_large:
            return Execution(declined=expected.reason)
        if batched and (execution := self.executor.execute_batch(expected.batch)):
            return execution
        return self.executor.execute(expected.block, expected.undefined_points(), self.calls)

    def judge(
        self, expected: ExpectedBlock, execution: Execution, effort: Effort = Effort.FULL
    ) -> JudgedBlock:
        """The verdicts on the first call, or on a later call that is wrong in some other way."""
        first, *later = (
            judge_block(expected, call, strict=self.strict, effort=effort) for call in execution.each_call()
        )
        for outcome in later:
            if outcome.mismatch_keys - first.mismatch_keys:
                return outcome
        return first

    def check_screened(self, expected: ExpectedBlock, *, batched: bool) -> JudgedBlock | None:
        """Judges what a packed session gave for the block, or returns None if none ran it.

        Unless the block plainly passed in the pack, it runs again alone.
        """
        executor = self.executor
        screened = executor.screened.pop(expected.block, batched=batched and expected.block.count > 1)
        if screened is None:
            return None
        if expected.too_large:
            return self.check(expected)
        outcome = self.judge(expected, screened)
        if screened.declined or _plainly_passes(outcome):
            executor.accept(screened)
            return outcome
        alone = self.run_expected(expected, batched=batched)
        if _same_results(alone, screened):
            return replace(outcome, execution=alone)
        if not expected.has_undefined:
            executor.screened.clear()  # a pack changes this variant's results, so its passes prove little
        return self.judge(expected, alone)


Trials = Mapping[Target, Trial]


def _plainly_passes(outcome: JudgedBlock) -> bool:
    """Whether every point is right or undefined. Points with no reference do not pass: they run alone."""
    settled = outcome.judged | outcome.expected.undefined_points(wholly=True)
    return bool(settled.all()) and not outcome.mismatches and not outcome.expected.reason


def _same_results(one: Execution, other: Execution) -> bool:
    first = stacked(one.slices)
    second = stacked(other.slices)
    return first is not None and second is not None and all(map(identical, first, second))
