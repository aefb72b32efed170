"""Shrinks a failing graph until it is a known fault, or a confirmed new one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from ovcheck.engine.execute import Execution
from ovcheck.engine.settings import Settings
from ovcheck.engine.shrink import Shrinker
from ovcheck.fuzzing import shrink
from ovcheck.fuzzing.candidates.fewer_nodes import earlier_outputs
from ovcheck.fuzzing.confirm import Confirmed, confirm
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.quick_look import is_far_off, is_plainly_right
from ovcheck.fuzzing.steering import Shrunk, Steering
from ovcheck.fuzzing.symptom import (
    CRASH,
    WRONG,
    Outcome,
    Symptom,
    execute,
    fails_first_trials,
    outcome_of,
    was_run,
)
from ovcheck.fuzzing.traits import suspected_root
from ovcheck.results.kinds import DEADLY, FindingKind, Severity
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner

_ATTEMPTS_AT_A_HANG = 3  # at each stage of shrinking, because each may cost a timeout
# Of the candidates for another symptom. Each costs a new process, and so many show that it hides a crash.
_MOST_CRASHES = 5
_LESSER_SEVERITIES = (Severity.ACCURACY, Severity.CONVENTION)

# Runs a graph on the CPU provider, so that a provider which leaves nodes to the CPU is not blamed for them.
Fallback = Callable[[Draft], Outcome]


@dataclass(frozen=True)
class Tested:
    """The target under test."""

    runner: Runner
    fallback: Fallback | None
    settings: Settings

    def cpu_is_to_blame(self, draft: Draft, execution: Execution, symptom: Symptom) -> bool:
        """Whether the CPU provider had a part in the run, and does at least as badly on its own."""
        if self.fallback is None or not (execution.calls.default or execution.attempt.mixed):
            return False
        on_cpu = self.fallback(draft)
        if not on_cpu.judged:  # then nothing clears the nodes that it ran
            return not all(taken for *_, taken in execution.placement)
        if on_cpu.symptom is None:
            return False
        return on_cpu.symptom.severity not in _LESSER_SEVERITIES or symptom.severity in _LESSER_SEVERITIES


class _Guide(Enum):
    """What tells the shrinker that a result is still wrong. The first two are quick, and can be mistaken."""

    FAR_OFF = auto()
    FIRST_TRIALS = auto()
    JUDGE = auto()


class _HidesCrash(Exception):
    """A graph's symptom hides a crash, which this candidate shows."""

    def __init__(self, draft: Draft, execution: Execution) -> None:
        self.draft = draft
        self.execution = execution


@dataclass(frozen=True)
class _StillFails:
    """The shrinker's predicate: it runs a graph, and tells whether that still has the symptom."""

    tested: Tested
    calls: Calls
    symptom: Symptom
    guide: _Guide
    crashed: list[Draft] = field(default_factory=list)

    def __call__(self, draft: Draft) -> bool:
        """Raises _HidesCrash."""
        execution = execute(self.tested.runner, draft, self.calls)
        self._note_any_crash(draft, execution)
        if not was_run(execution):
            return False
        call_should_fail = self.symptom.kind is not FindingKind.VALUE
        if bool(execution.failure) != call_should_fail:
            return False
        if not self._has_symptom(draft, execution):
            return False
        return not self.tested.cpu_is_to_blame(draft, execution, self.symptom)

    def _note_any_crash(self, draft: Draft, execution: Execution) -> None:
        crashes = execution.failure is not None and execution.failure.kind is FindingKind.CRASH
        if not crashes or self.symptom.kind in DEADLY:
            return
        self.crashed.append(draft)
        if len(self.crashed) < _MOST_CRASHES or not draft.passes_onnx_checks:
            return
        if not self.tested.cpu_is_to_blame(draft, execution, CRASH):
            raise _HidesCrash(draft, execution)

    def _has_symptom(self, draft: Draft, execution: Execution) -> bool:
        if self.guide is _Guide.FAR_OFF:
            return is_far_off(draft, execution.outputs_at(0)) and draft.passes_onnx_checks
        if self.guide is _Guide.FIRST_TRIALS:
            return _quickest_guide(draft, execution) is _Guide.FIRST_TRIALS and draft.passes_onnx_checks
        outcome = outcome_of(self.tested.runner, draft, execution, strict=self.tested.settings.strict)
        return outcome.symptom == self.symptom


def _quickest_guide(draft: Draft, execution: Execution) -> _Guide:
    """The quickest guide that sees something wrong in this run, or else the judge."""
    outputs = execution.outputs_at(0)
    if is_far_off(draft, outputs):
        return _Guide.FAR_OFF
    if not is_plainly_right(draft, outputs) and fails_first_trials(draft, outputs):
        return _Guide.FIRST_TRIALS
    return _Guide.JUDGE


@dataclass
class FollowUp:
    """Finds the roots of one batch's failures on one target, and adds the new ones to `confirmed`."""

    tested: Tested
    steering: Steering
    named: Sequence[str]
    excluded: frozenset[str]
    confirmed: list[Confirmed] = field(default_factory=list)

    def root(self, draft: Draft, execution: Execution, symptom: Symptom) -> str | None:
        """The root of a graph's failure, or None if that does not happen again in a fresh process."""
        try:
            return self._root_of_symptom(draft, execution, symptom)
        except _HidesCrash as hidden:
            return self._root_of_symptom(hidden.draft, hidden.execution, CRASH)

    def _root_of_symptom(self, draft: Draft, execution: Execution, symptom: Symptom) -> str | None:
        if known := self._root_at_sight(draft, symptom):
            self.steering.learn(draft, symptom, stages=[], root=known)
            return known
        still_fails = self._predicate(draft, execution, symptom)
        if symptom.error:
            # An error often only follows from a wrong shape, and each node that reads the shape words the
            # error differently. So look for the wrong result first.
            is_wrong = replace(still_fails, symptom=WRONG, guide=_Guide.FAR_OFF)
            if earlier := _wrong_before_the_error(draft, is_wrong):
                draft = earlier
                still_fails = is_wrong
        root = self._shrunk_root(draft, still_fails)
        if root is None and still_fails.guide is not _Guide.JUDGE:  # the quick guide may have gone astray
            by_the_judge = replace(still_fails, guide=_Guide.JUDGE)
            if by_the_judge(draft):
                return self._shrunk_root(draft, by_the_judge)
        return root

    def _root_at_sight(self, draft: Draft, symptom: Symptom) -> str | None:
        """The known root that the failure can be given with no shrinking, if any."""
        if symptom.severity in _LESSER_SEVERITIES:  # shrinking these is slow, and tells little
            return self.steering.root_like(draft, symptom)
        if not symptom.error:
            return None
        return self.steering.found(suspected_root(draft, symptom))

    def _predicate(self, draft: Draft, execution: Execution, symptom: Symptom) -> _StillFails:
        """Picks the guide and the session with which to shrink this failure."""
        guide = _quickest_guide(draft, execution)
        if guide is _Guide.FAR_OFF and symptom != WRONG:  # this guide could lead to another severity
            guide = _Guide.JUDGE
        still_fails = _StillFails(self.tested, execution.calls._replace(retry=False), symptom, guide)
        target = self.tested.runner.target
        if still_fails.calls.default and target.runtime.needs_padding:
            # Such a provider may decline the graph as it shrinks, unless it runs isolated and padded.
            fails_isolated = replace(still_fails, calls=Calls(target.isolated_session, retry=False))
            if fails_isolated(draft):
                return fails_isolated
        return still_fails

    def _shrunk_root(self, draft: Draft, still_fails: _StillFails) -> str | None:
        """Shrinks the graph until its root is known, or to the end, where it must be confirmed."""
        symptom = still_fails.symptom
        shrinker = shrink.draft_shrinker(draft, still_fails)
        after_stages: list[Shrunk] = []
        root = None
        stages = shrink.stages(self.named, self.excluded, deadly=symptom.kind in DEADLY)
        for number, stage in enumerate(stages):
            _run_stage(shrinker, stage, symptom, is_first=number == 0)
            after_stages.append(Shrunk.of(shrinker.best, symptom))
            root = self.steering.root(after_stages[-1])
            if not root and number > 0:  # the first stage leaves settings that the fault does not need
                root = self.steering.found(suspected_root(shrinker.best, symptom))
            if root:
                break
        root = root or self._confirmed_root(shrinker.best, symptom)
        if root:
            self.steering.learn(draft, symptom, after_stages, root)
        return root

    def _confirmed_root(self, shrunk: Draft, symptom: Symptom) -> str | None:
        """Checks the graph in a fresh process. If it fails there too, keeps its finding."""
        confirmed = confirm(self.tested.runner, shrunk, symptom, self.tested.settings)
        if confirmed is None:
            return None
        self.confirmed.append(confirmed)
        if not confirmed.is_other_error:  # or it would stand for every later graph with the first error
            self.steering.learned.found[suspected_root(shrunk, symptom)] = confirmed.root
        return confirmed.root


def _run_stage(shrinker: Shrinker[Draft], stage: shrink.Stage, symptom: Symptom, *, is_first: bool) -> None:
    """Runs one stage. If a stage after the first shrinks the graph, tries once more to drop nodes."""
    if symptom.kind is FindingKind.TIMEOUT:
        shrink.shrink(shrinker, stage.passes, _ATTEMPTS_AT_A_HANG)
        return
    before = shrinker.best
    shrink.shrink(shrinker, stage.passes, stage.attempts)
    if not is_first and shrinker.best is not before:
        shrink.shrink(shrinker, shrink.FEWER_NODES.passes, shrink.FEWER_NODES.attempts)


def _wrong_before_the_error(draft: Draft, is_wrong: _StillFails) -> Draft | None:
    """A first part of the graph that runs, and gives a result that the judge too finds wrong."""
    for earlier in shrink.valid(earlier_outputs(draft)):
        if is_wrong(earlier):
            by_the_judge = replace(is_wrong, guide=_Guide.JUDGE)
            return earlier if by_the_judge(earlier) else None
    return None
