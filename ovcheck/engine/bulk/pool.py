"""Spreads the shards of a large sweep over all cores, and adds up their counts in order."""

import contextlib
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from ovcheck.engine.bulk.shard import Shard, SweepJob
from ovcheck.engine.bulk.worker import pickled, unpickled
from ovcheck.engine.counts import RunCounts
from ovcheck.engine.judge_block import BlockCheckers
from ovcheck.runtimes.process import STARTUP_SECONDS, Process, ProcessDied, Stopped
from ovcheck.runtimes.target import Target

# A worker must import the very ovcheck that starts it, whatever the current folder holds.
WORKER_CODE = (
    "import importlib, sys; sys.path[:] = sys.argv[2:]; from ovcheck.runtimes.worker import loop; "
    "loop.serve(importlib.import_module(sys.argv[1]).Server)"
)
_SHARDS_AHEAD = 4  # for each worker

CountsByTarget = dict[Target, RunCounts]


class WorkerPool:
    """The bulk workers of one check. A sweep takes them all, so sweeps take turns."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.turn = threading.Lock()
        self._lock = threading.Lock()
        self._processes: set[Process] = set()
        self._closed = False

    def spawn(self, server: str = "ovcheck.engine.bulk.worker") -> Process:
        with self._lock:
            if self._closed:
                raise Stopped
            process = Process([sys.executable, "-P", "-c", WORKER_CODE, server, *sys.path])
            self._processes.add(process)
            return process

    def dismiss(self, process: Process) -> None:
        with self._lock:
            self._processes.discard(process)
        process.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes:
                process.kill()


class _Worker:
    def __init__(self, workers: WorkerPool, job: SweepJob, targets: Sequence[Target], timeout: float) -> None:
        self._workers, self._job, self._targets, self._timeout = workers, job, targets, timeout
        self._process: Process | None = None
        self._can_start = True

    def run(self, shard: Shard, wanted: Sequence[Target]) -> CountsByTarget | None:
        """None if the process crashed, hung or failed."""
        if not (self._can_start and wanted):
            return None
        try:
            process = self._process or self._start()
            request = {"wanted": [self._targets.index(target) for target in wanted]}
            totals = unpickled(process.ask(request, pickled(shard), self._timeout)[1])
        except ProcessDied:
            self.end()
            return None
        return dict(zip(wanted, totals, strict=True))

    def _start(self) -> Process:
        self._can_start = False
        process = self._process = self._workers.spawn()
        process.ask({}, pickled((self._job, self._targets, self._timeout)), STARTUP_SECONDS)
        self._can_start = True
        return process

    def end(self) -> None:
        if self._process:
            self._workers.dismiss(self._process)
            self._process = None


def _from_workers(
    workers: WorkerPool, job: SweepJob, checkers: BlockCheckers, wanted: Callable[[], list[Target]]
) -> Generator[tuple[Shard, CountsByTarget | None]]:
    runners = [checker.executor.runner for checker in checkers.values()]
    for runner in runners:
        runner.discard()  # it would idle meanwhile, and it holds as much memory as a worker
    members = [_Worker(workers, job, list(checkers), runners[0].timeout) for _ in range(workers.size)]
    idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
    for worker in members:
        idle.put(worker)

    def run(shard: Shard, targets: list[Target]) -> CountsByTarget | None:
        worker = idle.get()
        try:
            return worker.run(shard, targets)
        finally:
            idle.put(worker)

    shards = job.shards()
    pending: deque[tuple[Shard, Future[CountsByTarget | None]]] = deque()
    with workers.turn:
        threads = ThreadPoolExecutor(workers.size)
        try:
            while True:
                for shard in islice(shards, _SHARDS_AHEAD * workers.size - len(pending)):
                    pending.append((shard, threads.submit(run, shard, wanted())))
                if not pending:
                    break
                shard, future = pending.popleft()
                yield shard, future.result()
        finally:
            threads.shutdown(cancel_futures=True)
            for worker in members:
                worker.end()
    with ThreadPoolExecutor(len(runners)) as starters:
        for runner in runners:
            starters.submit(runner.start)  # together; one that fails says so when it is next used


def count_all(
    job: SweepJob, checkers: BlockCheckers, workers: WorkerPool, counted: Callable[[int], None]
) -> CountsByTarget:
    """A shard that no worker could count goes through the runners, which pin a failure on its point."""
    totals = {target: job.blank() for target in checkers}

    def wanted() -> list[Target]:
        living = {target: total for target, total in totals.items() if not total.keeps_dying}
        return [target for target, total in living.items() if not (job.batched and total.all_declined)]

    with contextlib.ExitStack() as stack:
        results: Iterator[tuple[Shard, CountsByTarget | None]] = ((shard, None) for shard in job.shards())
        if job.batched and job.experiment.points.is_bulk:
            results = stack.enter_context(contextlib.closing(_from_workers(workers, job, checkers, wanted)))
        for shard, parts in results:
            size, targets = sum(map(len, shard)), wanted()
            if parts is None:
                ahead = job.batched and workers.size > 1 and len(shard) > 1
                parts = job.run(shard, {target: checkers[target] for target in targets}, counted, ahead=ahead)
            else:
                counted(size)
            for target, total in totals.items():
                if target in targets:
                    total.merge(parts[target])
                else:
                    total.pass_over(size)
    return totals
