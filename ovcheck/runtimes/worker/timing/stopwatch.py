"""Times calls, in a way that other work on the machine disturbs little."""

from __future__ import annotations

import contextlib
import gc
import os
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_WARM_UP_SECONDS = 0.01  # for caches to fill; it is spent again at each size in each round
_WARM_UP_CALLS = 5  # the first four can still be touching fresh memory, at several times the cost
_LONGEST_WARM_UP = 0.2  # seconds; long calls get fewer warm-up calls, or they would double a round
_BATCH_SECONDS = 0.0005  # far above the cost of reading the clocks
_BATCH_GROWTH = 10  # the most that a batch grows over the last, because one quick call may be a fluke
_SAMPLING_SECONDS = 0.03  # longer is steadier, but processes differ more than the samples of one
_SHORT_SAMPLING_SECONDS = 0.005  # for our own workloads, which only give a scale
_LONG_CALL_SECONDS = 0.05  # one such call averages over the noise by itself
_FEWEST_SAMPLES = 3  # so that the median drops one disturbed sample
_LEAST_SECONDS = 1e-9  # times are divided by, so none may be 0

Call = Callable[[], Any]


class CallSeconds(NamedTuple):
    """The time of one call."""

    undisturbed: float  # without the time that the thread waited for a core
    elapsed: float  # by the wall clock


class Stopwatch:
    """Elapsed time, less the time that this thread stood ready while others had the cores.

    Waiting for a device or a lock still counts, which CPU time would miss. Only Linux tells the
    time spent standing ready; elsewhere this is plain elapsed time.
    """

    def __init__(self, send_heartbeat: Callable[[], None]) -> None:
        self._send_heartbeat = send_heartbeat  # called between batches, so silence means that a call is stuck
        self._statistics: int | None = None
        with contextlib.suppress(OSError):
            self._statistics = os.open("/proc/thread-self/schedstat", os.O_RDONLY)

    def _queued_seconds(self) -> float:
        """The seconds for which this thread has stood ready so far."""
        if self._statistics is None:
            return 0
        _, nanoseconds, *_ = os.pread(self._statistics, 99, 0).split()
        return int(nanoseconds) / 1e9

    def time_calls(self, call: Call, count: int = 1) -> CallSeconds:
        """Makes a batch of `count` calls, sends a heartbeat, and returns the mean time of a call."""
        queued_before = self._queued_seconds()
        worked_before = time.thread_time()
        started = time.perf_counter()
        for _ in range(count):
            call()
        elapsed = time.perf_counter() - started
        worked = time.thread_time() - worked_before
        queued = self._queued_seconds() - queued_before
        self._send_heartbeat()
        # The three clocks are read at different moments, so `queued` may hold a wait from outside the batch.
        # The calls took at least their CPU time, which in turn cannot be more than the elapsed time.
        cpu_seconds = min(worked, elapsed)
        undisturbed = max(elapsed - queued, cpu_seconds, _LEAST_SECONDS)
        return CallSeconds(undisturbed / count, max(elapsed, _LEAST_SECONDS) / count)

    def typical(self, call: Call, seconds: float = _SAMPLING_SECONDS) -> float:
        """The median time of a call, after warm-up."""
        gc.disable()  # a collection's cost depends on all else that the process holds
        try:
            count = self._warm_up(call, min(_WARM_UP_SECONDS, seconds))
            samples: list[float] = []
            while sum(samples) * count < seconds or (
                len(samples) < _FEWEST_SAMPLES and sum(samples) < _LONG_CALL_SECONDS
            ):
                samples.append(self.time_calls(call, count).undisturbed)
            return statistics.median(samples)
        finally:
            gc.enable()

    def _warm_up(self, call: Call, seconds: float) -> int:
        """Calls for `seconds`, or longer to make the first few calls. Returns the size of a timed batch."""
        count = 1
        calls = 0
        spent = 0.0
        while spent < seconds or (calls < _WARM_UP_CALLS and spent < _LONGEST_WARM_UP):
            each = self.time_calls(call, count).undisturbed
            spent += each * count
            calls += count
            count = min(int(_BATCH_SECONDS / each) + 1, _BATCH_GROWTH * count)
        return count

    def copying(self, volume: int) -> float:
        """The time to move this many bytes, half read and half written."""
        return self.typical(np.ones(volume // 2 + 1, np.uint8).copy, _SHORT_SAMPLING_SECONDS)

    def calibration(self) -> float:
        """The time of a fixed mix of branching, arithmetic and memory traffic, in no runtime under test.

        Stored reports are compared through it, so it must never change.
        """
        values = np.linspace(1, 2, 8192)
        results = np.empty_like(values)
        source = np.ones(2**21, np.uint8)
        destination = np.ones(2**21, np.uint8)
        workloads: list[Call] = [
            lambda: sum(number * number for number in range(1000)),
            lambda: np.sqrt(values, out=results),
            lambda: np.copyto(destination, source),
        ]
        return statistics.geometric_mean(
            self.typical(workload, _SHORT_SAMPLING_SECONDS) for workload in workloads
        )
