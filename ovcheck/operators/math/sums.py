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

# A sum of up to this many terms gets the worst-case budget, which for a long sum would reach percents.
SHORT = 160
_MOST_LONG_ULPS = 4096  # 0.05% in float32
# A sum of independent uniform errors exceeds this many standard deviations less than once in 500 million.
DEVIATIONS = 6


def long_budget(text: str, where: str = "") -> Budget:
    """A budget's text, with the rule for long sums added."""
    return Budget(f"{text}; {where}past {SHORT} terms it grows as sqrt(n)")


SUM_BUDGET = long_budget("2n ULP of the sum of the terms' magnitudes")


def short(count: int) -> float:
    """The n of a budget: `count`, capped at SHORT. `lengthened` adds the allowance of the other terms."""
    return float(min(count, SHORT))


def computed_in(dtype: DType) -> DType:
    """The type in which a kernel adds values of this dtype."""
    return dtypes.FLOAT64 if dtype == dtypes.FLOAT64 else dtypes.FLOAT32


def partial_sums(net: Array, magnitude: Array, count: Array | int, dtype: DType) -> Array:
    """How large the partial sums get. Terms of random sign reach only about `magnitude / sqrt(count)`."""
    count = np.maximum(count, 1)
    # A narrow type gets a single ULP, so it has no margin but this scale.
    share = np.sqrt(SHORT / count) if dtypes.is_narrow(dtype) else SHORT / count + 2 / np.sqrt(count)
    return np.asarray(np.fmin(magnitude, np.abs(net) + share * magnitude))


def long_slack(count: Array | int, scale: Array | float, dtype: DType) -> Array:
    """What the terms beyond SHORT add to the allowance. Independent errors add up as a square root."""
    ulps = np.clip(2 * (np.sqrt(count) - np.sqrt(SHORT)), 0, _MOST_LONG_ULPS)
    return np.asarray(ulps * ulp(scale, computed_in(dtype)))


def worst_case_floor(truth: Truth, ulps: float, scale: Array) -> Array | float:
    """The floor scale at which `ulps` of `scale`, but no more than 0.1% of it, is imprecise."""
    if dtypes.is_narrow(truth.dtype):  # one ULP of a narrow type is already about 0.1% or more
        return 0.0
    return np.asarray(scale * min(ulps, MOST_DRIFT / dtypes.float_info(truth.dtype).eps) / truth.ulps)


def _most_terms(count: Array | int) -> int:
    return count if isinstance(count, int) else int(count.max(initial=0))


def lengthened(
    truth: Truth,
    count: Array | int,
    terms: Callable[[], Sequence[Terms]],
    finish: Finish,
    scale: Array | float | None = None,
) -> Truth:
    """The truth with the allowance and the drift that sums of `count` terms get beyond a `short` budget.

    `scale` defaults to the truth's magnitude. `terms` and `finish` are called only for a result over budget.
    """
    if _most_terms(count) <= SHORT:
        return truth
    if scale is None:
        scale = np.fmax(np.abs(truth.value), truth.scale)
    value = np.asarray(truth.value)
    slack = long_slack(count, scale, truth.dtype)
    simulation = InOrder(value, scale, slack, computed_in(truth.dtype), terms, finish)
    return replace(truth, slack=truth.slack + slack, drift=Drift.of(simulation, value))


def _finite_parts(operands: Sequence[Array]) -> list[Array]:
    """The operands with 0 for each NaN and infinity."""
    return [np.where(np.isfinite(operand), operand, 0) for operand in operands]


def _summed_integers(formula: Callable[..., Array], operands: Sequence[Array], dtype: DType) -> Truth:
    """The exact sum. An unsigned one wraps, and a signed one is undefined where it may overflow."""
    truth = Truth(np.asarray(formula(*operands)).astype(dtype), dtype)
    low, high = dtypes.integer_range(dtype)
    if low == 0:
        return truth
    real = _finite_parts([operand.astype(np.longdouble) for operand in operands])
    net = formula(*real)
    magnitude = np.asarray(formula(*map(np.abs, real)))
    positive_terms = (magnitude + net) / 2
    negative_terms = (net - magnitude) / 2
    why = "the signed integer sum overflows in some order of its terms"
    return truth.undefined_where((positive_terms > high) | (negative_terms < low), why)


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
    if not dtypes.is_float(dtype):
        return _summed_integers(formula, operands, dtype)
    value = np.asarray(formula(*operands))
    finite, net = operands, value
    if not all(np.isfinite(operand).all() for operand in operands):
        finite = _finite_parts(operands)
        net = formula(*finite)
    magnitude = np.asarray(formula(*map(np.abs, finite)))
    info = dtypes.float_info(dtype)
    carrier = dtypes.float_info(computed_in(dtype))
    most = _most_terms(count)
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
