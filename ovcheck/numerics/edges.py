"""The values of a dtype at which arithmetic changes its behaviour."""

import math
from functools import cache

import numpy as np

from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.ulp import from_ordinals, ordinal, round_to

# The bits in which an integer type, or a float's significand, holds whole numbers.
_INTEGER_WIDTHS = (7, 8, 11, 15, 16, 24, 31, 32, 53, 63)


@cache
def edges(dtype: DType) -> Array:
    """Special values and thresholds with their neighbours, in both signs, ascending."""
    if not dtypes.is_float(dtype):
        return _integer_edges(dtype)
    if dtypes.is_float8(dtype):  # nearly every one of its values is an edge
        values = from_ordinals(np.arange(-128, 128), dtype)
        return np.append(values[~np.isnan(values)], np.array(np.nan, dtype))
    with np.errstate(all="ignore"):
        centres = round_to(np.array(_float_thresholds(dtype)), dtype)
    infinity = ordinal(np.inf, dtype)
    ranks = {ordinal(centre, dtype) + step for centre in centres for step in (-1, 0, 1)}
    positive = sorted(rank for rank in ranks if 0 <= rank <= infinity)
    negative = [-1 - rank for rank in reversed(positive)]
    return from_ordinals([*negative, *positive, ordinal(np.nan, dtype)], dtype)


def _float_thresholds(dtype: DType) -> list[float]:
    thresholds = [0.0, 0.5, 1.0, 2.0, math.inf, *(2.0**bits for bits in _INTEGER_WIDTHS)]
    # A provider may compute in any of these. The list is fixed, so that adding a dtype changes no sweep.
    floats = dtype, dtypes.FLOAT16, dtypes.BFLOAT16, dtypes.FLOAT32, dtypes.FLOAT64
    for info in map(dtypes.float_info, floats):
        thresholds += [info.max, info.max / 2, info.tiny, info.subnormal, info.eps, 1 / info.eps]
        for limit in (info.max, info.tiny, info.subnormal, info.eps):
            thresholds += [math.sqrt(limit), abs(math.log(limit))]
    return thresholds


def _integer_edges(dtype: DType) -> Array:
    low, high = dtypes.integer_range(dtype)
    centres = [0, 2, high, -low, *(2**bits for bits in _INTEGER_WIDTHS)]
    values = {sign * (centre + step) for centre in centres for step in (-1, 0, 1) for sign in (1, -1)}
    return np.array(sorted(value for value in values if low <= value <= high), dtype)
