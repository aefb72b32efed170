"""The right answer for one output, and how far from it a provider may be."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ovcheck.judge.drift import Drift, stack_drifts
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.ulp import round_to, ulp

_PER_ELEMENT = ("ulps", "scale", "floor", "slack", "undefined", "excused", "nan_excused", "step")


LOOSE_ULPS = 256.0


def anywhere(mask: Array | bool) -> bool:
    """`np.any`, without its cost on a plain bool."""
    return bool(mask.any() if isinstance(mask, np.ndarray) else mask)


@dataclass(frozen=True)
class Truth:
    """The per-element fields are scalars, or arrays that broadcast against `value`."""

    value: Array  # unrounded for floats, exact for the rest
    dtype: DType
    ulps: Array | float = 0.0  # the float32 budget; 0 asks for the correctly rounded value
    scale: Array | float = 0.0  # ULPs are taken at this magnitude where it exceeds the value's
    floor: Array | float = 0.0  # within budget at this magnitude is imprecise, not wrong
    slack: Array | float = 0.0  # an absolute allowance on top
    undefined: Array | bool = False  # the spec, or rounding, leaves the result open
    excused: Array | bool = False  # Inf and NaN are acceptable results
    nan_excused: Array | bool = False  # NaN alone is
    bounds: tuple[float, float] | None = None  # the operator's range
    step: Array | float = 0.0  # between two quantized values; reports count errors in it, if it is not 0
    drift: Drift | None = None  # of a long sum: what it explains beyond the budget is imprecise, not wrong
    why_undefined: tuple[str, ...] = ()  # each reason that holds for some element

    def undefined_where(self, mask: Array | bool, why: str) -> "Truth":
        """`why` is worded to follow "For Div at opset 14, "."""
        if not anywhere(mask):
            return self
        return replace(self, undefined=self.undefined | mask, why_undefined=(*self.why_undefined, why))

    @property
    def wholly_undefined(self) -> bool:
        return bool(self.value.size and np.all(self.undefined))

    def fits(self, got: Array) -> bool:
        return got.shape == self.value.shape and got.dtype == self.dtype

    def rounded(self) -> Array:
        return round_to(self.value, self.dtype)

    def allowance(self, *, at_floor: bool = False) -> Array:
        """The largest absolute error that is within budget."""
        if not dtypes.is_float(self.dtype):
            return np.asarray(self.slack)
        magnitude = np.fmax(np.abs(self.value), self.scale)
        if at_floor:
            magnitude = np.fmax(magnitude, self.floor)
        step = ulp(magnitude, self.dtype)
        if not dtypes.is_narrow(self.dtype):
            return np.asarray(self.ulps * step + self.slack)
        # Narrow types are computed in float32 and rounded once more.
        in_float32 = self.ulps * ulp(magnitude, dtypes.FLOAT32)
        return np.asarray(in_float32 + step * (np.asarray(self.ulps) > 0) + self.slack)

    def map(self, change: Callable[[Array], Array]) -> "Truth":
        """Applies one indexing or reshaping step to the value and to all that goes with it."""
        changed: dict[str, Any] = {
            name: change(np.broadcast_to(getattr(self, name), self.value.shape))
            for name in _PER_ELEMENT
            if np.ndim(getattr(self, name))
        }
        if self.drift:
            numbers = change(np.broadcast_to(self.drift.numbers, self.value.shape))
            changed["drift"] = replace(self.drift, numbers=numbers)
        return replace(self, value=change(self.value), **changed)

    def take(self, index: Any) -> "Truth":
        return self.map(lambda array: np.asarray(array[index]))


def undefined_reasons(truths: Iterable[Truth]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(why for truth in truths for why in truth.why_undefined))


def stack_truths(truths: Sequence[Truth]) -> Truth:
    """Joins one truth a point into one with a leading axis of points."""
    first = truths[0]
    stacked: dict[str, Any] = {}
    for name in _PER_ELEMENT:
        parts = [getattr(truth, name) for truth in truths]
        if any(np.ndim(part) or part != parts[0] for part in parts):
            stacked[name] = np.stack([np.broadcast_to(part, first.value.shape) for part in parts])
    stacked["drift"] = stack_drifts([truth.drift for truth in truths])
    stacked["why_undefined"] = undefined_reasons(truths)
    return replace(first, value=np.stack([truth.value for truth in truths]), **stacked)


class Tolerance(NamedTuple):
    """A case's own allowance, in place of the operator's budget."""

    ulp: float | None = None
    rtol: float = 0.0
    atol: float = 0.0

    def apply(self, truth: Truth) -> Truth:
        floating = dtypes.is_float(truth.dtype)
        magnitude = np.abs(truth.value if floating else truth.value.astype(np.float64))
        if self.ulp is None:
            slack = self.atol + self.rtol * np.where(np.isfinite(magnitude), magnitude, 0)
        else:
            slack = self.ulp * (ulp(magnitude, truth.dtype) if floating else np.ones(()))
        return replace(truth, ulps=0.0, scale=0.0, floor=0.0, slack=slack, drift=None)

    def __str__(self) -> str:
        return f"rtol {self.rtol:g}, atol {self.atol:g}" if self.ulp is None else f"{self.ulp:g} ULP"


def exactly(value: Array, dtype: DType | None = None) -> Truth:
    dtype = value.dtype if dtype is None else dtype
    if not dtypes.is_float(dtype):
        return Truth(value.astype(dtype, copy=False), dtype)
    return Truth(value if value.dtype in (np.float64, np.longdouble) else value.astype(np.float64), dtype)


def largest_finite(values: Array) -> float:
    return float(np.max(np.abs(values), where=np.isfinite(values), initial=0))


def loosely(truth: Truth) -> Truth:
    """The budget for arithmetic of which nothing is known."""
    if not dtypes.is_float(truth.dtype):
        return truth
    return replace(truth, ulps=LOOSE_ULPS, scale=largest_finite(truth.value))
