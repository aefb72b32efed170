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
from ovcheck.fuzzing.traits import root_of
from ovcheck.results.kinds import DEADLY, FindingKind, Severity
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner

# At each stage of shrinking. A hang costs two timeouts.
_ATTEMPTS, _ATTEMPTS_AT_A_HANG = 80, 3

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
        known = self.steering.found(root_of(draft, symptom)) if symptom.error else None
        # A known error is shrunk again only to learn which graphs would spoil a pack.
        if known and (not self.runner.packs or self.steering.has_match(draft, known)):
            self.steering.learn(draft, symptom, [], known)
            return known
        calls, isolated = execution.calls, Calls(self.runner.target.isolated_session)
        far = symptom.severity is Severity.SERIOUS and is_far_off(draft, execution.outputs_at(0))
        # Such a provider may decline the graph as it shrinks, unless it runs isolated and padded.
        if (
            calls.default
            and self.runner.target.runtime.needs_padding
            and self._fails(isolated, symptom, far, draft)
        ):
            calls = isolated
        quick = self._shrunk_root(draft, symptom, partial(self._fails, calls, symptom, far))
        # Rounding alone can leave a smaller graph far off, and then only the judge can guide.
        return quick or (
            self._shrunk_root(draft, symptom, partial(self._fails, calls, symptom, False)) if far else None
        )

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

    def _shrunk_root(self, draft: Draft, symptom: Symptom, fails: Callable[[Draft], bool]) -> str | None:
        shrinker, stages = Shrinker(draft, shrink.tried_once(fails)), list[Shrunk]()
        attempts = _ATTEMPTS_AT_A_HANG if symptom.kind is FindingKind.TIMEOUT else _ATTEMPTS
        root = None
        # An error is known by its words, and keeps the operators that those name.
        for passes in shrink.stages(draft.ops if symptom.error else self.named):
            before = shrinker.best
            shrink.shrink(shrinker, passes, attempts)
            if stages and shrinker.best is not before:
                shrink.shrink(shrinker, shrink.FEWER_NODES, attempts)
            stages.append(Shrunk.of(shrinker.best, symptom))
            root = self.steering.root(stages[-1])
            if root or (len(stages) > 1 and (root := self.steering.found(root_of(shrinker.best, symptom)))):
                break
        if root := root or self._confirmed_root(shrinker, symptom, attempts):
            self.steering.learn(draft, symptom, stages, root)
        return root

    def _confirmed_root(self, shrinker: Shrinker[Draft], symptom: Symptom, attempts: int) -> str | None:
        root = root_of(shrinker.best, symptom)
        if symptom.kind not in DEADLY:
            shrink.shrink(shrinker, [shrink.smaller_shapes], attempts // 4)
            shrink.shrink(shrinker, [shrink.plainer_values], attempts // 8)
        confirmed = confirm(self.runner, shrink.renamed(shrinker.best), symptom, root, self.settings)
        if confirmed is None:
            return None
        self.confirmed.append(confirmed)
        self.steering.learned.found[root] = confirmed.root
        return confirmed.root
