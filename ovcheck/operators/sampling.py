"""Interpolation weights, for operators that read between a tensor's elements."""

import numpy as np

from ovcheck.dtypes import Array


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
