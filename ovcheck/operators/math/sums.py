"""The budget of anything that adds up terms: sums, means, dot products, convolutions."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ovcheck.judge.drift import Drift
from ovcheck.numerics import DType
from ovcheck.numerics.ulp import ulp
from ovcheck.operators import Array, Budget, Truth, dtypes
from ovcheck.operators.math.in_order import MOST_DRIFT, Finish, InOrder
from ovcheck.operators.math.terms import Terms, starting_from

SHORT = 160  # a sum of up to so many terms gets the worst case
_MOST_LONG_ULPS = 4096  # 0.05% in float32
# A sum of independent uniform errors passes so many standard deviations less than once in 500 million.
DEVIATIONS = 6


def long_budget(text: str, where: str = "") -> Budget:
    return Budget(f"{text}; {where}past {SHORT} terms it grows as sqrt(n)")


SUM_BUDGET = long_budget("2n ULP of the sum of the terms' magnitudes")


def short(count: int) -> float:
    """The n of a budget. `lengthened` adds what the further terms get."""
    return float(min(count, SHORT))


def computed_in(dtype: DType) -> DType:
    return dtypes.FLOAT64 if dtype == dtypes.FLOAT64 else dtypes.FLOAT32


def partial_sums(net: Array, magnitude: Array, count: Array | int, dtype: DType) -> Array:
    """How large they get. Terms of random sign reach only about `magnitude / sqrt(count)`."""
    count = np.maximum(count, 1)
    # A narrow type gets a single ULP, so it has no margin but this scale.
    share = np.sqrt(SHORT / count) if dtypes.is_narrow(dtype) else SHORT / count + 2 / np.sqrt(count)
    return np.asarray(np.fmin(magnitude, np.abs(net) + share * magnitude))


def long_slack(count: Array | int, scale: Array | float, dtype: DType) -> Array:
    """Independent rounding errors add up as the square root of their number."""
    ulps = np.clip(2 * (np.sqrt(count) - np.sqrt(SHORT)), 0, _MOST_LONG_ULPS)
    return np.asarray(ulps * ulp(scale, computed_in(dtype)))


def worst_case_floor(truth: Truth, ulps: float, scale: Array) -> Array | float:
    """The floor scale at which `ulps` of `scale`, but no more than 0.1% of it, is imprecise."""
    if dtypes.is_narrow(truth.dtype):  # their own ULP is as much
        return 0.0
    return np.asarray(scale * min(ulps, MOST_DRIFT / dtypes.float_info(truth.dtype).eps) / truth.ulps)


def lengthened(
    truth: Truth,
    count: Array | int,
    terms: Callable[[], Sequence[Terms]],
    finish: Finish,
    scale: Array | float | None = None,
) -> Truth:
    """Adds what sums of `count` terms get beyond a `short` budget, at `scale` if not at the truth's own.

    `terms` and `finish` are called only for a result that is over this budget.
    """
    if (count if isinstance(count, int) else count.max(initial=0)) <= SHORT:
        return truth
    scale = np.fmax(np.abs(truth.value), truth.scale) if scale is None else scale
    value, slack = np.asarray(truth.value), long_slack(count, scale, truth.dtype)
    simulation = InOrder(value, scale, slack, computed_in(truth.dtype), terms, finish)
    return replace(truth, slack=truth.slack + slack, drift=Drift.of(simulation, value))


def summed(
    formula: Callable[..., Array],
    operands: Sequence[Array],
    count: Array | int,
    dtype: DType,
    terms: Callable[[], Terms] | None = None,
    *,
    divisor: Array | float = 1,
    bias: Array | float = 0.0,
) -> Truth:
    """The truth of `formula(*operands) / divisor`, where `formula` only adds and multiplies.

    Pass widened operands, with any signed coefficient among them. `count` is the n of the budget.
    Without its `terms`, a long sum gets the worst case too. `bias` is the term that a kernel may start from.
    """
    floating = dtypes.is_float(dtype)
    value = np.asarray(formula(*operands))
    if floating and all(np.isfinite(operand).all() for operand in operands):
        finite, net = operands, value
    else:
        real = operands if floating else [operand.astype(np.longdouble) for operand in operands]
        finite = [np.where(np.isfinite(operand), operand, 0) for operand in real]
        net = formula(*finite)
    magnitude = np.asarray(formula(*map(np.abs, finite)))
    if not floating:
        low, high = dtypes.integer_range(dtype)
        overflows = ((magnitude + net) / 2 > high) | ((net - magnitude) / 2 < low)
        why = "the signed integer sum overflows in some order of its terms"
        return Truth(value.astype(dtype), dtype).undefined_where(overflows & (low < 0), why)
    info = dtypes.float_info(dtype)
    carrier, most = (
        dtypes.float_info(computed_in(dtype)),
        count if isinstance(count, int) else int(count.max(initial=0)),
    )
    # The terms of one sign, added first, make the largest partial sum of any order.
    largest_partial = (magnitude + np.abs(net)) / 2 * (1 + most * carrier.eps)
    divided = isinstance(divisor, np.ndarray) or divisor != 1
    truth = Truth(
        np.asarray(value / divisor) if divided else value,
        dtype,
        ulps=2.0 * max(most, 1),
        scale=magnitude / divisor,
        slack=most * carrier.tiny,  # each subnormal term may be flushed
        excused=largest_partial > info.max,
    )
    if terms is None or most <= SHORT:
        return truth
    reach = partial_sums(np.abs(net) + np.abs(bias), magnitude, count, dtype)
    return lengthened(
        replace(truth, ulps=2.0 * SHORT, scale=reach / divisor),
        count,
        lambda: [starting_from(terms(), bias, truth.value.shape)],
        lambda error: truth.value + error.reshape(truth.value.shape) / divisor,
    )
