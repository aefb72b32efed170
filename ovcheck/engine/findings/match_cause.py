"""Names a finding's cause, but only when its simulation reproduces the samples and holds on fresh points."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ovcheck import reference
from ovcheck.engine.counts import FindingKey
from ovcheck.engine.expected import ExpectedBlock, adjusted
from ovcheck.engine.findings.causes import CAUSES
from ovcheck.engine.findings.fresh_points import fresh_points
from ovcheck.engine.findings.samples import Sample
from ovcheck.engine.findings.simulation import Cause, CauseInput, Observed, Run
from ovcheck.engine.findings.stray_memory import memory_cause
from ovcheck.engine.judge_block import ELEMENT_KINDS, JudgedBlock
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, judge
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.slices import Index, each_element, in_slices, part
from ovcheck.numerics.stacks import take_points
from ovcheck.operators.operator import NoReference
from ovcheck.plan.points import Block
from ovcheck.reference.node import NotBatchable

RunAndJudge = Callable[[Block], list[JudgedBlock]]  # runs fresh points on the provider, and judges them

# A provider's other flaws spoil a few predictions of a true cause, and give another wrong result.
_MISS_COST = 3


def find_cause(
    key: FindingKey, samples: Sequence[Sample], suspected: Collection[str], check: RunAndJudge
) -> str | None:
    """Where the naive formula fits in several precisions, that of the run's other findings is preferred."""
    example = samples[0].example if samples else None
    if key.kind not in ELEMENT_KINDS or example is None or any(sample.got is None for sample in samples):
        return None
    block, truth, got = example.expected.block, example.expected.truths[key.output], example.got[key.output]
    wrong = example.verdicts[key.output] == (kind := ELEMENT_KINDS[key.kind])
    failing = Observed(CauseInput(block.subject, block.stacks, key.output, truth, got), wrong)
    run = partial(_run, check, failing.seen)
    fresh = cache(lambda: _with_fresh_points(example.expected, failing, kind, run))
    preferred = tuple(name.removesuffix("-ftz") for name in suspected if name.startswith("naive-"))
    causes = sorted(CAUSES, key=lambda cause: not cause.name.startswith(preferred))
    bisected = any(sample.at_onset for sample in samples)
    with np.errstate(all="ignore"):
        for fallback in (False, True):
            scores: dict[Cause, float] = {}
            for cause in (item for item in causes if item.fallback == fallback and _fits(item, key, samples)):
                # The bisection was a test on fresh points: only the right formula has that very onset.
                if (bisected and cause.name.startswith("naive-")) or (points := fresh()) is None:
                    return cause.name
                scores[cause] = _fresh_score(cause, points)
                if scores[cause] >= points.wrong[1:].sum():
                    break  # it predicts every fault, so no rival can do better
            if max(scores.values(), default=-1) >= 0:
                return max(scores, key=scores.__getitem__).name
        return memory_cause(block, failing, run)


def _run(check: RunAndJudge, like: CauseInput, block: Block) -> list[Array | None]:
    """Raw outputs, as the verdicts may rest on an `expect` that holds for another point."""
    position = block.output_names.index(like.output)
    calls = (item.execution.outputs_at(at) for item in check(block) for at in range(len(item.judged)))
    results = (outputs[position] if outputs else None for outputs in calls)
    return [got if got is not None and like.truth.fits(got[None]) else None for got in results]


def _with_fresh_points(
    expected: ExpectedBlock, failing: Observed, kind: Verdict, run: Run
) -> Observed | None:
    """The failing point, followed by fresh ones. None if none can be made and judged.

    An element's position decides its code path, so only those that are wrong in the first point count.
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
    kept, got = np.array([0, *ran]), np.stack([seen.got[0], *ran.values()])
    seen = replace(seen, stacks=take_points(stacks, kept), truth=truths[seen.output].take(kept), got=got)
    wrong = failing.wrong & (judge(got, seen.truth) == kind)
    return Observed(seen, np.concatenate([failing.wrong, wrong[1:]]))


def _fresh_score(cause: Cause, points: Observed) -> float:
    """The faults that the cause reproduces, less its misses and those it leaves. Below 0, it is disproved.

    Each position is scored by one guess, which must reproduce the first point there.
    """
    seen, wrong = points
    right, best = judge(seen.got, seen.truth) == Verdict.OK, np.full(wrong[0].sum(), -np.inf)
    for guessed, alike, unknown in _compared(cause, seen):
        missed = (guessed >= FIRST_FAULT) & ~alike
        # A wrong integer or an overflow is no accident of rounding, so one right result disproves it.
        certain = (guessed == Verdict.INF) | (not dtypes.is_float(seen.truth.dtype))
        rules = [unknown, missed & certain & right, missed & certain, wrong & alike, missed | wrong]
        scores = np.select(rules, [0, -np.inf, -_MISS_COST, 1, -1])[1:].sum(axis=0)
        best = np.maximum(best, np.where((alike | unknown)[0], scores, -np.inf)[wrong[0]])
        if best.sum() >= wrong[1:].sum():
            break
    return float(best.sum())


def _fits(cause: Cause, key: FindingKey, samples: Sequence[Sample]) -> bool:
    failing = (sample.failing_only(key.output) for sample in samples if sample.failing.any())
    if cause.needs and not any(map(cause.needs, failing)):
        return False
    predicted = 0
    for sample in reversed(samples):  # onsets come last, and rule out the most
        if (count := _predictions(cause, key, sample)) is None:
            return False
        predicted += count
    return predicted > 0


def _predictions(cause: Cause, key: FindingKey, sample: Sample) -> int | None:
    """How many wrong elements the simulation gets right. None if it misses one, or faults a passing one."""
    block, got, verdicts = sample.expected.block, sample.got, sample.verdicts
    if got is None or verdicts is None:
        return None
    truth, kind = sample.expected.truths[key.output], ELEMENT_KINDS[key.kind]
    wrong = (verdicts == int(kind)) & sample.failing.reshape(-1, *[1] * (got.ndim - 1))
    unexplained, predicted = wrong.copy(), np.zeros_like(wrong)
    contradicted = verdicts != int(kind) if sample.at_onset else verdicts < int(FIRST_FAULT)
    contradicted &= (verdicts != int(Verdict.UNDEFINED)) & (not cause.positional)
    seen = CauseInput(block.subject, block.stacks, key.output, truth, got)
    fitting = np.zeros(len(Verdict), bool)
    fitting[[kind, Verdict.BORDERLINE, Verdict.IMPRECISE]] = True
    for guessed, alike, unknown in _compared(cause, seen):
        predicted |= wrong & alike & each_element(fitting.take, guessed)
        unexplained &= ~(alike | unknown)
        contradicted &= (guessed == int(kind)) & ~alike & ~unknown
        if predicted.any() == wrong.any() and not (unexplained.any() or contradicted.any()):
            break
    return None if unexplained.any() or contradicted.any() else int(predicted.sum())


def _compared(cause: Cause, seen: CauseInput) -> Iterator[tuple[Array, Array, Array]]:
    """For each guess: its verdicts, where it is like the provider's output, and where it predicts nothing."""
    for guess in cause.guesses(seen):
        value, unknown = np.broadcast_to(guess.value, seen.got.shape), np.asarray(guess.undefined)
        yield (
            judge(value, seen.truth),
            in_slices(value.shape, partial(_alike, value, guess.slack, seen)),
            unknown,
        )
        del guess, value  # the next one needs their room


def _alike(guess: Array, slack: Array | float, seen: CauseInput, at: Index) -> Array:
    """Whether the guess accounts for nearly all of the provider's error, in one slice."""
    guess, slack, got, truth = guess[at], part(slack, at), seen.got[at], seen.truth.part(at)
    wide_guess, wide_got = guess.astype(np.longdouble), got.astype(np.longdouble)
    if dtypes.is_float(truth.dtype):
        error = np.abs(wide_got - truth.value)
        share = np.minimum(error / 2, truth.allowance(at_floor=True) + error / 64)
        slack = slack + np.where(np.isfinite(error), share, 0)
    near = np.isfinite(wide_got) & (np.abs(wide_guess - wide_got) <= slack)
    return np.asarray(dtypes.same_values(guess, got) | near)
