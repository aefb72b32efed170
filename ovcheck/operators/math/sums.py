"""The budget of anything that adds up terms: sums, means, dot products, convolutions."""

from collections.abc import Callable, Sequence

import numpy as np

from ovcheck.numerics import DType
from ovcheck.operators import Array, Budget, Truth, dtypes

SUM_BUDGET = Budget("2n ULP of the sum of the terms' magnitudes")


def summed(
    formula: Callable[..., Array], operands: Sequence[Array], terms: int, dtype: DType, *, divisor: float = 1
) -> Truth:
    """The truth of `formula(*operands) / divisor`, where `formula` only adds and multiplies.

    Pass widened operands, with any signed coefficient among them. `terms` is the n of the budget.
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
        return Truth(value.astype(dtype), dtype, undefined=overflows & (low < 0))
    info = dtypes.float_info(dtype)
    computed_in = dtypes.float_info(dtypes.FLOAT64 if dtype == dtypes.FLOAT64 else dtypes.FLOAT32)
    # The terms of one sign, added first, make the largest partial sum of any order.
    largest_partial = (magnitude + np.abs(net)) / 2 * (1 + terms * computed_in.eps)
    return Truth(
        np.asarray(value / divisor) if divisor != 1 else value,
        dtype,
        ulps=2.0 * max(terms, 1),
        scale=magnitude / divisor,
        slack=terms * computed_in.tiny,  # each subnormal term may be flushed
        excused=largest_partial > info.max,
    )
