"""Products of two tensors of bytes, which are then scaled."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.operators import (
    Array,
    Call,
    Numerics,
    Operator,
    Spec,
    Truth,
    dtypes,
)
from ovcheck.operators.constraints import quantized_products as constraints
from ovcheck.operators.math.quantizing import OVERFLOWS, ROUNDED, accumulated, real, requantized, single
from ovcheck.operators.math.sums import SUM_BUDGET, long_budget
from ovcheck.operators.math.weights import dequantized_product, in_column_slices, some_columns
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.onnxruntime.integer_products_probes import probes
from ovcheck.operators.onnxruntime.steps import dynamic_steps
from ovcheck.operators.operator import Convention

_LARGEST_TERM = 255 * 255  # of two bytes, each less its zero point
_NOTHING = np.zeros(())


def _scaled_product(
    call: Call,
    left: Array,
    weights: tuple[Array, Array],
    scale: Array,
    *,
    bias: Array = _NOTHING,
    start: Array = _NOTHING,
    doubt: Array | None = None,
) -> Truth:
    """(left @ (weights - their zero point) + start) * scale + bias. `left` may be off by `doubt`."""
    stored, zero = weights
    dtype = call.dtype if dtypes.is_float(call.dtype) else dtypes.FLOAT32
    may_overflow = left.shape[-1] * _LARGEST_TERM + np.abs(start).max(initial=0) >= 2**31
    doubted = np.zeros(0, int) if doubt is None else np.unique(np.nonzero(doubt)[-1])

    def truth_of(columns: slice) -> Truth:
        right = stored[..., columns].astype(np.float64)
        right -= some_columns(zero, columns)
        column_scale, column_start = some_columns(scale, columns), some_columns(start, columns)
        offset = column_start * column_scale + some_columns(bias, columns)
        truth = dequantized_product(left, right, column_scale, offset, dtype)
        if doubt is not None and doubted.size:
            ties = doubt[..., doubted] @ np.abs(right.take(doubted, max(right.ndim - 2, 0)))
            truth = replace(truth, slack=truth.slack + np.nan_to_num(ties * np.abs(column_scale)))
        if may_overflow:
            total, magnitude, _ = accumulated(np.matmul, left, right)
            reach = magnitude + np.abs(column_start) + np.abs(total + column_start)
            truth = truth.undefined_where(reach >= 2.0**32, OVERFLOWS)
        info = dtypes.float_info(dtypes.FLOAT32)
        unfit = (column_scale != 0) & ~(
            (np.abs(column_scale) >= info.tiny) & (np.abs(column_scale) <= info.max)
        )
        return truth.undefined_where(unfit, "the product of the scales does not fit float32")

    if stored.ndim != 2:
        return truth_of(slice(None))
    return in_column_slices(left, stored.shape[1], truth_of)


def _input_or_zero(call: Call, name: str) -> Array:
    """The input of that name in float64, or zero if it is left out."""
    return single(real(call, call.node.formal_inputs.index(name)))


def _weights(call: Call) -> tuple[Array, Array]:
    """B as it is stored, and its zero point."""
    return call.raw(call.node.formal_inputs.index("B")), _input_or_zero(call, "b_zero_point")


def _dynamic(call: Call) -> Truth:
    steps, scale, doubt = dynamic_steps(call.raw(0))
    truth = _scaled_product(
        call,
        steps,
        _weights(call),
        scale.value * _input_or_zero(call, "b_scale"),
        bias=_input_or_zero(call, "bias"),
        doubt=doubt,
    )
    return truth.undefined_where(True, scale.why_undefined[0]) if scale.why_undefined else truth


_RANK_OF_SCALES = Convention(
    "rank-of-scales",
    "the documentation has only scalars and vectors for scales, and the optimizer writes more",
)


def _undocumented_scales(call: Call) -> Iterator[tuple[Convention, None]]:
    if any(np.ndim(call.get(name, 0)) > 1 for name in ("a_scale", "b_scale", "a_zero_point", "b_zero_point")):
        yield _RANK_OF_SCALES, None


_UNQUANTIZED_FACTOR = Convention(
    "unquantized-factor",
    "the documentation does not say how A is quantized, and this is the product of A as it is",
)


def _dynamic_readings(call: Call) -> Iterator[tuple[Convention, list[Truth] | None]]:
    scale, bias = _input_or_zero(call, "b_scale"), _input_or_zero(call, "bias")
    yield _UNQUANTIZED_FACTOR, [_scaled_product(call, real(call, 0), _weights(call), scale, bias=bias)]
    yield from _undocumented_scales(call)


def _scales_columns_of_a(call: Call) -> bool:
    return call.raw(2).size > 1 and call.raw(2).shape == call.raw(0).shape[-1:]


def _to_float(call: Call, *, as_documented: bool = False) -> Truth:
    left = real(call, 0) - _input_or_zero(call, "a_zero_point")
    scale = _input_or_zero(call, "b_scale")
    # The optimizer writes the two scales in either order, so an a_scale that fits B's columns scales those.
    if _scales_columns_of_a(call) and (as_documented or call.raw(2).shape != call.raw(1).shape[1:][-1:]):
        left = left * _input_or_zero(call, "a_scale")
    else:
        scale = scale * _input_or_zero(call, "a_scale")
    return _scaled_product(call, left, _weights(call), scale, bias=_input_or_zero(call, "bias"))


_COLUMNS_OF_A_SCALE = Convention(
    "columns-of-a-scale",
    "the documentation has an a_scale for each column of A, and the optimizer one for each of B",
)


def _to_float_readings(call: Call) -> Iterator[tuple[Convention, list[Truth] | None]]:
    if _scales_columns_of_a(call):
        yield _COLUMNS_OF_A_SCALE, [_to_float(call, as_documented=True)]
        yield _COLUMNS_OF_A_SCALE, None
    yield from _undocumented_scales(call)


def _gemm(call: Call) -> Truth | list[Truth]:
    if (call.get("y_scale") is None) != (call.get("y_zero_point") is None):
        why = "the documentation does not say what the output is with only one of y_scale and y_zero_point"
        return unspecified(call, why)
    left = real(call, 0) - _input_or_zero(call, "a_zero_point")
    right, zero = _weights(call)
    truth = _scaled_product(
        call,
        left.T if call.get("transA") else left,
        (right.T if call.get("transB") else right, zero),
        call.get("alpha") * _input_or_zero(call, "a_scale") * _input_or_zero(call, "b_scale"),
        start=_input_or_zero(call, "C"),
    )
    if dtypes.is_float(call.dtype):
        return truth
    scale, zero = _input_or_zero(call, "y_scale"), _input_or_zero(call, "y_zero_point")
    return requantized(truth, truth.allowance(), scale, zero, call.dtype)


OPERATORS = (
    Operator(
        "DynamicQuantizeMatMul",
        _dynamic,
        long_budget("2n ULP of the sum of the terms' magnitudes, and either neighbour of a tie in A"),
        probes,
        domain=DOMAIN,
        spec=Spec(constraints=constraints.dynamic_matmul, readings=_dynamic_readings),
        numerics=Numerics(quantized_product=True),
    ),
    Operator(
        "MatMulIntegerToFloat",
        _to_float,
        SUM_BUDGET,
        probes,
        domain=DOMAIN,
        spec=Spec(constraints=constraints.matmul_to_float, readings=_to_float_readings),
        numerics=Numerics(quantized_product=True),
    ),
    Operator(
        "QGemm",
        _gemm,
        long_budget(f"{ROUNDED.text}; for floats, 2n ULP of the sum of the terms' magnitudes"),
        probes,
        domain=DOMAIN,
        spec=Spec(constraints=constraints.quantized_gemm),
        numerics=Numerics(quantized_product=True),
    ),
)
