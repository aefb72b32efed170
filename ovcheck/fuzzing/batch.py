"""Makes one batch of graphs, checks it on one target, and follows up each failure."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from ovcheck.errors import InputError, MeasurementError, own_failure
from ovcheck.fuzzing.confirm import Confirmed
from ovcheck.fuzzing.follow_up import FollowUp, Tested
from ovcheck.fuzzing.quick_look import is_plainly_right
from ovcheck.fuzzing.sessions import Ran, run_graphs
from ovcheck.fuzzing.source import BATCH_GRAPHS, GraphSource
from ovcheck.fuzzing.steering import History, Steering
from ovcheck.fuzzing.symptom import outcome_of, suspected_outcome, was_run
from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.process import Stopped

# One batch in this many has the optimizer on for every provider. That is enough, because the optimizer's
# own faults show on the CPU provider, where it is always on.
_OPTIMIZED_EVERY = 3


class Batch(NamedTuple):
    target: int  # its position among the working targets
    numbers: range  # of its graphs
    history: History  # of that target

    @property
    def optimized(self) -> bool:
        """Whether providers other than the CPU's get these graphs from the optimizer."""
        return self.numbers.start // BATCH_GRAPHS % _OPTIMIZED_EVERY == 1


class Count(Enum):
    """What is counted of the graphs on one target. A shard's report stores these names."""

    TRIED = auto()
    RAN = auto()
    PASSED = auto()
    FAILED = auto()
    UNJUDGED = auto()
    UNCONFIRMED = auto()  # it failed, but not again in a fresh process
    LEFT_TO_CPU = auto()  # it failed, and the CPU provider may be why
    AVOIDED = auto()  # steering passed it over
    REWRITTEN = auto()  # the optimizer changed it; only a few graphs are checked for that
    NOT_REWRITTEN = auto()


@dataclass
class BatchResult:
    """What came of one batch on one target, or of all its batches."""

    counts: Counter[Count] = field(default_factory=Counter)
    # By the number of a batch's first graph, one bit for each of its graphs that was judged.
    judged: dict[int, int] = field(default_factory=dict)
    operators: set[str] = field(default_factory=set)
    pairs: set[tuple[str, str]] = field(default_factory=set)
    repeats: Counter[str] = field(default_factory=Counter)  # the graphs that shrank to each root
    confirmed: list[Confirmed] = field(default_factory=list)
    learned: History = field(default_factory=History)
    errors: list[str] = field(default_factory=list)
    is_last: bool = False  # a provider or the host has stopped working

    @property
    def graphs(self) -> int:
        return self.counts[Count.TRIED]


def check_batch(batch: Batch, source: GraphSource, tested: Tested) -> BatchResult:
    """Makes the batch's graphs, and checks them on the target.

    A failure of ovcheck itself costs the graph that it happens on, or at most this batch.
    """
    first = batch.numbers.start
    steering = Steering(batch.history)
    result = BatchResult(Counter({Count.TRIED: len(batch.numbers)}), {first: 0}, learned=steering.learned)
    follow_up = FollowUp(tested, steering, source.named, source.excluded, result.confirmed)
    with _reporting_our_failure(result, f" on graphs {first} to {batch.numbers[-1]}", tested):
        steered = {number: batch.history.passes.steered_graph(source, number) for number in batch.numbers}
        numbers = {draft or source.graph(number): number for number, draft in steered.items()}
        wanted = [
            draft
            for draft, number in numbers.items()
            if source.is_window(number) or not steering.avoids(draft, number)
        ]
        result.counts[Count.AVOIDED] = len(numbers) - len(wanted)
        for ran in run_graphs(
            tested.runner, wanted, optimized=batch.optimized, strict=tested.settings.strict
        ):
            number = numbers[ran.draft]
            steering.learned.passes.note(ran.passes, None if steered[number] else number)
            with _reporting_our_failure(result, f" on graph {number}", tested):
                if was_run(ran.execution) and _count_graph(ran, number, follow_up, result):
                    result.judged[first] |= 1 << (number - first)
                    result.operators.update(ran.draft.ops)
                    result.pairs.update(ran.draft.pairs)
    return result


@contextlib.contextmanager
def _reporting_our_failure(result: BatchResult, where: str, tested: Tested) -> Iterator[None]:
    """Turns a failure of ovcheck itself into an error in the result, so that the run can go on."""
    try:
        yield
    except (Stopped, InputError):
        raise
    except Exception as error:
        tested.runner.discard()  # it may be in the middle of a reply
        if tested.fallback:
            tested.runner.cpu_runner().discard()
        result.errors.append(own_failure(where, error))
        if isinstance(error, MeasurementError):
            result.is_last = True


def _count_graph(ran: Ran, number: int, follow_up: FollowUp, result: BatchResult) -> bool:
    """Counts a graph that the provider ran, and says whether it was judged."""
    counted = _follow_up_and_classify(ran, number, follow_up, result.repeats)
    result.counts.update([Count.RAN, counted])
    if ran.rewritten is not None:
        result.counts[Count.REWRITTEN if ran.rewritten else Count.NOT_REWRITTEN] += 1
    if counted in (Count.PASSED, Count.FAILED, Count.AVOIDED):
        follow_up.steering.count(ran.draft, passed=counted is Count.PASSED)
    return counted in (Count.PASSED, Count.FAILED)


def _follow_up_and_classify(ran: Ran, number: int, follow_up: FollowUp, repeats: Counter[str]) -> Count:
    """What a graph counts as. A failure is shrunk on the way, and its root is counted in `repeats`."""
    draft = ran.draft
    execution = ran.execution
    tested = follow_up.tested
    if ran.passed or is_plainly_right(draft, execution.outputs_at(0)):
        return Count.PASSED
    kind = execution.failure.kind if execution.failure else FindingKind.VALUE
    if kind is not FindingKind.ERROR and follow_up.steering.explains(draft, number, kind):
        return Count.AVOIDED
    outcome = suspected_outcome(tested.runner, draft, execution, strict=tested.settings.strict)
    if outcome.symptom:
        if tested.cpu_is_to_blame(draft, execution, outcome.symptom):
            return Count.LEFT_TO_CPU
        if root := follow_up.root(draft, execution, outcome.symptom):
            repeats[root] += 1
            return Count.FAILED
        outcome = outcome_of(tested.runner, draft, execution, strict=tested.settings.strict)
        if outcome.symptom:
            return Count.UNCONFIRMED
    return Count.PASSED if outcome.judged else Count.UNJUDGED
