"""Shrinks a failing graph until it is a known fault, or a confirmed new one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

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
_LESSER = (Severity.ACCURACY, Severity.CONVENTION)  # only the judge can guide their shrinking, slowly
_WRONG = Symptom(FindingKind.VALUE, Severity.SERIOUS)

# Whether the CPU provider gets a graph wrong, so that a provider which leaves nodes to it is not blamed.
FallbackFails = Callable[[Draft], bool]


@dataclass
class FollowUp:
    """For one batch on one target."""

    runner: Runner
    fallback_fails: FallbackFails | None
    steering: Steering
    settings: Settings
    named: Sequence[str]
    confirmed: list[Confirmed] = field(default_factory=list)

    def root(self, draft: Draft, execution: Execution, symptom: Symptom) -> str | None:
        """None if the failure is not this provider's, or does not happen again."""
        if self._is_shared(draft, execution):
            return None
        known = self.steering.found(suspected_root(draft, symptom)) if symptom.error else None
        # A known error is shrunk again only to learn which graphs would spoil a pack.
        if known and (not self.runner.packs or self.steering.root_like(draft, symptom)):
            self.steering.learn(draft, symptom, [], known)
            return known
        if symptom.severity in _LESSER and (alike := self.steering.root_like(draft, symptom)):
            self.steering.learn(draft, symptom, [], alike)
            return alike
        calls = execution.calls._replace(retry=False)
        far = symptom.severity is Severity.SERIOUS and is_far_off(draft, execution.outputs_at(0))
        isolated = Calls(self.runner.target.isolated_session, retry=False)
        # Such a provider may decline the graph as it shrinks, unless it runs isolated and padded.
        padded = calls.default and self.runner.target.runtime.needs_padding
        calls = isolated if padded and self._fails(isolated, symptom, far, draft) else calls
        if symptom.error and not known and (earlier := self._wrong_earlier(draft, calls)):
            return self._shrunk_root(earlier, _WRONG, partial(self._fails, calls, _WRONG, True))
        root = self._shrunk_root(draft, symptom, partial(self._fails, calls, symptom, far))
        # Rounding alone can leave a smaller graph far off, and then only the judge can guide.
        if far and not root:
            return self._shrunk_root(draft, symptom, partial(self._fails, calls, symptom, False))
        return root

    def _is_shared(self, draft: Draft, execution: Execution) -> bool:
        mixed = execution.calls.default or execution.attempt.mixed
        return bool(mixed and self.fallback_fails and self.fallback_fails(draft))

    def _fails(self, calls: Calls, symptom: Symptom, far: bool, draft: Draft) -> bool:
        execution = execute(self.runner, draft, calls)
        if far:
            fails = (
                was_run(execution) and is_far_off(draft, execution.outputs_at(0)) and draft.passes_onnx_checks
            )
        elif bool(execution.failure) == (symptom.kind is FindingKind.VALUE):
            return False
        else:
            fails = outcome_of(self.runner, draft, execution, strict=self.settings.strict).symptom == symptom
        return fails and not self._is_shared(draft, execution)

    def _wrong_earlier(self, draft: Draft, calls: Calls) -> Draft | None:
        """An error often only follows from a wrong shape, and each reader of that has words of its own."""
        shrinker = Shrinker(draft, partial(self._fails, calls, _WRONG, True))
        earlier = shrinker.offer(shrink.valid(shrink.earlier_outputs(draft)))
        return shrinker.best if earlier and self._fails(calls, _WRONG, False, shrinker.best) else None

    def _shrunk_root(self, draft: Draft, symptom: Symptom, fails: Callable[[Draft], bool]) -> str | None:
        shrinker, stages = Shrinker(draft, shrink.tried_once(fails)), list[Shrunk]()
        hangs = symptom.kind is FindingKind.TIMEOUT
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
            if (
                confirmed := confirm(self.runner, shrink.renamed(shrinker.best), symptom, self.settings)
            ) is None:
                return None
            self.confirmed.append(confirmed)
            root = self.steering.learned.found[suspected] = confirmed.root
        self.steering.learn(draft, symptom, stages, root)
        return root
