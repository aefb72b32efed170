"""Causes that lie in how a session is set up or used. Each is confirmed by switching that one thing off."""

from dataclasses import dataclass
from typing import NamedTuple

from ovcheck.engine.counts import FindingKey
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.shrink import shrink_list
from ovcheck.engine.trial import Trial
from ovcheck.ir.graph import Graph
from ovcheck.results.kinds import LATER_CALL, OPTIMIZER, SESSION_OPTION, THREADS, FindingKind
from ovcheck.runtimes import canary
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.worker.repeats import FEWEST_REPEATS
from ovcheck.runtimes.worker.session_settings import OPTIMIZER_LEVELS, SessionOptions


class SessionCause(NamedTuple):
    name: str | None
    calls: Calls  # the plainest calls that show the finding
    passes: tuple[str, ...] = ()  # the fewest whose removal cures it
    safe_level: str = ""  # an optimizer level that is right, where no pass is named
    options: SessionOptions = ()  # the fewest session options whose removal cures it


@dataclass
class SessionSwitches:
    """Runs one failing point in other sessions, to see which of them cure it."""

    trial: Trial
    expected: ExpectedBlock  # one failing point
    key: FindingKey
    error: str = ""  # the runtime's message

    def cured(self, calls: Calls) -> bool:
        """Whether these calls give a result in which the finding's output is right."""
        outcome = self.trial.with_calls(calls).check(self.expected)
        if outcome.execution.outputs_at(0) is None:
            return False
        output = self.key.output
        if not output:  # the finding is a failed call
            return True
        return output in outcome.got and all(item.output != output for item in outcome.mismatches)

    def find(self, seen: Calls) -> SessionCause:
        """Which of threads, a session option, the optimizer and an earlier call the finding needs, if any.

        Threads come first, because a race could pass for any other cause by chance.
        """
        calls = seen._replace(fresh=True)
        if calls.settings.threads > 1 and self.cured(calls.changed(threads=1)):
            return SessionCause(THREADS, calls)
        calls = calls.changed(threads=1)
        first = calls._replace(earlier=None, repeats=0)
        if not self.cured(first):
            return self.find_in_setup(first)
        repeated = first._replace(repeats=max(calls.repeats, FEWEST_REPEATS))
        if not self.cured(repeated):
            return SessionCause(LATER_CALL, repeated)
        if calls.earlier:
            after_earlier = repeated._replace(earlier=calls.earlier)
            if not self.cured(after_earlier):
                return SessionCause(LATER_CALL, after_earlier)
        return SessionCause(None, seen)

    def find_in_setup(self, calls: Calls) -> SessionCause:
        """The session options or the optimizer's passes without which the finding is gone, if any.

        Options come first, because one may switch on a pass.
        """
        # The calls are repeated. Otherwise any new session would seem to cure a mismatch of later calls.
        repeated = calls._replace(repeats=FEWEST_REPEATS)
        if options := self._options_to_blame(repeated):
            return SessionCause(SESSION_OPTION, calls, options=options)
        for level in self._levels_to_try(calls.settings.optimizer):
            if not self.cured(repeated.changed(optimizer=level)):
                continue
            if not self._is_slow and (passes := self._passes_to_blame(repeated)):
                return SessionCause(OPTIMIZER, calls, passes)
            return SessionCause(OPTIMIZER, calls, safe_level=level)
        return SessionCause(None, calls)

    def _options_to_blame(self, calls: Calls) -> SessionOptions:
        """The fewest session options without which the finding is gone. Empty if it stays with none."""
        given = calls.settings.options

        def cures(left_out: list[tuple[str, str]]) -> bool:
            return self.cured(calls.changed(options=tuple(item for item in given if item not in left_out)))

        if not given or not cures(list(given)):
            return ()
        return given if self._is_slow else tuple(shrink_list(list(given), cures))

    @property
    def _is_slow(self) -> bool:
        """Whether each try may cost a whole timeout."""
        return self.key.kind is FindingKind.TIMEOUT

    def _levels_to_try(self, current: str) -> list[str]:
        """Optimizer levels below the current one. Mostly it is enough to turn the optimizer off."""
        if not self.trial.target.runtime.in_onnxruntime:
            return []
        levels = list(OPTIMIZER_LEVELS)
        lower = levels[: levels.index(current)]
        # A graph that does not load at one level may fail to load with the optimizer off for another reason.
        graph_fails = not self.key.output and isinstance(self.expected.block.subject, Graph)
        if graph_fails and not self._is_slow:
            return lower[::-1]
        return lower[:1]

    def _passes_to_blame(self, calls: Calls) -> tuple[str, ...]:
        """The fewest optimizer passes without which the finding is gone. Empty if none are found."""

        def cures(passes: list[str]) -> bool:
            return self.cured(calls.changed(disabled_passes=tuple(passes)))

        every_pass = self.trial.runner.passes(canary.MODEL)
        # A pass names the nodes that it makes after itself, so an error may tell which one it was.
        for name in every_pass:
            if name in self.error and cures([name]):
                return (name,)
        if every_pass and cures(every_pass):
            return tuple(shrink_list(every_pass, cures))
        # The model needs some pass, so each is left out alone.
        for name in every_pass:
            if cures([name]):
                return (name,)
        return ()
