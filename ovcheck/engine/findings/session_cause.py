"""Causes that lie in how a session is set up or used. Each is confirmed by switching that one thing off."""

from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from ovcheck.engine.counts import FindingKey
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.shrink import Shrinker, shrink_list
from ovcheck.engine.trial import Trial
from ovcheck.ir.graph import Graph
from ovcheck.results.kinds import LATER_CALL, OPTIMIZER, THREADS, FindingKind
from ovcheck.runtimes import canary
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.worker.repeats import FEWEST_REPEATS
from ovcheck.runtimes.worker.session_settings import OPTIMIZER_LEVELS


class SessionCause(NamedTuple):
    name: str | None
    calls: Calls  # the plainest that show the fault
    passes: tuple[str, ...] = ()  # the fewest whose removal cures it
    safe_level: str = ""  # an optimizer level that is right, where no pass is named


@dataclass
class SessionSwitches:
    trial: Trial
    expected: ExpectedBlock  # one failing point
    key: FindingKey
    error: str = ""  # the runtime's message

    def cured(self, calls: Calls) -> bool:
        """The call gives a result, and the finding's output is right."""
        outcome = self.trial.with_calls(calls).check(self.expected)
        ran = outcome.execution.outputs_at(0) is not None
        if not ran or not self.key.output:
            return ran
        return self.key.output in outcome.got and all(
            item.output != self.key.output for item in outcome.mismatches
        )

    def find(self, seen: Calls) -> SessionCause:
        """Threads come first, as a race could pass for any other cause by chance."""
        calls = seen._replace(fresh=True)
        if calls.settings.threads > 1 and self.cured(calls.changed(threads=1)):
            return SessionCause(THREADS, calls)
        calls = calls.changed(threads=1)
        first = calls._replace(earlier=None, repeats=0)
        if not self.cured(first):
            return self.find_in_optimizer(first)
        repeated = first._replace(repeats=max(calls.repeats, FEWEST_REPEATS))
        for later in (repeated, repeated._replace(earlier=calls.earlier))[: 1 + bool(calls.earlier)]:
            if not self.cured(later):
                return SessionCause(LATER_CALL, later)
        return SessionCause(None, seen)

    def find_in_optimizer(self, calls: Calls) -> SessionCause:
        # Repeated, or a fault of later calls would seem to be cured by any new session.
        repeated = calls._replace(repeats=FEWEST_REPEATS)
        levels = list(OPTIMIZER_LEVELS) if self.trial.target.runtime.in_onnxruntime else []
        lower = list(takewhile(calls.settings.optimizer.__ne__, levels))
        # A graph that does not load at one level may fail to load with the optimizer off for another reason.
        several = not self.key.output and isinstance(self.expected.block.subject, Graph)
        slow = self.key.kind is FindingKind.TIMEOUT  # each trial may cost a whole timeout
        tried = reversed(lower) if several and not slow else lower[:1]
        if not (
            safe := next((level for level in tried if self.cured(repeated.changed(optimizer=level))), "")
        ):
            return SessionCause(None, calls)
        passes = () if slow else self._faulty_passes(repeated)
        return SessionCause(OPTIMIZER, calls, passes, "" if passes else safe)

    def _faulty_passes(self, calls: Calls) -> tuple[str, ...]:
        def cures(passes: list[str]) -> bool:
            return self.cured(calls.changed(disabled_passes=tuple(passes)))

        shrinker = Shrinker(self.trial.runner.passes(canary.MODEL), cures)
        # A pass names the nodes that it makes after itself, so an error may tell which one it was.
        if shrinker.offer([name] for name in shrinker.best if name in self.error):
            return tuple(shrinker.best)
        if shrinker.best and cures(shrinker.best):
            return tuple(shrink_list(shrinker.best, cures))
        # The model needs some pass, so each is left out alone.
        return tuple(shrinker.best) if shrinker.offer([name] for name in shrinker.best) else ()
