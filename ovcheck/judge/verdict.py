"""The rules that give each output element its verdict (docs/judging/verdicts.md)."""

from enum import IntEnum
from functools import lru_cache

import numpy as np

from ovcheck.judge.drift import Drift
from ovcheck.judge.truth import Truth, anywhere
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.slices import Index, in_slices, is_large, part, slices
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
    """The least verdict that is a finding. It is an int, because numpy widens an array to match an enum."""
    return int(Verdict.IMPRECISE if strict else FIRST_FAULT)


def judge(got: Array, truth: Truth) -> Array:
    """A Verdict for each element. `got` has the truth's shape and dtype."""
    if is_large(got.size):
        return _judge_in_slices(got, truth)
    verdicts = np.zeros(got.shape, np.uint8)
    with np.errstate(all="ignore"):
        suspects = ~surely_ok(got, truth)
        if suspects.ndim and suspects.all():
            return judge_fully(got, truth)
        if suspects.any():
            verdicts[suspects] = judge_fully(got[suspects], truth.take(suspects))
    return verdicts


def _judge_in_slices(got: Array, truth: Truth) -> Array:
    verdicts = np.zeros(got.shape, np.uint8)
    for at in slices(got.shape):
        in_slice = judge(got[at], truth.part(at))
        if in_slice.any():  # zeros that are never written take no memory
            verdicts[at] = in_slice
    if truth.drift and verdicts.max() >= Verdict.VALUE:
        with np.errstate(all="ignore"):
            _allow_drift(verdicts, got, truth, truth.drift)
    return verdicts


def _allow_drift(verdicts: Array, got: Array, truth: Truth, drift: Drift) -> None:
    """Lowers VALUE to IMPRECISE, in place, wherever adding in order explains the error."""
    low, high = rounded_bounds(truth.bounds, truth.dtype)

    def is_over_budget(at: Index) -> Array:
        result = part(got, at).astype(np.float64)
        defined = ~np.asarray(part(truth.undefined, at))
        return np.asarray((verdicts[at] == int(Verdict.VALUE)) & (result >= low) & (result <= high) & defined)

    def error(at: Index) -> Array:
        return absolute_error(part(got, at), truth.part(at))

    over = in_slices(got.shape, is_over_budget)
    if not over.any():
        return
    excess = drift.excess(
        over, priority=in_slices(got.shape, lambda at: error(at) / truth.part(at).allowance())
    )
    explained = in_slices(got.shape, lambda at: error(at) <= truth.part(at).allowance() + excess[at])
    verdicts[over & explained] = Verdict.IMPRECISE


def surely_ok(got: Array, truth: Truth) -> Array:
    """A cheap mask that is true only where `judge_fully` gives OK."""
    if got.dtype in (dtypes.FLOAT32, dtypes.FLOAT64) and anywhere(truth.ulps != 0):
        # A ULP is more than eps/2 of the value, and a strict test keeps infinities out.
        relative = truth.ulps * (dtypes.float_info(truth.dtype).eps / 2)
        passed = np.abs(got - truth.value) < relative * np.abs(truth.value)
        if truth.bounds:
            low, high = rounded_bounds(truth.bounds, truth.dtype)
            passed &= (got >= low) & (got <= high)
    else:
        passed = got == truth.rounded()
    if anywhere(truth.undefined):
        passed = passed & ~np.asarray(truth.undefined)
    return np.asarray(passed)


def judge_fully(got: Array, truth: Truth) -> Array:
    """A Verdict for each element, by every rule and with no short cut."""
    truth = truth.nearest(got)
    if dtypes.is_float(truth.dtype):
        verdicts = _judge_floats(got, truth)
    else:
        verdicts = np.where(absolute_error(got, truth) <= truth.slack, Verdict.OK, Verdict.VALUE)
    return np.where(truth.undefined, Verdict.UNDEFINED, verdicts).astype(np.uint8)


def _judge_floats(got: Array, truth: Truth) -> Array:
    info = dtypes.float_info(truth.dtype)
    result = got.astype(np.float64)
    rounded = truth.rounded().astype(np.float64)
    error = absolute_error(got, truth)
    allowance = truth.allowance()
    low, high = rounded_bounds(truth.bounds, truth.dtype)
    magnitude = np.abs(truth.value)
    within = np.isfinite(error) & (error <= allowance)
    may_overflow = (magnitude + allowance > info.max) & (np.sign(truth.value) * result == np.inf)
    as_flushed = (result == 0) & truth.may_flush
    rules = [  # the first that fits an element decides
        (dtypes.same_values(result, rounded), Verdict.OK),
        (as_flushed & (magnitude < info.flushed_below), Verdict.FLUSHED),
        (~np.isfinite(result) & truth.excused | np.isnan(result) & truth.nan_excused, Verdict.EXCUSED),
        (may_overflow, Verdict.BORDERLINE),
        (np.isinf(result), Verdict.INF),
        (np.isnan(result), Verdict.NAN),
        (~np.isfinite(rounded) & ~within, Verdict.MASKED),
        ((result < low) | (result > high), Verdict.VALUE),
        (within, Verdict.OK),
        (as_flushed & (magnitude - allowance < info.flushed_below), Verdict.FLUSHED),
        (error <= truth.allowance(at_floor=True), Verdict.IMPRECISE),
    ]
    verdicts = np.select([rule for rule, _ in rules], [int(verdict) for _, verdict in rules], Verdict.VALUE)
    if truth.drift:
        _allow_drift(verdicts, got, truth, truth.drift)
    return verdicts


@lru_cache(maxsize=64)
def rounded_bounds(bounds: tuple[float, float] | None, dtype: DType) -> tuple[float, float]:
    """An operator's range, as the dtype holds it. With no bounds, it is the whole line."""
    low, high = round_to(np.array(bounds or (-np.inf, np.inf), np.float64), dtype)
    return float(low), float(high)


def absolute_error(got: Array, truth: Truth) -> Array:
    if is_large(got.size) and got.shape == truth.value.shape:
        return in_slices(got.shape, lambda at: absolute_error(got[at], truth.part(at)))
    truth = truth.nearest(got)
    if dtypes.is_float(truth.dtype):
        return np.asarray(np.abs(got.astype(truth.value.dtype) - truth.value))
    if got.dtype == dtypes.BOOL or truth.dtype == dtypes.STRING:
        return np.asarray(got != truth.value).astype(np.float64)
    # The larger minus the smaller, as unsigned, cannot overflow.
    difference = np.asarray(np.maximum(got, truth.value) - np.minimum(got, truth.value))
    return difference.view(f"u{got.dtype.itemsize}").astype(np.float64)


def ulp_error(got: Array, truth: Truth) -> Array:
    """The error in ULP of the truth (for integers, in units); infinite where only one side is finite."""
    if is_large(got.size):
        return in_slices(got.shape, lambda at: ulp_error(got[at], truth.part(at)))
    truth = truth.nearest(got)
    with np.errstate(all="ignore"):
        error = absolute_error(got, truth)
        if not dtypes.is_float(truth.dtype):
            return error
        error = (error / ulp(truth.value, truth.dtype)).astype(np.float64)
        special = np.where(dtypes.same_values(got, truth.rounded()), 0, np.inf)
        return np.where(np.isfinite(error), error, special)
