"""Spreads the batches of a fuzz run over the jobs, so that its report does not depend on their number."""

import contextlib
import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from ovcheck import limits
from ovcheck.engine.scheduler import CheckResult, Progress, check
from ovcheck.engine.settings import FUZZ_COVERAGE, Settings
from ovcheck.engine.workers import Workers, WorkerSetup
from ovcheck.fuzzing import totals
from ovcheck.fuzzing.batch import Batch, BatchResult
from ovcheck.fuzzing.job import FuzzJob, start_in_worker
from ovcheck.fuzzing.source import BATCH_GRAPHS, GraphSource
from ovcheck.fuzzing.time_shares import TimeShare, fill_jobs, wait_a_while
from ovcheck.plan.shards import WHOLE, ShardChoice
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Run, Shard
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.pool import Pool

Found = Callable[[list[Run], Mapping[str, Counterexample]], None]  # told of all the faults after each batch


class FuzzPlan(NamedTuple):
    """Which graphs to make, and when to stop."""

    source: GraphSource
    graphs: int | None  # None to go on until the time is up
    seconds: float = math.inf
    shard: ShardChoice = WHOLE

    def numbers(self) -> Iterator[range]:
        """The numbers of the graphs in each of the shard's batches."""
        starts = range(0, self.graphs, BATCH_GRAPHS) if self.graphs else itertools.count(0, BATCH_GRAPHS)
        for batch, start in enumerate(starts):
            if self.shard.has_batch(batch):
                end = start + BATCH_GRAPHS
                yield range(start, min(end, self.graphs or end))

    def graphs_to_repeat(self, tried: int) -> int:
        """The `--graphs` with which this shard makes just its first `tried` graphs."""
        end = 0
        for numbers in itertools.islice(self.numbers(), math.ceil(tried / BATCH_GRAPHS)):
            end = numbers.stop
        return end


def fuzz(
    plan: FuzzPlan, pool: Pool, settings: Settings, progress: Progress, found: Found, shard: Shard | None
) -> CheckResult:
    """Checks random graphs. Ctrl-C ends the work early, and the report then holds the finished batches.

    `shard` is the report's record of the plan's shard, to which this adds the counts.
    """
    result = check([], pool, settings, command="fuzz")
    shares = [TimeShare(target, plan.numbers()) for target in range(len(pool.working))]
    try:
        if shares and not result.interrupted:
            _check_batches(shares, plan, pool, settings, progress, found)
    except KeyboardInterrupt:
        result = replace(result, report=structs.replace(result.report, complete=False), interrupted=True)
    min_coverage = FUZZ_COVERAGE if settings.min_coverage is None else settings.min_coverage
    results = dict(zip(pool.working, (share.total for share in shares), strict=True))
    result = totals.with_totals(result, results, plan.source.seed, pool, min_coverage, shard)
    if next(plan.numbers(), None) is None:  # the other shards have every batch
        return replace(result, report=structs.replace(result.report, runs=[], cases={}))
    return result


def _check_batches(
    shares: Sequence[TimeShare],
    plan: FuzzPlan,
    pool: Pool,
    settings: Settings,
    progress: Progress,
    found: Found,
) -> None:
    """Checks batches, and adds each to its target's total.

    When the time is up, those under way are finished, so a target's graphs are always the shard's first ones.
    """
    started = time.monotonic()
    jobs = min(settings.jobs, limits.FUZZ_JOBS)
    with _workers(plan.source, pool, settings, jobs) as workers:
        while True:
            has_news = [share.collect() for share in shares]
            elapsed = time.monotonic() - started
            # However short the time, each target gets one batch.
            is_due = elapsed < plan.seconds or any(share.is_waiting for share in shares)
            if is_due and not any(share.total.is_last for share in shares):
                fill_jobs(shares, workers, jobs)
            if any(has_news):
                found(*totals.faults_so_far(share.total for share in shares))
            graphs = statistics.mean(share.total.graphs for share in shares)
            progress(graphs * plan.shard.of if plan.graphs else elapsed)
            if not any(share.is_pending for share in shares):
                return
            wait_a_while(shares)


@contextlib.contextmanager
def _workers(
    source: GraphSource, pool: Pool, settings: Settings, jobs: int
) -> Iterator[Workers[Batch, BatchResult]]:
    """A pool whose first job runs in this process, and whose others have a worker each."""
    jobs_here: dict[tuple[Runner, ...], FuzzJob] = {}

    def check_here(batch: Batch) -> BatchResult:
        with pool.runner_set() as runners:
            key = tuple(runners)
            if key not in jobs_here:
                jobs_here[key] = FuzzJob(source, runners, settings)
            return jobs_here[key].check(batch)

    setup = WorkerSetup(partial(start_in_worker, source, pool.working, pool.timeout, settings))
    try:
        with Workers(check_here, setup, jobs=jobs, jobs_here=1) as workers:
            yield workers
    except BaseException:
        pool.close()  # this ends the batches that are under way in this process
        raise
