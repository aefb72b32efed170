"""Names a finding's cause, but only when a simulation of that cause reproduces the provider's output."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from ovcheck.engine.counts import FindingKey
from ovcheck.engine.findings.causes import CAUSES
from ovcheck.engine.findings.samples import Sample
from ovcheck.engine.findings.simulation import Cause, CauseInput
from ovcheck.engine.judge_block import ELEMENT_KINDS, JudgedBlock
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, judge
from ovcheck.numerics import Array, dtypes
from ovcheck.plan.points import Block

Check = Callable[[Block], list[JudgedBlock]]  # runs fresh points on the provider, and judges them


def find_cause(
    key: FindingKey, samples: Sequence[Sample], suspected: Collection[str], check: Check
) -> str | None:
    """Where the naive formula fits in several precisions, that of the run's other findings is preferred."""
    if key.kind not in ELEMENT_KINDS:
        return None
    preferred = tuple(name.removesuffix("-ftz") for name in suspected if name.startswith("naive-"))
    with np.errstate(all="ignore"):
        for cause in sorted(CAUSES, key=lambda cause: not cause.name.startswith(preferred)):
            predicted = 0
            for sample_of in samples:
                if (count := _predictions(cause, key, sample_of)) is None:
                    break
                predicted += count
            else:
                if predicted:
                    return cause.name
    return None


def _predictions(cause: Cause, key: FindingKey, sample_of: Sample) -> int | None:
    """How many wrong elements the simulation gets right. None if it misses one, or faults a passing one."""
    block, got, verdicts = sample_of.expected.block, sample_of.got, sample_of.verdicts
    if got is None or verdicts is None:
        return None
    truth, kind = sample_of.expected.truths[key.output], ELEMENT_KINDS[key.kind]
    wrong = (verdicts == kind) & sample_of.failing.reshape(-1, *[1] * (got.ndim - 1))
    unexplained, predicted = wrong.copy(), np.zeros_like(wrong)
    contradicted = (verdicts < FIRST_FAULT) & (verdicts != Verdict.UNDEFINED) & (not cause.positional)
    for guess in cause.guesses(CauseInput(block.subject, block.stacks, key.output, truth, got)):
        value, unknown = np.broadcast_to(guess.value, got.shape), np.asarray(guess.undefined)
        alike, guessed = _alike(value, guess.slack, got, truth), judge(value, truth)
        predicted |= wrong & alike & np.isin(guessed, (kind, Verdict.BORDERLINE, Verdict.IMPRECISE))
        unexplained &= ~(alike | unknown)
        contradicted &= (guessed == kind) & ~alike & ~unknown
        if predicted.any() == wrong.any() and not (unexplained.any() or contradicted.any()):
            break
    return None if unexplained.any() or contradicted.any() else int(predicted.sum())


def _alike(guess: Array, slack: Array | float, got: Array, truth: Truth) -> Array:
    """Whether the guess accounts for nearly all of the provider's error."""
    wide_guess, wide_got = guess.astype(np.longdouble), got.astype(np.longdouble)
    if dtypes.is_float(truth.dtype):
        error = np.abs(wide_got - truth.value)
        share = np.minimum(error / 2, truth.allowance(at_floor=True) + error / 64)
        slack = slack + np.where(np.isfinite(error), share, 0)
    near = np.isfinite(wide_got) & (np.abs(wide_guess - wide_got) <= slack)
    return np.asarray(dtypes.same_values(guess, got) | near)
