"""The rules that give each output element its verdict (docs/verdicts.md)."""

from enum import IntEnum
from functools import lru_cache

import numpy as np

from ovcheck.judge.truth import Truth
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.ulp import round_to, ulp


class Verdict(IntEnum):
    """In rising order of concern. The names, in lower case, are what reports show."""

    OK = 0
    UNDEFINED = 1
    EXCUSED = 2
    BORDERLINE = 3  # Inf where the truth is within budget of overflow
    FLUSHED = 4
    IMPRECISE = 5
    VALUE = 6
    MASKED = 7
    NAN = 8
    INF = 9


FIRST_FAULT = Verdict.VALUE


def fault_threshold(strict: bool) -> int:
    """The least verdict that is a finding, as an int: numpy would widen every element to match an enum."""
    return int(Verdict.IMPRECISE if strict else FIRST_FAULT)


def judge(got: Array, truth: Truth) -> Array:
    """A Verdict for each element. `got` has the truth's shape and dtype."""
    verdicts = np.zeros(got.shape, np.uint8)
    with np.errstate(all="ignore"):
        suspects = ~surely_ok(got, truth)
        if suspects.ndim and suspects.all():
            return judge_fully(got, truth)
        if suspects.any():
            verdicts[suspects] = judge_fully(got[suspects], truth.take(suspects))
    return verdicts


def surely_ok(got: Array, truth: Truth) -> Array:
    """Cheap, and true only where `judge_fully` gives OK."""
    if got.dtype in (dtypes.FLOAT32, dtypes.FLOAT64) and np.any(truth.ulps):
        # A ULP is more than eps/2 of the value, and a strict test keeps infinities out.
        relative = truth.ulps * (dtypes.float_info(truth.dtype).eps / 2)
        passed = np.abs(got - truth.value) < relative * np.abs(truth.value)
        if truth.bounds:
            low, high = rounded_bounds(truth.bounds, truth.dtype)
            passed &= (got >= low) & (got <= high)
    else:
        passed = got == truth.rounded()
    return np.asarray(passed & ~np.asarray(truth.undefined) if np.any(truth.undefined) else passed)


def judge_fully(got: Array, truth: Truth) -> Array:
    if dtypes.is_float(truth.dtype):
        verdicts = _judge_floats(got, truth)
    else:
        verdicts = np.where(absolute_error(got, truth) <= truth.slack, Verdict.OK, Verdict.VALUE)
    return np.where(truth.undefined, Verdict.UNDEFINED, verdicts).astype(np.uint8)


def _judge_floats(got: Array, truth: Truth) -> Array:
    info = dtypes.float_info(truth.dtype)
    result, rounded = got.astype(np.float64), truth.rounded().astype(np.float64)
    error, allowance = absolute_error(got, truth), truth.allowance()
    low, high = rounded_bounds(truth.bounds, truth.dtype)
    magnitude = np.abs(truth.value)
    within = np.isfinite(error) & (error <= allowance)
    may_overflow = (magnitude + allowance > info.max) & (np.sign(truth.value) * result == np.inf)
    rules = [
        (dtypes.same_values(result, rounded), Verdict.OK),
        ((result == 0) & (magnitude < info.tiny), Verdict.FLUSHED),
        (~np.isfinite(result) & truth.excused | np.isnan(result) & truth.nan_excused, Verdict.EXCUSED),
        (may_overflow, Verdict.BORDERLINE),
        (np.isinf(result), Verdict.INF),
        (np.isnan(result), Verdict.NAN),
        (~np.isfinite(rounded) & ~within, Verdict.MASKED),
        ((result < low) | (result > high), Verdict.VALUE),
        (within, Verdict.OK),
        ((result == 0) & (magnitude - allowance < info.tiny), Verdict.FLUSHED),
        (error <= truth.allowance(at_floor=True), Verdict.IMPRECISE),
    ]
    verdicts = np.select([rule for rule, _ in rules], [int(verdict) for _, verdict in rules], Verdict.VALUE)
    if truth.drift:
        over = np.asarray(
            (verdicts == Verdict.VALUE) & (result >= low) & (result <= high) & ~np.asarray(truth.undefined)
        )
        explained = error <= allowance + truth.drift.excess(over, error / allowance)
        verdicts[over & explained] = Verdict.IMPRECISE
    return verdicts


@lru_cache(maxsize=64)
def rounded_bounds(bounds: tuple[float, float] | None, dtype: DType) -> tuple[float, float]:
    low, high = round_to(np.array(bounds or (-np.inf, np.inf), np.float64), dtype)
    return float(low), float(high)


def absolute_error(got: Array, truth: Truth) -> Array:
    if dtypes.is_float(truth.dtype):
        return np.asarray(np.abs(got.astype(truth.value.dtype) - truth.value))
    if got.dtype == dtypes.BOOL:
        return np.asarray(got != truth.value).astype(np.float64)
    # The larger minus the smaller, as unsigned, cannot overflow.
    difference = np.asarray(np.maximum(got, truth.value) - np.minimum(got, truth.value))
    return difference.view(f"u{got.dtype.itemsize}").astype(np.float64)


def ulp_error(got: Array, truth: Truth) -> Array:
    """The error in ULP of the truth (for integers, in units); infinite where only one side is finite."""
    with np.errstate(all="ignore"):
        error = absolute_error(got, truth)
        if not dtypes.is_float(truth.dtype):
            return error
        error = (error / ulp(truth.value, truth.dtype)).astype(np.float64)
        special = np.where(dtypes.same_values(got, truth.rounded()), 0, np.inf)
        return np.where(np.isfinite(error), error, special)
