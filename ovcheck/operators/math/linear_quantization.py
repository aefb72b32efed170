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
from ovcheck.operators.operator import NoReference
from ovcheck.operators.slicing import truths_in_slices

DEQUANTIZE_BUDGET = Budget("3 ULP of (|x| + |zero point|) |scale|")


def _spread(call: Call, position: int, at: Index) -> Array:
    """A scale or zero point in float64, lined up with a slice of the first input."""
    values, shape = call.inputs[position] if position < len(call.inputs) else None, call.raw(0).shape
    if values is None:
        return np.zeros(())
    if values.size == 1:
        return values.astype(np.float64).reshape(())
    axis = call.get("axis", 1) % len(shape)
    if block := call.get("block_size"):
        own = values[(*at[:axis], slice(None), *at[axis + 1 :])]
        return np.asarray(np.take(own, np.arange(shape[axis])[at[axis]] // block, axis), np.float64)
    return np.asarray(values[at[axis]], np.float64).reshape(-1, *[1] * (len(shape) - 1 - axis))


def _each_element(call: Call, formula: Callable[[Array, Array, Array], Truth]) -> Truth:
    """The formula takes the input, the scale and the zero point. Large weights reach it in slices."""
    x = call.raw(0)

    def compute(at: Index) -> list[Truth]:
        return [formula(x[(*at, ...)].astype(np.float64), _spread(call, 1, at), _spread(call, 2, at))]

    if is_large(x.size):
        return truths_in_slices(x.shape, slice_shape(x.shape), compute)[0]
    return compute((slice(None),) * x.ndim)[0]


def _to_float8(
    steps: Array, doubt: Array, zero: Array, dtype: DType, rules: float8.Rules, top: float
) -> Truth:
    """`top` is the most that the type of the division holds."""
    # The spec does not say whether the quotient is rounded before a zero point is added.
    doubt = np.where(np.isfinite(steps), doubt + (zero != 0) * ulp(steps, dtype) / 2, 0)
    truth = float8.converted(steps + zero, dtype, rules, doubt)
    infinity_is_nan = np.isnan(float8.converted(np.array(np.inf), dtype, rules).value)
    return replace(truth, nan_excused=infinity_is_nan & np.isfinite(steps) & (np.abs(steps) > top))


def quantize(call: Call, rules: float8.Rules | None = None) -> Truth:
    precision = numpy_type(call.get("precision")) if call.get("precision") else call.raw(1).dtype
    precision = precision if dtypes.is_float(precision) else dtypes.FLOAT32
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
        unfit = (
            np.isfinite(x) & (np.abs(x) > info.max) | ~np.isfinite(scale) | (np.abs(scale) < info.subnormal)
        )
        return truth.undefined_where(
            unfit, "the scale is 0 or not finite, or an operand does not fit the type of the division"
        )

    return _each_element(call, formula)


def quantize_readings(call: Call) -> Iterator[tuple[str, list[Truth]]]:
    if dtypes.is_float8(call.dtype):
        rules = float8.rules_of(call)
        why = "the spec points to tables that only Cast has, and those changed for infinity at opset 24"
        yield why, [quantize(call, rules._replace(every_infinity=not rules.every_infinity))]


def dequantized(x: Array, scale: Array, zero: Array, dtype: DType) -> Truth:
    """The operands are float64, and lined up."""
    info = dtypes.float_info(dtype)
    magnitude = (np.abs(x) + np.abs(zero)) * np.abs(scale)
    # The product is taken in the output's type, so its factors may be rounded to that first.
    slack = np.where(np.isfinite(magnitude), magnitude, 0) * info.eps if dtypes.is_narrow(dtype) else 0.0
    excused = np.isfinite(x) & (np.maximum(np.abs(x - zero), np.maximum(np.abs(x), np.abs(zero))) > info.max)
    step = np.where(np.isfinite(scale), np.abs(scale), 0)
    return Truth((x - zero) * scale, dtype, 3.0, scale=magnitude, slack=slack, excused=excused, step=step)


def dequantize(call: Call) -> Truth:
    dtype = numpy_type(call.get("output_dtype")) if call.get("output_dtype") else call.raw(1).dtype
    if not dtypes.is_float(dtype):
        raise NoReference(f"there is no reference for dequantizing to {dtype.name}")

    def formula(x: Array, scale: Array, zero: Array) -> Truth:
        truth = dequantized(x, scale, zero, dtype)
        # The values of a float are not a step apart.
        return replace(truth, step=0.0) if dtypes.is_float(call.raw(0).dtype) else truth

    return _each_element(call, formula)
