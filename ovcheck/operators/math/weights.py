"""Products with a matrix of quantized weights, which is dequantized only a few columns at a time."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ovcheck.numerics import DType
from ovcheck.numerics.slices import slice_shape, slice_side
from ovcheck.operators import Array, Truth
from ovcheck.operators.math.sums import summed
from ovcheck.operators.math.terms import Terms, of_matmul, pick
from ovcheck.operators.slicing import truths_in_slices

_FURTHER_ROUNDINGS = 3  # one for each factor's scale, and one for the bias


def unpacked(packed: Array, bits: int) -> Array:
    """The values of so many bits that each byte holds, along the last axis and from its low bits up."""
    per_byte = 8 // bits
    values = np.empty((*packed.shape[:-1], packed.shape[-1] * per_byte), np.uint8)
    for place in range(per_byte):
        values[..., place::per_byte] = (packed >> bits * place) & (2**bits - 1)
    return values


def dequantized_product(left: Array, right: Array, scale: Array, bias: Array, dtype: DType) -> Truth:
    """The truth of `left @ right * scale + bias`, with the budget of a MatMul of floats."""

    def terms() -> Terms:
        unscaled = of_matmul(left, right)
        # The terms keep an axis for a vector, and the output does not.
        vectors = [axis for axis, factor in ((-2, left), (-1, right)) if factor.ndim == 1]
        scales = np.expand_dims(np.atleast_1d(scale), vectors)
        return replace(
            unscaled,
            select=lambda index: unscaled.select(index) * pick(scales, unscaled.shape, index)[:, None],
        )

    count = left.shape[-1] + _FURTHER_ROUNDINGS
    return summed(
        lambda a, b, scale, bias: a @ b * scale + bias,
        [left, right, scale, bias],
        count,
        dtype,
        terms,
        bias=bias,
    )


def in_column_slices(left: Array, columns: int, compute: Callable[[slice], Truth]) -> Truth:
    """Joins the truths of `left` times each slice of the weights' columns."""
    rows = math.prod(left.shape[:-1])
    if not (rows and columns):
        return compute(slice(None))
    (fitting,) = slice_shape((columns,), max(rows, left.shape[-1]))
    # Each slice reads all the rows again, so many rows take more columns.
    step = max(fitting, min(rows, slice_side()))
    uncut = [1] * (left.ndim - 1)
    (truth,) = truths_in_slices((*uncut, columns), (*uncut, step), lambda at: [compute(at[-1])])
    return truth


def some_columns(values: Array, columns: slice) -> Array:
    """Those columns in float64, or all the values if they broadcast along the last axis."""
    if values.ndim and values.shape[-1] > 1:
        values = values[..., columns]
    return values.astype(np.float64)
