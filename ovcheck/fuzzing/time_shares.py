"""Gives each target of a fuzz run an equal share of the time, so that a slow one holds up no other."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from ovcheck import limits
from ovcheck.engine.workers import POLL_SECONDS, Workers
from ovcheck.fuzzing import totals
from ovcheck.fuzzing.batch import Batch, BatchResult
from ovcheck.fuzzing.steering import History


class TimeShare:
    """One target's way through the batches. What it finds depends only on how far it gets."""

    def __init__(self, target: int, batches: Iterator[range]) -> None:
        self.total = BatchResult()
        self.seconds = 0.0  # that jobs have spent on it
        self._target = target
        self._batches = batches
        self._next = next(batches, None)
        self._pending: deque[Future[BatchResult]] = deque()
        # What will steer each of the next batches. Each result adds one, whichever batches have started.
        self._histories = deque([History()] * limits.FUZZ_JOBS)

    @property
    def is_waiting(self) -> bool:
        """Whether its first batch is yet to start."""
        return self.can_start_batch and not (self._pending or self.total.graphs)

    @property
    def can_start_batch(self) -> bool:
        return self._next is not None and bool(self._histories)

    @property
    def is_pending(self) -> bool:
        return bool(self._pending)

    @property
    def running(self) -> list[Future[BatchResult]]:
        return [future for future in self._pending if not future.done()]

    def start_batch(self, workers: Workers[Batch, BatchResult]) -> None:
        assert self._next is not None
        self._pending.append(workers.submit(Batch(self._target, self._next, self._histories.popleft())))
        self._next = next(self._batches, None)

    def collect(self) -> bool:
        """Adds the finished batches to the total, in their order. Says whether there were any."""
        before = self.total.graphs
        while self._pending and self._pending[0].done():
            totals.add(self.total, self._pending.popleft().result())
            self._histories.append(self.total.learned)
        return self.total.graphs > before


def fill_jobs(shares: Sequence[TimeShare], workers: Workers[Batch, BatchResult], jobs: int) -> None:
    """Starts a batch in each idle job, of the target that has the fewest jobs and has had the least time.

    So a job keeps to one target where it can, and needs the memory of only that runner.
    """

    def claim(share: TimeShare) -> tuple[bool, int, float]:
        return not share.is_waiting, len(share.running), share.seconds

    for _ in range(jobs - sum(len(share.running) for share in shares)):
        # The first batch goes to the first job, which has every runner already. So the last target starts,
        # as it may need the CPU provider's runner too.
        if ready := [share for share in reversed(shares) if share.can_start_batch]:
            min(ready, key=claim).start_batch(workers)


def wait_a_while(shares: Sequence[TimeShare]) -> None:
    """Waits until a batch ends, or for a moment, and charges the time to the targets that used it."""
    running = {future: share for share in shares for future in share.running}
    started = time.monotonic()
    wait(running, POLL_SECONDS, FIRST_COMPLETED)
    for share in running.values():
        share.seconds += time.monotonic() - started
