"""Names a finding's cause, but only when its simulation reproduces the samples and holds on fresh points."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ovcheck import reference
from ovcheck.engine.counts import FindingKey
from ovcheck.engine.expected import ExpectedBlock, adjusted
from ovcheck.engine.findings.causes import CAUSES
from ovcheck.engine.findings.fresh_points import fresh_points
from ovcheck.engine.findings.rerun import Rerun
from ovcheck.engine.findings.samples import Sample
from ovcheck.engine.findings.simulation import Cause, CauseInput, Observed, Run
from ovcheck.engine.findings.stray_memory import memory_cause
from ovcheck.engine.mismatches import ELEMENT_KINDS
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, judge
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.slices import Index, each_element, in_slices, part
from ovcheck.numerics.stacks import take_points
from ovcheck.operators.operator import NoReference
from ovcheck.plan.points import Block
from ovcheck.reference.node import NotBatchable

# What a fresh element adds to a cause's score.
_REPRODUCED = 1
_MISSED = -1  # only the simulation is wrong there, or only the provider, or each in its own way
# The simulation is wrong beyond any accident of rounding, and the provider is wrong in a different way.
# A provider's other flaws can spoil a few predictions of a true cause, so this weighs more but is not fatal.
_CLEARLY_MISSED = -3
_DISPROVED = -np.inf  # the simulation is wrong beyond any accident of rounding, and the provider is right

# A float guess is like the provider's output within the budget plus this share of the provider's error.
# A simulation does not round as the kernel does, so it needs some room, and more would let rivals fit too.
_UNEXPLAINED_SHARE = 1 / 64
# That room never exceeds this share of the error. Otherwise the right result would match a small error.
_MOST_UNEXPLAINED_SHARE = 1 / 2


def find_cause(rerun: Rerun, samples: Sequence[Sample], suspected: Collection[str]) -> str | None:
    """The name of the cause that holds, if one does. `suspected` are those of the run's other findings."""
    key = rerun.key
    example = samples[0].example if samples else None
    if key.kind not in ELEMENT_KINDS or example is None or any(sample.got is None for sample in samples):
        return None
    kind = ELEMENT_KINDS[key.kind]
    block = example.expected.block
    truth = example.expected.truths[key.output]
    only_numbers = dtypes.TYPES.keys() >= {truth.dtype, *(rows.dtype for rows in block.stacks.values())}
    if truth.outline or not only_numbers:  # every cause is a flaw in arithmetic on tensors
        return None
    seen = CauseInput(block.subject, block.stacks, key.output, truth, example.got[key.output])
    failing = Observed(seen, example.verdicts[key.output] == kind)
    run = partial(_outputs_by_point, rerun, seen)
    fresh = cache(lambda: _with_fresh_points(example.expected, failing, kind, run))
    bisected = any(sample.at_onset for sample in samples)
    causes = _in_order_of_trial(suspected)
    with np.errstate(all="ignore"):
        for fallback in (False, True):
            fitting = (cause for cause in causes if cause.fallback == fallback and _fits(cause, key, samples))
            if best := _best_on_fresh_points(fitting, fresh, bisected=bisected):
                return best.name
        return memory_cause(block, failing, run)


def _in_order_of_trial(suspected: Collection[str]) -> list[Cause]:
    """All causes, with the suspected naive formulas first, because several precisions may fit."""
    preferred = tuple(name.removesuffix("-ftz") for name in suspected if name.startswith("naive-"))
    return sorted(CAUSES, key=lambda cause: not cause.name.startswith(preferred))


def _best_on_fresh_points(
    causes: Iterable[Cause], fresh: Callable[[], Observed | None], *, bisected: bool
) -> Cause | None:
    """The cause with the highest score, unless all are disproved. With no fresh points, the first."""
    scores: dict[Cause, float] = {}
    for cause in causes:
        # The bisection was a test on fresh points: only the right formula has that very onset.
        if bisected and cause.name.startswith("naive-"):
            return cause
        points = fresh()
        if points is None:
            return cause
        scores[cause] = _fresh_score(cause, points)
        if scores[cause] >= points.wrong[1:].sum():
            break  # it predicts every wrong element, so no rival can do better
    if not scores or max(scores.values()) < 0:
        return None
    return max(scores, key=lambda cause: scores[cause])


def _outputs_by_point(rerun: Rerun, like: CauseInput, block: Block) -> list[Array | None]:
    """The finding's output at each point, or None where the call failed or gave another shape or dtype."""
    index = block.output_names.index(like.output)
    results: list[Array | None] = []
    for outputs in rerun.outputs(block):
        if outputs and like.truth.fits(outputs[index][None]):
            results.append(outputs[index])
        else:
            results.append(None)
    return results


def _with_fresh_points(
    expected: ExpectedBlock, failing: Observed, kind: Verdict, run: Run
) -> Observed | None:
    """The failing point, followed by fresh ones. None if none can be made and judged.

    An element's position decides its code path, so only positions that are wrong in the first point count.
    """
    seen = failing.seen
    if (fresh := fresh_points(expected.block)) is None:
        return None
    stacks = {
        name: np.concatenate([seen.stacks[name], rows]) if len(rows) > 1 else rows
        for name, rows in fresh.stacks.items()
    }
    block = replace(fresh, stacks=stacks, indices=np.zeros(fresh.count + 1, int))
    try:
        truths = adjusted(expected.experiment, reference.truths(block.subject, stacks), block.count)
    except (NoReference, NotBatchable):
        return None
    # An undefined point, such as a division by zero, can kill the runner.
    undefined = replace(expected, block=block, truths=truths).undefined_points()
    defined = 1 + np.flatnonzero(~undefined[1:])
    if not defined.size or seen.output not in truths or not truths[seen.output].take([0]).fits(seen.got):
        return None
    ran = {at: got for at, got in zip(defined, run(block.take(defined)), strict=True) if got is not None}
    kept = np.array([0, *ran])
    got = np.stack([seen.got[0], *ran.values()])
    seen = replace(seen, stacks=take_points(stacks, kept), truth=truths[seen.output].take(kept), got=got)
    wrong = failing.wrong & (judge(got, seen.truth) == kind)
    return Observed(seen, np.concatenate([failing.wrong, wrong[1:]]))


def _fresh_score(cause: Cause, points: Observed) -> float:
    """The wrong elements that the cause reproduces, less those it misses. Below 0, it is disproved.

    Each position in the output is scored by its best guess, which must reproduce the first point there.
    """
    seen, wrong = points
    right = judge(seen.got, seen.truth) == Verdict.OK
    best = np.full(wrong[0].sum(), _DISPROVED)
    for guessed, alike, unknown in _compared_guesses(cause, seen):
        missed = (guessed >= FIRST_FAULT) & ~alike
        # A wrong integer or an overflow is no accident of rounding.
        clearly_missed = missed
        if dtypes.is_float(seen.truth.dtype):
            clearly_missed = missed & (guessed == Verdict.INF)
        rules = [  # the first that holds for an element gives its score
            (unknown, 0),
            (clearly_missed & right, _DISPROVED),
            (clearly_missed, _CLEARLY_MISSED),
            (wrong & alike, _REPRODUCED),
            (missed | wrong, _MISSED),
        ]
        by_element = np.select([mask for mask, _ in rules], [score for _, score in rules])
        by_position = np.where((alike | unknown)[0], by_element[1:].sum(axis=0), _DISPROVED)
        best = np.maximum(best, by_position[wrong[0]])
        if best.sum() >= wrong[1:].sum():
            break
    return float(best.sum())


def _fits(cause: Cause, key: FindingKey, samples: Sequence[Sample]) -> bool:
    """Whether the simulation agrees with every sample, and predicts some wrong element."""
    failing = (sample.cause_input_of_failures(key.output) for sample in samples if sample.failing.any())
    if cause.needs and not any(map(cause.needs, failing)):
        return False
    predicted = 0
    for sample in reversed(samples):  # onsets come last, and rule out the most
        if (count := _count_predictions(cause, key, sample)) is None:
            return False
        predicted += count
    return predicted > 0


def _count_predictions(cause: Cause, key: FindingKey, sample: Sample) -> int | None:
    """How many wrong elements the simulation reproduces. None if it misses any, or spoils a right one."""
    got, verdicts = sample.got, sample.verdicts
    if got is None or verdicts is None:
        return None
    block = sample.expected.block
    seen = CauseInput(block.subject, block.stacks, key.output, sample.expected.truths[key.output], got)
    kind = ELEMENT_KINDS[key.kind]
    in_failing_point = np.expand_dims(sample.failing, tuple(range(1, got.ndim)))
    wrong = (verdicts == int(kind)) & in_failing_point
    # By verdict, whether a guess that has it is wrong enough to count as a prediction.
    is_prediction = np.zeros(len(Verdict), bool)
    is_prediction[[kind, Verdict.BORDERLINE, Verdict.IMPRECISE]] = True

    predicted = np.zeros_like(wrong)
    unexplained = wrong.copy()  # no guess so far gives these
    # The elements that a true cause must spare, and that every guess so far gets wrong.
    spoiled = _must_be_spared(cause, verdicts, kind, at_onset=sample.at_onset)
    for guessed, alike, unknown in _compared_guesses(cause, seen):
        predicted |= wrong & alike & each_element(is_prediction.take, guessed)
        unexplained &= ~(alike | unknown)
        spoiled &= (guessed == int(kind)) & ~alike & ~unknown
        predicts_enough = predicted.any() == wrong.any()  # some wrong element, if there is any
        if predicts_enough and not unexplained.any() and not spoiled.any():
            break
    if unexplained.any() or spoiled.any():
        return None
    return int(predicted.sum())


def _must_be_spared(cause: Cause, verdicts: Array, kind: Verdict, *, at_onset: bool) -> Array:
    """A mask of the elements at which a true cause does not give this kind of wrong result."""
    if cause.positional:
        return np.zeros(verdicts.shape, bool)
    # Beyond an onset, even an element that is wrong in another way shows where this finding ends.
    lacks_it = verdicts != int(kind) if at_onset else verdicts < int(FIRST_FAULT)
    return np.asarray(lacks_it & (verdicts != int(Verdict.UNDEFINED)))


def _compared_guesses(cause: Cause, seen: CauseInput) -> Iterator[tuple[Array, Array, Array]]:
    """For each guess: its verdicts, where it is like the provider's output, and where it predicts nothing."""
    for guess in cause.guesses(seen):
        value = np.broadcast_to(guess.value, seen.got.shape)
        unknown = np.asarray(guess.undefined)
        yield (
            judge(value, seen.truth),
            in_slices(value.shape, partial(_alike, value, guess.slack, seen)),
            unknown,
        )
        del guess, value  # frees the memory for the next guess


def _alike(guesses: Array, slacks: Array | float, seen: CauseInput, at: Index) -> Array:
    """A mask, for one slice, of where the guess accounts for nearly all of the provider's error."""
    guess = guesses[at]
    slack = part(slacks, at)
    got = seen.got[at]
    truth = seen.truth.part(at)
    wide_got = got.astype(np.longdouble)
    if dtypes.is_float(truth.dtype):
        error = np.abs(wide_got - truth.value)
        room = truth.allowance(at_floor=True) + error * _UNEXPLAINED_SHARE
        room = np.minimum(room, error * _MOST_UNEXPLAINED_SHARE)
        slack = slack + np.where(np.isfinite(error), room, 0)
    near = np.isfinite(wide_got) & (np.abs(guess.astype(np.longdouble) - wide_got) <= slack)
    return np.asarray(dtypes.same_values(guess, got) | near)
