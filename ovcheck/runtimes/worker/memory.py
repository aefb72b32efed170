"""Makes memory that a provider never wrote, or should not read, hold the same bytes in every run."""

from __future__ import annotations

import contextlib
import ctypes
import math
import sys
from collections.abc import Iterator

import numpy as np

from .wire import Array

_M_PERTURB = -6  # glibc's number for the mallopt setting that fills allocated and freed memory
UNWRITTEN_BYTE = 0x7F  # four of them are 3.3961514e38 as a float32
PERTURBATION = UNWRITTEN_BYTE ^ 0xFF  # glibc fills fresh memory with the complement
_OTHER_BYTE = 0x3F  # four of them are 0.74705881
MOST_BYTES_WITH_MARGINS = 2**16  # margins take a copy of three times the size, which costs too much beyond
_ALIGNMENT = 64  # between points, as the widest vector loads want it
_mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None


@contextlib.contextmanager
def marked_memory(wanted: bool) -> Iterator[None]:
    """If `wanted`, and under glibc, memory that is allocated in the block starts as UNWRITTEN_BYTE."""
    if not wanted or _mallopt is None:
        yield
        return
    _mallopt(_M_PERTURB, PERTURBATION)
    try:
        yield
    finally:
        _mallopt(_M_PERTURB, 0)


def with_margins(rows: Array) -> Array:
    """The same stack of points, each followed by filler, so that a read past its end is repeatable too.

    Where the stack repeats one point, every second copy gets a different filler, so such a read shows.
    """
    size = rows[:1].nbytes
    if not size or rows.dtype.hasobject or len(rows) * size > MOST_BYTES_WITH_MARGINS:
        return rows
    stride = math.ceil(3 * size / _ALIGNMENT) * _ALIGNMENT  # the point, and at least twice as much filler
    slab = np.full((len(rows), stride), UNWRITTEN_BYTE, np.uint8)
    slab[:, :size] = rows.reshape(len(rows), -1).view(np.uint8)
    if len(rows) > 1 and (slab == slab[0]).all():
        slab[1::2, size:] = _OTHER_BYTE
    return slab[:, :size].view(rows.dtype).reshape(rows.shape)
