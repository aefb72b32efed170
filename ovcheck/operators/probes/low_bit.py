"""Values to convert to a 4-bit integer or a float8."""

import numpy as np

from ovcheck.numerics import DType
from ovcheck.numerics.edges import edges
from ovcheck.numerics.ulp import from_ordinals, ordinal_range, round_to, sort_key
from ovcheck.operators import Array, dtypes

_SHARES = (0, 0.25, 0.5, 0.75)  # of the way from one of the target's values to the next


def hazard_name(target: DType, hazard: str) -> str:
    """The hazard's name with its target dtype. The 4-bit types share a name, because they share kernels."""
    name = f"to={target.name}" if dtypes.is_float(target) else "to=4-bit"
    return name if hazard == "ordinary" else f"{name},{hazard}"


def cast_values(source: DType, target: DType) -> dict[str, Array]:
    """By hazard: each value of the target, each tie between two, the neighbours of both, and all beyond."""
    first, last = ordinal_range(target)
    held = np.unique(from_ordinals(np.arange(first, last + 1), target).astype(np.float64))
    held = held[np.isfinite(held)]
    bottom, top = held[0], held[-1]
    # As if the target went on: for one more binade, or a few more integers.
    beyond = np.arange(1, 9) * (top - held[-2])
    steps = np.concatenate([bottom - beyond[::-1], held, top + beyond])
    ties = (steps[:-1] + steps[1:]) / 2
    if dtypes.is_float(source):
        centres = round_to(np.concatenate([steps[:-1] + share * np.diff(steps) for share in _SHARES]), source)
        ranks = sort_key(centres[np.isfinite(centres)])
        near = [from_ordinals(ranks + step, source) for step in (-1, 0, 1)]
    else:
        near = [np.arange(-600, 601).astype(source)]  # beyond float8_e4m3fn's largest value, 448
    values = np.concatenate([*near, edges(source)])
    values = values[np.unique(sort_key(values), return_index=True)[1]]
    with np.errstate(invalid="ignore"):
        wide = values.astype(np.float64)
    inside = (wide >= bottom) & (wide <= top)
    is_tie = np.isin(wide, ties) & (inside | dtypes.is_integer(target))
    masks = {
        "ordinary": inside & ~is_tie,
        "ties": is_tie,
        "saturation": np.isfinite(wide) & ~inside & ~is_tie,
        "infinity": np.isinf(wide),
        "nan": np.isnan(wide),
    }
    return {hazard: values[mask] for hazard, mask in masks.items() if mask.any()}
