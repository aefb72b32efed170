"""Products and convolutions, with the neighbours that are folded into them."""

import numpy as np

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.graphs.patterns.parts import Pattern, activation, either_way, one_of, weights
from ovcheck.numerics.dtypes import FLOAT32
from ovcheck.operators.draws import NodeInput


def _batch_normalization(b: Builder, x: str, channels: int) -> str:
    scale, shift, mean = (b.data([channels], b.dtype) for _ in range(3))
    variance = b.data([channels], b.dtype, positive=True)
    return b.write("BatchNormalization", x, scale, shift, mean, variance, epsilon=b.pick(None, 0.25))


def _linear(b: Builder, x: str) -> str:
    """MatMul and a bias, at times between reshapes to a matrix and back."""
    w = b.write
    *leading, inner = b.shape(x)
    columns = b.size()
    is_flattened = len(leading) > 1 and b.chance(0.3)
    rows = w("Reshape", x, shape=[-1, inner]) if is_flattened else x
    if b.chance(0.25):
        product = w("MatMul", rows, w("Transpose", b.operand((columns, inner), b.dtype), perm=[1, 0]))
    else:
        product = w("MatMul", rows, weights(b, inner, columns))
    if is_flattened:
        product = w("Reshape", product, shape=[*leading, columns])
    result = either_way(b, "Add", product, weights(b, columns))
    return activation(b, result) if b.chance(0.5) else result


def _gemm(b: Builder, x: str) -> str:
    """A Gemm with a Transpose before or after it, or with its bias in a node of its own."""
    w = b.write
    rows, inner = b.shape(x)[-2:]
    columns = b.size()
    is_transposed = b.chance(0.3)
    first = w("Transpose", x, perm=[1, 0]) if is_transposed else x
    bias = weights(b, columns) if b.chance(0.3) else None
    settings = {"transA": int(is_transposed), "transB": 1, "alpha": b.pick(None, 2), "beta": b.pick(None, 2)}
    product = w("Gemm", first, weights(b, columns, inner), bias, **settings)
    added = b.pick((columns,), (rows, columns))
    return one_of(
        b,
        lambda: w("Sum", product, b.operand(added, b.dtype)),
        lambda: w("Add", product, b.operand(added, b.dtype)),
        lambda: w("Transpose", product, perm=[1, 0]),
        lambda: _batch_normalization(b, product, columns),
        lambda: activation(b, product),
    )


def _normalized_product(b: Builder, x: str) -> str:
    """MatMul and BatchNormalization, with the reshape or the transposition that may stand between them."""
    *leading, inner = b.shape(x)
    columns = b.size()
    product = b.write("MatMul", x, weights(b, inner, columns))
    if len(leading) == 2 and b.chance(0.5):
        product = b.write("Transpose", product, perm=[0, 2, 1])
    elif len(leading) > 1 or b.chance(0.3):
        product = b.write("Reshape", product, shape=[-1, columns])
    return _batch_normalization(b, product, columns)


def _convolution(b: Builder, x: str, channels: int, outputs: int, rank: int) -> str:
    """A convolution that keeps the size of an image."""
    b.require(channels)
    kernel = b.pick(1, 1, 3)
    # With groups or fed filters it seldom gets a blocked layout, and so is left to the other fusions.
    groups = channels if channels == outputs and b.chance(0.6) else 1
    filters = weights(b, outputs, channels // groups, *[kernel] * (rank - 2))
    bias = weights(b, outputs) if b.chance(0.85) else None
    given = b.give(filters, constant=b.chance(0.8))
    return b.write("Conv", x, given, bias, pads=[kernel // 2] * 2 * (rank - 2), group=groups)


def _per_channel(b: Builder, channels: int, rank: int) -> NodeInput:
    """A constant with one value for each channel of an image. Some exporters store it as a vector."""
    if b.chance(0.4):
        return b.write("Unsqueeze", weights(b, channels), axes=list(range(1, rank - 1)))
    return weights(b, *b.pick([channels], [1, channels]), *[1] * (rank - 2))


def _convolution_block(b: Builder, x: str) -> str:
    """A convolution with its padding before it, and its scaling and activation after it."""
    w = b.write
    rank = len(b.shape(x))
    channels = b.shape(x)[1]
    outputs = b.size()
    if b.chance(0.25):
        before, after = ([0, 0, *(b.pick(0, 1) for _ in range(rank - 2))] for _ in range(2))
        x = w("Pad", x, pads=[*before, *after])
    result = _convolution(b, x, channels, outputs, rank)
    for op in b.pick(["BatchNormalization"], ["BatchNormalization"], ["Mul"], ["Add"], ["Mul", "Add"]):
        if op == "BatchNormalization":
            result = _batch_normalization(b, result, outputs)
        else:
            result = w(op, result, _per_channel(b, outputs, rank))
    return activation(b, result) if b.chance(0.5) else result


def _residual_block(b: Builder, x: str) -> str:
    """A convolution that is added to its input or to another convolution, as in a ResNet."""
    rank = len(b.shape(x))
    channels = b.shape(x)[1]
    skipped = _convolution(b, x, channels, channels, rank) if b.chance(0.25) else x
    convolved = _convolution(b, x, channels, channels, rank)
    result = either_way(b, b.pick("Add", "Add", "Add", "Sum"), convolved, skipped)
    return activation(b, result) if b.chance(0.6) else result


def _channels_last(b: Builder, x: str) -> str:
    """A convolution as it comes from TensorFlow: between transpositions, with a bias on the last axis."""
    w = b.write
    rank = len(b.shape(x))
    outputs = b.size()
    image = w("Transpose", x, perm=[0, rank - 1, *range(1, rank - 1)])
    result = _convolution(b, image, b.shape(x)[-1], outputs, rank)
    result = w("Transpose", result, perm=[0, *range(2, rank), 1])
    result = w(b.pick("Add", "Mul"), result, weights(b, outputs))
    return activation(b, result) if b.chance(0.5) else result


def _resized_channels_last(b: Builder, x: str) -> str:
    """A Resize as it comes from TensorFlow."""
    image = b.write("Transpose", x, perm=[0, 3, 1, 2])
    scales = np.array([1, 1, b.pick(1, 2, 3), b.pick(2, 3)], FLOAT32)
    resized = b.write("Resize", image, np.zeros(0, FLOAT32), scales, mode=b.pick("nearest", "linear"))
    return b.write("Transpose", resized, perm=[0, 2, 3, 1])


def _blocked_channels(b: Builder, x: str) -> str:
    """A convolution with enough channels for a blocked layout, and a node that may stay in that layout."""
    w = b.write
    outputs = b.pick(8, 16, 16)
    image = _convolution(b, x, b.shape(x)[1], outputs, rank=4)
    pool = b.pick("MaxPool", "AveragePool")
    return one_of(
        b,
        lambda: w(pool, image, kernel_shape=[2, 2], pads=[0, 0, 1, 1], strides=b.pick(None, [2, 2])),
        lambda: w("Mul", image, w("Sigmoid", w("GlobalAveragePool", image))),
        lambda: w("Concat", image, activation(b, image), axis=b.pick(1, 1, 2)),
        lambda: w("Resize", image, np.zeros(0, FLOAT32), np.array([1, 1, 2, 2], FLOAT32), mode="linear"),
        lambda: w("Transpose", image, perm=[0, 2, 3, 1]),
        lambda: _batch_normalization(b, activation(b, image), outputs),
    )


PATTERNS = (
    Pattern(_linear, (2, 2, 3, 3, 4), weight=3),
    Pattern(_gemm, (2,), weight=3),
    Pattern(_normalized_product, (2, 2, 3)),
    Pattern(_convolution_block, (3, 4, 4, 4), weight=3),
    Pattern(_residual_block, (4,), weight=5),
    Pattern(_channels_last, (3, 4, 4)),
    Pattern(_resized_channels_last, (4,), floats_only=False, weight=2),
    Pattern(_blocked_channels, (4,), float32_only=True),
)
