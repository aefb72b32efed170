"""Conversion to the float8 types, by the two tables of Cast."""

from typing import NamedTuple

import numpy as np

from ovcheck.numerics import DType
from ovcheck.numerics.ulp import round_to
from ovcheck.operators import Array, Call, Truth, dtypes


class Rules(NamedTuple):
    saturate: bool
    every_infinity: bool  # saturates. Before opset 24, it became NaN in the types with no negative zero.


def rules_of(call: Call) -> Rules:
    return Rules(bool(call.get("saturate", 1)), call.node.opset >= 24)


def _in_range(values: Array, dtype: DType, rules: Rules) -> Array:
    """Not yet rounded, but with the tables' result for all that lies beyond the largest value."""
    info = dtypes.float_info(dtype)
    clipped = np.clip(values, -info.max, info.max)
    if not rules.saturate:
        rounded = round_to(values, dtype).astype(np.float64)
        return np.where(np.isfinite(rounded), clipped, rounded)
    saturates = rules.every_infinity or info.has_negative_zero
    return np.asarray(clipped if saturates else np.where(np.isinf(values), np.nan, clipped))


def converted(values: Array, dtype: DType, rules: Rules, doubt: Array | None = None) -> Truth:
    """Any result is accepted that `values`, moved by up to `doubt`, would give."""
    value = _in_range(values, dtype, rules)
    if doubt is None:
        return Truth(value, dtype)
    least, most = (round_to(_in_range(values + shift, dtype, rules), dtype) for shift in (-doubt, doubt))
    near_tie = ~dtypes.same_values(least, most)
    truth = Truth(value, dtype, 0.5 * near_tie, slack=np.where(near_tie, doubt, 0))
    may_overflow = near_tie & ~(np.isfinite(least) & np.isfinite(most))
    return truth.undefined_where(may_overflow, "rounding error decides whether the result overflows")
