"""Quantizing and dequantizing with a scale and a zero point: for a tensor, an axis or blocks."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import DType
from ovcheck.numerics.slices import Index, is_large, slice_shape
from ovcheck.numerics.ulp import round_to, ulp
from ovcheck.operators import Array, Budget, Call, Truth, dtypes
from ovcheck.operators.math import float8
from ovcheck.operators.math.quantizing import quantized
from ovcheck.operators.operator import Convention, NoReference
from ovcheck.operators.slicing import truths_in_slices

DEQUANTIZE_BUDGET = Budget("3 ULP of (|x| + |zero point|) |scale|")


def _lined_up(call: Call, position: int, at: Index) -> Array:
    """A scale or zero point in float64, lined up with a slice of the first input."""
    values = call.inputs[position] if position < len(call.inputs) else None
    shape = call.raw(0).shape
    if values is None:
        return np.zeros(())
    if values.size == 1:
        return values.astype(np.float64).reshape(())
    axis = call.get("axis", 1) % len(shape)
    if block := call.get("block_size"):
        of_every_block = values[(*at[:axis], slice(None), *at[axis + 1 :])]
        blocks = np.arange(shape[axis])[at[axis]] // block
        return np.asarray(np.take(of_every_block, blocks, axis), np.float64)
    return np.asarray(values[at[axis]], np.float64).reshape(-1, *[1] * (len(shape) - 1 - axis))


def _each_element(call: Call, formula: Callable[[Array, Array, Array], Truth]) -> Truth:
    """Applies a formula to the input, the scale and the zero point. Large weights reach it in slices."""
    x = call.raw(0)

    def compute(at: Index) -> list[Truth]:
        return [formula(x[(*at, ...)].astype(np.float64), _lined_up(call, 1, at), _lined_up(call, 2, at))]

    if is_large(x.size):
        return truths_in_slices(x.shape, slice_shape(x.shape), compute)[0]
    return compute((slice(None),) * x.ndim)[0]


def _to_float8(
    steps: Array, doubt: Array, zero: Array, dtype: DType, rules: float8.Rules, top: float
) -> Truth:
    """The truth of `steps + zero` in a float8. `top` is the largest value of the division's type."""
    # The spec does not say whether the quotient is rounded before a zero point is added.
    doubt = np.where(np.isfinite(steps), doubt + (zero != 0) * ulp(steps, dtype) / 2, 0)
    truth = float8.converted(steps + zero, dtype, rules, doubt)
    infinity_is_nan = np.isnan(float8.converted(np.array(np.inf), dtype, rules).value)
    return replace(truth, nan_excused=infinity_is_nan & np.isfinite(steps) & (np.abs(steps) > top))


def _type_or_that_of_scale(call: Call, attribute: str) -> DType:
    code = call.get(attribute)
    return numpy_type(code) if code else call.raw(1).dtype


def quantize(call: Call, rules: float8.Rules | None = None) -> Truth:
    """The truth of QuantizeLinear. For a float8 result, `rules` replace those of the opset."""
    precision = _type_or_that_of_scale(call, "precision")
    if not dtypes.is_float(precision):
        precision = dtypes.FLOAT32
    info = dtypes.float_info(precision)

    def formula(x: Array, scale: Array, zero: Array) -> Truth:
        steps = x / scale
        # A quotient that the division gives exactly leaves no doubt, so its ties must go to even.
        exact = (round_to(x, precision) == x) & (round_to(steps, precision) * scale == x)
        doubt = np.where(exact, 0, 2 * info.eps * np.abs(steps))
        if dtypes.is_float8(call.dtype):
            truth = _to_float8(steps, doubt, zero, call.dtype, rules or float8.rules_of(call), info.max)
        else:
            truth = quantized(steps, doubt, zero, call.dtype)
        x_unfit = np.isfinite(x) & (np.abs(x) > info.max)
        scale_unfit = ~np.isfinite(scale) | (np.abs(scale) < info.subnormal)
        why = "the scale is 0 or not finite, or an operand does not fit the type of the division"
        return truth.undefined_where(x_unfit | scale_unfit, why)

    return _each_element(call, formula)


_FLOAT8_INFINITY = Convention(
    "float8-infinity",
    "the spec points to tables that only Cast has, and those changed for infinity at opset 24",
)


def quantize_readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    """For a float8 result, the truth under the other opsets' rule for infinity."""
    if dtypes.is_float8(call.dtype):
        rules = float8.rules_of(call)
        yield _FLOAT8_INFINITY, [quantize(call, rules._replace(every_infinity=not rules.every_infinity))]


def dequantized(x: Array, scale: Array, zero: Array, dtype: DType) -> Truth:
    """The truth of `(x - zero) * scale`, whose operands are float64 and lined up."""
    info = dtypes.float_info(dtype)
    magnitude = (np.abs(x) + np.abs(zero)) * np.abs(scale)
    # The product is taken in the output's type, so its factors may be rounded to that first.
    slack = np.where(np.isfinite(magnitude), magnitude, 0) * info.eps if dtypes.is_narrow(dtype) else 0.0
    excused = np.isfinite(x) & (np.maximum(np.abs(x - zero), np.maximum(np.abs(x), np.abs(zero))) > info.max)
    step = np.where(np.isfinite(scale), np.abs(scale), 0)
    return Truth((x - zero) * scale, dtype, 3.0, scale=magnitude, slack=slack, excused=excused, step=step)


def dequantize(call: Call) -> Truth:
    dtype = _type_or_that_of_scale(call, "output_dtype")
    if not dtypes.is_float(dtype):
        raise NoReference(f"there is no reference for dequantizing to {dtype.name}")

    def formula(x: Array, scale: Array, zero: Array) -> Truth:
        truth = dequantized(x, scale, zero, dtype)
        # The values of a float are not a step apart.
        return replace(truth, step=0.0) if dtypes.is_float(call.raw(0).dtype) else truth

    return _each_element(call, formula)
