"""Counts the verdicts of an experiment that has too many points to keep, a piece at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from ovcheck.engine.counts import RunCounts
from ovcheck.engine.crosscheck import crosscheck
from ovcheck.engine.error_histogram import ErrorHistogram
from ovcheck.engine.expected import ExpectedBlock, expected_blocks
from ovcheck.engine.judge_block import JudgedBlock, Outcomes
from ovcheck.engine.trial import Trials
from ovcheck.engine.workers import Cores
from ovcheck.ir.node import Node
from ovcheck.numerics import dtypes
from ovcheck.operators.registry import operator
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment
from ovcheck.runtimes.target import Target

if TYPE_CHECKING:
    from ovcheck.engine.bulk.flat_ranges import FlatRanges

# Fixed, so that the report does not depend on how many processes shared the pieces.
PIECE_CHUNKS = 32
_MANY_CALLS = 1000  # for a block of this many points, it pays to let the targets run side by side
_KEPT_BYTES = 16 * 2**20  # above a chunk's buffers, and below the 32 MiB at which glibc stops adapting

Piece = list[range]  # consecutive chunks of points
CountsByTarget = dict[Target, RunCounts]
Counted = Callable[[int], None]  # told how many points have just been counted


def keep_freed_memory() -> None:
    """Makes each chunk reuse the buffers of the one before.

    glibc hands large blocks back to the kernel, and faulting them in again costs more than the
    arithmetic. It stops doing so for any block smaller than the largest that it has seen freed.
    """
    np.empty(_KEPT_BYTES, np.uint8)


def check_all(trials: Trials, expected: ExpectedBlock, *, batched: bool) -> Outcomes:
    """Runs and judges one block on every target, and checks their results against each other."""
    screened = {target: trial.check_screened(expected, batched=batched) for target, trial in trials.items()}
    if batched or expected.block.count < _MANY_CALLS or any(screened.values()):
        outcomes = {
            target: screened[target] or trial.check(expected, batched=batched)
            for target, trial in trials.items()
        }
    else:
        outcomes = _check_side_by_side(trials, expected)
    crosscheck(expected, outcomes)
    return outcomes


def _check_side_by_side(trials: Trials, expected: ExpectedBlock) -> dict[Target, JudgedBlock]:
    with ThreadPoolExecutor() as threads:
        executions = {
            target: threads.submit(trial.run_expected, expected) for target, trial in trials.items()
        }
        return {
            target: trial.judge(expected, executions[target].result()) for target, trial in trials.items()
        }


@dataclass(frozen=True)
class SweepJob:
    """An experiment to count, in a form that can be sent to another process."""

    experiment: Experiment
    batched: bool
    strict: bool
    offset: int  # the number of points in the run's earlier experiments
    errors: ErrorHistogram | None

    def pieces(self) -> Iterator[Piece]:
        chunks = self.experiment.points.chunks()
        while piece := list(islice(chunks, PIECE_CHUNKS)):
            yield piece

    def blank(self) -> RunCounts:
        return RunCounts(errors=self.errors.blank() if self.errors else None)

    def run(self, piece: Piece, trials: Trials, counted: Counted, *, ahead: bool = False) -> CountsByTarget:
        """Counts one piece on each of those targets.

        With `ahead`, a thread computes the next chunk's reference while this one waits for runners.
        """
        totals = {target: self.blank() for target in trials}
        flat = self._flat_ranges(piece)
        needing_reference = []
        if trials:
            needing_reference = [chunk for chunk in piece if not (flat and chunk in flat)]
        references: Iterator[Iterable[ExpectedBlock]] = map(self._expected_blocks, needing_reference)
        if ahead:
            references = _one_ahead(references)
        for chunk in piece:
            living = {target: item for target, item in trials.items() if not totals[target].keeps_dying}
            for target in trials.keys() - living.keys():
                totals[target].pass_over(len(chunk))
            if flat and chunk in flat:
                outcomes = flat.check(chunk, living)
            else:
                outcomes = self._check(next(references, ()), living)
            for target, outcome in outcomes:
                totals[target].add(outcome, self.offset)
            counted(len(chunk))
        if flat:
            flat.settle(trials, totals)
        return totals

    def _flat_ranges(self, piece: Piece) -> "FlatRanges | None":
        if not (self.batched and self.errors and _is_monotonic_float32_sweep(self.experiment.points)):
            return None
        from ovcheck.engine.bulk.flat_ranges import FlatRanges

        return FlatRanges.find(self.experiment, piece, self.errors)

    def _check(self, blocks: Iterable[ExpectedBlock], trials: Trials) -> Iterator[tuple[Target, JudgedBlock]]:
        for expected in blocks:
            yield from check_all(trials, expected, batched=self.batched).items()

    def _expected_blocks(self, chunk: range) -> Iterable[ExpectedBlock]:
        for block in self.experiment.points.chunk_blocks(chunk):
            yield from expected_blocks(self.experiment, block)


def _is_monotonic_float32_sweep(points: Points) -> bool:
    return (
        isinstance(points.subject, Node)
        and operator(points.subject.op).numerics.monotonic
        and points.swept_source.size == 1
        and points.swept_source.sweep.dtype == dtypes.FLOAT32
        and not points.constants
    )


def _one_ahead(chunks: Iterator[Iterable[ExpectedBlock]]) -> Iterator[Iterable[ExpectedBlock]]:
    """Yields each chunk's blocks, while a thread computes those of the next."""

    def compute() -> list[ExpectedBlock]:
        with np.errstate(all="ignore"):
            return list(next(chunks, ()))

    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(compute)
        while computed := coming.result():
            coming = thread.submit(compute)
            yield computed


class SweepTotals:
    """Adds up the pieces of one job, in their order."""

    def __init__(self, job: SweepJob, trials: Trials, cores: Cores) -> None:
        self.job = job
        self.trials = trials
        self.cores = cores
        self.by_target = {target: job.blank() for target in trials}

    def wanted(self) -> list[Target]:
        """The targets that are still worth running. A target that has left this list never comes back."""
        return [
            target
            for target, total in self.by_target.items()
            if not total.keeps_dying and not (self.job.batched and total.all_declined)
        ]

    def count_here(self, piece: Piece, counted: Counted) -> CountsByTarget:
        """Counts the next piece through the runners, which can pin a crash or a hang on its point."""
        trials = {target: self.trials[target] for target in self.wanted()}
        ahead = self.job.batched and self.cores.count > 1 and len(piece) > 1
        return self.job.run(piece, trials, counted, ahead=ahead)

    def add(self, piece: Piece, counts: Mapping[Target, RunCounts]) -> None:
        wanted = self.wanted()
        for target, total in self.by_target.items():
            if target in wanted:
                total.merge(counts[target])
            else:
                total.pass_over(points_in(piece))


def points_in(piece: Piece) -> int:
    return sum(len(chunk) for chunk in piece)


def count_all(job: SweepJob, trials: Trials, cores: Cores, counted: Counted) -> CountsByTarget:
    """Counts every point of the job on every target. Workers share a very large sweep."""
    totals = SweepTotals(job, trials, cores)
    pieces = job.pieces()
    if job.batched and job.experiment.points.is_bulk:
        from ovcheck.engine.bulk.in_workers import count_in_workers

        count_in_workers(totals, pieces, counted)
    for piece in pieces:
        totals.add(piece, totals.count_here(piece, counted))
    return totals.by_target
