"""Makes one batch of graphs, checks it on every target, and follows up each failure."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from ovcheck.engine.settings import Settings
from ovcheck.errors import MeasurementError, own_failure
from ovcheck.fuzzing.confirm import Confirmed
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.follow_up import FallbackFails, FollowUp
from ovcheck.fuzzing.graphs.generate import generate, opsets_with
from ovcheck.fuzzing.sessions import Ran, run_graphs
from ovcheck.fuzzing.steering import History, Steering
from ovcheck.fuzzing.symptom import PASSED, outcome_of, passes_screen, was_run
from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.process import Stopped

BATCH_GRAPHS = 64


class Batch(NamedTuple):
    seed: int
    numbers: range  # of its graphs
    named: tuple[str, ...]
    histories: Sequence[History]  # of each target

    @property
    def opset(self) -> int:
        """Only graphs of one opset can share a session."""
        return random.Random(f"{self.seed} opset {self.numbers.start}").choice(opsets_with(self.named))

    @property
    def optimized(self) -> bool:
        """The optimizer's own faults show on the CPU provider, so the others mostly run without it."""
        return self.numbers.start // BATCH_GRAPHS % 3 == 1


class Count(Enum):
    RAN = auto()
    JUDGED = auto()
    FAILED = auto()
    AVOIDED = auto()
    REWRITTEN = auto()
    NOT_REWRITTEN = auto()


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


def check_batch(
    batch: Batch, runners: Sequence[Runner], fallbacks: Mapping[Runner, FallbackFails], settings: Settings
) -> BatchResult:
    opset = batch.opset
    drafts = {generate(batch.seed, number, opset, batch.named): number for number in batch.numbers}
    result, judged = BatchResult(len(drafts)), set[Draft]()
    for runner, history in zip(runners, batch.histories, strict=True):
        steering = Steering(history)
        follow_up = FollowUp(runner, fallbacks.get(runner), steering, settings, batch.named)
        own = TargetResult(confirmed=follow_up.confirmed, learned=steering.learned)
        wanted = [draft for draft, number in drafts.items() if not steering.avoids(draft, number)]
        own.counts[Count.AVOIDED] = len(drafts) - len(wanted)
        for ran in run_graphs(runner, wanted, optimized=batch.optimized, strict=settings.strict):
            number = drafts[ran.draft]
            try:
                counts = _conclude(ran, number, follow_up, own.repeats)
            except (Stopped, MeasurementError):
                raise
            except Exception as error:
                runner.discard()  # it may be in the middle of a reply
                result.errors.append(own_failure(f" on graph {number} of seed {batch.seed}", error))
                continue
            own.counts.update(counts)
            judged.update([ran.draft] * (Count.JUDGED in counts))
            if Count.RAN in counts and ran.rewritten is not None:
                own.counts[Count.REWRITTEN if ran.rewritten else Count.NOT_REWRITTEN] += 1
        result.targets.append(own)
    result.judged = len(judged)
    result.operators.update(*(draft.ops for draft in judged))
    result.pairs.update(*(draft.pairs for draft in judged))
    return result


def _conclude(ran: Ran, number: int, follow_up: FollowUp, repeats: Counter[str]) -> list[Count]:
    """How the graph is to be counted."""
    draft, execution, steering = ran.draft, ran.execution, follow_up.steering
    if not was_run(execution):
        return []
    outcome = PASSED
    if not ran.passed and not passes_screen(draft, execution.outputs_at(0)):
        kind = execution.failure.kind if execution.failure else FindingKind.VALUE
        if kind is not FindingKind.ERROR and steering.explains(draft, number, kind):
            steering.count(draft, passed=False)
            return [Count.RAN, Count.AVOIDED]
        outcome = outcome_of(follow_up.runner, draft, execution, strict=follow_up.settings.strict)
    root = outcome.symptom and follow_up.root(draft, execution, outcome.symptom)
    if not outcome.judged or (outcome.symptom and not root):
        return [Count.RAN]
    steering.count(draft, passed=not root)
    repeats.update([root] if root else [])
    return [Count.RAN, Count.JUDGED, *[Count.FAILED] * bool(root)]
