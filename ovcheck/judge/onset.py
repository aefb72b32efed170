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
    bad_rank = ordinal(bad, dtype)
    good_rank = ordinal(good, dtype)
    while abs(good_rank - bad_rank) > 1:
        parts = min(width + 1, abs(good_rank - bad_rank))
        ranks = [bad_rank + (good_rank - bad_rank) * part // parts for part in range(parts + 1)]
        failing = np.flatnonzero(fails(from_ordinals(ranks[1:-1], dtype)))
        last = int(failing[-1]) + 1 if len(failing) else 0
        bad_rank, good_rank = ranks[last], ranks[last + 1]
    return from_ordinals([bad_rank], dtype)[0]
