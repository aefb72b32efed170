"""Runs points as users do: with the optimizer on, on several threads, and many times in one session."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice, product

from ovcheck.engine.evidence import Evidence
from ovcheck.engine.expected import ExpectedBlock, expected_blocks
from ovcheck.engine.judge_block import JudgedBlock, Outcomes
from ovcheck.engine.trial import Trials
from ovcheck.ir.graph import Graph
from ovcheck.plan.other_size import other_sizes
from ovcheck.plan.points import Block
from ovcheck.plan.variant import Experiment
from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.target import Target

# Elements in one call's inputs and outputs. Runtimes do not split a smaller call over threads.
_SPLIT_ELEMENTS = 2**13
# More repeats find rarer races, and cost time. A session's later points get fewer, because there may be many.
_REPEATS = 128
_LATER_REPEATS = 32
_LARGE_REPEATS = 3  # of a scan's large probes, which every operator has, and whose calls are slow
SIZES_TRIED = 4  # each costs a pass through the reference


def default_calls(target: Target) -> Calls:
    """The calls for the first point in a new default session."""
    return Calls(target.default_session, default=True, fresh=True, repeats=_REPEATS)


def later_calls(target: Target, earlier: Block) -> Calls:
    """The calls for a further point, in the default session that has just run `earlier`."""
    return default_calls(target)._replace(fresh=False, earlier=earlier.tensors, repeats=_LATER_REPEATS)


def _needs_default_session(expected: ExpectedBlock) -> bool:
    """False for a small lone operator: it has no neighbour to be fused with, and runs on one thread."""
    stacks = [*expected.block.stacks.values(), *(truth.value for truth in expected.truths.values())]
    return (
        isinstance(expected.block.subject, Graph) or sum(rows[:1].size for rows in stacks) >= _SPLIT_ELEMENTS
    )


def _at_other_size(expected: ExpectedBlock) -> ExpectedBlock | None:
    """The first point resized, at the first size with a defined truth. None if there is no such size."""
    if not expected.truths:
        return None
    experiment = replace(expected.experiment, expect={})
    for block in islice(other_sizes(expected.block), SIZES_TRIED):
        (other,) = expected_blocks(experiment, block)
        if other.truths and not other.undefined_points(wholly=True).any():
            return replace(other, resized=True)
    return None


@dataclass
class DefaultSessions:
    """One experiment's default session on each target. Each knows its last call, to repeat a finding."""

    experiment: Experiment
    offset: int
    trials: Trials
    evidence: Mapping[Target, Evidence]
    _first: ExpectedBlock | None = None
    _last: dict[Target, Block] = field(default_factory=dict)

    def check(self, expected: ExpectedBlock, isolated: Outcomes) -> Outcomes:
        """Runs the block in the default sessions, if it needs them, and keeps the evidence.

        Returns what the table should show: the isolated results, unless only the default ones fail.
        """
        shown = dict(isolated)
        if not _needs_default_session(expected):
            return shown
        for target, outcome in isolated.items():
            # A hang would cost its timeouts again.
            if outcome.execution.declined or ("", FindingKind.TIMEOUT) in outcome.mismatch_keys:
                continue
            self._first = self._first or expected
            default = self._check_in_session(target, expected)
            default.share_outputs(outcome)
            self._keep(target, default)
            if default.mismatches and not outcome.mismatches and not default.execution.left_all_to_cpu:
                shown[target] = default
            del default  # its outputs may be large
        return shown

    def point_run_on(self, target: Target) -> Block | None:
        """The last point that the target's default session ran, if it ran any."""
        return self._last.get(target)

    def check_other_size(self, isolated: Mapping[Target, Evidence]) -> None:
        """Runs another size, then the first size again: what a session keeps from one may spoil the other."""
        if self._first is None or (other := _at_other_size(self._first)) is None:
            return
        for target, expected in product(list(self._last), (other, self._first.take(slice(1)))):
            outcome = self._check_in_session(target, expected)
            # A mismatch that repeats a known finding is dropped, so that the finding gains no extra point.
            keys = (*isolated[target].samples.by_key, *self.evidence[target].counts.failing)
            known = {(key.output, key.kind) for key in keys}
            outcome.mismatches = [
                item for item in outcome.mismatches if (item.output, item.kind) not in known
            ]
            self._keep(target, outcome)

    def _check_in_session(self, target: Target, expected: ExpectedBlock) -> JudgedBlock:
        block = expected.block
        last = self._last.get(target)
        trial = self.trials[target]
        calls = default_calls(trial.target)
        if last and (isinstance(block.subject, Graph) or block.subject.dynamic):
            calls = later_calls(trial.target, last)
        if self.experiment.is_large:
            calls = calls._replace(repeats=_LARGE_REPEATS)
        self._last[target] = block.point(block.count - 1)
        return trial.with_calls(calls).check(expected)

    def _keep(self, target: Target, outcome: JudgedBlock) -> None:
        evidence = self.evidence[target]
        evidence.counts.add(outcome, self.offset)
        evidence.samples.add(outcome)
        evidence.credit(self.experiment, self.offset)
