"""One job of a fuzz run, with runners of its own: in the main process, or in a worker."""

import contextlib
import gc
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ovcheck.engine.bulk.worker import pickled, unpickled
from ovcheck.engine.scan_worker import with_drifts, without_drifts
from ovcheck.engine.settings import Settings
from ovcheck.fuzzing.batch import Batch, BatchResult, check_batch
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.follow_up import Fallback, Tested
from ovcheck.fuzzing.symptom import PASSED, Outcome, execute, outcome_of, screening_calls
from ovcheck.numerics import Array
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.process import Process, ProcessDied
from ovcheck.runtimes.registry import RUNTIMES
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.loop import Replies
from ovcheck.runtimes.worker.wire import Header

_BATCHES_A_PROCESS = 32  # runtimes keep a little of every session
_ALLOCATIONS_PER_COLLECTION = 50_000


class Job:
    def __init__(self, runners: Sequence[Runner], settings: Settings) -> None:
        self._runners = runners
        self._own: list[Runner] = []
        self._targets = [Tested(runner, self._fallback(runner), settings) for runner in runners]
        self._batches = 0

    def _fallback(self, runner: Runner) -> Fallback | None:
        """Where the CPU provider is checked too, the faults of the optimizer that they share are its own."""
        if not runner.target.runtime.falls_back:
            return None
        for other in self._runners:
            if other.target.runtime.is_fallback and other.target.env == runner.target.env:
                return partial(_outcome, other, [screening_calls(other.target), Calls()])
        cpu = next(item for item in RUNTIMES if item.is_fallback)
        self._own.append(Runner(replace(runner.target, runtime=cpu, options={}), runner.timeout))
        return partial(_outcome, self._own[-1], [Calls()])

    def check(self, batch: Batch) -> BatchResult:
        self._batches += 1
        if self._batches % _BATCHES_A_PROCESS == 0:
            for runner in self._runners:
                runner.discard()
        with np.errstate(all="ignore"):
            return check_batch(batch, self._targets)

    def close(self) -> None:
        for runner in self._own:
            runner.stop()


def _outcome(runner: Runner, sessions: Sequence[Calls], draft: Draft) -> Outcome:
    """The first that is no pass. Beside another provider, a node may miss the fusion that hides its fault."""
    outcomes = (outcome_of(runner, draft, execute(runner, draft, calls), strict=False) for calls in sessions)
    return next((outcome for outcome in outcomes if outcome != PASSED), PASSED)


def check_in_worker(
    process: Process, targets: Sequence[Target], timeout: float, settings: Settings, batch: Batch
) -> BatchResult | None:
    """None if the process has failed. It needs no timeout, as its runners have theirs."""
    result: BatchResult | None = None
    with contextlib.suppress(ProcessDied):
        result, drifting = unpickled(
            process.ask({}, pickled((targets, timeout, settings, batch)), math.inf)[1]
        )
        for own, outputs in zip(result.targets, drifting, strict=True):
            pairs = zip(own.confirmed, outputs, strict=True)
            own.confirmed = [item._replace(call=with_drifts(item.call, names)) for item, names in pairs]
    return result


class Server:
    def __init__(self, replies: Replies) -> None:
        self._replies = replies
        self._job: Job | None = None
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)

    def __call__(self, request: Header, tensors: list[Array]) -> None:
        targets, timeout, settings, batch = unpickled(tensors)
        self._job = self._job or Job([Runner(target, timeout) for target in targets], settings)
        result, drifting = self._job.check(batch), []
        for own in result.targets:
            parts = [without_drifts(item.call) for item in own.confirmed]
            own.confirmed = [
                item._replace(call=call) for item, (call, _) in zip(own.confirmed, parts, strict=True)
            ]
            drifting.append([names for _, names in parts])
        self._replies.send({}, pickled((result, drifting)))
