"""Finds the rtol and atol that cover some points, and splits points for which one pair is too loose."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ovcheck.exporting.accepted import AcceptedValues
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.ulp import ulp

# A tolerance is loose beyond this many times the allowed error. Steps of ULP and floor scales alone need 4.
LOOSE_FACTOR = 8
MOST_PARTS = 4  # of one probe's points; each is a test, with a session and files of its own
_MARGIN = 1.01  # numpy computes atol + rtol * abs(expected) in the output's dtype, which may be float16
_LARGEST_RTOL = 0.25  # towards 1, a result of zero would pass anywhere
_QUANTILES = (0.1, 0.3, 0.6, 1)  # at which an rtol is tried; each costs a pass over the elements
_SIGNIFICANT_BITS = 4  # of rtol and atol; every dtype in which they are applied holds that many
# ONNX Runtime's test runner reads them with std::stod, which throws on a subnormal.
_LEAST_TOLERANCE = dtypes.float_info(dtypes.FLOAT64).tiny
_LARGEST_TOLERANCE = 2.0**1023
_NEGLIGIBLE = dtypes.float_info(dtypes.FLOAT32).tiny  # flushing alone is no reason to split, but in float16


class TolerancePair(NamedTuple):
    """A result passes within atol + rtol * abs(expected)."""

    rtol: float
    atol: float


class Needs(NamedTuple):
    """What the elements ask of a tolerance. Each array has a row for each point."""

    magnitude: Array
    least: Array  # a smaller tolerance would fail a right result
    most: Array  # a larger one is loose
    step: float  # every tolerance is a multiple of it, so that the outputs' dtypes hold it

    @classmethod
    def of(cls, outputs: Sequence[AcceptedValues]) -> "Needs":
        each = [_needs_of(accepted) for accepted in outputs]
        magnitude, least, most, steps = zip(*each, strict=True)
        return cls(np.hstack(magnitude), np.hstack(least), np.hstack(most), max(steps))

    def take(self, rows: Array) -> "Needs":
        return Needs(self.magnitude[rows], self.least[rows], self.most[rows], self.step)

    def allowed(self, pair: TolerancePair) -> Array:
        return np.asarray(pair.atol + pair.rtol * self.magnitude)

    def is_loose(self, pair: TolerancePair) -> bool:
        return bool((self.allowed(pair) > self.most).any())


def _needs_of(accepted: AcceptedValues) -> Needs:
    dtype = accepted.value.dtype
    points = len(accepted.value)
    max_error = accepted.max_error.reshape(points, -1)
    if dtypes.is_string(dtype):
        return Needs(max_error, max_error, np.full(max_error.shape, np.inf), 0)
    magnitude = np.abs(accepted.value.astype(np.float64)).reshape(points, -1)
    if not dtypes.is_float(dtype):
        return Needs(magnitude, max_error, max_error + 0.5, 0)
    info = dtypes.float_info(dtype)
    finite = np.isfinite(magnitude)
    magnitude = np.where(finite, magnitude, 0)
    short_of_neighbour = ulp(magnitude, dtype) / 4
    most = np.maximum(LOOSE_FACTOR * max_error, short_of_neighbour) + 2 * min(info.flushed_below, _NEGLIGIBLE)
    return Needs(magnitude, _MARGIN * max_error, np.where(finite, most, np.inf), info.subnormal)


def _rounded_up(values: Array, step: float) -> Array:
    """The tolerances rounded up to a few bits, and to a multiple of the step. Zero stays zero."""
    large_enough = np.clip(values, _LEAST_TOLERANCE, _LARGEST_TOLERANCE)
    unit = np.maximum(np.ldexp(1.0, np.frexp(large_enough)[1] - _SIGNIFICANT_BITS), step)
    return np.where(values > 0, np.ceil(large_enough / unit) * unit, 0)


def _rtols(needs: Needs) -> list[float]:
    """The values of rtol that are worth a try."""
    usable = (needs.least > 0) & (needs.least <= _LARGEST_RTOL * needs.magnitude)
    if not usable.any():
        return [0.0]
    magnitude = needs.magnitude[usable]
    relative = needs.least[usable] / magnitude
    # An rtol must cover the large elements, as an atol that did so would swamp the small ones.
    of_largest = np.maximum.accumulate(relative[np.argsort(-magnitude, kind="stable")])
    quantiles = [np.quantile(values, _QUANTILES, method="higher") for values in (relative, of_largest)]
    return sorted({0.0, *_rounded_up(np.concatenate(quantiles), needs.step).tolist()})


def _least_atols(needs: Needs, rtol: float) -> Array:
    """The atol that each point needs beside this rtol."""
    return _rounded_up((needs.least - rtol * needs.magnitude).max(axis=1, initial=0), needs.step)


def _looseness(needs: Needs, allowed: Array) -> Array:
    """For each point, a score that grows with the factor by which each element is allowed too much."""
    factors = np.fmax(LOOSE_FACTOR * (allowed / needs.most), 1)
    return np.asarray(np.log(np.fmin(factors, _LARGEST_TOLERANCE)).sum(axis=1))


def tightest_pair(needs: Needs) -> TolerancePair:
    """The pair that covers every element, and allows the least beyond that."""
    pairs = [TolerancePair(rtol, float(_least_atols(needs, rtol).max())) for rtol in _rtols(needs)]
    return min(pairs, key=lambda pair: (needs.is_loose(pair), _looseness(needs, needs.allowed(pair)).sum()))


def split(needs: Needs) -> Iterator[tuple[Array, TolerancePair]]:
    """Yields groups of points, each with the pair that covers it. The last takes all that are left."""
    rows = np.arange(len(needs.least))
    for parts_left in reversed(range(MOST_PARTS)):
        rest = needs.take(rows)
        pair = tightest_pair(rest)
        together = np.ones(len(rows), bool)
        if parts_left and len(rows) > 1 and rest.is_loose(pair):
            together = _largest_group(rest)
            pair = tightest_pair(rest.take(together))
        yield rows[together], pair
        rows = rows[~together]
        if not rows.size:
            return


def _largest_group(needs: Needs) -> Array:
    """A mask of the most points that one pair covers, and that are not much better off each alone."""
    rtols = _rtols(needs)
    least_atols = [_least_atols(needs, rtol) for rtol in rtols]
    most = _most_for_each_alone(needs, rtols, least_atols)
    largest = np.zeros(len(most), bool)
    for rtol, least in zip(rtols, least_atols, strict=True):
        highest = (most - rtol * needs.magnitude).min(axis=1, initial=math.inf)
        possible = least <= highest
        if not possible.any():
            continue
        # Each point admits an interval of atols. The atol that lies in the most intervals starts one of them.
        starts = np.sort(least[possible])
        counts = np.searchsorted(starts, starts, "right") - np.searchsorted(
            np.sort(highest[possible]), starts
        )
        atol = starts[counts.argmax()]
        group = (least <= atol) & (atol <= highest)
        if group.sum() > largest.sum():
            largest = group
    return largest if largest.any() else ~largest


def _most_for_each_alone(needs: Needs, rtols: Sequence[float], least_atols: Sequence[Array]) -> Array:
    """`needs.most`, raised to twice what the best pair for a point alone allows, as no split does better."""
    pairs = zip(rtols, least_atols, strict=True)
    allowed = np.stack([atols[:, None] + rtol * needs.magnitude for rtol, atols in pairs])
    best = np.argmin([_looseness(needs, item) for item in allowed], axis=0)
    alone = allowed[best, np.arange(len(best))]
    return np.where(alone > needs.most, 2 * alone, needs.most)
