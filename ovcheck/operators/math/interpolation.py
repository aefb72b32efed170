"""Interpolation weights, for operators that read between a tensor's elements."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from ovcheck.judge.truth import largest_finite
from ovcheck.numerics import DType
from ovcheck.operators import Array, Call, Truth, dtypes

NON_FINITE_NEIGHBOUR = "the spec does not say which results a NaN or infinity in the input reaches"
_CUBIC_COEFFICIENT = -0.75  # as in PyTorch, and in Resize by default


def linear_kernel(distance: Array) -> Array:
    return np.asarray(np.maximum(1 - np.abs(distance), 0))


def cubic_kernel(distance: Array, a: float) -> Array:
    """Keys' cubic convolution kernel."""
    d = np.abs(distance)
    inner = ((a + 2) * d - (a + 3)) * d * d + 1
    outer = a * (d - 1) * (d - 2) ** 2
    return np.where(d <= 1, inner, np.where(d < 2, outer, 0))


def near_non_finite(x: Array, radius: int) -> Array:
    """1 within `radius` of a NaN or an infinity along every axis, and 0 elsewhere."""
    from scipy import ndimage

    return np.asarray(ndimage.maximum_filter(~np.isfinite(x), 2 * radius + 1), np.float64)


def _folded(indices: Array, length: int, padding: str) -> Array:
    """The indices moved into the axis. A mirror lies on the edge element's centre, or on its outer side."""
    if padding == "mirror-centre" and length > 1:
        return np.asarray(length - 1 - np.abs(indices % (2 * length - 2) - (length - 1)))
    if padding == "mirror-side":
        return np.asarray(np.minimum(indices % (2 * length), (-1 - indices) % (2 * length)))
    return np.asarray(np.clip(indices, 0, length - 1))


def _taps(where: Array, mode: str, dtype: DType) -> list[tuple[Array, Array]]:
    """Along one axis, each neighbour that these coordinates read, with its weight."""
    if mode == "nearest":
        return [(np.rint(where), np.ones((), dtype))]
    if mode == "cubic":
        neighbours = [np.floor(where) + step for step in (-1, 0, 1, 2)]
        return [(index, cubic_kernel(where - index, _CUBIC_COEFFICIENT)) for index in neighbours]
    neighbours = [np.floor(where) + step for step in (0, 1)]
    return [(index, linear_kernel(where - index)) for index in neighbours]


def sample(x: Array, coordinates: Sequence[Array], mode: str, padding: str) -> Array:
    """Reads each channel of `x` at finite coordinates, one array a spatial axis, which broadcast together.

    `padding` is "zeros", "border", "mirror-centre" or "mirror-side".
    """
    per_axis = []
    for where, length in zip(coordinates, x.shape[1:], strict=True):
        taps = _taps(where, mode, x.dtype)
        if padding == "zeros":
            taps = [(index, weight * ((index >= 0) & (index < length))) for index, weight in taps]
        per_axis.append([(_folded(index.astype(int), length, padding), weight) for index, weight in taps])
    total: Any = 0
    for corner in product(*per_axis):
        indices, weights = zip(*corner, strict=True)
        total = total + x[(slice(None), *indices)] * math.prod(weights)
    return np.asarray(total)


def interpolated(call: Call, value: Array, ulps: Array | float) -> Truth:
    """The truth of an interpolated value, whose errors scale with the largest sample."""
    peak = largest_finite(call.x)
    info = dtypes.float_info(call.dtype)
    may_overflow = peak > info.max / 4  # a weighted sum may, near the top of the range
    flushed_terms = 8 * info.tiny
    return Truth(value, call.dtype, ulps, scale=peak, slack=flushed_terms, excused=may_overflow)
