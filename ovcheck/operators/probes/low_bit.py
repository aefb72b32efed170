"""Values to convert to a 4-bit integer or a float8."""

import numpy as np

from ovcheck.numerics import DType
from ovcheck.numerics.edges import edges
from ovcheck.numerics.ulp import from_ordinals, round_to, sort_key, ulp
from ovcheck.operators import Array, dtypes

_SHARES = (0, 0.25, 0.75)  # of the way from one of the target's values to the next


def cast_values(source: DType, target: DType) -> dict[str, Array]:
    """By hazard: each value of the target, each tie between two, the neighbours of both, and all beyond."""
    held = np.unique(edges(target).astype(np.float64) if dtypes.is_float(target) else _integers(target))
    held = held[np.isfinite(held)]
    ties, top = (held[:-1] + held[1:]) / 2, held[-1]
    if dtypes.is_float(source):
        between = [held[:-1] + share * np.diff(held) for share in _SHARES]
        last_tie = top + (ulp(top, target) if dtypes.is_float(target) else 1) / 2
        centres = round_to(np.concatenate([*between, ties, [top, last_tie, -last_tie]]), source)
        ranks = sort_key(centres[np.isfinite(centres)])
        near = [from_ordinals(ranks + step, source) for step in (-1, 0, 1)]
    else:
        near = [np.arange(-600, 601).astype(source)]
    values = np.concatenate([*near, edges(source)])
    values = values[np.unique(sort_key(values), return_index=True)[1]]
    with np.errstate(invalid="ignore"):
        wide = values.astype(np.float64)
    inside, is_tie = (wide >= held[0]) & (wide <= top), np.isin(wide, ties)
    masks = {
        "ordinary": inside & ~is_tie,
        "ties": is_tie,
        "saturation": np.isfinite(wide) & ~inside,
        "infinity": np.isinf(wide),
        "nan": np.isnan(wide),
    }
    return {hazard: values[mask] for hazard, mask in masks.items() if mask.any()}


def _integers(dtype: DType) -> Array:
    low, high = dtypes.integer_range(dtype)
    return np.arange(low, high + 1.0)
