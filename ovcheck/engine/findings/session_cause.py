"""Causes that lie in how a session is set up or used. Each is confirmed by switching that one thing off."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from ovcheck.engine.counts import FindingKey, keyed_mismatches
from ovcheck.engine.findings.severity import grade
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.shrink import shrink_list
from ovcheck.engine.trial import Trial
from ovcheck.ir.graph import Graph
from ovcheck.results.kinds import LATER_CALL, OPTIMIZER, SESSION_OPTION, THREADS, FindingKind, Severity
from ovcheck.runtimes import canary
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.worker.ort_passes import only_widens
from ovcheck.runtimes.worker.repeats import FEWEST_REPEATS
from ovcheck.runtimes.worker.session_settings import OPTIMIZER_LEVELS, SessionOptions

_LESSER_SEVERITIES = (Severity.ACCURACY, Severity.CONVENTION)


class SessionCause(NamedTuple):
    name: str | None
    calls: Calls  # the plainest calls that show the finding
    passes: tuple[str, ...] = ()  # the fewest whose removal cures it
    safe_level: str = ""  # an optimizer level that is right, where no pass is named
    options: SessionOptions = ()  # the fewest session options whose removal cures it
    ruled_out: str = ""  # the first suspect, if the call is wrong without it too, or it only prepares a pass
    ruled_out_passes: tuple[str, ...] = ()


class _Effect(Enum):
    """What other calls do to a finding."""

    STAYS = auto()
    CHANGES = auto()  # its output is wrong in another way, or the call gives no result
    MOVES = auto()  # a failed call runs but is wrong, or another output is wrong in place of its own
    CURES = auto()


def wrong_outputs(outcome: JudgedBlock, severity: Severity = Severity.SERIOUS) -> set[str]:
    """The outputs that are wrong at a point, with "" for a failed call.

    A slight error or a convention counts only if it is no better than `severity`.
    """
    wrong = set()
    for key, *_ in keyed_mismatches(outcome):
        found = grade(outcome, key).severity
        if not key.output or found not in _LESSER_SEVERITIES or found.rank <= severity.rank:
            wrong.add(key.output)
    return wrong


@dataclass
class SessionSwitches:
    """Runs one failing point in other sessions, to see which of them cure it."""

    trial: Trial
    seen: JudgedBlock  # one failing point
    key: FindingKey
    _by_symptom: bool = False  # calls cure the finding once its own symptom is gone, whatever else is wrong
    _effects: dict[tuple[Calls, bool], _Effect] = field(default_factory=dict)

    def cured(self, calls: Calls) -> bool:
        """Whether these calls give a result in which the finding's output is right, and spoil no other."""
        return self._effect(calls) is _Effect.CURES

    def shows(self, calls: Calls) -> bool:
        """Whether these calls have the finding too."""
        return self._effect(calls) is _Effect.STAYS

    def _effect(self, calls: Calls) -> _Effect:
        known_as = calls._replace(earlier=None), bool(calls.earlier)  # inputs cannot be hashed
        if known_as not in self._effects:
            self._effects[known_as] = self._measure(calls)
        effect = self._effects[known_as]
        if not self._by_symptom:
            return effect
        return _Effect.CURES if effect in (_Effect.MOVES, _Effect.CURES) else _Effect.STAYS

    def _measure(self, calls: Calls) -> _Effect:
        outcome = self.trial.with_calls(calls).check(self.seen.expected)
        output = self.key.output
        if (output, self.key.kind) in outcome.mismatch_keys:
            return _Effect.STAYS
        if outcome.execution.outputs_at(0) is None:
            return _Effect.CHANGES
        if output and (
            output not in outcome.got or any(item.output == output for item in outcome.mismatches)
        ):
            return _Effect.CHANGES
        already_wrong = {item.output for item in self.seen.mismatches}
        if all(item.output in already_wrong for item in outcome.mismatches):
            return _Effect.CURES
        return _Effect.MOVES if wrong_outputs(outcome) - already_wrong else _Effect.CURES

    def find(self, seen: Calls) -> SessionCause:
        """Which of threads, a session option, the optimizer and an earlier call the finding needs, if any."""
        return self._with_ruled_out(SessionSwitches._find, seen)

    def find_in_setup(self, calls: Calls) -> SessionCause:
        """The session options or the optimizer's passes without which the finding is gone, if any."""
        return self._with_ruled_out(SessionSwitches._find_in_setup, calls)

    def _with_ruled_out(
        self, search: Callable[["SessionSwitches", Calls], SessionCause], calls: Calls
    ) -> SessionCause:
        """The cause that a search finds, with any first suspect that a closer look has ruled out."""
        found = suspect = search(self, calls)
        if not {_Effect.MOVES, _Effect.CHANGES}.isdisjoint(self._effects.values()):
            suspect = search(replace(self, _by_symptom=True), calls)
        if any(map(only_widens, found.passes)):  # such a pass makes the pattern that another gets wrong
            others = [name for name in self._every_pass if not only_widens(name)]
            repeated = found.calls._replace(repeats=FEWEST_REPEATS)
            if not self._stays_without(others, repeated):
                found = found._replace(passes=self._passes_to_blame(repeated, others) or found.passes)
        if suspect.name and (suspect.name, suspect.passes) != (found.name, found.passes):
            return found._replace(ruled_out=suspect.name, ruled_out_passes=suspect.passes)
        return found

    def _stays_without(self, passes: list[str], calls: Calls) -> bool:
        """Whether the finding needs none of those passes. An error tells nothing, as it may be a new one."""
        if self.key.kind is FindingKind.ERROR:
            return False
        return self.shows(calls.changed(disabled_passes=tuple(passes)))

    def _find(self, seen: Calls) -> SessionCause:
        """Tries threads first, because a race could pass for any other cause by chance."""
        calls = seen._replace(fresh=True)
        if calls.settings.threads > 1:
            effect = self._effect(calls.changed(threads=1))
            if effect is _Effect.CURES:
                return SessionCause(THREADS, calls)
            if effect is _Effect.STAYS:
                calls = calls.changed(threads=1)
        first = calls._replace(earlier=None, repeats=0)
        effect = self._effect(first)
        if effect is _Effect.STAYS:
            return self._find_in_setup(first)
        if effect is not _Effect.CURES:
            return SessionCause(None, seen)
        repeated = first._replace(repeats=max(calls.repeats, FEWEST_REPEATS))
        if not self.cured(repeated):
            return SessionCause(LATER_CALL, repeated)
        if calls.earlier:
            after_earlier = repeated._replace(earlier=calls.earlier)
            if not self.cured(after_earlier):
                return SessionCause(LATER_CALL, after_earlier)
        return SessionCause(None, seen)

    def _find_in_setup(self, calls: Calls) -> SessionCause:
        """Tries the options first, because one may switch on a pass."""
        # The calls are repeated. Otherwise any new session would seem to cure a mismatch of later calls.
        repeated = calls._replace(repeats=FEWEST_REPEATS)
        if self.trial.target.runtime.rewriter:  # it has no options, and no level at which it does nothing
            passes = () if self._is_slow else self._passes_to_blame(calls, self._every_pass)
            return SessionCause(OPTIMIZER if passes else None, calls, passes)
        if options := self._options_to_blame(repeated):
            return SessionCause(SESSION_OPTION, calls, options=options)
        for level in self._levels_to_try(calls.settings.optimizer):
            if not self.cured(repeated.changed(optimizer=level)):
                continue
            if not self._is_slow and (passes := self._passes_to_blame(repeated, self._every_pass)):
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
        graph_fails = not self.key.output and isinstance(self.seen.expected.block.subject, Graph)
        if graph_fails and not self._is_slow:
            return lower[::-1]
        return lower[:1]

    @cached_property
    def _every_pass(self) -> list[str]:
        return self.trial.runner.passes(canary.MODEL)

    def _passes_to_blame(self, calls: Calls, every_pass: list[str]) -> tuple[str, ...]:
        """The fewest of those passes without which the finding is gone. Empty if none are found."""

        def cures(passes: list[str]) -> bool:
            return self.cured(calls.changed(disabled_passes=tuple(passes)))

        # A pass names the nodes that it makes after itself, so an error may tell which one it was.
        failure = self.seen.execution.failure
        for name in every_pass:
            if failure and name in failure.message and cures([name]):
                return (name,)
        if every_pass and cures(every_pass):
            return tuple(shrink_list(every_pass, cures))
        # The model needs some pass, so each is left out alone.
        for name in every_pass:
            if cures([name]):
                return (name,)
        return ()
