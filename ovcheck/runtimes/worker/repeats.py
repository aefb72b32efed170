"""Calls a session again and again on one point, to catch a race or a stale buffer."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import numpy as np

from .wire import Array

FEWEST_REPEATS = 2  # ONNX Runtime plans its memory in the first call, and uses the plan from the second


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
    return worst


def _distance(one: Array, other: Array) -> float:
    """The largest difference, as a share of the largest magnitude."""
    if one.shape != other.shape or one.dtype != other.dtype:
        return math.inf
    if one.dtype.hasobject or one.tobytes() == other.tobytes():
        return 0.0
    bits = one.dtype.names and one.dtype.names[0]  # of a type that numpy lacks; they rise with its magnitude
    a, b = ((item[bits] if bits else item).astype(np.float64) for item in (one, other))
    with np.errstate(all="ignore"):
        differences = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
        scale = np.max(np.abs(b), where=np.isfinite(b), initial=np.finfo(float).tiny)
        return float(np.nan_to_num(differences.max() / scale, nan=np.inf))
