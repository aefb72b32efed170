"""Calls of products, windows and normalizations, with weights that fit a given tensor."""

from typing import Any

from ovcheck.numerics.slices import Shape
from ovcheck.operators.draws import GrowingGraph
from ovcheck.operators.draws.operands import bias, maybe_dequantized
from ovcheck.operators.draws.settings import drawn_settings
from ovcheck.operators.registry import operator


def _fitting_shape(b: GrowingGraph, op: str, x: str) -> Shape:
    """The tensor's shape. Gives the call up unless its rank lies within the record's `ranks`."""
    shape = b.shape(x)
    ranks = operator(op).fuzzing.ranks
    b.require(min(ranks) <= len(shape) <= max(ranks))
    takes_images = min(ranks) > 2
    if takes_images:  # the spec does not say what a window over no channels, or over nothing, gives
        b.require(0 not in shape[1:])
    return shape


def matmul(b: GrowingGraph, op: str, x: str) -> str:
    shape = b.shape(x)
    b.require(shape)
    x_is_second = b.chance(0.25)
    if x_is_second:
        inner = shape[-2] if len(shape) > 1 else shape[0]
        matrix = (b.size(), inner)
    else:
        inner = shape[-1]
        matrix = (inner, b.size())
    batch = shape[:-2]
    partial_batch = tuple(b.pick(1, size) for size in batch)
    other_batch = b.pick((), (), (), batch, (1,), partial_batch, (1, *batch))
    other_shape = (inner,) if b.chance(0.2) else (*other_batch, *matrix)
    other = maybe_dequantized(b, other_shape, b.dtype, axis=len(other_shape) - 1)
    return b.write(op, other, x) if x_is_second else b.write(op, x, other)


def gemm(b: GrowingGraph, op: str, x: str) -> str:
    x_is_second = b.chance(0.15)
    x_transposed = b.chance(0.25)
    weights_transposed = b.chance(0.4)
    outer, inner = _fitting_shape(b, op, x)
    if x_transposed != x_is_second:
        outer, inner = inner, outer
    size = b.size()
    weights_shape = (size, inner) if weights_transposed != x_is_second else (inner, size)
    weights = maybe_dequantized(b, weights_shape, b.dtype, axis=0 if weights_transposed else 1)
    if x_is_second:
        operands = weights, x
        transposes_a, transposes_b = weights_transposed, x_transposed
        rows, columns = size, outer
    else:
        operands = x, weights
        transposes_a, transposes_b = x_transposed, weights_transposed
        rows, columns = outer, size
    row = (columns,)
    bias_shape = b.pick(row, row, row, (), (1,), (1, columns), (rows, 1), (rows, columns))
    added = bias(b, bias_shape, x, weights) if b.chance(0.7) else None
    return b.write(
        op,
        *operands,
        added,
        transA=1 if transposes_a else None,
        transB=1 if transposes_b else None,
        alpha=b.pick(None, None, 0.5, 2, 3),
        beta=b.pick(None, None, 0.5, 2, 0),
    )


def _window(b: GrowingGraph, sizes: Shape, dilated_share: float) -> dict[str, Any]:
    """The settings of a window that slides over axes of these sizes."""
    kernel = [b.pick(1, 2, 2, 3) for _ in sizes]
    settings: dict[str, Any] = {"kernel_shape": kernel}
    if b.chance(0.4):
        settings["pads"] = [b.rng.randrange(size) for size in (*kernel, *kernel)]
    elif b.chance(0.25):
        settings["auto_pad"] = b.pick("SAME_UPPER", "SAME_LOWER", "VALID")
    else:  # with no padding, the window must fit
        settings["kernel_shape"] = [min(pair) or 1 for pair in zip(kernel, sizes, strict=True)]
    settings["strides"] = [b.pick(1, 2) for _ in sizes] if b.chance(0.3) else None
    settings["dilations"] = [b.pick(1, 2) for _ in sizes] if b.chance(dilated_share) else None
    return settings


def _convolution(b: GrowingGraph, op: str, x: str, *, transposed: bool) -> str:
    _, channels, *sizes = _fitting_shape(b, op, x)
    settings = _window(b, tuple(sizes), dilated_share=0.1)
    group = b.pick(1, 1, 1, channels, 1 if channels % 2 else 2)
    outputs_a_group = b.size() if group == 1 else b.pick(1, 1, 2)
    outputs = outputs_a_group * group
    kernel = settings["kernel_shape"]
    if transposed:
        weights = maybe_dequantized(b, (channels, outputs_a_group, *kernel), b.dtype, axis=1)
    else:
        weights = maybe_dequantized(b, (outputs, channels // group, *kernel), b.dtype, axis=0)
    if b.chance(0.5):
        del settings["kernel_shape"]
    added = bias(b, (outputs,), x, weights) if b.chance(0.5) else None
    return b.write(op, x, weights, added, group=group if group > 1 else None, **settings)


def convolution(b: GrowingGraph, op: str, x: str) -> str:
    return _convolution(b, op, x, transposed=False)


def transposed_convolution(b: GrowingGraph, op: str, x: str) -> str:
    return _convolution(b, op, x, transposed=True)


def pool(b: GrowingGraph, op: str, x: str, dilated_share: float = 0.0) -> str:
    shape = _fitting_shape(b, op, x)
    settings = drawn_settings(b, op, shape) | {"auto_pad": None, "storage_order": None}
    settings |= _window(b, shape[2:], dilated_share)
    return b.write(op, x, **settings)


def dilated_pool(b: GrowingGraph, op: str, x: str) -> str:
    return pool(b, op, x, dilated_share=0.1)


def _channel_epsilon(b: GrowingGraph) -> float | None:
    return b.pick(None, None, 1e-3, 0.25)


def batch_normalization(b: GrowingGraph, op: str, x: str) -> str:
    channels = _fitting_shape(b, op, x)[1:2]
    scale, shift, mean = (b.data(channels, b.dtype) for _ in range(3))
    variance = b.data(channels, b.dtype, positive=True)
    return b.write(op, x, scale, shift, mean, variance, epsilon=_channel_epsilon(b))


def instance_normalization(b: GrowingGraph, op: str, x: str) -> str:
    channels = _fitting_shape(b, op, x)[1:2]
    scale, shift = (b.data(channels, b.dtype) for _ in range(2))
    return b.write(op, x, scale, shift, epsilon=_channel_epsilon(b))


def row_normalization(b: GrowingGraph, op: str, x: str) -> str:
    """Writes the normalization with a scale, and half of the time with a bias if the operator takes one."""
    settings = drawn_settings(b, op, b.shape(x))
    if b.chance(0.5):
        settings["axis"] = None
    axis = -1 if settings.get("axis") is None else settings["axis"]
    takes_bias = len(b.signature(op).formals) > 2
    count = b.pick(1, 2) if takes_bias else 1
    weights = [b.operand(b.shape(x)[axis:], b.dtype) for _ in range(count)]
    return b.write(op, x, *weights, **settings)
