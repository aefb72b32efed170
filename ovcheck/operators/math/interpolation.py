"""Interpolation weights, for operators that read between a tensor's elements."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ovcheck.judge.truth import largest_finite
from ovcheck.operators import Array, Call, Truth, dtypes

NON_FINITE_NEIGHBOUR = "the spec does not say which results a NaN or infinity in the input reaches"


def linear_kernel(distance: Array) -> Array:
    return np.asarray(np.maximum(1 - np.abs(distance), 0))


def cubic_kernel(distance: Array, a: float) -> Array:
    """Keys' cubic convolution kernel."""
    d = np.abs(distance)
    inner, outer = ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) ** 2
    return np.where(d <= 1, inner, np.where(d < 2, outer, 0))


def near_non_finite(x: Array, radius: int) -> Array:
    """1 within `radius` of a NaN or an infinity along every axis, and 0 elsewhere."""
    from scipy import ndimage

    return np.asarray(ndimage.maximum_filter(~np.isfinite(x), 2 * radius + 1), np.float64)


def _folded(indices: Array, length: int, padding: str) -> Array:
    """Brings indices inside. The two mirrors turn on the edge element's centre, and on its outer side."""
    if padding == "mirror-centre" and length > 1:
        return np.asarray(length - 1 - np.abs(indices % (2 * length - 2) - (length - 1)))
    if padding == "mirror-side":
        return np.asarray(np.minimum(indices % (2 * length), (-1 - indices) % (2 * length)))
    return np.asarray(np.clip(indices, 0, length - 1))


def sample(x: Array, coordinates: Sequence[Array], mode: str, padding: str) -> Array:
    """Reads each channel of `x` at finite coordinates, one array a spatial axis, which broadcast together.

    `padding` is "zeros", "border", "mirror-centre" or "mirror-side".
    """
    per_axis = []
    for where, length in zip(coordinates, x.shape[1:], strict=True):
        if mode == "nearest":
            taps = [(np.rint(where), np.ones((), x.dtype))]
        else:
            kernel = partial(cubic_kernel, a=-0.75) if mode == "cubic" else linear_kernel
            neighbours = (np.floor(where) + step for step in ((-1, 0, 1, 2) if mode == "cubic" else (0, 1)))
            taps = [(index, kernel(where - index)) for index in neighbours]
        if padding == "zeros":
            taps = [(index, weight * ((index >= 0) & (index < length))) for index, weight in taps]
        per_axis.append([(_folded(index.astype(int), length, padding), weight) for index, weight in taps])
    total: Any = 0
    for corner in product(*per_axis):
        indices, weights = zip(*corner, strict=True)
        total = total + x[(slice(None), *indices)] * math.prod(weights)
    return np.asarray(total)


def interpolated(call: Call, value: Array, ulps: Array | float) -> Truth:
    """Errors scale with the largest sample, and weighted sums near the top of the range may overflow."""
    peak, info = largest_finite(call.x), dtypes.float_info(call.dtype)
    excused, slack = peak > info.max / 4, 8 * info.tiny
    return Truth(value, call.dtype, ulps, scale=peak, slack=slack, excused=excused)
