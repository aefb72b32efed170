"""Quantization, and products of quantized tensors."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ovcheck.operators import (
    EXACT,
    Array,
    Call,
    Evaluation,
    InGraphs,
    Numerics,
    Operator,
    Spec,
    Truth,
    cuts,
    dtypes,
)
from ovcheck.operators.constraints import quantize as constraints
from ovcheck.operators.constraints import unusual
from ovcheck.operators.math import linear_quantization as linear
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
from ovcheck.operators.operator import Convention, NoReference
from ovcheck.operators.standard import quantize_probes as probes
from ovcheck.operators.standard.convolution import convolve, per_channel


def _quantize_dynamically(call: Call) -> list[Truth]:
    x = call.x
    info = dtypes.float_info(dtypes.FLOAT32)
    low = np.min(x, initial=0)
    high = np.max(x, initial=0)
    scale = np.asarray((high - low) / 255 if high != low else 1.0)
    is_power_of_two = np.frexp(scale)[0] == 0.5  # dividing by a power of two is exact
    inexact = np.float64(0 if is_power_of_two else 4 * EPS)
    zero = quantized(np.asarray(-low / scale), inexact * np.abs(low / scale), np.zeros(()), dtypes.UINT8)
    y = quantized(x / scale, inexact * np.abs(x / scale), zero.value, dtypes.UINT8)
    undefined = not (high - low <= info.max and scale >= info.tiny)
    truths = [replace(y, slack=y.slack + zero.slack), Truth(scale, dtypes.FLOAT32, 3.0), zero]
    why = "the input's range gives a scale that is NaN, infinite or subnormal in float32"
    return [truth.undefined_where(undefined, why) for truth in truths]


_SCALE_OF_ZEROS = Convention(
    "scale-of-zeros",
    "the spec was changed with no new opset: as released, it gave zeros a scale of 0, and not 1",
)


def _dynamic_readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    if not call.x.any():
        y, scale, zero = _quantize_dynamically(call)
        why = _SCALE_OF_ZEROS.why
        zero_scale = replace(scale, value=np.zeros(()))
        yield _SCALE_OF_ZEROS, [y.undefined_where(True, why), zero_scale, zero.undefined_where(True, why)]


def _matrices(call: Call, a: int, b: int, a_zero: int, b_zero: int) -> tuple[Array, Array]:
    """Both factors, less their zero points. The other arguments are the inputs' positions."""
    return real(call, a) - per_row(real(call, a_zero)), real(call, b) - single(real(call, b_zero))


def _image_and_filters(call: Call, x: int, w: int, x_zero: int, w_zero: int) -> tuple[Array, Array]:
    """Both factors, less their zero points. The other arguments are the inputs' positions."""
    filters = real(call, w)
    zeros = real(call, w_zero).reshape(-1, *[1] * (filters.ndim - 1))
    return real(call, x) - single(real(call, x_zero)), filters - zeros


def _integer_product(formula: Callable[[Array, Array], Array], left: Array, right: Array) -> Truth:
    total, _, overflows = accumulated(formula, left, right)
    return Truth(total.astype(np.int64).astype(np.int32), dtypes.INT32, step=1.0).undefined_where(
        overflows, OVERFLOWS
    )


def _requantized(
    call: Call,
    total: Array,
    magnitude: Array,
    overflows: Array,
    scales: list[Array],
    zero_first: bool = False,
) -> Truth:
    """Quantizes integer sums, whose terms add up to `magnitude`, by the factors' and the output's `scales`.

    With `zero_first`, the zero point is added before the rounding.
    """
    ratio = scales[0] * scales[1] / scales[2]
    eps = dtypes.float_info(call.raw(1).dtype).eps
    exact = all(np.all(np.frexp(scale)[0] == 0.5) for scale in scales) & (magnitude < 2**24)
    doubt = np.where(exact, 0, np.abs(ratio) * (4 * eps * np.abs(total) + 8 * EPS * magnitude))
    zero = single(real(call, 7))
    early = zero if zero_first else 0
    truth = quantized(total * ratio + early, doubt, zero - early, call.dtype)
    truth = truth.undefined_where(overflows, OVERFLOWS)
    return truth.undefined_where(~np.isfinite(ratio), "a scale is not finite, or the output's scale is 0")


def _qlinear_matmul(call: Call) -> Truth:
    if any(dtypes.is_float8(tensor.dtype) for tensor in call.given):
        raise NoReference("there is no reference for a quantized product of float8 tensors")
    scales = [per_row(real(call, 1)), single(real(call, 4)), single(real(call, 6))]
    return _requantized(call, *accumulated(np.matmul, *_matrices(call, a=0, b=3, a_zero=2, b_zero=5)), scales)


def qlinear_conv(call: Call, zero_first: bool = False) -> Truth:
    rank = call.raw(0).ndim
    total, magnitude, overflows = accumulated(
        partial(convolve, call), *_image_and_filters(call, x=0, w=3, x_zero=2, w_zero=5)
    )
    bias = per_channel(real(call, 8), rank)
    scales = [single(real(call, 1)), per_channel(real(call, 4), rank), single(real(call, 6))]
    return _requantized(call, total + bias, magnitude + np.abs(bias), overflows, scales, zero_first)


_ZERO_POINT_BEFORE_ROUNDING = Convention(
    "zero-point-before-rounding",
    "the spec is silent on rounding here, and the result is right if the zero point is added before it",
)


def conv_readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    yield _ZERO_POINT_BEFORE_ROUNDING, [qlinear_conv(call, zero_first=True)]


OPERATORS = (
    Operator(
        "QuantizeLinear",
        linear.quantize,
        ROUNDED,
        probes.quantize,
        spec=Spec(
            constraints=constraints.quantize, unusual=unusual.quantization, readings=linear.quantize_readings
        ),
        evaluation=Evaluation(cut=cuts.per_tensor),
        numerics=Numerics(rounds=True, quantizes=True),
        in_graphs=InGraphs(converts=True),
    ),
    Operator(
        "DequantizeLinear",
        linear.dequantize,
        linear.DEQUANTIZE_BUDGET,
        probes.dequantize,
        spec=Spec(constraints=constraints.dequantize, unusual=unusual.quantization),
        evaluation=Evaluation(cut=cuts.per_tensor),
        numerics=Numerics(dequantizes=True),
        in_graphs=InGraphs(converts=True),
    ),
    Operator(
        "DynamicQuantizeLinear",
        _quantize_dynamically,
        ROUNDED,
        probes.dynamic,
        spec=Spec(constraints=constraints.quantize_dynamically, readings=_dynamic_readings),
    ),
    Operator(
        "MatMulInteger",
        lambda call: _integer_product(np.matmul, *_matrices(call, a=0, b=1, a_zero=2, b_zero=3)),
        EXACT,
        probes.products,
        spec=Spec(constraints=constraints.integer_matmul),
        numerics=Numerics(quantized_product=True),
    ),
    Operator(
        "ConvInteger",
        lambda call: _integer_product(
            partial(convolve, call), *_image_and_filters(call, x=0, w=1, x_zero=2, w_zero=3)
        ),
        EXACT,
        probes.products,
        spec=Spec(constraints=constraints.integer_convolution, choices=AUTO_PAD),
        numerics=Numerics(quantized_product=True),
    ),
    Operator(
        "QLinearMatMul",
        _qlinear_matmul,
        ROUNDED,
        probes.products,
        spec=Spec(constraints=constraints.linear_matmul, unusual=unusual.quantization),
        numerics=Numerics(quantized_product=True),
    ),
    Operator(
        "QLinearConv",
        qlinear_conv,
        ROUNDED,
        probes.products,
        spec=Spec(
            constraints=constraints.linear_convolution,
            unusual=unusual.quantized_convolution,
            choices=AUTO_PAD,
            readings=conv_readings,
        ),
        numerics=Numerics(quantized_product=True),
    ),
)
