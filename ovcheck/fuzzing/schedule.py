"""Spreads the batches of a fuzz run over the jobs, so that its report does not depend on their number."""

import contextlib
import math
import queue
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import count, islice
from typing import NamedTuple

from msgspec import structs

from ovcheck.engine.bulk.pool import WorkerPool
from ovcheck.engine.scheduler import CheckResult, Progress, check
from ovcheck.engine.settings import FUZZ_COVERAGE, Settings
from ovcheck.fuzzing import job, totals
from ovcheck.fuzzing.batch import BATCH_GRAPHS, Batch, BatchResult, TargetResult
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Run
from ovcheck.runtimes.pool import Pool
from ovcheck.runtimes.process import Process

# A batch is steered by all those that are at least so far before it, and so this many can run at once.
MOST_JOBS = 6

Found = Callable[[list[Run], Mapping[str, Counterexample]], None]  # told of all the faults after each batch


class Request(NamedTuple):
    seed: int
    named: tuple[str, ...]
    graphs: int | None  # None to go on until the time is up
    seconds: float = math.inf

    def numbers(self) -> Iterator[range]:
        starts = range(0, self.graphs, BATCH_GRAPHS) if self.graphs else count(0, BATCH_GRAPHS)
        return (
            range(start, min(start + BATCH_GRAPHS, self.graphs or start + BATCH_GRAPHS)) for start in starts
        )


class _Slot:
    """Holds a job. One whose worker has died goes on in the main process."""

    def __init__(self, pool: Pool, settings: Settings, workers: WorkerPool | None) -> None:
        self._pool, self._settings, self._workers = pool, settings, workers
        self._process: Process | None = None
        self._job: job.Job | None = None
        self.resources = contextlib.ExitStack()

    def check(self, batch: Batch) -> BatchResult:
        if self._workers:
            self._process = self._process or self._workers.spawn(job.__name__)
            if result := job.check_in_worker(
                self._process, self._pool.working, self._pool.timeout, self._settings, batch
            ):
                return result
            self._workers = None
        if self._job is None:
            self._job = job.Job(self.resources.enter_context(self._pool.runner_set()), self._settings)
            self.resources.callback(self._job.close)
        return self._job.check(batch)


@contextlib.contextmanager
def _jobs(pool: Pool, settings: Settings) -> Iterator[Callable[[Batch], Future[BatchResult]]]:
    workers = WorkerPool(min(settings.jobs, MOST_JOBS))
    slots = [_Slot(pool, settings, workers if number else None) for number in range(workers.size)]
    idle: queue.SimpleQueue[_Slot] = queue.SimpleQueue()
    for slot in slots:
        idle.put(slot)

    def run(batch: Batch) -> BatchResult:
        slot = idle.get()
        try:
            return slot.check(batch)
        finally:
            idle.put(slot)

    threads = ThreadPoolExecutor(workers.size)
    try:
        yield lambda batch: threads.submit(run, batch)
    except BaseException:
        pool.close()  # this ends the batches that are under way
        raise
    finally:
        workers.close()
        threads.shutdown(cancel_futures=True)
        for slot in slots:
            slot.resources.close()


def _add_batches(
    total: BatchResult, request: Request, pool: Pool, settings: Settings, progress: Progress, found: Found
) -> None:
    """When the time is up, those under way are finished, so the graphs are always the seed's first ones."""
    started, numbers = time.monotonic(), request.numbers()
    pending: deque[Future[BatchResult]] = deque()
    with _jobs(pool, settings) as submit:
        while True:
            elapsed = time.monotonic() - started
            progress(total.graphs if request.graphs else elapsed)
            if not total.is_last and (elapsed < request.seconds or not (total.graphs or pending)):
                histories = [item.learned for item in total.targets]
                own = islice(numbers, MOST_JOBS - len(pending))
                pending.extend(submit(Batch(request.seed, item, request.named, histories)) for item in own)
            else:
                fewest = 0 if total.graphs else 1  # however short the time, one batch runs
                while len(pending) > fewest and pending[-1].cancel():
                    pending.pop()
            if not pending:
                return
            if wait([pending[0]], 0.1).done:
                totals.add(total, pending.popleft().result())
                found(*totals.faults_so_far(total))


def fuzz(request: Request, pool: Pool, settings: Settings, progress: Progress, found: Found) -> CheckResult:
    """Ctrl-C ends the work early, and the report then holds the batches that were finished."""
    result = check([], pool, settings, command="fuzz")
    total = BatchResult(targets=[TargetResult() for _ in pool.working])
    try:
        if pool.working and not result.interrupted:
            _add_batches(total, request, pool, settings, progress, found)
    except KeyboardInterrupt:
        result = replace(result, report=structs.replace(result.report, complete=False), interrupted=True)
    least = FUZZ_COVERAGE if settings.min_coverage is None else settings.min_coverage
    return totals.with_totals(result, total, request.seed, pool, least)
