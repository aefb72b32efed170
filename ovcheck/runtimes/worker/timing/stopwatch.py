"""Times calls, in a way that other work on the machine disturbs little."""

from __future__ import annotations

import contextlib
import gc
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

_WARM_UP_SECONDS = 0.01
_WARM_UP_CALLS = 5  # the first four can still be touching fresh memory, at several times the cost
_LONGEST_WARM_UP = 0.2
_BATCH_SECONDS = 0.0005  # far above the cost of reading the clocks
_SAMPLING_SECONDS = 0.03
_LONG_CALL_SECONDS = 0.05  # one such call averages over the noise by itself
_FEWEST_SAMPLES = 3

Call = Callable[[], Any]


class Stopwatch:
    """Elapsed time, less the time that this thread stood ready while others had the cores.

    Waiting for a device or a lock still counts, which CPU time would miss. Only Linux tells the
    time spent standing ready; elsewhere this is plain elapsed time.
    """

    def __init__(self, alive: Callable[[], None]) -> None:
        self._alive = alive  # called between batches, so that silence means one call is stuck
        self._statistics: int | None = None
        with contextlib.suppress(OSError):
            self._statistics = os.open("/proc/thread-self/schedstat", os.O_RDONLY)

    def _queued(self) -> float:
        return 0 if self._statistics is None else int(os.pread(self._statistics, 99, 0).split()[1]) / 1e9

    def batch(self, call: Call, count: int = 1) -> tuple[float, float]:
        """Seconds for one call: its own, and as they elapsed."""
        queued, worked, started = self._queued(), time.thread_time(), time.perf_counter()
        for _ in range(count):
            call()
        elapsed = time.perf_counter() - started
        worked, queued = time.thread_time() - worked, self._queued() - queued
        self._alive()
        return max(min(worked, elapsed), elapsed - queued, 1e-9) / count, max(elapsed, 1e-9) / count

    def typical(self, call: Call, seconds: float = _SAMPLING_SECONDS) -> float:
        """The median time of a call, after warm-up."""
        gc.disable()  # a collection's cost depends on all else that the process holds
        try:
            count, calls, spent = 1, 0, 0.0
            while spent < (_LONGEST_WARM_UP if calls < _WARM_UP_CALLS else min(_WARM_UP_SECONDS, seconds)):
                each = self.batch(call, count)[0]
                spent, calls = spent + each * count, calls + count
                count = min(int(_BATCH_SECONDS / each) + 1, 10 * count)
            samples: list[float] = []
            while sum(samples) * count < seconds or (
                len(samples) < _FEWEST_SAMPLES and sum(samples) < _LONG_CALL_SECONDS
            ):
                samples.append(self.batch(call, count)[0])
            return statistics.median(samples)
        finally:
            gc.enable()

    def copying(self, volume: int) -> float:
        """The time to move this many bytes, half read and half written."""
        return self.typical(np.ones(volume // 2 + 1, np.uint8).copy, 0.005)

    def calibration(self) -> float:
        """A fixed mix of branching, arithmetic and memory traffic, in none of the runtimes under test.

        Stored reports are compared through it, so it must never change.
        """
        values = np.linspace(1, 2, 8192)
        results = np.empty_like(values)
        source, destination = np.ones(2**21, np.uint8), np.ones(2**21, np.uint8)
        workloads: list[Call] = [
            lambda: sum(number * number for number in range(1000)),
            lambda: np.sqrt(values, out=results),
            lambda: np.copyto(destination, source),
        ]
        return statistics.geometric_mean(self.typical(workload, 0.005) for workload in workloads)
