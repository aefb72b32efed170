"""Quantization, and products of quantized tensors."""

from collections.abc import Collection

from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import dtypes
from ovcheck.operators.constraints.check import ANY, Check, Shapes, resized
from ovcheck.operators.constraints.products import matmul
from ovcheck.operators.constraints.windows import convolution


def _check_shaped_like_scale(c: Check, zero_point: int) -> None:
    """Demands that a zero point has the shape of the scale before it."""
    scale = zero_point - 1
    if not (c.is_single(scale) and c.is_single(zero_point)):
        c.shaped(zero_point, c.shape(scale), f"as {c.name(scale)} has")


def _attributes(c: Check) -> Collection[str]:
    schema = c.call.node.schema
    return schema.attributes if schema else ()


def dequantize(c: Check) -> Shapes:
    x = c.shape(0)
    block = c.get("block_size", 0)
    c.at_least("block_size", 0)
    unblocked_scalar = not x and not block
    if "axis" not in _attributes(c) or unblocked_scalar:
        c.single(1)
    elif block > 0:
        axis = c.axis(len(x))
        c.shaped(1, resized(x, {axis: -(-x[axis] // block)}), f"one for each block along axis {axis}")
    elif not c.is_single(1):
        axis = c.axis(len(x), default=1)
        c.shaped(1, [x[axis]], f"one for each element along axis {axis}, or else a single value")
    c.stop_if_broken()
    _check_shaped_like_scale(c, 2)
    return [x]


def quantize(c: Check) -> Shapes:
    if c.get("output_dtype") and c.has(2):
        dtype = c.call.raw(2).dtype
        same = c.get("output_dtype") == onnx_type(dtype)
        c.that(same, "output_dtype", f"must be {dtype.name}, the dtype of y_zero_point")
    return dequantize(c)


def gather_block_quantized(c: Check) -> Shapes:
    """Checks GatherBlockQuantized. A uint8 holds 8 / `bits` values of the last axis, also in zero points."""
    stored = c.rank(0, 1, ANY)
    block = c.get("block_size")
    in_bytes = c.call.raw(0).dtype == dtypes.UINT8
    gathered = c.axis(len(stored), "gather_axis")
    blocked = c.axis(len(stored), "quantize_axis")
    c.must(block >= 16 and block.bit_count() == 1, "block_size", "be a power of 2, from 16 up")
    widths = (2, 4, 8) if in_bytes else (4, 8)
    c.one_of("bits", *widths)
    c.stop_if_broken()
    per_byte = 8 // c.get("bits") if in_bytes else 1
    c.must(gathered == 0 or not in_bytes, "gather_axis", "be 0 for uint8 data")
    if per_byte > 1:
        c.rank(0, 2, ANY, why="as its last axis is packed")
        c.must(
            blocked == len(stored) - 1, "quantize_axis", "be the last axis, along which uint8 data is packed"
        )
    c.stop_if_broken()
    x = resized(stored, {blocked: stored[blocked] * per_byte})
    blocks = -(-x[blocked] // block)
    c.shaped(2, resized(x, {blocked: blocks}), f"one for each block along axis {blocked}")
    packing = f"{per_byte} to a byte" if per_byte > 1 else "as scales has"
    c.shaped(3, resized(x, {blocked: -(-blocks // per_byte)}), packing)
    return [(*x[:gathered], *c.shape(1), *x[gathered + 1 :])]


def quantize_dynamically(c: Check) -> Shapes:
    return [c.shape(0), (), ()]


def _check_per_row_or_column(c: Check, key: int, matrix: int) -> bool:
    """Demands a single value, or one for each row of the left matrix or each column of the right one.

    `matrix` is the position of the matrix among the inputs, which is 0 for the left matrix.
    """
    if c.is_single(key):
        return True
    shape = c.shape(matrix)
    if len(shape) < 2:
        return c.single(key)
    *batch, rows, columns = shape
    if matrix == 0:
        line = "row"
        wanted = [*batch, rows, 1]
        as_vector = [rows]
    else:
        line = "column"
        wanted = [*batch, 1, columns]
        as_vector = [columns]
    if not batch and len(c.shape(key)) == 1:
        wanted = as_vector
    return c.shaped(key, wanted, f"one for each {line} of {c.name(matrix)}, or else a single value")


def integer_matmul(c: Check) -> Shapes:
    _check_per_row_or_column(c, key=2, matrix=0)
    _check_per_row_or_column(c, key=3, matrix=1)
    return matmul(c)


def linear_matmul(c: Check) -> Shapes:
    for matrix in (0, 3):  # each has its scale and its zero point after it
        if _check_per_row_or_column(c, matrix + 1, matrix):
            _check_shaped_like_scale(c, matrix + 2)
    c.single(6, 7)  # the output's scale and zero point
    return matmul(c, left=0, right=3)


def _check_per_filter(c: Check, key: int, weights: int) -> None:
    """Demands a single value, or one for each filter of the input at `weights`."""
    if not c.is_single(key):
        c.shaped(key, c.shape(weights)[:1], "one for each output channel, or else a single value")


def integer_convolution(c: Check) -> Shapes:
    c.single(2)
    _check_per_filter(c, key=3, weights=1)
    return convolution(c)


def linear_convolution(c: Check) -> Shapes:
    c.single(1, 2, 6, 7)  # the scales and zero points of x and y
    _check_per_filter(c, key=4, weights=3)
    _check_per_filter(c, key=5, weights=3)
    return convolution(c, weights=3)
