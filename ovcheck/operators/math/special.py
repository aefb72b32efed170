"""Special functions that keep their relative accuracy in the tails, in float64 or long double."""

from functools import reduce

import numpy as np

from ovcheck.operators import Array

# numpy is slow along many short rows, so rows of up to this length are reduced by columns.
_SHORT_ROW = 7


def erf(x: Array) -> Array:
    from scipy import special  # slow to import, and seldom needed

    values: Array = special.erf(x.astype(np.float64, copy=False))
    return values.astype(x.dtype, copy=False)


def normal_cdf(x: Array) -> Array:
    from scipy import special

    # erfcx is insensitive to the rounding of its argument; the steep factor keeps x's precision.
    scaled = special.erfcx(np.abs(x).astype(np.float64) / np.sqrt(2.0))
    tail = scaled * np.exp(-x * x / 2) / 2
    # Near zero erfcx is the less accurate of the two, and 1 + erf does not cancel there.
    return np.asarray(np.where(x > -1, (1 + erf(x / np.sqrt(2.0))) / 2, tail))


def sigmoid(x: Array) -> Array:
    # The wide type's exp overflows only where the result is zero in the narrow type anyway.
    return np.asarray(1 / (1 + np.exp(-x)))


def softplus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


def gated(x: Array, gate: Array) -> Array:
    """x times a gate that falls faster than x grows, so that the limit at infinity is zero."""
    return np.asarray(np.where(gate == 0, 0, x) * gate)


def _fold(ufunc: np.ufunc, values: Array, axes: tuple[int, ...], initial: float) -> Array:
    """`ufunc.reduce`, keeping the axes."""
    if len(axes) != 1 or not 0 < values.shape[axes[0]] <= _SHORT_ROW:
        return np.asarray(ufunc.reduce(values, axes, keepdims=True, initial=initial))
    return np.asarray(reduce(ufunc, np.split(values, values.shape[axes[0]], axes[0])))


def row_peak(x: Array, axes: tuple[int, ...]) -> Array:
    """The largest value along the axes, or 0 where that is not finite: safe to subtract."""
    peak = _fold(np.maximum, x, axes, -np.inf)
    return np.where(np.isfinite(peak), peak, 0)


def log_sum_exp_above_peak(shifted: Array, axes: tuple[int, ...]) -> Array:
    """log(sum(exp(shifted))), for values whose `row_peak` has been subtracted."""
    at_peak = (shifted == 0).astype(shifted.dtype)
    # Leaving the peak's own 1 out of the sum keeps a result near zero accurate.
    rest = _fold(np.add, np.exp(shifted) - at_peak, axes, 0)
    return np.asarray(np.log1p(rest + (_fold(np.add, at_peak, axes, 0) - 1)))
