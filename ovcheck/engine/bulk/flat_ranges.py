"""Proves whole chunks of a sweep right from their two ends.

If a monotonic function rounds to one value at both ends of a chunk, it does so in between, and most
float32 values are so large or so small that this holds for Exp. A provider still runs every input.
Where it gives that value for all of them, they are all correctly rounded, and an end has the worst error.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ovcheck.engine.batched_block import batch_of
from ovcheck.engine.counts import RunCounts
from ovcheck.engine.error_histogram import ErrorHistogram
from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import ExpectedBlock, expected_blocks
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.trial import Trials
from ovcheck.numerics import Array
from ovcheck.plan.variant import Experiment
from ovcheck.runtimes.client import Failure, ResultSlice
from ovcheck.runtimes.target import Target


@dataclass
class FlatRanges:
    """The flat chunks of one piece, and for each target the chunks in which it gave only the level.

    A chunk is flat if the truth rounds to the same value at both its ends. That value is its level.
    """

    _ends: ExpectedBlock  # two points for each chunk of the piece
    _levels: Array  # the rounded truth at each of those
    _first_ends: dict[range, int]  # by flat chunk: the position of its first point in `_ends`
    _kept: dict[Target, list[range]] = field(default_factory=lambda: defaultdict(list))
    _executions: dict[Target, Execution] = field(default_factory=dict)

    @classmethod
    def find(cls, experiment: Experiment, piece: Sequence[range], errors: ErrorHistogram) -> Self | None:
        """Finds the piece's flat chunks, in a sweep of one float32 value through a monotonic node."""
        points = experiment.points
        values = points.swept_source.sweep.take(np.array([(chunk[0], chunk[-1]) for chunk in piece]).ravel())
        ends = next(expected_blocks(experiment, points.at(values)))
        if ends.reason or ends.has_undefined:
            return None
        (levels,) = (truth.rounded() for truth in ends.truths.values())
        first_ends = {}
        for number, chunk in enumerate(piece):
            first = 2 * number
            last = first + 1
            is_level = levels.item(first) == levels.item(last)
            if is_level and errors.band_of(values[first]) == errors.band_of(values[last]):
                first_ends[chunk] = first
        return cls(ends, levels, first_ends)

    def __contains__(self, chunk: range) -> bool:
        return chunk in self._first_ends

    def check(self, chunk: range, trials: Trials) -> Iterator[tuple[Target, JudgedBlock]]:
        """Runs a flat chunk. Results that leave the level are judged in full, and the rest by `settle`."""
        experiment = self._ends.experiment
        (block,) = experiment.points.chunk_blocks(chunk)
        batch = batch_of(block)
        in_full = None  # the truth of every point, made only if a target leaves the level
        for target, trial in trials.items():
            execution = trial.executor.execute_batch(batch)
            if block.rising and execution and self._keeps_level(execution, chunk):
                self._kept[target].append(chunk)
                self._executions[target] = execution
            else:
                in_full = in_full or next(expected_blocks(experiment, block))
                yield target, trial.judge(in_full, execution or trial.run_expected(in_full))

    def _keeps_level(self, execution: Execution, chunk: range) -> bool:
        """Whether every result is the chunk's level."""
        if execution.declined:
            return False
        outputs = execution.slices[0].result
        if isinstance(outputs, Failure):
            return False
        got = outputs[0]
        level = self._levels.item(self._first_ends[chunk])
        same_type = (got.dtype, got.shape[1:]) == (self._levels.dtype, self._levels.shape[1:])
        return bool(same_type and got.min() == level == got.max())

    def settle(self, trials: Trials, totals: Mapping[Target, RunCounts]) -> None:
        """Judges the ends of the chunks that kept their level, and counts the points in between."""
        for target, chunks in self._kept.items():
            positions = np.array([self._first_ends[chunk] + end for chunk in chunks for end in (0, 1)])
            ends = self._ends.take(positions)
            part = ResultSlice(np.arange(len(positions)), [self._levels[positions]])
            execution = replace(self._executions[target], slices=[part])
            totals[target].add(trials[target].judge(ends, execution))
            assert ends.block.swept is not None
            for chunk, first in zip(chunks, ends.block.swept[::2], strict=True):
                totals[target].add_correctly_rounded(len(chunk) - 2, first)
