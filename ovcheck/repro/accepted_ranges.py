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

_MOST_ELEMENTS = 8  # each is a line of the script; more would be likelier to take in another fault

Range = tuple[float, float]  # both ends pass; a range of NaN accepts NaN


@dataclass(frozen=True)
class CheckedElement:
    """An element of the output, with its right value and the ranges that pass."""

    index: tuple[int, ...]
    expected: Array
    accepted: list[Range]


def checks(call: Counterexample, output: str, *, strict: bool) -> list[CheckedElement]:
    """The elements that a script tests: only the worst, so that another fault of the call does not count."""
    truth = call.truths[output]
    got = call.got[output]
    alternatives = list(_alternative_truths(call, output))
    threshold = fault_threshold(strict)
    elements = []
    for index in worst_indices(got, truth, call.wrong):
        element = truth.take(index)
        ranges = _passing_ranges(element, threshold, np.asarray(got[index]))
        for alternative in alternatives:
            ranges += _passing_ranges(alternative.take(index), threshold)
        elements.append(
            CheckedElement(index, element.nearest(np.asarray(got[index])).rounded(), _distinct(ranges))
        )
    return elements


def worst_indices(got: Array, truth: Truth, wrong: Array | None) -> list[tuple[int, ...]]:
    """The indices of the wrong elements with the largest errors."""
    if wrong is None:
        wrong = judge(got, truth) >= FIRST_FAULT
    if not wrong.any():  # the provider is not repeatable, so any element may fail
        wrong = ~np.broadcast_to(truth.undefined, got.shape)
    errors = np.where(wrong, ulp_error(got, truth), -1).ravel()
    count = min(_MOST_ELEMENTS, np.count_nonzero(wrong))
    worst = np.argsort(-errors, kind="stable")[:count]
    return [tuple(map(int, np.unravel_index(position, got.shape))) for position in worst]


def _alternative_truths(call: Counterexample, output: str) -> Iterator[Truth]:
    """The other truths that the rules allow for this output."""
    if call.stated or call.wrong is None:
        return
    stacks = {name: tensor[None] for name, tensor in call.inputs.items()}
    for truths, _ in alternative_truths(call.subject, stacks):
        if output in truths and truths[output].value.shape[1:] == call.got[output].shape:
            truth = truths[output].take(0)
            yield call.tolerance.apply(truth) if call.tolerance else truth


def _passing_ranges(truth: Truth, threshold: int, seen: Array | None = None) -> list[Range]:
    """The ranges that pass for one element: one around its truth, and one for each special value.

    The judge itself is asked about each end and each special value, so the two cannot drift apart.
    """
    if not dtypes.is_float(truth.dtype):
        return _whole_ranges(truth)
    near = _values_near(truth, threshold)
    special = np.array([0, np.inf, -np.inf, np.nan], truth.dtype)
    candidates = np.concatenate([near, special])
    verdicts = judge(candidates, truth.map(lambda array: np.broadcast_to(array, candidates.shape)))
    passing = accepts(verdicts, threshold)
    if seen is not None:
        # `judge` excuses an Inf near overflow, but the value that was seen is a finding and must not pass.
        passing |= (verdicts == Verdict.BORDERLINE) & (candidates != seen)
    values = candidates.astype(np.float64)
    is_near = np.arange(candidates.size) < near.size
    inside = values[is_near & passing & np.isfinite(values) & (verdicts != Verdict.FLUSHED)]
    ranges = [(float(inside.min()), float(inside.max()))] if inside.size else []
    return ranges + [(value, value) for value in values[~is_near & passing].tolist()]


def _whole_ranges(truth: Truth) -> list[Range]:
    """The ranges that pass for one element that is no float."""
    if truth.any_in_range and truth.bounds:
        return [truth.bounds]
    value = truth.value.item()
    slack = int(truth.slack)
    ranges = [(value - slack, value + slack)] if slack else [(value, value)]
    return [*ranges, (0, 0)] if truth.may_be_zero else ranges


def _values_near(truth: Truth, threshold: int) -> Array:
    """Both ends of the allowance in the output's dtype, the next value inside each, and the truth."""
    largest = dtypes.float_info(truth.dtype).max
    imprecise_passes = threshold > Verdict.IMPRECISE
    allowance = truth.allowance(at_floor=imprecise_passes)
    if truth.drift and imprecise_passes:
        allowance = np.fmax(allowance, truth.allowance() + truth.drift.excess(np.array(True), allowance))
    if truth.any_in_range:
        allowance = np.array(np.inf)
    low, high = truth.bounds or (-largest, largest)
    least = max(truth.value - allowance, low, -largest)
    most = min(truth.value + allowance, high, largest)
    ends = round_to(np.array([least, most]), truth.dtype)
    inward = np.nextafter(ends, np.array([largest, -largest], truth.dtype))
    return np.concatenate([ends, inward, truth.rounded().reshape(1)])


def _distinct(ranges: list[Range]) -> list[Range]:
    """The ranges that no earlier one covers."""
    kept: list[Range] = []
    for candidate in ranges:
        if not any(_covers(earlier, candidate) for earlier in kept):
            kept.append(candidate)
    return kept


def _covers(outer: Range, inner: Range) -> bool:
    if math.isnan(outer[0]) and math.isnan(inner[0]):
        return True
    return outer[0] <= inner[0] <= inner[1] <= outer[1]
