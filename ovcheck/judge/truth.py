"""The right answer for one output, and how far from it a provider may be."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ovcheck.judge.drift import Drift, stack_drifts
from ovcheck.numerics import Array, DType, containers, dtypes
from ovcheck.numerics.slices import WHOLE, Index, Shape, each_element, in_slices, part
from ovcheck.numerics.stacks import picks_the_only_row
from ovcheck.numerics.ulp import round_to, ulp

_PER_ELEMENT = ("ulps", "scale", "floor", "slack", "undefined", "excused", "nan_excused", "may_flush", "step")

# The budget where nothing is known of the arithmetic. It lets small faults pass, to raise no false alarm.
LOOSE_ULPS = 256.0


def anywhere(mask: Array | float) -> bool:
    """`np.any`, without its cost on a plain number."""
    return bool(mask.any() if isinstance(mask, np.ndarray) else mask)


def _has_axes(field: Array | float) -> bool:
    """`np.ndim`, without its cost on a plain number."""
    return isinstance(field, np.ndarray) and field.ndim > 0


def _spread(field: Array | float, shape: Shape) -> Array:
    """`np.broadcast_to`, without its cost on an array that has the shape."""
    return field if isinstance(field, np.ndarray) and field.shape == shape else np.broadcast_to(field, shape)


@dataclass(frozen=True)
class Truth:
    """The reference's value of an output, with what is allowed around it.

    The per-element fields are scalars, or arrays that broadcast against `value`.
    """

    value: Array  # unrounded for floats, exact for the rest
    dtype: DType
    ulps: Array | float = 0.0  # the float32 budget; 0 asks for the correctly rounded value
    scale: Array | float = 0.0  # ULPs are taken at this magnitude where it exceeds the value's
    floor: Array | float = 0.0  # within budget at this magnitude is imprecise, not wrong
    slack: Array | float = 0.0  # an absolute allowance on top
    undefined: Array | bool = False  # the spec, or rounding, leaves the result open
    excused: Array | bool = False  # Inf and NaN are acceptable results
    nan_excused: Array | bool = False  # NaN is an acceptable result, but Inf is not
    may_flush: Array | bool = True  # zero may stand for a subnormal
    bounds: tuple[float, float] | None = None  # the operator's range
    step: Array | float = 0.0  # between two quantized values; if not 0, the unit of errors in reports
    drift: Drift | None = None  # of a long sum: what it explains beyond the budget is imprecise, not wrong
    why_undefined: tuple[str, ...] = ()  # each reason that holds for some element
    outline: containers.Outline | None = None  # of a container, whose elements are then in `value`, flat
    # With any of these, `value` is only one of several right results, such as the draws of a random one.
    any_in_range: bool = False  # every value within `bounds` is right
    may_be_zero: bool = False  # 0 is as right as the value
    also_right: Callable[[str, str], bool] | None = None  # whether a string may stand for one of the value's

    @property
    def is_random(self) -> bool:
        return self.any_in_range or self.may_be_zero

    @property
    def is_one_of_several(self) -> bool:
        """Whether other results are right too, so that later nodes may be given something else."""
        return self.is_random or self.also_right is not None

    def nearest(self, got: Array) -> "Truth":
        """Of all the right results, the truth of the one that is nearest to what a provider gave."""
        if not self.is_one_of_several:
            return self
        result = got.astype(self.value.dtype)
        if self.also_right:
            value = np.where(np.vectorize(self.also_right, [bool])(result, self.value), result, self.value)
        elif self.any_in_range:
            assert self.bounds is not None
            low, high = round_to(np.array(self.bounds), self.dtype).astype(result.dtype)
            value = np.where(np.isfinite(result), np.clip(result, low, high), self.value)
        else:
            value = np.where(result == 0, result, self.value)
        return replace(self, value=value, any_in_range=False, may_be_zero=False, also_right=None)

    def undefined_where(self, mask: Array | bool, why: str) -> "Truth":
        """This truth, left open wherever the mask holds.

        `why` is worded to follow "For Div at opset 14, ".
        """
        if not anywhere(mask):
            return self
        return replace(self, undefined=self.undefined | mask, why_undefined=(*self.why_undefined, why))

    @property
    def wholly_undefined(self) -> bool:
        return bool(self.value.size and np.all(self.undefined))

    def fits(self, got: Array) -> bool:
        """Whether a result has the right shape and dtype."""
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
        has_budget = np.asarray(self.ulps) > 0
        return np.asarray(in_float32 + step * has_budget + self.slack)

    def map(self, change: Callable[[Array], Array]) -> "Truth":
        """Applies one indexing or reshaping step to the value and to all that goes with it."""
        changed: dict[str, Any] = {}
        for name in _PER_ELEMENT:
            field = getattr(self, name)
            if _has_axes(field):
                changed[name] = change(_spread(field, self.value.shape))
        if self.drift:
            changed["drift"] = self.drift.map(change, self.value.shape)
        return replace(self, value=change(self.value), **changed)

    def take(self, index: Any) -> "Truth":
        """The truth of `value[index]`."""
        if picks_the_only_row(self.value, index):
            return self
        return self.map(lambda array: np.asarray(array[index], array.dtype))

    def part(self, at: Index) -> "Truth":
        """The truth of one slice. It has no drift, because a drift must see all slices' elements at once."""
        if at is WHOLE:
            return self
        fields: dict[str, Any] = {name: part(getattr(self, name), at) for name in ("value", *_PER_ELEMENT)}
        return replace(self, drift=None, **fields)


def _unbroadcast(values: Array) -> Array:
    """A view with length 1 on each axis along which the values are only broadcast."""
    cuts = [slice(None) if stride else slice(1) for stride in values.strides]
    return values[(..., *cuts)]


class TruthJoiner:
    """Puts one truth together from its slices. A field stays a scalar, or short on an axis, where it can."""

    def __init__(self, leading: Shape, first: Truth) -> None:
        """`leading` has the full length of each axis that is cut, and 1 for the other leading axes."""
        self.has_drift = first.drift is not None
        self._dtype = first.dtype
        self._bounds = first.bounds
        self._leading = (*leading, *[1] * (first.value.ndim - len(leading)))
        fields = {name: getattr(first, name) for name in _PER_ELEMENT}
        self._fields: dict[str, Any] = {name: field for name, field in fields.items() if not np.ndim(field)}
        self._reasons: dict[str, None] = {}

    def add(self, at: Index, truth: Truth) -> None:
        """Writes one slice's truth into the whole."""
        self._reasons |= dict.fromkeys(truth.why_undefined)
        for name in ("value", *_PER_ELEMENT):
            piece = getattr(truth, name)
            joined = self._fields.get(name)
            if joined is not None and not np.ndim(joined) and not np.ndim(piece) and piece == joined:
                continue  # it is still one scalar for all
            piece = np.asarray(piece)
            if name != "value":
                piece = _unbroadcast(piece)
            joined = self._with_room_for(piece, joined)
            joined[at] = piece
            self._fields[name] = joined

    def _with_room_for(self, piece: Array, joined: Any) -> Array:
        """`joined`, the field so far or None, as an array whose shape and dtype can take the piece."""
        padded = (1,) * (len(self._leading) - piece.ndim) + piece.shape
        lengths = zip(self._leading, padded, strict=True)
        needed = tuple(full if full > 1 else length for full, length in lengths)
        if joined is None:
            return np.empty(needed, piece.dtype)
        joined = np.asarray(joined)
        shape = np.broadcast_shapes(needed, joined.shape)
        dtype = np.result_type(joined, piece)
        if joined.ndim and joined.shape == shape and joined.dtype == dtype:
            return np.asarray(joined)
        return np.full(shape, joined, dtype)

    def truth(self) -> Truth:
        """The joined truth, which has no drift."""
        return Truth(
            dtype=self._dtype, bounds=self._bounds, why_undefined=tuple(self._reasons), **self._fields
        )


def undefined_reasons(truths: Iterable[Truth]) -> tuple[str, ...]:
    """Each reason for which any of the truths is undefined, once."""
    return tuple(dict.fromkeys(why for truth in truths for why in truth.why_undefined))


def stack_truths(truths: Sequence[Truth]) -> Truth:
    """Joins the truths of single points into a truth with a leading axis of points."""
    first = truths[0]
    if len(truths) == 1:
        return replace(first.map(lambda array: array[None]), why_undefined=undefined_reasons(truths))
    stacked: dict[str, Any] = {}
    for name in _PER_ELEMENT:
        parts = [getattr(truth, name) for truth in truths]
        one_scalar = not any(map(_has_axes, parts)) and parts.count(parts[0]) == len(parts)
        if not one_scalar:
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
        """The truth with this allowance in place of its budget."""
        if truth.dtype == dtypes.STRING:
            return truth
        floating = dtypes.is_float(truth.dtype)

        def slack(value: Array) -> Array:
            magnitude = np.abs(value if floating else value.astype(np.float64))
            if self.ulp is None:
                return self.atol + self.rtol * np.where(np.isfinite(magnitude), magnitude, 0)
            return self.ulp * ulp(magnitude, truth.dtype)

        # An integer's ULP is 1.
        allowed = each_element(slack, truth.value) if floating or self.ulp is None else self.ulp
        return replace(truth, ulps=0.0, scale=0.0, floor=0.0, slack=allowed, drift=None)

    def __str__(self) -> str:
        return f"rtol {self.rtol:g}, atol {self.atol:g}" if self.ulp is None else f"{self.ulp:g} ULP"


def exactly(value: Array, dtype: DType | None = None) -> Truth:
    """A truth that allows only the correctly rounded value, in `dtype` or else in the value's.

    A container must be that of one point.
    """
    if containers.is_container(value):
        return replace(exactly(containers.elements(value)), outline=containers.outline_of(value))
    if dtype is None:
        dtype = dtypes.STRING if dtypes.is_string(value.dtype) else value.dtype
    if not dtypes.is_float(dtype):
        return Truth(value.astype(dtype, copy=False), dtype)
    if value.dtype not in (np.float64, np.longdouble):
        value = value.astype(np.float64)
    return Truth(value, dtype)


def largest_finite(values: Array) -> float:
    """The largest finite magnitude, or 0 if there is none."""
    return float(np.max(np.abs(values), where=np.isfinite(values), initial=0))


def loosely(truth: Truth) -> Truth:
    """The truth with the budget for arithmetic of which nothing is known."""
    if not dtypes.is_float(truth.dtype):
        return truth
    return replace(truth, ulps=LOOSE_ULPS, scale=largest_finite(truth.value))
