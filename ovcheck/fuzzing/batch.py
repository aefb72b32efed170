"""Makes one batch of graphs, checks it on every target, and follows up each failure."""

import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from ovcheck.engine.execute import Execution
from ovcheck.engine.findings.shrink import Shrinker
from ovcheck.engine.settings import Settings
from ovcheck.errors import InputError, MeasurementError, own_failure
from ovcheck.fuzzing import shrink
from ovcheck.fuzzing.confirm import Confirmed, confirm
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.graphs.generate import generate, opsets_with
from ovcheck.fuzzing.sessions import Sessions, run_graphs
from ovcheck.fuzzing.steering import History, Shrunk, Steering
from ovcheck.fuzzing.symptom import Symptom, execute, outcome_of, passes_screen, screening_calls, was_run
from ovcheck.results.kinds import DEADLY, FindingKind
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.process import Stopped

BATCH_GRAPHS = 64
# At each stage of shrinking. A crash costs two processes, and a hang two timeouts.
_ATTEMPTS = {FindingKind.CRASH: 16, FindingKind.TIMEOUT: 4}
_USUAL_ATTEMPTS = 80


class Batch(NamedTuple):
    seed: int
    numbers: range  # of its graphs
    named: tuple[str, ...]
    histories: Sequence[History]  # of each target

    @property
    def opset(self) -> int:
        """Only graphs of one opset can share a session."""
        return random.Random(f"{self.seed} opset {self.numbers.start}").choice(opsets_with(self.named))


class Count(Enum):
    RAN = auto()
    JUDGED = auto()
    FAILED = auto()
    AVOIDED = auto()
    REWRITTEN = auto()


@dataclass
class TargetResult:
    counts: Counter[Count] = field(default_factory=Counter)
    repeats: Counter[str] = field(default_factory=Counter)  # the graphs that shrank to each root
    confirmed: list[Confirmed] = field(default_factory=list)
    learned: History = field(default_factory=History)


@dataclass
class BatchResult:
    graphs: int = 0
    judged: int = 0
    operators: set[str] = field(default_factory=set)
    pairs: set[tuple[str, str]] = field(default_factory=set)
    targets: list[TargetResult] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


# Whether the CPU provider gets a graph wrong, so that a provider which leaves nodes to it is not blamed.
FallbackFails = Callable[[Draft], bool]


def check_batch(
    batch: Batch,
    runners: Sequence[Runner],
    fallbacks: Mapping[Runner, FallbackFails],
    settings: Settings,
) -> BatchResult:
    opset = batch.opset
    drafts = {generate(batch.seed, number, opset, batch.named): number for number in batch.numbers}
    result, judged = BatchResult(len(drafts)), set[Draft]()
    for runner, history in zip(runners, batch.histories, strict=True):
        check = _TargetCheck(runner, fallbacks.get(runner), Steering(history), settings, batch.named)
        wanted = [draft for draft, number in drafts.items() if not check.steering.avoids(draft, number)]
        check.result.counts[Count.AVOIDED] = len(drafts) - len(wanted)
        for sessions in run_graphs(runner, wanted):
            try:
                judged.update([sessions.draft] * check.conclude(sessions, drafts[sessions.draft]))
            except (Stopped, InputError, MeasurementError):
                raise
            except Exception as error:
                runner.discard()  # it may be in the middle of a reply
                result.errors.append(
                    own_failure(f" on graph {drafts[sessions.draft]} of seed {batch.seed}", error)
                )
        check.result.learned = check.steering.learned
        result.targets.append(check.result)
    result.judged = len(judged)
    result.operators.update(*(draft.ops for draft in judged))
    result.pairs.update(*(draft.pairs for draft in judged))
    return result


@dataclass
class _TargetCheck:
    runner: Runner
    fallback_fails: FallbackFails | None
    steering: Steering
    settings: Settings
    named: Sequence[str]
    result: TargetResult = field(default_factory=TargetResult)

    def conclude(self, sessions: Sessions, number: int) -> bool:
        """Counts the graph, and says whether it was judged."""
        draft, counts = sessions.draft, self.result.counts
        executions = list(filter(was_run, sessions.executions))
        counts[Count.RAN] += bool(executions)
        counts[Count.REWRITTEN] += bool(executions) and sessions.rewritten
        judged = bool(executions)
        for execution in reversed(executions):  # the isolated session first, as it shows who is at fault
            if passes_screen(draft, execution.outputs_at(0)):
                continue
            kind = execution.failure.kind if execution.failure else FindingKind.VALUE
            if self.steering.explains(draft, number, kind):
                counts[Count.AVOIDED] += 1
                self.steering.count(draft, passed=False)
                return False
            outcome = outcome_of(self.runner, draft, execution, strict=self.settings.strict)
            if outcome.symptom:
                judged = self._follow_up(draft, execution, outcome.symptom)
                counts.update([Count.JUDGED, Count.FAILED] * judged)
                self.steering.count(draft, passed=False)
                return judged
            judged &= outcome.judged
        if judged:
            counts[Count.JUDGED] += 1
            self.steering.count(draft, passed=True)
        return judged

    def _fails(self, calls: Calls, symptom: Symptom, draft: Draft) -> bool:
        execution = execute(self.runner, draft, calls)
        if outcome_of(self.runner, draft, execution, strict=self.settings.strict).symptom != symptom:
            return False
        shared = calls.default or execution.attempt.mixed
        return not (shared and self.fallback_fails and self.fallback_fails(draft))

    def _follow_up(self, draft: Draft, execution: Execution, symptom: Symptom) -> bool:
        """Shrinks it until it is a known fault or a confirmed new one. False if it is neither."""
        target = self.runner.target
        isolated = Calls(target.isolated_session)
        # A provider may decline the graph as it shrinks, unless it runs isolated and padded.
        kinds = [isolated, execution.calls] if target.runtime.needs_padding else [screening_calls(target)]
        if (calls := next((item for item in kinds if self._fails(item, symptom, draft)), None)) is None:
            return False
        shrinker, stages = Shrinker(draft, partial(self._fails, calls, symptom)), list[Shrunk]()
        attempts = _ATTEMPTS.get(symptom.kind, _USUAL_ATTEMPTS)
        root = None
        for passes in shrink.stages(self.named):
            before = shrinker.best
            shrink.shrink(shrinker, passes, attempts)
            if stages and shrinker.best is not before:
                shrink.shrink(shrinker, shrink.FEWER_NODES, attempts)
            stages.append(Shrunk.of(shrinker.best, symptom))
            if root := self.steering.root(stages[-1]):
                break
        if not (root := root or self._confirm(shrinker, symptom, attempts)):
            return False
        self.steering.learn(draft, stages, root)
        self.result.repeats[root] += 1
        return True

    def _confirm(self, shrinker: Shrinker[Draft], symptom: Symptom, attempts: int) -> str | None:
        if symptom.kind not in DEADLY:
            shrink.shrink(shrinker, [shrink.smaller_shapes], attempts // 2)
            shrink.shrink(shrinker, [shrink.plainer_values], attempts // 4)
        if confirmed := confirm(self.runner, shrink.renamed(shrinker.best), symptom, self.settings):
            self.result.confirmed.append(confirmed)
        return confirmed.root if confirmed else None
