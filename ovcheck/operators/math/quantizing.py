"""Rounding to quantized steps, and sums of quantized products."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ovcheck.numerics import DType
from ovcheck.operators import Array, Budget, Call, Truth, dtypes
from ovcheck.operators.operator import NoReference

ROUNDED = Budget("exact, or either neighbour where rounding error hides a tie")
OVERFLOWS = "the sum may overflow 32 bits in some order of its terms"
EPS = dtypes.float_info(dtypes.FLOAT32).eps


def real(call: Call, position: int) -> Array:
    """An input in float64, which holds every quantized value; zero if it is absent."""
    tensor = call.inputs[position] if position < len(call.inputs) else None
    return np.zeros(()) if tensor is None else tensor.astype(np.float64)


def quantized(steps: Array, doubt: Array, zero: Array, dtype: DType) -> Truth:
    """Rounds and saturates. Any result is accepted that `steps`, moved by up to `doubt`, would give."""
    if not dtypes.is_integer(dtype):
        raise NoReference(f"there is no reference for quantizing to {dtype.name}")
    low, high = dtypes.integer_range(dtype)
    # A zero point that is added before the rounding costs digits too.
    doubt = np.where(np.isfinite(steps) & (doubt > 0), doubt + 4 * EPS * (high - low), 0)
    least, value, most = (np.clip(np.rint(steps + shift) + zero, low, high) for shift in (-doubt, 0, doubt))
    slack = np.nan_to_num(np.maximum(most - value, value - least))
    truth = Truth(np.nan_to_num(value).astype(dtype), dtype, slack=slack, step=1.0)
    return truth.undefined_where(np.isnan(value), "the spec does not say what NaN is quantized to")


def per_row(values: Array) -> Array:
    """A scale or zero point that broadcasts against a left matrix: a vector becomes a column."""
    return values[:, None] if values.ndim == 1 and values.size > 1 else single(values)


def single(values: Array) -> Array:
    """A tensor of one value as a scalar, and any other as it is."""
    return values.reshape(()) if values.size == 1 else values


def accumulated(
    formula: Callable[[Array, Array], Array], left: Array, right: Array
) -> tuple[Array, Array, Array]:
    """The sums, the sums of the terms' magnitudes, and where 32 bits may overflow."""
    total = np.asarray(formula(left, right))
    magnitude = np.asarray(formula(np.abs(left), np.abs(right)))
    # The terms of one sign add up to (magnitude + |total|) / 2, and an int32 holds less than 2^31.
    return total, magnitude, np.asarray(magnitude + np.abs(total) >= 2.0**32)


def requantized(truth: Truth, doubt: Array, scale: Array, zero: Array, dtype: DType) -> Truth:
    """Quantizes a float result that may be off by `doubt`."""
    steps = truth.value / scale
    result = quantized(steps, doubt / np.abs(scale) + 4 * EPS * np.abs(steps), zero, dtype)
    result = replace(
        result,
        undefined=result.undefined | truth.undefined,
        why_undefined=truth.why_undefined + result.why_undefined,
    )
    info = dtypes.float_info(dtypes.FLOAT32)
    unfit = ~(np.abs(truth.value) <= info.max) | truth.excused | (not info.tiny <= abs(scale) <= info.max)
    return result.undefined_where(
        unfit, "the output's scale is 0, or a scale or a result does not fit float32"
    )
