"""One job of a fuzz run, with runners of its own: in the main process, or in a worker."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from ovcheck.engine.settings import Settings
from ovcheck.engine.workers import Heartbeat
from ovcheck.fuzzing.batch import Batch, BatchResult, check_batch
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.follow_up import Fallback, Tested
from ovcheck.fuzzing.source import GraphSource
from ovcheck.fuzzing.symptom import PASSED, Outcome, execute, one_thread_calls, outcome_of
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner, make_runners
from ovcheck.runtimes.target import Target

# Runtimes keep a little memory of every session, so runners are restarted. Each restart costs time.
_BATCHES_PER_RUNNER = 16


class FuzzJob:
    """Checks one batch after another on a set of runners."""

    def __init__(self, source: GraphSource, runners: Sequence[Runner], settings: Settings) -> None:
        self._source = source
        self._runners = runners
        self._targets = [Tested(runner, self._fallback(runner), settings) for runner in runners]
        self._batches: Counter[int] = Counter()  # by target

    def _fallback(self, runner: Runner) -> Fallback | None:
        """How to run a graph on the CPU provider, for a target that leaves nodes to it.

        Where the CPU provider is checked too, it takes the blame for the optimizer that the two share.
        """
        if not runner.target.runtime.falls_back:
            return None
        cpu = runner.cpu_runner()
        if cpu in self._runners:
            return partial(_first_that_is_no_pass, cpu, [one_thread_calls(cpu.target), Calls()])
        return partial(_first_that_is_no_pass, cpu, [Calls()])

    def check(self, batch: Batch) -> BatchResult:
        tested = self._targets[batch.target]
        self._batches[batch.target] += 1
        if self._batches[batch.target] % _BATCHES_PER_RUNNER == 0:
            tested.runner.discard()
            if tested.fallback:
                tested.runner.cpu_runner().discard()
        return check_batch(batch, self._source, tested)


def _first_that_is_no_pass(runner: Runner, sessions: Sequence[Calls], draft: Draft) -> Outcome:
    """Runs the graph in each of those sessions until it does not pass.

    One session is not enough: beside another provider, a node may miss the fusion that hides its fault.
    """
    for calls in sessions:
        outcome = outcome_of(runner, draft, execute(runner, draft, calls), strict=False)
        if outcome != PASSED:
            return outcome
    return PASSED


def start_in_worker(
    source: GraphSource, targets: Sequence[Target], timeout: float, settings: Settings, heartbeat: Heartbeat
) -> Callable[[Batch], BatchResult]:
    """Makes the function with which a worker checks batches.

    It sends no heartbeat, because its runners have timeouts of their own.
    """
    return FuzzJob(source, make_runners(targets, timeout), settings).check
