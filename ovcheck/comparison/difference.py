"""How far a tensor is from the original's, and what kind of loss that is."""

import math
from typing import NamedTuple

import numpy as np

from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.slices import WHOLE, is_large, slices
from ovcheck.numerics.ulp import ulp
from ovcheck.results.comparison import CLIPPING, COARSE_STEPS, OTHER_RESULT, OVERFLOW, UNDERFLOW

_MAIN_SHARE = 0.5  # of the squared error


class Difference(NamedTuple):
    error: float = 0.0  # the relative L2 norm
    cosine: float = 1.0
    largest: float = 0.0


FAR = Difference(math.inf, math.nan, math.inf)


def difference(original: Array, other: Array) -> Difference:
    """A NaN or infinity that both have counts as equal, and any other as infinitely far."""
    if original.shape != other.shape:
        return FAR
    sums, largest = np.zeros(4), 0.0
    with np.errstate(all="ignore"):
        for at in slices(original.shape) if is_large(original.size) else [WHOLE]:
            a, b = (np.ravel(tensor[at]).astype(np.float64) for tensor in (original, other))
            if not (finite := np.isfinite(a) & np.isfinite(b)).all():
                if not dtypes.same_values(a, b)[~finite].all():
                    return FAR
                a, b = a[finite], b[finite]
            gap = a - b
            sums += gap @ gap, a @ a, b @ b, a @ b
            largest = max(largest, float(np.abs(gap).max(initial=0)))
        if not largest:
            return Difference()
        gaps, signal, others, shared = sums
        error = float(np.nan_to_num(np.sqrt(gaps / (signal or others)), nan=math.inf, posinf=math.inf))
        return Difference(
            error, float(shared / np.sqrt(signal * others)) if signal and others else 0.0, largest
        )


class Loss(NamedTuple):
    """What one conversion does to one tensor."""

    error: float
    cause: str
    tensor: str  # as the original calls it
    to_zero: bool = False  # a value underflows, however little that is of the error


def loss(tensor: str, before: Array, after: Array, dtype: DType, step: float = 0.0) -> Loss:
    """`after` went through `dtype`, or through quantized values whose largest step is `step`."""
    error = difference(before, after).error
    if not error:
        return Loss(0.0, "", tensor)
    before, after = before.astype(np.float64), after.astype(np.float64)
    to_zero = dtypes.is_narrow(dtype) and np.count_nonzero(after) < np.count_nonzero(before)
    with np.errstate(all="ignore"):
        return Loss(error, _cause(before, after, dtype, step), tensor, bool(to_zero))


def _cause(before: Array, after: Array, dtype: DType, step: float) -> str:
    if before.shape != after.shape:
        return OTHER_RESULT
    if (np.isfinite(before) & ~np.isfinite(after)).any():
        return OVERFLOW
    gap = np.nan_to_num(np.abs(before - after), posinf=0)
    squares = np.square(gap / (gap.max() or 1))

    def is_main(mask: Array) -> bool:
        return bool(squares.sum(where=mask) > _MAIN_SHARE * squares.sum())

    if step:
        beyond = gap > step
        if is_main(beyond & ((before > after.max()) | (before < after.min()))):
            return CLIPPING
        return OTHER_RESULT if is_main(beyond) else COARSE_STEPS
    if not dtypes.is_narrow(dtype):
        return OTHER_RESULT
    info, size = dtypes.float_info(dtype), np.abs(before)
    if is_main(size > info.max):  # converters clamp such a weight
        return OVERFLOW
    if is_main((size < info.tiny) & (np.abs(after) <= info.tiny)):
        return UNDERFLOW
    return OTHER_RESULT if is_main(gap > ulp(before, dtype)) else COARSE_STEPS
