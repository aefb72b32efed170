"""What kind of loss sets a tensor apart from the original's."""

from typing import NamedTuple

import numpy as np

from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.distance import difference
from ovcheck.numerics.ulp import ulp
from ovcheck.results.comparison import CLIPPING, COARSE_STEPS, OTHER_RESULT, OVERFLOW, UNDERFLOW

_MAIN_SHARE = 0.5  # of the squared error: the elements that hold most of it name the cause


def finite_or_zero(tensor: Array) -> Array:
    """A copy in float64, with zeros in place of infinities and NaN."""
    return np.asarray(np.nan_to_num(tensor.astype(np.float64, copy=False), posinf=0, neginf=0))


class Loss(NamedTuple):
    """What one conversion does to one tensor."""

    error: float
    cause: str
    tensor: str  # as the original calls it
    to_zero: bool = False  # some value underflows to zero, even if it adds little to the error


def loss(tensor: str, before: Array, after: Array, dtype: DType, step: float = 0.0) -> Loss:
    """What a tensor lost on its way through `dtype`, or through quantized values `step` apart at most."""
    error = difference(before, after).error
    if not error:
        return Loss(error=0.0, cause="", tensor=tensor)
    before = before.astype(np.float64)
    after = after.astype(np.float64)
    to_zero = dtypes.is_narrow(dtype) and np.count_nonzero(after) < np.count_nonzero(before)
    with np.errstate(all="ignore"):
        return Loss(error, _kind_of_loss(before, after, dtype, step), tensor, bool(to_zero))


def _kind_of_loss(before: Array, after: Array, dtype: DType, step: float) -> str:
    """The kind of loss that accounts for most of the error."""
    if before.shape != after.shape:
        return OTHER_RESULT
    if (np.isfinite(before) & ~np.isfinite(after)).any():
        return OVERFLOW
    deviations = np.nan_to_num(np.abs(before - after), posinf=0)
    squares = np.square(deviations / (deviations.max() or 1))

    def holds_most_error(mask: Array) -> bool:
        return bool(squares.sum(where=mask) > _MAIN_SHARE * squares.sum())

    if step:
        beyond_a_step = deviations > step
        outside_the_range = (before > after.max()) | (before < after.min())
        if holds_most_error(beyond_a_step & outside_the_range):
            return CLIPPING
        return OTHER_RESULT if holds_most_error(beyond_a_step) else COARSE_STEPS
    if not dtypes.is_narrow(dtype):
        return OTHER_RESULT
    info = dtypes.float_info(dtype)
    size = np.abs(before)
    if holds_most_error(size > info.max):  # converters clamp such a weight
        return OVERFLOW
    if holds_most_error((size < info.tiny) & (np.abs(after) <= info.tiny)):
        return UNDERFLOW
    return OTHER_RESULT if holds_most_error(deviations > ulp(before, dtype)) else COARSE_STEPS
