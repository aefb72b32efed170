"""The judge's rules for a few elements, as plain ranges that a script can test without ovcheck."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, fault_threshold, judge, ulp_error
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.reference.alternatives import accepts, alternative_truths
from ovcheck.results.counterexample import Counterexample

_MOST_ELEMENTS = 8

Range = tuple[float, float]  # both ends pass; a range of NaN accepts NaN


@dataclass(frozen=True)
class Check:
    index: tuple[int, ...]
    expected: Array
    accepted: list[Range]


def checks(call: Counterexample, output: str, *, strict: bool) -> list[Check]:
    """For the finding's worst elements only, so that another fault of the same call does not count."""
    truth, got = call.truths[output], call.got[output]
    wrong = judge(got, truth) >= FIRST_FAULT if call.wrong is None else call.wrong
    if not wrong.any():  # the provider is not repeatable, so any element may fail
        wrong = ~np.broadcast_to(truth.undefined, got.shape)
    errors = np.where(wrong, ulp_error(got, truth), -1).ravel()
    worst = np.argsort(-errors, kind="stable")[: min(_MOST_ELEMENTS, np.count_nonzero(wrong))]
    others, threshold = list(_alternatives(call, output)), fault_threshold(strict)
    result = []
    for position in worst:
        index = tuple(map(int, np.unravel_index(position, got.shape)))
        seen = np.asarray(got[index])
        ranges = list(_accepted(truth.take(index), threshold, seen))
        ranges += [item for other in others for item in _accepted(other.take(index), threshold)]
        result.append(Check(index, truth.take(index).rounded(), _distinct(ranges)))
    return result


def _alternatives(call: Counterexample, output: str) -> Iterator[Truth]:
    if call.stated or call.wrong is None:
        return
    subject, stacks = (call.subject, {name: tensor[None] for name, tensor in call.inputs.items()})
    for truths, _ in alternative_truths(subject, stacks):
        if output in truths and truths[output].value.shape[1:] == call.got[output].shape:
            truth = truths[output].take(0)
            yield call.tolerance.apply(truth) if call.tolerance else truth


def _accepted(truth: Truth, threshold: int, seen: Array | None = None) -> Iterator[Range]:
    """The judge itself is asked about each end and each special value, so the two cannot drift apart."""
    if not dtypes.is_float(truth.dtype):
        value, slack = truth.value.item(), int(truth.slack)
        yield (value - slack, value + slack) if slack else (value, value)
        return
    largest = dtypes.float_info(truth.dtype).max
    allowance = truth.allowance(at_floor=threshold > Verdict.IMPRECISE)
    if truth.drift and threshold > Verdict.IMPRECISE:
        allowance = np.fmax(allowance, truth.allowance() + truth.drift.excess(np.array(True), allowance))
    low, high = truth.bounds or (-largest, largest)
    least, most = max(truth.value - allowance, low, -largest), min(truth.value + allowance, high, largest)
    ends = np.array([least, most])
    rounded = round_to(ends, truth.dtype)
    inward = np.nextafter(rounded, np.array([largest, -largest], truth.dtype))
    special = np.array([0, np.inf, -np.inf, np.nan], truth.dtype)
    candidates = np.concatenate([rounded, inward, truth.rounded().reshape(1), special])
    verdicts = judge(candidates, truth.map(lambda array: np.broadcast_to(array, candidates.shape)))
    passing = accepts(verdicts, threshold)
    if seen is not None:  # the first truth excuses an Inf near overflow, though it did not excuse this one
        passing |= (verdicts == Verdict.BORDERLINE) & (candidates != seen)
    values = candidates.astype(np.float64)
    inside = values[:5][passing[:5] & np.isfinite(values[:5]) & (verdicts[:5] != Verdict.FLUSHED)]
    if inside.size:
        yield float(inside.min()), float(inside.max())
    yield from ((value, value) for value in values[5:][passing[5:]].tolist())


def _distinct(ranges: list[Range]) -> list[Range]:
    kept: list[Range] = []
    for low, high in ranges:
        if not any(a <= low <= high <= b or (math.isnan(a) and math.isnan(low)) for a, b in kept):
            kept.append((low, high))
    return kept
