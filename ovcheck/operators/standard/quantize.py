"""Quantization, and products of quantized tensors."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import DType
from ovcheck.numerics.ulp import round_to, ulp
from ovcheck.operators import EXACT, Array, Budget, Call, Operator, Truth, dtypes
from ovcheck.operators.constraints import quantize as constraints
from ovcheck.operators.math import float8
from ovcheck.operators.math.quantizing import (
    EPS,
    OVERFLOWS,
    ROUNDED,
    accumulated,
    per_row,
    quantized,
    real,
    single,
)
from ovcheck.operators.math.windows import AUTO_PAD
from ovcheck.operators.operator import NoReference
from ovcheck.operators.standard import quantize_probes as probes
from ovcheck.operators.standard.convolution import convolve, per_channel


def _spread(call: Call, position: int) -> Array:
    """A scale or zero point, lined up with the first input."""
    values, shape = real(call, position), call.raw(0).shape
    if values.size == 1:
        return values.reshape(())
    axis = call.get("axis", 1) % len(shape)
    if block := call.get("block_size"):
        return np.asarray(np.take(values, np.arange(shape[axis]) // block, axis))
    return values.reshape(shape[axis], *[1] * (len(shape) - 1 - axis))


def _quantized_to_float8(call: Call, steps: Array, doubt: Array, zero: Array, largest: float) -> Truth:
    """`largest` is the most that the type of the division holds."""
    # The spec does not say whether the quotient is rounded before a zero point is added.
    doubt = np.where(np.isfinite(steps), doubt + (zero != 0) * ulp(steps, call.dtype) / 2, 0)
    truth = float8.converted(steps + zero, call.dtype, float8.rules_of(call), doubt)
    as_infinite = float8.converted(steps * np.inf, call.dtype, float8.rules_of(call)).value
    overflows = np.isfinite(steps) & (np.abs(steps) > largest) & np.isnan(as_infinite)
    return replace(truth, nan_excused=truth.nan_excused | overflows)


def _quantize_readings(call: Call) -> Iterator[tuple[str, list[Truth]]]:
    if dtypes.is_float8(call.dtype) and np.isinf(call.x).any():
        rules, truth = float8.rules_of(call), _quantize(call)
        steps = call.x / _spread(call, 1)
        other = float8.converted(steps, call.dtype, rules._replace(every_infinity=not rules.every_infinity))
        why = "the spec points to tables that only Cast has, and those changed for infinity at opset 24"
        yield why, [replace(truth, value=np.where(np.isinf(steps), other.value, truth.value))]


def _quantize(call: Call) -> Truth:
    x, scale = real(call, 0), _spread(call, 1)
    precision = numpy_type(call.get("precision")) if call.get("precision") else call.raw(1).dtype
    precision = precision if dtypes.is_float(precision) else dtypes.FLOAT32
    info, steps = dtypes.float_info(precision), x / scale
    # A quotient that the division gives exactly leaves no doubt, so its ties must go to even.
    exact = (round_to(x, precision) == x) & (round_to(steps, precision) * scale == x)
    doubt, zero = np.where(exact, 0, 2 * info.eps * np.abs(steps)), _spread(call, 2)
    if dtypes.is_float8(call.dtype):
        truth = _quantized_to_float8(call, steps, doubt, zero, info.max)
    else:
        truth = quantized(steps, doubt, zero, call.dtype)
    unfit = np.isfinite(x) & (np.abs(x) > info.max) | ~np.isfinite(scale) | (np.abs(scale) < info.subnormal)
    return truth.undefined_where(
        unfit, "the scale is 0 or not finite, or an operand does not fit the type of the division"
    )


def _dequantize(call: Call) -> Truth:
    x, scale, zero = real(call, 0), _spread(call, 1), _spread(call, 2)
    dtype = numpy_type(call.get("output_dtype")) if call.get("output_dtype") else call.raw(1).dtype
    if not dtypes.is_float(dtype):
        raise NoReference(f"there is no reference for dequantizing to {dtype.name}")
    truth = dequantized(x, scale, zero, dtype)
    # The values of a float are not a step apart.
    return replace(truth, step=0.0) if dtypes.is_float(call.raw(0).dtype) else truth


def dequantized(x: Array, scale: Array, zero: Array, dtype: DType) -> Truth:
    """The operands are float64, and lined up."""
    info = dtypes.float_info(dtype)
    magnitude = (np.abs(x) + np.abs(zero)) * np.abs(scale)
    # The product is taken in the output's type, so its factors may be rounded to that first.
    slack = np.where(np.isfinite(magnitude), magnitude, 0) * info.eps if dtypes.is_narrow(dtype) else 0.0
    excused = np.isfinite(x) & (np.maximum(np.abs(x - zero), np.maximum(np.abs(x), np.abs(zero))) > info.max)
    step = np.where(np.isfinite(scale), np.abs(scale), 0)
    value = (x - zero) * scale
    return Truth(value, dtype, 3.0, scale=magnitude, slack=slack, excused=excused, step=step)


def _quantize_dynamically(call: Call) -> list[Truth]:
    x, info = call.x, dtypes.float_info(dtypes.FLOAT32)
    low, high = np.min(x, initial=0), np.max(x, initial=0)
    scale = np.asarray((high - low) / 255 if high != low else 1.0)
    inexact = 4 * EPS * (np.frexp(scale)[0] != 0.5)
    zero = quantized(np.asarray(-low / scale), inexact * np.abs(low / scale), np.zeros(()), dtypes.UINT8)
    y = quantized(x / scale, inexact * np.abs(x / scale), zero.value, dtypes.UINT8)
    undefined = not (high - low <= info.max and scale >= info.tiny)
    truths = [replace(y, slack=y.slack + zero.slack), Truth(scale, dtypes.FLOAT32, 3.0), zero]
    why = "the input's range gives a scale that is NaN, infinite or subnormal in float32"
    return [truth.undefined_where(undefined, why) for truth in truths]


def _dynamic_readings(call: Call) -> Iterator[tuple[str, list[Truth]]]:
    if not call.x.any():
        y, scale, zero = _quantize_dynamically(call)
        why = "the spec was changed with no new opset: as released, it gave zeros a scale of 0, and not 1"
        yield (
            why,
            [
                y.undefined_where(True, why),
                replace(scale, value=np.zeros(())),
                zero.undefined_where(True, why),
            ],
        )


def _matrices(call: Call, a: int, b: int, a_zero: int, b_zero: int) -> tuple[Array, Array]:
    return real(call, a) - per_row(real(call, a_zero)), real(call, b) - single(real(call, b_zero))


def _image_and_filters(call: Call, x: int, w: int, x_zero: int, w_zero: int) -> tuple[Array, Array]:
    filters = real(call, w)
    zeros = real(call, w_zero).reshape(-1, *[1] * (filters.ndim - 1))
    return real(call, x) - single(real(call, x_zero)), filters - zeros


def _integer_product(formula: Callable[[Array, Array], Array], left: Array, right: Array) -> Truth:
    total, _, overflows = accumulated(formula, left, right)
    return Truth(total.astype(np.int64).astype(np.int32), dtypes.INT32, step=1.0).undefined_where(
        overflows, OVERFLOWS
    )


def _requantized(call: Call, total: Array, magnitude: Array, overflows: Array, scales: list[Array]) -> Truth:
    ratio = scales[0] * scales[1] / scales[2]
    eps = dtypes.float_info(call.raw(1).dtype).eps
    exact = all(np.all(np.frexp(scale)[0] == 0.5) for scale in scales) & (magnitude < 2**24)
    doubt = np.where(exact, 0, np.abs(ratio) * (4 * eps * np.abs(total) + 8 * EPS * magnitude))
    truth = quantized(total * ratio, doubt, single(real(call, 7)), call.dtype)
    truth = truth.undefined_where(overflows, OVERFLOWS)
    return truth.undefined_where(~np.isfinite(ratio), "a scale is not finite, or the output's scale is 0")


def _qlinear_matmul(call: Call) -> Truth:
    scales = [per_row(real(call, 1)), single(real(call, 4)), single(real(call, 6))]
    return _requantized(call, *accumulated(np.matmul, *_matrices(call, 0, 3, 2, 5)), scales)


def _qlinear_conv(call: Call) -> Truth:
    rank = call.raw(0).ndim
    total, magnitude, overflows = accumulated(partial(convolve, call), *_image_and_filters(call, 0, 3, 2, 5))
    bias = per_channel(real(call, 8), rank)
    scales = [single(real(call, 1)), per_channel(real(call, 4), rank), single(real(call, 6))]
    return _requantized(call, total + bias, magnitude + np.abs(bias), overflows, scales)


_DEQUANTIZE_BUDGET = Budget("3 ULP of (|x| + |zero point|) |scale|")
OPERATORS = (
    Operator(
        "QuantizeLinear",
        _quantize,
        ROUNDED,
        probes.quantize,
        readings=_quantize_readings,
        constraints=constraints.quantize,
    ),
    Operator(
        "DequantizeLinear",
        _dequantize,
        _DEQUANTIZE_BUDGET,
        probes.dequantize,
        constraints=constraints.dequantize,
    ),
    Operator(
        "DynamicQuantizeLinear",
        _quantize_dynamically,
        ROUNDED,
        probes.dynamic,
        readings=_dynamic_readings,
        constraints=constraints.quantize_dynamically,
    ),
    Operator(
        "MatMulInteger",
        lambda call: _integer_product(np.matmul, *_matrices(call, 0, 1, 2, 3)),
        EXACT,
        probes.products,
        constraints=constraints.integer_matmul,
    ),
    Operator(
        "ConvInteger",
        lambda call: _integer_product(partial(convolve, call), *_image_and_filters(call, 0, 1, 2, 3)),
        EXACT,
        probes.products,
        choices=AUTO_PAD,
        constraints=constraints.integer_convolution,
    ),
    Operator(
        "QLinearMatMul", _qlinear_matmul, ROUNDED, probes.products, constraints=constraints.linear_matmul
    ),
    Operator(
        "QLinearConv",
        _qlinear_conv,
        ROUNDED,
        probes.products,
        choices=AUTO_PAD,
        constraints=constraints.linear_convolution,
    ),
)
