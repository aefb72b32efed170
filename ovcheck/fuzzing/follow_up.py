"""Shrinks a failing graph until it is a known fault, or a confirmed new one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ovcheck.engine.execute import Execution
from ovcheck.engine.findings.shrink import Shrinker
from ovcheck.engine.settings import Settings
from ovcheck.fuzzing import shrink
from ovcheck.fuzzing.confirm import Confirmed, confirm
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.steering import Shrunk, Steering
from ovcheck.fuzzing.symptom import Symptom, execute, is_far_off, outcome_of, was_run
from ovcheck.fuzzing.traits import suspected_root
from ovcheck.results.kinds import DEADLY, FindingKind, Severity
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner

_ATTEMPTS_AT_A_HANG = 3  # at each stage of shrinking, as each may cost a timeout
_LESSER = (Severity.ACCURACY, Severity.CONVENTION)
_WRONG = Symptom(FindingKind.VALUE, Severity.SERIOUS)

# How the CPU provider fails on a graph, so that a provider which leaves nodes to it is not blamed for that.
Fallback = Callable[[Draft], Symptom | None]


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
        own = self.fallback(draft)
        return own is not None and (own.severity not in _LESSER or symptom.severity in _LESSER)


@dataclass(frozen=True)
class _Trial:
    """Tells whether a graph still has a symptom."""

    tested: Tested
    calls: Calls
    symptom: Symptom
    rough: bool  # a result that is far off counts, without the judge

    def __call__(self, draft: Draft) -> bool:
        runner, strict = self.tested.runner, self.tested.settings.strict
        execution = execute(runner, draft, self.calls)
        if not was_run(execution) or bool(execution.failure) == (self.symptom.kind is FindingKind.VALUE):
            return False
        if self.rough:
            fails = is_far_off(draft, execution.outputs_at(0)) and draft.passes_onnx_checks
        else:
            fails = outcome_of(runner, draft, execution, strict=strict).symptom == self.symptom
        return fails and not self.tested.is_cpus(draft, execution, self.symptom)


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
            draft, trial = earlier, replace(trial, symptom=_WRONG, rough=True)
        root = self._shrunk_root(draft, trial)
        if root is None and trial.rough:  # rounding alone can leave a smaller graph far off
            return self._shrunk_root(draft, replace(trial, rough=False))
        return root

    def _root_at_sight(self, draft: Draft, symptom: Symptom) -> str | None:
        if symptom.severity in _LESSER:  # only the judge can guide their shrinking, and it is slow
            return self.steering.root_like(draft, symptom)
        if not symptom.error:
            return None
        if self.tested.runner.packs:  # a known error is shrunk again, to learn which graphs spoil a pack
            return self.steering.root_like(draft, symptom)
        return self.steering.found(suspected_root(draft, symptom))

    def _trial(self, draft: Draft, execution: Execution, symptom: Symptom) -> _Trial:
        rough = symptom.severity is Severity.SERIOUS and is_far_off(draft, execution.outputs_at(0))
        trial = _Trial(self.tested, execution.calls._replace(retry=False), symptom, rough)
        target = self.tested.runner.target
        if trial.calls.default and target.runtime.needs_padding:
            # Such a provider may decline the graph as it shrinks, unless it runs isolated and padded.
            isolated = replace(trial, calls=Calls(target.isolated_session, retry=False))
            return isolated if isolated(draft) else trial
        return trial

    def _wrong_earlier(self, draft: Draft, trial: _Trial) -> Draft | None:
        """An error often only follows from a wrong shape, and each reader of that has words of its own."""
        shrinker = Shrinker(draft, replace(trial, symptom=_WRONG, rough=True))
        found = shrinker.offer(shrink.valid(shrink.earlier_outputs(draft)))
        return shrinker.best if found and replace(trial, symptom=_WRONG)(shrinker.best) else None

    def _shrunk_root(self, draft: Draft, trial: _Trial) -> str | None:
        shrinker, stages = Shrinker(draft, shrink.tried_once(trial)), list[Shrunk]()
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
            confirmed = confirm(
                self.tested.runner, shrink.renamed(shrinker.best), symptom, self.tested.settings
            )
            if confirmed is None:
                return None
            self.confirmed.append(confirmed)
            root = self.steering.learned.found[suspected] = confirmed.root
        self.steering.learn(draft, symptom, stages, root)
        return root
