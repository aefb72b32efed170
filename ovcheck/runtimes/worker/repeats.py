"""Calls a session again and again on one point, to catch a race or a stale buffer."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import numpy as np

from .wire import Array, same_bits

FEWEST_REPEATS = 2  # ONNX Runtime plans its memory in the first call, and uses the plan from the second
_COMPARED_ELEMENTS = 2**18


def least_alike(
    call: Callable[[], list[Array]], first: list[Array], most: int, seconds: float
) -> list[Array]:
    """The outputs that differ most from `first`, of up to `most` calls in so many seconds."""
    deadline, worst, furthest = time.monotonic() + seconds, first, 0.0
    for done in range(most):
        if done >= FEWEST_REPEATS and time.monotonic() > deadline:
            break
        outputs = call()
        if (distance := max(map(_distance, outputs, first), default=0.0)) > furthest:
            worst, furthest = outputs, distance
        del outputs  # or the next call would need room beside them
    return worst


def _distance(one: Array, other: Array) -> float:
    """The largest difference, as a share of the largest magnitude."""
    if one.shape != other.shape or one.dtype != other.dtype:
        return math.inf
    if one.dtype.hasobject or same_bits(one, other):
        return 0.0
    bits = one.dtype.names and one.dtype.names[0]  # of a type that numpy lacks; they rise with its magnitude
    flat = [(item[bits] if bits else item).reshape(-1) for item in (one, other)]
    largest, scale = np.float64(0), np.finfo(float).tiny
    with np.errstate(all="ignore"):
        for start in range(0, one.size, _COMPARED_ELEMENTS):
            a, b = (item[start : start + _COMPARED_ELEMENTS].astype(np.float64) for item in flat)
            differences = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
            largest = np.maximum(largest, differences.max())
            scale = np.max(np.abs(b), where=np.isfinite(b), initial=scale)
        return float(np.nan_to_num(largest / scale, nan=np.inf))
