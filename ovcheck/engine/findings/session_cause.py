"""Causes that lie in how a session is set up or used. Each is confirmed by switching that one thing off."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ovcheck.engine.counts import FindingKey
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.findings.shrink import Shrinker, shrink_list
from ovcheck.engine.judge_block import BlockChecker
from ovcheck.results.calls import Calls
from ovcheck.results.kinds import LATER_CALL, OPTIMIZER, THREADS, FindingKind
from ovcheck.runtimes import canary
from ovcheck.runtimes.worker.repeats import FEWEST_REPEATS
from ovcheck.runtimes.worker.session_settings import OPTIMIZER_LEVELS


class SessionCause(NamedTuple):
    name: str | None
    calls: Calls  # the plainest that show the fault
    passes: tuple[str, ...] = ()  # the fewest whose removal cures it
    safe_level: str = ""  # the highest optimizer level that is right, where no pass is named


@dataclass
class SessionSwitches:
    checker: BlockChecker
    expected: ExpectedBlock  # one failing point
    key: FindingKey

    def cured(self, calls: Calls) -> bool:
        """The call gives a result, and the finding's output is right."""
        outcome = replace(self.checker, calls=calls).check(self.expected)
        ran = outcome.execution.outputs_at(0) is not None
        if not ran or not self.key.output:
            return ran
        return self.key.output in outcome.got and all(
            item.output != self.key.output for item in outcome.faults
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
        trial = calls._replace(repeats=FEWEST_REPEATS)
        optimized = self.checker.executor.target.runtime.in_onnxruntime and calls.settings.optimizer != "off"
        if not optimized or not self.cured(trial.changed(optimizer="off")):
            return SessionCause(None, calls)
        if self.key.kind is FindingKind.TIMEOUT:  # each step of a search would cost a whole timeout
            return SessionCause(OPTIMIZER, calls, safe_level="off")

        def cures(passes: list[str]) -> bool:
            return self.cured(trial.changed(disabled_passes=tuple(passes)))

        if (passes := self.checker.executor.runner.passes(canary.MODEL)) and cures(passes):
            return SessionCause(OPTIMIZER, calls, tuple(shrink_list(Shrinker(passes, cures))))
        lower = list(OPTIMIZER_LEVELS)[1 : list(OPTIMIZER_LEVELS).index(calls.settings.optimizer)]
        safe = (level for level in reversed(lower) if self.cured(trial.changed(optimizer=level)))
        return SessionCause(OPTIMIZER, calls, safe_level=next(safe, "off"))
