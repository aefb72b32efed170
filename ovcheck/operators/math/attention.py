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


class Operand(NamedTuple):
    """Q, K or V, as (batch, heads, sequence, size). It has an error if the operator computes it."""

    value: Array
    error: Array | None = None

    def map(self, change: Callable[[Array], Array]) -> "Operand":
        return Operand(change(self.value), None if self.error is None else change(self.error))


class Scoring(NamedTuple):
    dtype: DType
    scale: Array | float
    eps: float  # of the type that each step may be rounded to
    cap: float = 0.0
    stepwise: bool = (
        False  # as in a function body. If not, a 16-bit kernel works in float32 between its stages.
    )
    as_released: bool = False  # the mask comes before the cap, and a wholly hidden row has no result


def by_head(tensor: Array, heads: int | None) -> Array:
    """In the shape (batch, heads, sequence, size)."""
    return tensor if tensor.ndim == 4 else tensor.reshape(*tensor.shape[:2], heads or 0, -1).swapaxes(1, 2)


def joined_heads(tensor: Array) -> Array:
    return tensor.swapaxes(1, 2).reshape(len(tensor), tensor.shape[2], -1)


def by_queries(
    q: Operand, k: Operand, v: Operand, compute: Callable[[Index, Operand, Operand, Operand], Sequence[Truth]]
) -> list[Truth]:
    """Computes a few queries at a time. `compute` gets the slice of the scores, and its operands."""
    rows, whole = q.value.shape[:3], slice(None)
    k, v = (item.map(lambda array: np.repeat(array, rows[1] // array.shape[1], axis=1)) for item in (k, v))

    def of_slice(at: Index) -> Sequence[Truth]:
        own = (item.map(lambda array: part(array, (*at[:2], whole, whole))) for item in (k, v))
        return compute((*at, whole), q.map(lambda array: array[at]), *own)

    return truths_in_slices(rows, slice_shape(rows, k.value.shape[2]), of_slice)


def attended(
    q: Operand, k: Operand, v: Operand, bias: Array, how: Scoring, stage: int | None = None
) -> list[Truth]:
    """Y, and the scores at a `stage`: 0 is raw, 1 halfway, 2 capped and biased, and 3 after the softmax.

    A `bias` of -inf hides a key.
    """
    dtype, eps, cap, keys, size = how.dtype, how.eps, how.cap, k.value.shape[2], q.value.shape[-1]
    raw = summed(lambda q, k, scale: q @ k.mT * scale, [q.value, k.value, np.asarray(how.scale)], size, dtype)
    inner_eps, in_stages = eps if how.stepwise else 2.0**-23, dtypes.is_narrow(dtype) and not how.stepwise
    # The scale is a float32, and so is its square root.
    raw = arithmetic = replace(raw, slack=raw.slack + 2 * max(inner_eps, 2.0**-23) * raw.scale)
    given = q
    if in_stages:  # it may store the scaled Q, and the scores
        raw = replace(raw, dtype=dtypes.FLOAT32, slack=raw.slack + eps * np.abs(raw.value))
        q = Operand(q.value, 2 * eps * np.abs(q.value) + (0 if q.error is None else q.error))
    if q.error is not None:
        raw = replace(raw, slack=raw.slack + abs(how.scale) * _carried(q.error, k.value))
    if k.error is not None:
        raw = replace(raw, slack=raw.slack + abs(how.scale) * _carried(k.error, q.value).mT)

    def capped(truth: Truth) -> Truth:
        if cap <= 0:
            return truth
        slack = truth.slack + 16 * inner_eps * cap
        return replace(truth, value=cap * np.tanh(truth.value / cap), slack=slack)

    def masked(truth: Truth) -> Truth:
        total = truth.value + bias
        return replace(
            truth, value=total, slack=truth.slack + eps * np.where(np.isfinite(total), np.abs(total), 0)
        )

    halfway = masked(raw) if how.as_released else capped(raw)
    biased = capped(halfway) if how.as_released else masked(halfway)
    scores = biased.value
    long = keys > SHORT and (in_stages or not dtypes.is_narrow(dtype))  # 16-bit steps keep the worst case
    # Over many keys a score gets no margin beyond its worst case, which is half a ULP for each addition.
    tight = replace(biased, ulps=np.minimum(raw.ulps, size / 2 + 8)) if long else biased
    error = np.where(np.isfinite(scores), tight.allowance(), 0)
    weights, doubt = softmax_weights(scores, error)
    too_large = np.isfinite(scores) & (np.abs(scores) > dtypes.float_info(dtype).max)
    lost = too_large.all(axis=-1, where=np.isfinite(scores), keepdims=True) & too_large
    if how.as_released:
        lost = lost | np.isneginf(scores).all(axis=-1, keepdims=True)
    unknown = raw.excused | ~np.isfinite(raw.value) | ~(scores < np.inf) | lost
    spoiled = np.asarray(unknown.any(axis=-1, keepdims=True))
    ulps, doubt = 5.0 * (SHORT if long else keys) + 3, doubt + 2 * eps * weights
    peak = np.abs(v.value).max(axis=2, keepdims=True)
    y = Truth(weights @ v.value, dtype, ulps, scale=peak, slack=doubt @ np.abs(v.value))
    y = y.undefined_where(spoiled, _SPOILED).undefined_where(
        ~np.isfinite(peak), "the spec does not say which results a NaN or infinity in V reaches"
    )
    y = _over_many_keys(y, weights, doubt, v.value) if long else y
    from_v = 0.0 if v.error is None else (weights + doubt) @ v.error
    y = replace(y, slack=y.slack + from_v)
    if not how.stepwise:  # both bounds hold, and this one is mostly far less
        if in_stages:
            reach = _in_stages(given, k, v, arithmetic, scores, weights, doubt, how)
        else:
            reach = worst_reach(scores, error, v.value, y.value) + from_v
        reach = reach + long_slack(keys, np.fmax(np.abs(y.value), y.scale), dtype)
        y = replace(y, slack=np.fmin(y.slack, reach))
    if stage is None:
        return [y]
    softmax = Truth(weights, dtype, ulps, scale=1.0, slack=doubt)
    if long:
        top = weights.max(axis=-1, keepdims=True)
        softmax = lengthened(
            replace(softmax, scale=top),
            keys,
            lambda: [along(weights / top, [-1])],
            lambda error: weights / (1 + error * top),
        )
    return [
        y,
        replace([raw, halfway, biased, softmax][stage], dtype=dtype).undefined_where(spoiled, _SPOILED),
    ]


def _carried(error: Array, other: Array) -> Array:
    """What one operand's errors do to its products with the other.

    The errors of a head's elements are independent, or else all alike, as on constant data. Each bound
    is many times an error's usual size, which is the margin of a root of squares.
    """
    return np.asarray(np.maximum(np.sqrt(error**2 @ other.mT**2), np.abs(error @ other.mT)))


def _in_stages(
    q: Operand, k: Operand, v: Operand, raw: Truth, scores: Array, weights: Array, doubt: Array, how: Scoring
) -> Array:
    """The slack of a 16-bit kernel's output. `raw` has the budget of its float32 arithmetic alone."""
    dtype, scale = how.dtype, abs(how.scale)
    q_error, k_error = (stored_error(*item, dtype, scaled=True) for item in (q, k))
    shared = scale * np.sqrt(q_error**2 @ k.value.mT**2)
    own = scale * np.sqrt(q.value**2 @ k_error.mT**2) + replace(raw, dtype=dtypes.FLOAT32).allowance()
    reach = reach_in_stages(raw.value, scores, weights, (shared, own), v.value, dtype, how.cap)
    if v.error is None:
        return reach
    v_error = stored_error(v.value.mT, v.error.mT, dtype, scaled=False).mT
    return np.asarray(np.sqrt(reach**2 + (weights + doubt) ** 2 @ v_error**2))


def _over_many_keys(y: Truth, weights: Array, doubt: Array, v: Array) -> Truth:
    """The errors of many keys' scores are independent, and values of either sign cancel."""
    keys, magnitude = v.shape[2], weights @ np.abs(v)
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
