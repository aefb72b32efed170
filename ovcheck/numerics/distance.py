"""How far one tensor is from another."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.slices import is_large, slices


class Distance(NamedTuple):
    """How far a tensor is from the original's. The defaults are those of equal tensors."""

    error: float = 0.0  # the relative L2 norm
    cosine: float = 1.0
    largest: float = 0.0  # difference of an element


FAR = Distance(math.inf, math.nan, math.inf)


def difference(original: Array, other: Array) -> Distance:
    """How far `other` is from `original`. Where the original is all zeros, the error is 100%.

    A NaN or infinity that both have counts as equal. The result is FAR if only one has it, or if their
    shapes differ. Of strings, the error is the share that differ, and the cosine the share that do not.
    """
    if original.shape != other.shape or dtypes.is_string(original.dtype) != dtypes.is_string(other.dtype):
        return FAR
    if dtypes.is_string(original.dtype):
        share = np.count_nonzero(original != other) / max(original.size, 1)
        return Distance(share, 1 - share, 1.0) if share else Distance()
    sums = np.zeros(4)
    largest = 0.0
    with np.errstate(all="ignore"):
        for a, b in flat_pieces(original, other):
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


def flat_pieces(original: Array, other: Array) -> Iterator[tuple[Array, Array]]:
    """Both tensors as flat float64, a slice at a time if they are large."""
    if not is_large(original.size):
        yield _flat(original), _flat(other)
        return
    for at in slices(original.shape):
        yield _flat(original[at]), _flat(other[at])


def _flat(tensor: Array) -> Array:
    return np.ravel(tensor).astype(np.float64)
