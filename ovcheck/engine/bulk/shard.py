"""Counts the verdicts of one shard of a large experiment. Bulk workers and threads both run this."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ovcheck.engine.bulk.flat_ranges import FlatRanges
from ovcheck.engine.counts import RunCounts
from ovcheck.engine.crosscheck import crosscheck
from ovcheck.engine.error_histogram import ErrorHistogram
from ovcheck.engine.expected import ExpectedBlock, expected_blocks
from ovcheck.engine.judge_block import BlockCheckers, JudgedBlock, Outcomes
from ovcheck.plan.variant import Experiment
from ovcheck.runtimes.target import Target

# Fixed, so that the report does not depend on how many processes shared the shards.
SHARD_CHUNKS = 32
_MANY_CALLS = 1000  # from here on, it pays to let the targets run side by side

Shard = list[range]


def keep_freed_memory() -> None:
    """Makes each chunk reuse the buffers of the one before.

    glibc hands large blocks back to the kernel, and faulting them in again costs more than the
    arithmetic. It stops doing so for any block smaller than the largest that it has seen freed.
    """
    np.empty(16 * 2**20, np.uint8)


def check_all(checkers: BlockCheckers, expected: ExpectedBlock, *, batched: bool) -> Outcomes:
    screened = {t: item.check_screened(expected, batched=batched) for t, item in checkers.items()}
    if batched or expected.block.count < _MANY_CALLS or any(screened.values()):
        outcomes = {t: screened[t] or item.check(expected, batched=batched) for t, item in checkers.items()}
    else:
        block, risky = expected.block, expected.undefined_points()
        with ThreadPoolExecutor() as threads:
            calls = {t: threads.submit(item.executor.execute, block, risky) for t, item in checkers.items()}
            outcomes = {t: item.conclude(expected, calls[t].result()) for t, item in checkers.items()}
    crosscheck(expected, outcomes)
    return outcomes


@dataclass(frozen=True)
class SweepJob:
    """An experiment to count, in a form that can be sent to another process."""

    experiment: Experiment
    batched: bool
    strict: bool
    offset: int  # the number of points in the run's earlier experiments
    errors: ErrorHistogram | None

    def shards(self) -> Iterator[Shard]:
        chunks = self.experiment.points.chunks()
        while shard := list(islice(chunks, SHARD_CHUNKS)):
            yield shard

    def blank(self) -> RunCounts:
        return RunCounts(errors=self.errors.blank() if self.errors else None)

    def run(
        self, shard: Shard, checkers: BlockCheckers, counted: Callable[[int], None], *, ahead: bool = False
    ) -> dict[Target, RunCounts]:
        """`counted` is told the size of each chunk that is done.

        With `ahead`, a thread computes the next chunk's reference while this one waits for runners.
        """
        totals = {target: self.blank() for target in checkers}
        flat = FlatRanges.find(self.experiment, shard, self.errors) if self.batched and self.errors else None
        steep = [chunk for chunk in shard if not (flat and chunk in flat)]
        coming: Iterator[Iterable[ExpectedBlock]] = map(self._expected_blocks, steep if checkers else ())
        if ahead:
            coming = _one_ahead(coming)
        for chunk in shard:
            living = {target: item for target, item in checkers.items() if not totals[target].keeps_dying}
            for target in checkers.keys() - living.keys():
                totals[target].pass_over(len(chunk))
            outcomes = (
                flat.check(chunk, living) if flat and chunk in flat else self._check(next(coming, ()), living)
            )
            for target, outcome in outcomes:
                totals[target].add(outcome, self.offset)
            counted(len(chunk))
        if flat:
            flat.settle(checkers, totals)
        return totals

    def _check(
        self, blocks: Iterable[ExpectedBlock], checkers: BlockCheckers
    ) -> Iterator[tuple[Target, JudgedBlock]]:
        for expected in blocks:
            yield from check_all(checkers, expected, batched=self.batched).items()

    def _expected_blocks(self, chunk: range) -> Iterable[ExpectedBlock]:
        for block in self.experiment.points.chunk_blocks(chunk):
            yield from expected_blocks(self.experiment, block)


def _one_ahead(chunks: Iterator[Iterable[ExpectedBlock]]) -> Iterator[Iterable[ExpectedBlock]]:
    def compute() -> list[ExpectedBlock]:
        with np.errstate(all="ignore"):
            return list(next(chunks, ()))

    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(compute)
        while computed := coming.result():
            coming = thread.submit(compute)
            yield computed
