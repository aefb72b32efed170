"""Makes an output that a provider never wrote read the same each time, and never right by luck."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from collections.abc import Iterator

_M_PERTURB = -6
_FILL = 0x80  # glibc fills fresh memory with the complement: 0x7f7f7f7f, or 3.3961514e38 as a float32
_mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None


@contextlib.contextmanager
def marked_memory(wanted: bool) -> Iterator[None]:
    if not wanted or _mallopt is None:
        yield
        return
    _mallopt(_M_PERTURB, _FILL)
    try:
        yield
    finally:
        _mallopt(_M_PERTURB, 0)
