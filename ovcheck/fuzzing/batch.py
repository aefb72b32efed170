"""Makes one batch of graphs, checks it on every target, and follows up each failure."""

import contextlib
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from ovcheck.errors import InputError, MeasurementError, own_failure
from ovcheck.fuzzing.confirm import Confirmed
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.follow_up import FollowUp, Tested
from ovcheck.fuzzing.graphs.generate import generate, opsets_with
from ovcheck.fuzzing.sessions import Ran, run_graphs
from ovcheck.fuzzing.steering import History, Steering
from ovcheck.fuzzing.symptom import outcome_of, passes_screen, suspicion, was_run
from ovcheck.results.kinds import FindingKind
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
    PASSED = auto()
    FAILED = auto()
    UNJUDGED = auto()
    UNCONFIRMED = auto()
    LEFT_TO_CPU = auto()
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
    is_last: bool = False  # a provider or the host has stopped working


def check_batch(batch: Batch, targets: Sequence[Tested]) -> BatchResult:
    """A failure of ovcheck itself costs the graph that it happens on, or at most this batch."""
    result = BatchResult(len(batch.numbers), targets=[TargetResult() for _ in targets])
    judged = set[Draft]()
    with _own_failures(result, f" on graphs {batch.numbers[0]} to {batch.numbers[-1]}", targets):
        opset = batch.opset
        drafts = {generate(batch.seed, number, opset, batch.named): number for number in batch.numbers}
        for tested, history, own in zip(targets, batch.histories, result.targets, strict=True):
            steering = Steering(history)
            follow_up = FollowUp(tested, steering, batch.named, own.confirmed)
            wanted = [draft for draft, number in drafts.items() if not steering.avoids(draft, number)]
            own.learned, own.counts[Count.AVOIDED] = steering.learned, len(drafts) - len(wanted)
            for ran in run_graphs(
                tested.runner, wanted, optimized=batch.optimized, strict=tested.settings.strict
            ):
                with _own_failures(result, f" on graph {drafts[ran.draft]}", targets):
                    if was_run(ran.execution) and _count(ran, drafts[ran.draft], follow_up, own):
                        judged.add(ran.draft)
    result.judged = len(judged)
    result.operators.update(*(draft.ops for draft in judged))
    result.pairs.update(*(draft.pairs for draft in judged))
    return result


@contextlib.contextmanager
def _own_failures(result: BatchResult, where: str, targets: Sequence[Tested]) -> Iterator[None]:
    try:
        yield
    except (Stopped, InputError):
        raise
    except Exception as error:
        for tested in targets:
            tested.runner.discard()  # it may be in the middle of a reply
        result.errors.append(own_failure(where, error))
        if isinstance(error, MeasurementError):
            result.is_last = True


def _count(ran: Ran, number: int, follow_up: FollowUp, result: TargetResult) -> bool:
    """Counts a graph that the provider ran, and says whether it was judged."""
    counted = _conclusion(ran, number, follow_up, result.repeats)
    result.counts.update([Count.RAN, counted])
    if ran.rewritten is not None:
        result.counts[Count.REWRITTEN if ran.rewritten else Count.NOT_REWRITTEN] += 1
    if counted in (Count.PASSED, Count.FAILED, Count.AVOIDED):
        follow_up.steering.count(ran.draft, passed=counted is Count.PASSED)
    return counted in (Count.PASSED, Count.FAILED)


def _conclusion(ran: Ran, number: int, follow_up: FollowUp, repeats: Counter[str]) -> Count:
    draft, execution, tested = ran.draft, ran.execution, follow_up.tested
    if ran.passed or passes_screen(draft, execution.outputs_at(0)):
        return Count.PASSED
    kind = execution.failure.kind if execution.failure else FindingKind.VALUE
    if kind is not FindingKind.ERROR and follow_up.steering.explains(draft, number, kind):
        return Count.AVOIDED
    outcome = suspicion(tested.runner, draft, execution, strict=tested.settings.strict)
    if outcome.symptom:
        if tested.is_cpus(draft, execution, outcome.symptom):
            return Count.LEFT_TO_CPU
        if root := follow_up.root(draft, execution, outcome.symptom):
            repeats[root] += 1
            return Count.FAILED
        outcome = outcome_of(tested.runner, draft, execution, strict=tested.settings.strict)
    return Count.UNCONFIRMED if outcome.symptom else Count.PASSED if outcome.judged else Count.UNJUDGED
