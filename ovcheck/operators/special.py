"""Special functions that keep their relative accuracy in the tails, in float64 or long double."""

import numpy as np

from ovcheck.dtypes import Array


def erf(x: Array) -> Array:
    from scipy import special  # slow to import, and seldom needed

    values: Array = special.erf(x.astype(np.float64, copy=False))
    return values.astype(x.dtype, copy=False)


def normal_cdf(x: Array) -> Array:
    from scipy import special

    # erfcx is insensitive to the rounding of its argument; the steep factor keeps x's precision.
    scaled = special.erfcx(np.abs(x).astype(np.float64) / np.sqrt(2.0))
    tail = scaled * np.exp(-x * x / 2) / 2
    return np.asarray(np.where(x < 0, tail, 1 - tail))


def sigmoid(x: Array) -> Array:
    # The wide type's exp overflows only where the result is zero in the narrow type anyway.
    return np.asarray(1 / (1 + np.exp(-x)))


def softplus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


def gated(x: Array, gate: Array) -> Array:
    """x times a gate that falls faster than x grows, so that the limit at infinity is zero."""
    return np.asarray(np.where(gate == 0, 0, x) * gate)


def row_peak(x: Array, axes: tuple[int, ...]) -> Array:
    """The largest value along the axes, or 0 where that is not finite: safe to subtract."""
    peak = np.max(x, axes, keepdims=True, initial=-np.inf)
    return np.where(np.isfinite(peak), peak, 0)


def log_sum_exp_above_peak(shifted: Array, axes: tuple[int, ...]) -> Array:
    """log(sum(exp(shifted))), for values whose `row_peak` has been subtracted."""
    at_peak = shifted == 0
    # Leaving the peak's own 1 out of the sum keeps a result near zero accurate.
    rest = np.sum(np.where(at_peak, 0, np.exp(shifted)), axes, keepdims=True)
    return np.asarray(np.log1p(rest + (np.sum(at_peak, axes, keepdims=True) - 1)))
