"""The right answer for one output, and how far from it a provider may be."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ovcheck.judge.drift import Drift, stack_drifts
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.slices import WHOLE, Index, Shape, each_element, in_slices, part
from ovcheck.numerics.stacks import picks_the_only_row
from ovcheck.numerics.ulp import round_to, ulp

_PER_ELEMENT = ("ulps", "scale", "floor", "slack", "undefined", "excused", "nan_excused", "may_flush", "step")


LOOSE_ULPS = 256.0


def anywhere(mask: Array | bool) -> bool:
    """`np.any`, without its cost on a plain bool."""
    return bool(mask.any() if isinstance(mask, np.ndarray) else mask)


def _has_axes(field: Array | float) -> bool:
    """`np.ndim`, without its cost on a plain number."""
    return isinstance(field, np.ndarray) and field.ndim > 0


def _spread(field: Array | float, shape: Shape) -> Array:
    return field if isinstance(field, np.ndarray) and field.shape == shape else np.broadcast_to(field, shape)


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
    may_flush: Array | bool = True  # zero may stand for a subnormal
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
        return in_slices(self.value.shape, lambda at: self.part(at)._float_allowance(at_floor))

    def _float_allowance(self, at_floor: bool) -> Array:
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
            name: change(_spread(field, self.value.shape))
            for name in _PER_ELEMENT
            if _has_axes(field := getattr(self, name))
        }
        if self.drift:
            changed["drift"] = self.drift.map(change, self.value.shape)
        return replace(self, value=change(self.value), **changed)

    def take(self, index: Any) -> "Truth":
        if picks_the_only_row(self.value, index):
            return self
        return self.map(lambda array: np.asarray(array[index]))

    def part(self, at: Index) -> "Truth":
        """One slice. It has no drift, as that depends on all the elements that need it."""
        if at is WHOLE:
            return self
        fields: dict[str, Any] = {name: part(getattr(self, name), at) for name in ("value", *_PER_ELEMENT)}
        return replace(self, drift=None, **fields)


class TruthJoiner:
    """Puts one truth together from its slices. A field stays a scalar, or short on an axis, where it can."""

    def __init__(self, leading: Shape, first: Truth) -> None:
        """`leading` has the full length of each axis that is cut, and 1 for the other leading axes."""
        self.has_drift = first.drift is not None
        self._dtype, self._bounds = first.dtype, first.bounds
        self._leading = (*leading, *[1] * (first.value.ndim - len(leading)))
        self._fields: dict[str, Any] = {name: getattr(first, name) for name in _PER_ELEMENT}
        self._fields = {name: value for name, value in self._fields.items() if not np.ndim(value)}
        self._reasons: dict[str, None] = {}

    def add(self, at: Index, truth: Truth) -> None:
        self._reasons |= dict.fromkeys(truth.why_undefined)
        for name in ("value", *_PER_ELEMENT):
            own, known = getattr(truth, name), self._fields.get(name)
            if known is not None and not np.ndim(known) and not np.ndim(own) and own == known:
                continue
            own = np.asarray(own)
            if name != "value":  # without the axes along which it is only broadcast
                own = own[(..., *(slice(None if stride else 1) for stride in own.strides))]
            lengths = zip(self._leading, (*[1] * (len(self._leading) - own.ndim), *own.shape), strict=True)
            needed = tuple(full if full > 1 else length for full, length in lengths)
            shape = needed if known is None else np.broadcast_shapes(needed, np.shape(known))
            if known is None:
                known = np.empty(shape, own.dtype)
            elif np.shape(known) != shape or not np.ndim(known) or known.dtype != np.result_type(known, own):
                known = np.full(shape, known, np.result_type(np.asarray(known), own))
            known[at] = own
            self._fields[name] = known

    def truth(self) -> Truth:
        """Without a drift."""
        return Truth(
            dtype=self._dtype, bounds=self._bounds, why_undefined=tuple(self._reasons), **self._fields
        )


def undefined_reasons(truths: Iterable[Truth]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(why for truth in truths for why in truth.why_undefined))


def stack_truths(truths: Sequence[Truth]) -> Truth:
    """Joins one truth a point into one with a leading axis of points."""
    first = truths[0]
    if len(truths) == 1:
        return replace(first.map(lambda array: array[None]), why_undefined=undefined_reasons(truths))
    stacked: dict[str, Any] = {}
    for name in _PER_ELEMENT:
        parts = [getattr(truth, name) for truth in truths]
        if any(map(_has_axes, parts)) or parts.count(parts[0]) < len(parts):
            stacked[name] = np.stack([_spread(part, first.value.shape) for part in parts])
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

        def slack(value: Array) -> Array:
            magnitude = np.abs(value if floating else value.astype(np.float64))
            if self.ulp is None:
                return self.atol + self.rtol * np.where(np.isfinite(magnitude), magnitude, 0)
            return self.ulp * ulp(magnitude, truth.dtype)

        allowed = each_element(slack, truth.value) if floating or self.ulp is None else self.ulp
        return replace(truth, ulps=0.0, scale=0.0, floor=0.0, slack=allowed, drift=None)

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
