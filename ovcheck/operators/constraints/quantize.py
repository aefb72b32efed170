"""Quantization, and products of quantized tensors."""

from ovcheck.ir.schemas import onnx_type
from ovcheck.operators.constraints.check import Check, Shapes, resized
from ovcheck.operators.constraints.products import matmul
from ovcheck.operators.constraints.windows import convolution


def _like_scale(c: Check, zero_point: int) -> None:
    scale = zero_point - 1
    if not (c.is_single(scale) and c.is_single(zero_point)):
        c.shaped(zero_point, c.shape(scale), f"as {c.name(scale)} has")


def dequantize(c: Check) -> Shapes:
    x, block = c.shape(0), c.get("block_size", 0)
    c.at_least("block_size", 0)
    if c.opset < 13 or not (x or block):
        c.single(1)
    elif block > 0:
        axis = c.axis(len(x))
        c.shaped(1, resized(x, {axis: -(-x[axis] // block)}), f"one for each block along axis {axis}")
    elif not c.is_single(1):
        axis = c.axis(len(x))
        c.shaped(1, [x[axis]], f"one for each element along axis {axis}, or else a single value")
    c.stop_if_broken()
    _like_scale(c, 2)
    return [x]


def quantize(c: Check) -> Shapes:
    if c.get("output_dtype") and c.has(2):
        dtype = c.call.raw(2).dtype
        same = c.get("output_dtype") == onnx_type(dtype)
        c.that(same, "output_dtype", f"must be {dtype.name}, the dtype of y_zero_point")
    return dequantize(c)


def quantize_dynamically(c: Check) -> Shapes:
    return [c.shape(0), (), ()]


def _per_line(c: Check, key: int, matrix: int) -> bool:
    """A single value, or one for each row of the left matrix or each column of the right one."""
    if c.is_single(key):
        return True
    shape, line, summed = c.shape(matrix), "column" if matrix else "row", -2 if matrix else -1
    if len(shape) < 2:
        return c.single(key)
    wanted = resized(shape, {len(shape) + summed: 1})
    if len(shape) == 2 and len(c.shape(key)) == 1:
        wanted = (shape[1 if matrix else 0],)
    return c.shaped(key, wanted, f"one for each {line} of {c.name(matrix)}, or else a single value")


def integer_matmul(c: Check) -> Shapes:
    _per_line(c, 2, 0)
    _per_line(c, 3, 1)
    return matmul(c)


def linear_matmul(c: Check) -> Shapes:
    for matrix in (0, 3):
        if _per_line(c, matrix + 1, matrix):
            _like_scale(c, matrix + 2)
    c.single(6, 7)
    return matmul(c, 0, 3)


def _per_filter(c: Check, key: int, weights: int) -> None:
    if not c.is_single(key):
        c.shaped(key, c.shape(weights)[:1], "one for each output channel, or else a single value")


def integer_convolution(c: Check) -> Shapes:
    c.single(2)
    _per_filter(c, 3, 1)
    return convolution(c)


def linear_convolution(c: Check) -> Shapes:
    c.single(1, 2, 6, 7)
    _per_filter(c, 4, 3)
    _per_filter(c, 5, 3)
    return convolution(c, 3)
