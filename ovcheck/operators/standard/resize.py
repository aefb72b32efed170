"""Resize and its forerunner Upsample. Coordinates are exact fractions, so that ties are real ties."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from ovcheck.judge.truth import largest_finite
from ovcheck.operators import (
    Array,
    Budget,
    Call,
    ForFuzzing,
    Numerics,
    Operator,
    Spec,
    Truth,
    dtypes,
    exactly,
)
from ovcheck.operators.constraints import sampling as constraints
from ovcheck.operators.constraints import unusual
from ovcheck.operators.math.interpolation import (
    NON_FINITE_NEIGHBOUR,
    cubic_kernel,
    interpolated,
    linear_kernel,
    near_non_finite,
)
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.operator import IMAGE_RANKS
from ovcheck.operators.standard.resize_probes import resize_probes, upsample_probes

_HALF = Fraction(1, 2)
_CROP = "tf_crop_and_resize"
_ROUNDINGS = {
    "round_prefer_floor": lambda x: math.ceil(x - _HALF),
    "round_prefer_ceil": lambda x: math.floor(x + _HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


@dataclass(frozen=True)
class _Axis:
    index: int
    length: int
    size: int  # in the output
    scale: Fraction
    transform: str
    start: Fraction = Fraction(0)
    end: Fraction = Fraction(1)

    @property
    def unchanged(self) -> bool:
        return self.scale == 1 and self.start == 0 and self.end == 1

    @cached_property
    def coordinates(self) -> list[Fraction]:
        """Where in the input each output element lies."""
        step = 1 / self.scale
        last = self.length - 1
        first = (step - 1) / 2
        if self.transform == "half_pixel_symmetric":
            first += (self.length - self.size * step) / 2
        elif self.transform == "asymmetric" or (self.transform == "pytorch_half_pixel" and self.size == 1):
            first = Fraction(0)
        elif self.transform == "tf_half_pixel_for_nn":
            first = step / 2
        elif self.transform in ("align_corners", _CROP):
            step = (self.end - self.start) * last / max(self.size - 1, 1)
            centred = self.transform == _CROP and self.size == 1
            first = ((self.start + self.end) / 2 if centred else self.start) * last
        return [first + position * step for position in range(self.size)]

    @property
    def blur(self) -> float:
        """How far float32 arithmetic can move a coordinate."""
        return 2.0**-21 * self.length

    def along(self, values: Any, rank: int) -> Array:
        """Lines one value for each output position up with this axis of a tensor of that rank."""
        return np.reshape(values, (-1, *[1] * (rank - 1 - self.index)))


def _fractions(values: Any) -> list[Fraction]:
    return [Fraction(float(value)) for value in np.ravel(values)]


def _axes(call: Call) -> list[_Axis] | str:
    """The axes that change, or why the result is undefined."""
    indices = [axis % call.x.ndim for axis in call.get("axes") or range(call.x.ndim)]
    lengths = [call.x.shape[index] for index in indices]
    transform = call.get("coordinate_transformation_mode", "asymmetric")
    roi = _fractions(call.get("roi", [])) if transform == _CROP else []
    roi = roi or _fractions([0] * len(indices) + [1] * len(indices))
    starts, ends = roi[: len(indices)], roi[len(indices) :]
    sizes = [int(size) for size in call.get("sizes", [])]
    if sizes:
        scales = [Fraction(size, length or 1) for size, length in zip(sizes, lengths, strict=True)]
        if (policy := call.get("keep_aspect_ratio_policy", "stretch")) != "stretch":
            shared = min(scales) if policy == "not_larger" else max(scales)
            scales = [shared] * len(scales)
            sizes = [math.floor(scales[0] * length + _HALF) for length in lengths]
    else:
        scales = _fractions(call.get("scales"))
        sizes = [math.floor(scale * length) for scale, length in zip(scales, lengths, strict=True)]
        in_float32 = np.floor(np.array(scales, np.float32) * np.array(lengths, np.float32)).tolist()
        # By the text, an axis that keeps its length has a scale of 1, whatever scale was asked for.
        per_axis = zip(sizes, lengths, scales, strict=True)
        if any(size == length > 1 and scale != 1 for size, length, scale in per_axis):
            return "the spec is not clear on a scale other than 1 that leaves an axis's length unchanged"
        if sizes != in_float32:
            return "the rounding of length * scale decides the output's size"
        if any(end - start != 1 for start, end in zip(starts, ends, strict=True)):
            return (
                "the spec's text and ONNX's shape inference differ on whether roi changes the output's size"
            )
    axes = [
        _Axis(index, length, size, scale, transform, start, end)
        for index, length, size, scale, start, end in zip(
            indices, lengths, sizes, scales, starts, ends, strict=True
        )
    ]
    # tf_half_pixel_for_nn shifts even an axis of scale 1 by half an element, batch and channels too.
    shift_shows = call.get("mode") != "nearest" or "ceil" in call.get("nearest_mode", "")
    keeps_an_axis = any(a.unchanged and a.length > 1 for a in axes)
    if transform == "tf_half_pixel_for_nn" and shift_shows and keeps_an_axis:
        return "the spec is not clear on whether tf_half_pixel_for_nn shifts an axis of scale 1"
    # Axes that shrink go first, so that no step is larger than both the input and the output.
    return sorted((axis for axis in axes if not axis.unchanged), key=lambda axis: axis.size > axis.length)


def _nearest(call: Call, axes: list[_Axis]) -> Truth:
    value = call.x
    undefined = np.zeros((), bool)
    mode = call.get("nearest_mode", "floor")
    for axis in axes:
        picked = np.array([_ROUNDINGS[mode](x) for x in axis.coordinates], int)
        value = np.take(value, np.clip(picked, 0, axis.length - 1), axis.index)
        shifted = (x + _HALF if mode.startswith("round") else x for x in axis.coordinates)
        # An exact tie has one right answer. A near one is decided by the rounding of the scale.
        near_tie = np.array([0 < abs(x - round(x)) < axis.blur for x in shifted], bool)
        undefined = undefined | axis.along(near_tie, value.ndim)
    truth = exactly(value, call.dtype).undefined_where(undefined, "rounding decides which element is nearest")
    return truth.undefined_where(
        call.node.opset < 11 and any(axis.scale < 1 for axis in axes),
        "the spec does not say which elements a shrinking axis keeps",
    )


def _taps(call: Call, axis: _Axis) -> Iterator[tuple[Array, Array]]:
    """The index and the weight of each neighbour, for every output element."""
    cubic = call.get("mode") == "cubic"
    stretch = min(axis.scale, Fraction(1)) if call.get("antialias") else 1
    radius = math.ceil((2 if cubic else 1) / stretch)
    offsets = np.arange(1 - radius, radius + 1)[:, None]
    floors = np.array([math.floor(x) for x in axis.coordinates], int)
    distances = (offsets - np.array([float(x % 1) for x in axis.coordinates])) * float(stretch)
    weights = cubic_kernel(distances, call.get("cubic_coeff_a")) if cubic else linear_kernel(distances)
    indices = floors + offsets
    if call.get("exclude_outside"):
        weights = np.where((indices >= 0) & (indices < axis.length), weights, 0)
    return zip(np.clip(indices, 0, axis.length - 1), weights / weights.sum(axis=0), strict=True)


def _interpolate(call: Call, axes: list[_Axis], x: Array, *, marking: bool = False) -> Array:
    """Interpolates `x` along each axis in turn.

    With `marking`, every neighbour counts in full, so a non-zero result shows what was reached.
    """
    for axis in axes:
        x = np.asarray(
            sum(
                np.take(x, indices, axis.index) * (1 if marking else axis.along(weights, x.ndim))
                for indices, weights in _taps(call, axis)
            )
        )
    return x


def _interpolated(call: Call, axes: list[_Axis]) -> Truth:
    """The truth of the linear and the cubic mode."""
    x = call.x if dtypes.is_float(call.dtype) else call.x.astype(np.longdouble)
    value = _interpolate(call, axes, np.where(np.isfinite(x), x, 0))
    cubic = call.get("mode") == "cubic"
    ulps = (4.0 + 4 * sum(axis.length for axis in axes)) * (4 if cubic else 1)
    peak = largest_finite(x)
    if not dtypes.is_float(call.dtype):
        low, high = dtypes.integer_range(call.dtype)
        # The spec gives no rounding rule for integers, nor says what an overshoot becomes.
        truth = Truth(
            np.clip(np.rint(value), low, high).astype(call.dtype),
            call.dtype,
            slack=1 + ulps * peak * 2.0**-23,
        )
        if call.dtype == dtypes.BOOL:
            return truth.undefined_where(True, "the spec does not say how to interpolate booleans")
        return truth.undefined_where(
            (value < low - 0.5) | (value > high + 0.5), "the interpolated value does not fit the integer type"
        )
    undefined: Array | bool = False
    if not np.isfinite(x).all():
        # A neighbour of weight zero may be skipped, or give 0 * inf. Only a NaN that has weight is sure.
        poisoned = np.abs(_interpolate(call, axes, np.isnan(x).astype(np.float64))) > 0.01
        reached = _interpolate(call, axes, near_non_finite(x, 2 if cubic else 1), marking=True) > 0
        value = np.where(poisoned, np.nan, value)
        undefined = reached & ~poisoned
    return interpolated(call, value, ulps).undefined_where(undefined, NON_FINITE_NEIGHBOUR)


def _extrapolated(call: Call, axes: list[_Axis], truth: Truth) -> Truth:
    """The truth with `extrapolation_value` wherever the region lies outside the input."""
    outside = doubtful = np.zeros((), bool)
    for axis in axes:
        last = axis.length - 1
        beyond = [not 0 <= x <= last for x in axis.coordinates]
        # Rounding can push a computed coordinate over the edge; the first one is not computed.
        on_edge = [
            min(abs(x), abs(x - last)) < axis.blur and (position > 0 or x not in (0, last))
            for position, x in enumerate(axis.coordinates)
        ]
        outside = outside | axis.along(np.array(beyond, bool), call.x.ndim)
        doubtful = doubtful | axis.along(np.array(on_edge, bool), call.x.ndim)
    fill = np.asarray(call.get("extrapolation_value"))
    held = fill.astype(truth.value.dtype)
    unfit = not dtypes.is_float(call.dtype) and held != fill
    inside = truth.undefined & ~outside
    reasons = truth.why_undefined if inside.any() else ()
    truth = replace(
        truth, value=np.where(outside, held, truth.value), undefined=inside, why_undefined=reasons
    )
    truth = truth.undefined_where(outside & unfit, "extrapolation_value does not fit the input's type")
    return truth.undefined_where(doubtful, "rounding decides whether a position is inside the input")


def _resize(call: Call) -> Truth | list[Truth]:
    axes = _axes(call)
    if isinstance(axes, str):
        return unspecified(call, axes)
    truth = _nearest(call, axes) if call.get("mode") == "nearest" else _interpolated(call, axes)
    return _extrapolated(call, axes, truth) if call.get("coordinate_transformation_mode") == _CROP else truth


_BUDGET = Budget("nearest 0 ULP; linear 4 + 4L ULP of the largest input; cubic four times that")

_CHOICES = {
    "mode": ("nearest", "linear", "cubic"),
    "nearest_mode": ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    "keep_aspect_ratio_policy": ("stretch", "not_larger", "not_smaller"),
    "coordinate_transformation_mode": (
        *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"),
        *("asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"),
    ),
}

OPERATORS = (
    Operator(
        "Resize",
        _resize,
        _BUDGET,
        resize_probes,
        spec=Spec(
            constraints=constraints.resize,
            unusual=unusual.resize,
            constant_inputs=("roi", "scales", "sizes"),
            choices=_CHOICES,
        ),
        numerics=Numerics(interpolates=True),
        fuzzing=ForFuzzing(draw="layouts.resize", ranks=IMAGE_RANKS),
    ),
    Operator(
        "Upsample",
        _resize,
        _BUDGET,
        upsample_probes,
        spec=Spec(
            constraints=constraints.upsample,
            unusual=unusual.resize,
            constant_inputs=("scales",),
            choices={"mode": ("nearest", "linear", "bilinear")},
        ),
        numerics=Numerics(interpolates=True),
    ),
)
