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
from ovcheck.fuzzing.steering import Shrunk, Steering
from ovcheck.fuzzing.symptom import (
    WRONG,
    Outcome,
    Symptom,
    execute,
    fails_first_trials,
    is_far_off,
    outcome_of,
    passes_screen,
    was_run,
)
from ovcheck.fuzzing.traits import suspected_root
from ovcheck.results.kinds import DEADLY, FindingKind, Severity
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner

_ATTEMPTS_AT_A_HANG = 3  # at each stage of shrinking, as each may cost a timeout
_LESSER = (Severity.ACCURACY, Severity.CONVENTION)

# How the CPU provider does on a graph, so that one which leaves nodes to it is not blamed for those.
Fallback = Callable[[Draft], Outcome]


@dataclass(frozen=True)
class Tested:
    """The target under test."""

    runner: Runner
    fallback: Fallback | None
    settings: Settings

    def is_cpus(self, draft: Draft, execution: Execution, symptom: Symptom) -> bool:
        """Whether the CPU provider had a part in the run, and does at least as badly on its own."""
        if self.fallback is None or not (execution.calls.default or execution.attempt.mixed):
            return False
        judged, own = self.fallback(draft)
        if not judged:  # then nothing clears the nodes that it ran
            return not all(taken for *_, taken in execution.placement)
        return own is not None and (own.severity not in _LESSER or symptom.severity in _LESSER)


class _Guide(Enum):
    """What tells the shrinker that a result is still wrong. The first two are quick, and can be mistaken."""

    FAR_OFF = auto()
    FIRST_TRIALS = auto()
    JUDGE = auto()


@dataclass(frozen=True)
class _Trial:
    """Tells whether a graph still has a symptom."""

    tested: Tested
    calls: Calls
    symptom: Symptom
    guide: _Guide

    def __call__(self, draft: Draft) -> bool:
        runner, strict = self.tested.runner, self.tested.settings.strict
        execution = execute(runner, draft, self.calls)
        if not was_run(execution) or bool(execution.failure) == (self.symptom.kind is FindingKind.VALUE):
            return False
        if self.guide is _Guide.JUDGE:
            fails = outcome_of(runner, draft, execution, strict=strict).symptom == self.symptom
        else:
            fails = _guide_for(draft, execution, only_far=self.guide is _Guide.FAR_OFF) is self.guide
            fails = fails and draft.passes_onnx_checks
        return fails and not self.tested.is_cpus(draft, execution, self.symptom)


def _guide_for(draft: Draft, execution: Execution, *, only_far: bool = False) -> _Guide:
    outputs = execution.outputs_at(0)
    if is_far_off(draft, outputs):
        return _Guide.FAR_OFF
    unclear = outputs is None or only_far or passes_screen(draft, outputs)
    return _Guide.JUDGE if unclear or not fails_first_trials(draft, outputs) else _Guide.FIRST_TRIALS


@dataclass
class FollowUp:
    """For one batch on one target."""

    tested: Tested
    steering: Steering
    named: Sequence[str]
    confirmed: list[Confirmed] = field(default_factory=list)

    def root(self, draft: Draft, execution: Execution, symptom: Symptom) -> str | None:
        """None if the failure does not happen again in a fresh process."""
        if known := self._root_at_sight(draft, symptom):
            self.steering.learn(draft, symptom, [], known)
            return known
        trial = self._trial(draft, execution, symptom)
        if symptom.error and (earlier := self._wrong_earlier(draft, trial)):
            draft, trial = earlier, replace(trial, symptom=WRONG, guide=_Guide.FAR_OFF)
        root = self._shrunk_root(draft, trial)
        judged = replace(trial, guide=_Guide.JUDGE)
        if root is None and trial != judged and judged(draft):  # the quick guide may have gone astray
            return self._shrunk_root(draft, judged)
        return root

    def _root_at_sight(self, draft: Draft, symptom: Symptom) -> str | None:
        if symptom.severity in _LESSER:  # their shrinking is slow, and tells little
            return self.steering.root_like(draft, symptom)
        if not symptom.error:
            return None
        if self.tested.runner.packs:  # a known error is shrunk again, to learn which graphs spoil a pack
            return self.steering.root_like(draft, symptom)
        return self.steering.found(suspected_root(draft, symptom))

    def _trial(self, draft: Draft, execution: Execution, symptom: Symptom) -> _Trial:
        guide = _guide_for(draft, execution)
        if guide is _Guide.FAR_OFF and symptom != WRONG:  # it could end at a fault of another severity
            guide = _Guide.JUDGE
        trial = _Trial(self.tested, execution.calls._replace(retry=False), symptom, guide)
        target = self.tested.runner.target
        if trial.calls.default and target.runtime.needs_padding:
            # Such a provider may decline the graph as it shrinks, unless it runs isolated and padded.
            isolated = replace(trial, calls=Calls(target.isolated_session, retry=False))
            return isolated if isolated(draft) else trial
        return trial

    def _wrong_earlier(self, draft: Draft, trial: _Trial) -> Draft | None:
        """An error often only follows from a wrong shape, and each reader of that has words of its own."""
        shrinker = Shrinker(draft, replace(trial, symptom=WRONG, guide=_Guide.FAR_OFF))
        found = shrinker.offer(shrink.valid(earlier_outputs(draft)))
        return shrinker.best if found and replace(trial, symptom=WRONG)(shrinker.best) else None

    def _shrunk_root(self, draft: Draft, trial: _Trial) -> str | None:
        shrinker, stages = shrink.draft_shrinker(draft, trial), list[Shrunk]()
        symptom, hangs = trial.symptom, trial.symptom.kind is FindingKind.TIMEOUT
        for stage in shrink.stages(self.named, deadly=symptom.kind in DEADLY):
            before = shrinker.best
            shrink.shrink(shrinker, stage.passes, _ATTEMPTS_AT_A_HANG if hangs else stage.attempts)
            if stages and shrinker.best is not before and not hangs:
                shrink.shrink(shrinker, *shrink.FEWER_NODES)
            stages.append(Shrunk.of(shrinker.best, symptom))
            suspected = suspected_root(shrinker.best, symptom)
            if root := self.steering.root(stages[-1]) or (len(stages) > 1 and self.steering.found(suspected)):
                break
        else:
            confirmed = confirm(self.tested.runner, shrinker.best, symptom, self.tested.settings)
            if confirmed is None:
                return None
            self.confirmed.append(confirmed)
            root = self.steering.learned.found[suspected] = confirmed.root
        self.steering.learn(draft, symptom, stages, root)
        return root
