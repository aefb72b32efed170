"""Scaled dot-product attention, and the most that rounding changes it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ovcheck.numerics import DType
from ovcheck.numerics.slices import Index, part, slice_shape
from ovcheck.operators import Array, Truth, dtypes
from ovcheck.operators.math.attention_rounding import (
    reach_in_stages,
    softmax_weights,
    stored_error,
    worst_reach,
)
from ovcheck.operators.math.sums import (
    DEVIATIONS,
    SHORT,
    lengthened,
    long_budget,
    long_slack,
    partial_sums,
    summed,
)
from ovcheck.operators.math.terms import along, of_matmul
from ovcheck.operators.slicing import truths_in_slices

_BUDGET = "5n + 3 ULP of the largest value, and what {} changes"
STEPWISE_BUDGET = long_budget(_BUDGET.format("the scores' rounding"), "in 32 or 64 bits, ")
FUSED_BUDGET = long_budget(
    _BUDGET.format("rounding Q, K, V and the scores") + f", in 16 bits to {DEVIATIONS} standard deviations"
)
_SPOILED = "the spec does not say what a NaN, infinite or overflowing score does to its row"
_SPOILED_BY_V = "the spec does not say which results a NaN or infinity in V reaches"
_FLOAT32_EPS = dtypes.float_info(dtypes.FLOAT32).eps


class Operand(NamedTuple):
    """Q, K or V, as (batch, heads, sequence, size). It has an error if the operator computes it."""

    value: Array
    error: Array | None = None

    def map(self, change: Callable[[Array], Array]) -> "Operand":
        return Operand(change(self.value), None if self.error is None else change(self.error))


class Scoring(NamedTuple):
    """How the scores are computed."""

    dtype: DType
    scale: Array | float
    eps: float  # of the type that each step may be rounded to
    cap: float = 0.0
    stepwise: bool = False  # every step is rounded to the dtype, as in a function body
    as_released: bool = False  # the mask comes before the cap, and a wholly hidden row has no result

    @property
    def in_stages(self) -> bool:
        """Whether a 16-bit kernel works in float32, and rounds only what it stores between its stages."""
        return dtypes.is_narrow(self.dtype) and not self.stepwise

    @property
    def inner_eps(self) -> float:
        """The epsilon of the arithmetic inside a stage."""
        return self.eps if self.stepwise else _FLOAT32_EPS


def by_head(tensor: Array, heads: int | None) -> Array:
    """The tensor in the shape (batch, heads, sequence, size)."""
    if tensor.ndim == 4:
        return tensor
    return tensor.reshape(*tensor.shape[:2], heads or 0, -1).swapaxes(1, 2)


def joined_heads(tensor: Array) -> Array:
    """The reverse of `by_head`: the tensor in the shape (batch, sequence, hidden)."""
    return tensor.swapaxes(1, 2).reshape(len(tensor), tensor.shape[2], -1)


def by_queries(
    q: Operand, k: Operand, v: Operand, compute: Callable[[Index, Operand, Operand, Operand], Sequence[Truth]]
) -> list[Truth]:
    """Computes a few queries at a time. `compute` gets the slice of the scores, and its operands."""
    rows = q.value.shape[:3]
    whole = slice(None)

    def for_each_query_head(array: Array) -> Array:
        return np.repeat(array, rows[1] // array.shape[1], axis=1)

    k = k.map(for_each_query_head)
    v = v.map(for_each_query_head)

    def of_slice(at: Index) -> Sequence[Truth]:
        def same_heads(array: Array) -> Array:
            return part(array, (*at[:2], whole, whole))

        return compute((*at, whole), q.map(lambda array: array[at]), k.map(same_heads), v.map(same_heads))

    return truths_in_slices(rows, slice_shape(rows, k.value.shape[2]), of_slice)


def attended(
    q: Operand, k: Operand, v: Operand, bias: Array, how: Scoring, stage: int | None = None
) -> list[Truth]:
    """Y, and the scores at a `stage`: 0 is raw, 1 halfway, 2 capped and biased, and 3 after the softmax.

    A `bias` of -inf hides a key.
    """
    dtype = how.dtype
    keys = k.value.shape[2]
    product = _scaled_product(q, k, how)
    raw = _with_operand_errors(product, q, k, how)
    if how.as_released:
        halfway = _masked(raw, bias, how)
        biased = _softcapped(halfway, how)
    else:
        halfway = _softcapped(raw, how)
        biased = _masked(halfway, bias, how)
    scores = biased.value
    spoiled = _spoiled_rows(raw, scores, how)

    long = keys > SHORT and (how.in_stages or not dtypes.is_narrow(dtype))  # 16-bit steps keep the worst case
    # Over many keys a score gets no margin beyond its worst case, which is half a ULP for each addition.
    tight = replace(biased, ulps=np.minimum(raw.ulps, q.value.shape[-1] / 2 + 8)) if long else biased
    error = np.where(np.isfinite(scores), tight.allowance(), 0)
    weights, doubt = softmax_weights(scores, error)
    doubt = doubt + 2 * how.eps * weights
    ulps = 5.0 * (SHORT if long else keys) + 3

    y = _weighted_values(weights, doubt, v.value, dtype, ulps, spoiled)
    if long:
        y = _over_many_keys(y, weights, doubt, v.value)
    from_v = 0.0 if v.error is None else (weights + doubt) @ v.error
    y = replace(y, slack=y.slack + from_v)
    if not how.stepwise:  # `reach` is a second valid bound, and mostly far below `y.slack`
        if how.in_stages:
            reach = _slack_in_stages(q, k, v, product, scores, weights, doubt, how)
        else:
            reach = worst_reach(scores, error, v.value, y.value) + from_v
        reach = reach + long_slack(keys, np.fmax(np.abs(y.value), y.scale), dtype)
        y = replace(y, slack=np.fmin(y.slack, reach))
    if stage is None:
        return [y]

    softmax = Truth(weights, dtype, ulps, scale=1.0, slack=doubt)
    if long:
        softmax = _softmax_over_many_keys(softmax)
    at_stage = [raw, halfway, biased, softmax][stage]
    return [y, replace(at_stage, dtype=dtype).undefined_where(spoiled, _SPOILED)]


def _scaled_product(q: Operand, k: Operand, how: Scoring) -> Truth:
    """The raw scores, with the budget of their arithmetic alone."""
    operands = [q.value, k.value, np.asarray(how.scale)]
    product = summed(lambda q, k, scale: q @ k.mT * scale, operands, q.value.shape[-1], how.dtype)
    # The scale is a float32, and so is its square root.
    return replace(product, slack=product.slack + 2 * max(how.inner_eps, _FLOAT32_EPS) * product.scale)


def _with_operand_errors(raw: Truth, q: Operand, k: Operand, how: Scoring) -> Truth:
    """The raw scores, with slack for the errors that Q and K have or get."""
    if how.in_stages:  # the kernel may round the scaled Q and the scores to 16 bits
        raw = replace(raw, dtype=dtypes.FLOAT32, slack=raw.slack + how.eps * np.abs(raw.value))
        q = Operand(q.value, 2 * how.eps * np.abs(q.value) + (0 if q.error is None else q.error))
    if q.error is not None:
        raw = replace(raw, slack=raw.slack + abs(how.scale) * error_of_products(q.error, k.value))
    if k.error is not None:
        raw = replace(raw, slack=raw.slack + abs(how.scale) * error_of_products(k.error, q.value).mT)
    return raw


def _softcapped(scores: Truth, how: Scoring) -> Truth:
    if how.cap <= 0:
        return scores
    slack = scores.slack + 16 * how.inner_eps * how.cap  # Tanh's budget is 16 ULP
    return replace(scores, value=how.cap * np.tanh(scores.value / how.cap), slack=slack)


def _masked(scores: Truth, bias: Array, how: Scoring) -> Truth:
    total = scores.value + bias
    rounding = how.eps * np.where(np.isfinite(total), np.abs(total), 0)
    return replace(scores, value=total, slack=scores.slack + rounding)


def _spoiled_rows(raw: Truth, scores: Array, how: Scoring) -> Array:
    """A mask of the rows whose softmax is undefined: a score is NaN or infinite, or all scores overflow."""
    too_large = np.isfinite(scores) & (np.abs(scores) > dtypes.float_info(how.dtype).max)
    lost = too_large.all(axis=-1, where=np.isfinite(scores), keepdims=True) & too_large
    if how.as_released:
        lost = lost | np.isneginf(scores).all(axis=-1, keepdims=True)
    unknown = raw.excused | ~np.isfinite(raw.value) | ~(scores < np.inf) | lost
    return np.asarray(unknown.any(axis=-1, keepdims=True))


def _weighted_values(
    weights: Array, doubt: Array, v: Array, dtype: DType, ulps: float, spoiled: Array
) -> Truth:
    """Y, with the worst case of each weight being off by its `doubt`."""
    peak = np.abs(v).max(axis=2, keepdims=True)
    y = Truth(weights @ v, dtype, ulps, scale=peak, slack=doubt @ np.abs(v))
    return y.undefined_where(spoiled, _SPOILED).undefined_where(~np.isfinite(peak), _SPOILED_BY_V)


def _softmax_over_many_keys(softmax: Truth) -> Truth:
    """The weights, with the budget of the long sum that they are divided by."""
    weights = softmax.value
    top = weights.max(axis=-1, keepdims=True)
    return lengthened(
        replace(softmax, scale=top),
        weights.shape[-1],
        lambda: [along(weights / top, [-1])],
        lambda error: weights / (1 + error * top),
    )


def error_of_products(error: Array, other: Array) -> Array:
    """How far the `error` of Q or K moves its products with the `other` of the two.

    The errors of a head's elements are either independent, or all alike as on constant data. The root of
    their squares needs no further margin, because each bound is many times the error's usual size.
    """
    return np.asarray(np.maximum(np.sqrt(error**2 @ other.mT**2), np.abs(error @ other.mT)))


def _slack_in_stages(
    q: Operand, k: Operand, v: Operand, raw: Truth, scores: Array, weights: Array, doubt: Array, how: Scoring
) -> Array:
    """The slack of a 16-bit kernel's output. `raw` has the budget of its float32 arithmetic alone."""
    dtype = how.dtype
    scale = abs(how.scale)
    q_error = stored_error(q.value, q.error, dtype, scaled=True)
    k_error = stored_error(k.value, k.error, dtype, scaled=True)
    shared = scale * np.sqrt(q_error**2 @ k.value.mT**2)
    by_key = scale * np.sqrt(q.value**2 @ k_error.mT**2) + replace(raw, dtype=dtypes.FLOAT32).allowance()
    reach = reach_in_stages(raw.value, scores, weights, (shared, by_key), v.value, dtype, how.cap)
    if v.error is None:
        return reach
    v_error = stored_error(v.value.mT, v.error.mT, dtype, scaled=False).mT
    return np.asarray(np.sqrt(reach**2 + (weights + doubt) ** 2 @ v_error**2))


def _over_many_keys(y: Truth, weights: Array, doubt: Array, v: Array) -> Truth:
    """Y with the tighter budget of a long sum: many keys' errors are independent, and values cancel."""
    keys = v.shape[2]
    magnitude = weights @ np.abs(v)
    reach = partial_sums(y.value, magnitude, keys, y.dtype) + np.sqrt(weights**2 @ v**2)
    middle = v.mean(axis=2, keepdims=True)  # the weights add up to 1, so what all values share does not move
    net = doubt.sum(axis=-1, keepdims=True) * (y.value - middle)
    slack = partial_sums(net, np.asarray(y.slack), keys, y.dtype) + 2 * np.sqrt(doubt**2 @ (v - middle) ** 2)
    peak = weights.max(axis=-1, keepdims=True)  # 1 over the softmax's sum
    return lengthened(
        replace(y, scale=np.fmin(y.scale, reach), slack=np.fmin(y.slack, slack)),
        keys,
        lambda: [along(weights / peak, [-1]), of_matmul(weights, v)],
        lambda total, error: (y.value + error) / (1 + total * peak),
    )
