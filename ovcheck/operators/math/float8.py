"""Conversion to the float8 types, by the two tables of Cast."""

from typing import NamedTuple

import numpy as np

from ovcheck.numerics import DType
from ovcheck.numerics.ulp import round_to
from ovcheck.operators import Array, Call, Truth, dtypes


class Rules(NamedTuple):
    saturate: bool
    # Infinity saturates in every type. Before opset 24, it becomes NaN in those with no negative zero.
    every_infinity: bool


def rules_of(call: Call) -> Rules:
    return Rules(bool(call.get("saturate", 1)), call.node.opset >= 24)


def _in_range(values: Array, dtype: DType, rules: Rules) -> Array:
    """The values, not yet rounded, with the tables' result for all that lies beyond the largest value."""
    info = dtypes.float_info(dtype)
    clipped = np.clip(values, -info.max, info.max)
    if not rules.saturate:
        rounded = round_to(values, dtype).astype(np.float64)
        return np.where(np.isfinite(rounded), clipped, rounded)
    if rules.every_infinity or info.has_negative_zero:
        return np.asarray(clipped)
    return np.where(np.isinf(values), np.nan, clipped)


def converted(values: Array, dtype: DType, rules: Rules, doubt: Array | None = None) -> Truth:
    """The truth of the conversion. It accepts any result of `values` that are moved by up to `doubt`."""
    value = _in_range(values, dtype, rules)
    if doubt is None:
        return Truth(value, dtype)
    least = round_to(_in_range(values - doubt, dtype, rules), dtype)
    most = round_to(_in_range(values + doubt, dtype, rules), dtype)
    near_tie = ~dtypes.same_values(least, most)
    truth = Truth(value, dtype, ulps=0.5 * near_tie, slack=np.where(near_tie, doubt, 0))
    may_overflow = near_tie & ~(np.isfinite(least) & np.isfinite(most))
    return truth.undefined_where(may_overflow, "rounding error decides whether the result overflows")
