"""Spreads the legs of a large sweep over all cores, and adds up their counts in order."""

import contextlib
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from ovcheck.engine.bulk_worker import receive, send
from ovcheck.engine.census import Census
from ovcheck.engine.counting import Count, Examiners, Leg
from ovcheck.providers.client import Stopped
from ovcheck.providers.process import Process, ProcessDied
from ovcheck.providers.target import Target

# A worker must import the very ovcheck that starts it, whatever the current folder holds.
WORKER_CODE = (
    "import sys; sys.path[:] = sys.argv[1:]; from ovcheck.engine import bulk_worker; bulk_worker.main()"
)
_STARTUP_SECONDS = 120
_LEGS_AHEAD = 4  # for each worker

Censuses = dict[Target, Census]


class Crew:
    """The bulk workers of one check. A sweep takes them all, so sweeps take turns."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.turn = threading.Lock()
        self._lock = threading.Lock()
        self._processes: set[Process] = set()
        self._closed = False

    def spawn(self) -> Process:
        with self._lock:
            if self._closed:
                raise Stopped
            process = Process([sys.executable, "-P", "-c", WORKER_CODE, *sys.path])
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
    def __init__(self, crew: Crew, count: Count, targets: Sequence[Target], timeout: float) -> None:
        self._crew, self._count, self._targets, self._timeout = crew, count, targets, timeout
        self._process: Process | None = None
        self._can_start = True

    def run(self, leg: Leg, wanted: Sequence[Target]) -> Censuses | None:
        """None if the process crashed, hung or failed."""
        if not (self._can_start and wanted):
            return None
        try:
            process = self._process or self._start()
            with process.within(self._timeout):
                send(process.requests, (leg, [self._targets.index(target) for target in wanted]))
                censuses = receive(process.replies)
            while censuses is None:  # a heartbeat
                with process.within(self._timeout):
                    censuses = receive(process.replies)
        except ProcessDied:
            self.end()
            return None
        return dict(zip(wanted, censuses, strict=True))

    def _start(self) -> Process:
        self._can_start = False
        process = self._process = self._crew.spawn()
        with process.within(_STARTUP_SECONDS):
            send(process.requests, (self._count, self._targets, self._timeout))
            receive(process.replies)
        self._can_start = True
        return process

    def end(self) -> None:
        if self._process:
            self._crew.dismiss(self._process)
            self._process = None


def _from_workers(
    crew: Crew, count: Count, examiners: Examiners, wanted: Callable[[], list[Target]]
) -> Generator[tuple[Leg, Censuses | None]]:
    runners = [examiner.executor.runner for examiner in examiners.values()]
    for runner in runners:
        runner.discard()  # it would idle meanwhile, and it holds as much memory as a worker
    workers = [_Worker(crew, count, list(examiners), runners[0].timeout) for _ in range(crew.size)]
    idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
    for worker in workers:
        idle.put(worker)

    def run(leg: Leg, targets: list[Target]) -> Censuses | None:
        worker = idle.get()
        try:
            return worker.run(leg, targets)
        finally:
            idle.put(worker)

    legs = count.legs()
    pending: deque[tuple[Leg, Future[Censuses | None]]] = deque()
    with crew.turn:
        threads = ThreadPoolExecutor(crew.size)
        try:
            while True:
                for leg in islice(legs, _LEGS_AHEAD * crew.size - len(pending)):
                    pending.append((leg, threads.submit(run, leg, wanted())))
                if not pending:
                    break
                leg, future = pending.popleft()
                yield leg, future.result()
        finally:
            threads.shutdown(cancel_futures=True)
            for worker in workers:
                worker.end()
    with ThreadPoolExecutor(len(runners)) as starters:
        for runner in runners:
            starters.submit(runner.start)  # together; one that fails says so when it is next used


def count_all(count: Count, examiners: Examiners, crew: Crew, counted: Callable[[int], None]) -> Censuses:
    """A leg that no worker could count goes through the runners, which pin a failure on its point."""
    totals = {target: count.blank() for target in examiners}

    def wanted() -> list[Target]:
        return [
            target
            for target, total in totals.items()
            if not (total.keeps_dying or (count.batched and total.all_declined))
        ]

    with contextlib.ExitStack() as stack:
        results: Iterator[tuple[Leg, Censuses | None]] = ((leg, None) for leg in count.legs())
        if count.batched and count.experiment.points.is_bulk:
            results = stack.enter_context(contextlib.closing(_from_workers(crew, count, examiners, wanted)))
        for leg, censuses in results:
            size, targets = sum(map(len, leg)), wanted()
            if censuses is None:
                ahead = count.batched and crew.size > 1 and len(leg) > 1
                censuses = count.run(
                    leg, {target: examiners[target] for target in targets}, counted, ahead=ahead
                )
            else:
                counted(size)
            for target, total in totals.items():
                if target in targets:
                    total.merge(censuses[target])
                else:
                    total.pass_over(size)
    return totals
