"""Normalizations and Softmax, spelled out in plainer operators."""

from collections.abc import Callable

import numpy as np

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.graphs.computed_sizes import Sizes
from ovcheck.fuzzing.graphs.patterns.parts import Pattern, either_way, fed, one_of, row, square, weights
from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics.dtypes import FLOAT16, FLOAT32, FLOAT64


def _in_wider_type(b: Builder, x: str, normalize: Callable[[Builder, str], str]) -> str:
    """Writes `normalize`, at times between two casts, as models in mixed precision have it."""
    dtype = b.dtype
    if not b.chance(0.5 if dtype == FLOAT16 else 0.1):
        return normalize(b, x)
    b.dtype = FLOAT64 if dtype == FLOAT32 else FLOAT32
    normal = normalize(b, b.write("Cast", x, to=onnx_type(b.dtype)))
    b.dtype = dtype
    return b.write("Cast", normal, to=onnx_type(dtype))


def _layer_normalization(b: Builder, x: str) -> str:
    w = b.write
    shape = b.shape(x)
    count = 2 if len(shape) > 2 and b.chance(0.15) else 1
    first = b.pick(0, 0, len(shape)) - count
    axes = list(range(first, first + count))
    scale, shift = (b.data(shape[-count:], b.dtype) for _ in range(2))

    def normalize(b: Builder, x: str) -> str:
        mean = w("ReduceMean", x, axes=axes)
        centred = w("Sub", x, mean)
        deviations = centred if b.chance(0.85) else w("Sub", x, mean)  # some exporters subtract twice
        variance = w("ReduceMean", square(b, deviations), axes=axes)
        return w("Div", centred, w("Sqrt", w("Add", variance, b.pick(1e-5, 1e-3, 0.125))))

    if b.chance(0.15):
        x = w("Add", x, b.operand(shape, b.dtype))
    normal = _in_wider_type(b, x, normalize)
    return w("Add", w("Mul", normal, scale), shift) if b.chance(0.9) else normal


def _rms_normalization(b: Builder, x: str) -> str:
    w = b.write

    def normalize(b: Builder, x: str) -> str:
        root = w("Sqrt", w("Add", w("ReduceMean", square(b, x), axes=[-1]), b.pick(1e-5, 0.125)))
        return one_of(
            b,
            lambda: w("Div", x, root),
            lambda: w("Div", x, root),
            lambda: w("Mul", x, w("Div", 1, root)),
            lambda: w("Mul", x, w("Reciprocal", root) if b.chance(0.5) else w("Pow", root, -1)),
        )

    return either_way(b, "Mul", row(b, x), _in_wider_type(b, x, normalize))


def _skip_normalization(b: Builder, x: str) -> str:
    shape = b.shape(x)
    summed = b.write("Add", x, row(b, x)) if b.chance(0.4) else x
    summed = either_way(b, "Add", summed, fed(b, shape))
    return layer_norm(b, summed, shape[-1])


def layer_norm(b: Builder, x: str, width: int) -> str:
    """A normalization over the last axis: one node where the opset has it, and else spelled out."""
    w = b.write
    scale, shift = weights(b, width), weights(b, width)
    epsilon = b.pick(1e-5, 1e-3, 0.125)
    if b.opset >= 17:
        return w("LayerNormalization", x, scale, shift, axis=-1, epsilon=epsilon)
    centred = w("Sub", x, w("ReduceMean", x, axes=[-1]))
    variance = w("ReduceMean", w("Pow", centred, 2), axes=[-1])
    normal = w("Div", centred, w("Sqrt", w("Add", variance, epsilon)))
    return w("Add", w("Mul", normal, scale), shift)


def _group_normalization(b: Builder, x: str) -> str:
    w = b.write
    shape = b.shape(x)
    groups = b.pick(1, shape[1], 1 if shape[1] % 2 else 2)
    channels = (shape[1], *[1] * (len(shape) - 2))
    grouped = w("Reshape", x, shape=[shape[0], groups, -1])
    normal = w("InstanceNormalization", grouped, np.ones(groups, b.dtype), np.zeros(groups, b.dtype))
    scaled = w("Mul", w("Reshape", normal, shape=shape), b.data(channels, b.dtype))
    return w("Add", scaled, b.data(channels, b.dtype))


def _l2_normalization(b: Builder, x: str) -> str:
    w = b.write
    axes = b.axes(len(b.shape(x)))
    total = w(b.pick("Add", "Max"), w("ReduceSum", square(b, x), axes=axes), 0.125)
    return w("Div", x, w("Sqrt", total)) if b.chance(0.7) else w("Mul", x, w("Pow", total, -0.5))


def _softmax(b: Builder, x: str) -> str:
    w = b.write
    axes = [b.axis(len(b.shape(x)))]
    if b.chance(0.2):
        return w("Log", w("Softmax", x, axis=axes[0]))
    shifted = w("Sub", x, w("ReduceMax", x, axes=axes)) if b.chance(0.7) else x
    powers = w("Exp", shifted)
    total = w("ReduceSum", powers, axes=axes)
    return w("Div", powers, total) if b.chance(0.75) else w("Sub", shifted, w("Log", total))


def _mean(b: Builder, x: str) -> str:
    """A sum that is divided by a length, which is read off the shape."""
    axis = b.axis(len(b.shape(x)))
    length = b.write("Cast", Sizes(b, x).of_axis(axis, scalar=b.chance(0.7)), to=onnx_type(b.dtype))
    return b.write("Div", b.write("ReduceSum", x, axes=[axis], keepdims=b.pick(0, 1)), length)


PATTERNS = (
    Pattern(_layer_normalization, (2, 2, 3, 3, 4), weight=9),
    Pattern(_rms_normalization, weight=3),
    Pattern(_skip_normalization, (3, 3, 3, 2), weight=3),
    Pattern(_group_normalization, (3, 4)),
    Pattern(_l2_normalization),
    Pattern(_softmax, weight=2),
    Pattern(_mean),
)
