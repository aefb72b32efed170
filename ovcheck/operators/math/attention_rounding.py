"""What independent rounding errors do to the output of a fused attention kernel.

A softmax's weights add up to 1, so a score's error moves the output only in proportion to the distance
between the output and that key's value. Errors add in quadrature, except that equal numbers round alike,
so their errors add linearly.
"""

import numpy as np

from ovcheck.numerics import DType
from ovcheck.numerics.ulp import round_to, ulp
from ovcheck.operators import Array, dtypes
from ovcheck.operators.math import special
from ovcheck.operators.math.sums import DEVIATIONS

ONE_ROUNDING = DEVIATIONS / np.sqrt(12)  # in ULP; an error that is uniform over 1 has the variance 1 / 12
# Where a row's pulls add up to less, the errors are small, and a second bound is not worth computing.
_SMALL_PULLS = 0.1


def softmax_weights(scores: Array, error: Array) -> tuple[Array, Array]:
    """The softmax, zero in a row that is wholly hidden, and the most that the scores' errors change it."""
    shifted = scores - special.row_peak(scores, (-1,))

    def share(exponents: Array, others: Array) -> Array:
        return np.where(np.isneginf(exponents), 0, np.fmin(np.exp(exponents) / _row_sum(np.exp(others)), 1))

    weights = share(shifted, shifted)
    most = share(shifted + error, shifted - error)
    least = share(shifted - error, shifted + error)
    return weights, np.maximum(most - weights, weights - least)


def _row_sum(values: Array) -> Array:
    return np.asarray(values.sum(axis=-1, keepdims=True))


def _repeats(values: Array) -> Array:
    """How often each value occurs along the last axis."""
    order = np.argsort(values, axis=-1)
    ordered = np.take_along_axis(values, order, -1)
    starts_run = np.ones(values.shape, bool)
    starts_run[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    runs = np.cumsum(starts_run) - 1
    counts = np.empty(values.shape)
    np.put_along_axis(counts, order, np.bincount(runs)[runs].reshape(values.shape), -1)
    return counts


def _rounding_variance(values: Array, dtype: DType) -> Array:
    """The variance of rounding each value once, times the square of DEVIATIONS."""
    return np.where(np.isfinite(values), ONE_ROUNDING * ulp(values, dtype), 0) ** 2


def stored_error(value: Array, error: Array | None, dtype: DType, *, scaled: bool) -> Array:
    """The error of a 16-bit operand, to be added in quadrature along its last axis.

    It is rounded once if the operator computes it, and once if a kernel may store it `scaled`.
    """
    if error is None:
        error = np.zeros(())
    roundings = np.where(error > 0, 1.0, 0.0)
    if scaled:
        roundings += 1
    variance = error**2 + roundings * _rounding_variance(value, dtype)
    alike = _repeats(np.abs(round_to(value, dtype)).astype(np.float32))
    return np.asarray(np.sqrt(variance * alike))


def _weighted_square_distance(shares: Array, v: Array, y: Array) -> Array:
    """The sum over the keys of their share times the square of their value's distance from `y`."""
    return np.asarray(np.maximum(shares @ v**2 - 2 * y * (shares @ v) + y**2 * _row_sum(shares), 0))


def _in_one_direction(shares: Array, v: Array, y: Array) -> Array:
    """An upper bound, by Cauchy and Schwarz, on the sum of each share times its value's distance from `y`."""
    return np.asarray(np.sqrt(_row_sum(shares) * _weighted_square_distance(shares, v, y)))


def _pulls(scores: Array, error: Array) -> Array:
    """The most that each key's error moves the output, as a share of the distance to its value."""
    shifted = scores - special.row_peak(scores, (-1,))
    pulls = -np.expm1(-error) * np.exp(shifted + error) / _row_sum(np.exp(shifted - error))
    if (_row_sum(pulls) < _SMALL_PULLS).all():
        return np.asarray(pulls)
    doubt = softmax_weights(scores, error)[1]  # twice as much for small errors, but never over 1
    return np.where(_row_sum(pulls) <= _row_sum(doubt), pulls, doubt)


def worst_reach(scores: Array, error: Array, v: Array, y: Array) -> Array:
    """How far errors of the scores, each up to `error`, can move the output."""
    return _in_one_direction(_pulls(scores, error), v, y)


def reach_in_stages(
    raw: Array, scores: Array, weights: Array, errors: tuple[Array, Array], v: Array, dtype: DType, cap: float
) -> Array:
    """How far the output moves if a 16-bit kernel stores every stage from the scores to the weights.

    `errors` are those that the scores already have: from the query, which all keys share, and from each key.
    """
    eps = dtypes.float_info(dtype).eps
    y = weights @ v
    shown = np.isfinite(scores)
    capped = cap * np.tanh(raw / cap) if cap > 0 else raw
    biased = shown & (scores != capped)
    shared, by_key = errors
    # The product before and after its scale, the sum with the bias, the distance from the peak, and its exp.
    variance = by_key**2 + 2 * _rounding_variance(raw, dtype) + biased * _rounding_variance(scores, dtype)
    variance += (
        _rounding_variance(scores - special.row_peak(scores, (-1,)), dtype) + (ONE_ROUNDING * eps) ** 2
    )
    if cap > 0:
        variance += 3 * _rounding_variance(capped, dtype)
    by_key = np.sqrt(variance)
    error = np.sqrt(variance + shared**2)
    pulls = _pulls(scores, np.where(shown, error, 0)) / error
    near = _row_sum(weights * by_key)  # scores so near to each other may err alike
    alike = _repeats(np.rint(raw / near))
    if biased.any():
        alike = np.maximum(alike, _repeats(np.rint(scores / near)))
    y_variance = _in_one_direction(pulls * shared, v, y) ** 2 + _weighted_square_distance(
        alike * (pulls * by_key) ** 2, v, y
    )
    y_variance += (alike * shown * _rounding_variance(weights, dtype)) @ v**2
    # A rounded scale stretches all scores alike, and the rounded sum and its reciprocal all weights.
    stretch = weights * (raw * (1 - (capped / cap) ** 2) if cap > 0 else raw)
    return np.asarray(np.sqrt(y_variance) + eps * (np.abs(stretch @ v - _row_sum(stretch) * y) + np.abs(y)))
