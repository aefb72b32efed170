"""How far a tensor is from the original's, and what kind of loss that is."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.slices import is_large, slices
from ovcheck.numerics.ulp import ulp
from ovcheck.results.comparison import CLIPPING, COARSE_STEPS, OTHER_RESULT, OVERFLOW, UNDERFLOW

_MAIN_SHARE = 0.5  # of the squared error: the elements that hold most of it name the cause


class Distance(NamedTuple):
    """How far a tensor is from the original's. The defaults are those of equal tensors."""

    error: float = 0.0  # the relative L2 norm
    cosine: float = 1.0
    largest: float = 0.0  # difference of an element


FAR = Distance(math.inf, math.nan, math.inf)


def difference(original: Array, other: Array) -> Distance:
    """How far `other` is from `original`. Where the original is all zeros, the error is 100%.

    A NaN or infinity that both have counts as equal. The result is FAR if only one has it, or if their
    shapes differ.
    """
    if original.shape != other.shape:
        return FAR
    sums = np.zeros(4)
    largest = 0.0
    with np.errstate(all="ignore"):
        for a, b in _flat_pieces(original, other):
            finite = np.isfinite(a) & np.isfinite(b)
            if not finite.all():
                if not dtypes.same_values(a, b)[~finite].all():
                    return FAR
                a, b = a[finite], b[finite]
            deviations = a - b
            sums += deviations @ deviations, a @ a, b @ b, a @ b
            largest = max(largest, float(np.abs(deviations).max(initial=0)))
        if not largest:
            return Distance()
        deviation_squares, original_squares, other_squares, products = sums
        error = np.sqrt(deviation_squares / (original_squares or other_squares))
        cosine = 0.0
        if original_squares and other_squares:
            cosine = float(products / np.sqrt(original_squares * other_squares))
        return Distance(math.inf if np.isnan(error) else float(error), cosine, largest)


def _flat_pieces(original: Array, other: Array) -> Iterator[tuple[Array, Array]]:
    """Both tensors as flat float64, a slice at a time if they are large."""
    if not is_large(original.size):
        yield _flat(original), _flat(other)
        return
    for at in slices(original.shape):
        yield _flat(original[at]), _flat(other[at])


def _flat(tensor: Array) -> Array:
    return np.ravel(tensor).astype(np.float64)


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
