"""Calls a session again and again on one point, to catch a race or a stale buffer."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import numpy as np

from .wire import Array, same_bits

FEWEST_REPEATS = 2  # ONNX Runtime plans its memory in the first call, and uses the plan from the second
_COMPARED_ELEMENTS = 2**18  # at a time, so that the copies in float64 stay small


def least_alike(
    call: Callable[[], list[Array]], first: list[Array], most: int, seconds: float
) -> list[Array]:
    """The outputs that differ most from `first`, of up to `most` calls within `seconds`."""
    deadline = time.monotonic() + seconds
    worst = first
    furthest = 0.0
    for done in range(most):
        if done >= FEWEST_REPEATS and time.monotonic() > deadline:
            break
        outputs = call()
        distance = max(map(_distance, outputs, first), default=0.0)
        if distance > furthest:
            worst = outputs
            furthest = distance
        del outputs  # or the next call would need room beside them
    return worst


def _distance(one: Array, other: Array) -> float:
    """The largest difference, as a share of the largest magnitude."""
    if one.shape != other.shape or one.dtype != other.dtype:
        return math.inf
    if same_bits(one, other):
        return 0.0
    if one.dtype.hasobject:  # strings or a container
        return math.inf
    if one.dtype.names:  # the bits of a type that numpy lacks, which rise with its magnitude
        field = one.dtype.names[0]
        one, other = one[field], other[field]
    one, other = one.reshape(-1), other.reshape(-1)
    largest = np.float64(0)
    scale = np.finfo(float).tiny
    with np.errstate(all="ignore"):
        for start in range(0, one.size, _COMPARED_ELEMENTS):
            a = one[start : start + _COMPARED_ELEMENTS].astype(np.float64)
            b = other[start : start + _COMPARED_ELEMENTS].astype(np.float64)
            differences = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
            largest = np.maximum(largest, differences.max())
            scale = np.max(np.abs(b), where=np.isfinite(b), initial=scale)
        return float(np.nan_to_num(largest / scale, nan=np.inf))
