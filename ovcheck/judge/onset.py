"""Finds the exact representable value at which a fault begins."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ovcheck.numerics import Array, DType
from ovcheck.numerics.ulp import from_ordinals, ordinal


def find_onset(bad: Any, good: Any, dtype: DType, fails: Callable[[Array], Array], width: int = 31) -> Any:
    """A failing value from `bad` towards `good` whose next neighbour that way does not fail.

    Each round tries `width` evenly spaced values, and keeps the failing one nearest to `good`.
    """
    inner, outer = ordinal(bad, dtype), ordinal(good, dtype)
    while abs(outer - inner) > 1:
        parts = min(width + 1, abs(outer - inner))
        ranks = [inner + (outer - inner) * part // parts for part in range(parts + 1)]
        failing = np.flatnonzero(fails(from_ordinals(ranks[1:-1], dtype)))
        last = int(failing[-1]) + 1 if len(failing) else 0
        inner, outer = ranks[last], ranks[last + 1]
    return from_ordinals([inner], dtype)[0]
