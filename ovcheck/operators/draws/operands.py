"""The other operands of a call: their shapes, and their quantized forms in a QDQ graph."""

from collections.abc import Sequence

import numpy as np

from ovcheck.numerics import DType
from ovcheck.numerics.dtypes import FLOAT32, INT32, UINT8
from ovcheck.numerics.slices import Shape
from ovcheck.operators.draws import GrowingGraph

INT8: DType = np.dtype(np.int8)
# These are not simple fractions of each other. Otherwise many values would lie on a tie, where both
# neighbours pass.
_WEIGHT_SCALES = (0.0191, 0.0523, 0.0617)
# Without VNNI, integer kernels saturate on larger weights, as the runtimes document.
_WEIGHT_STEPS = 6
_LARGEST_BIAS = 2000  # in steps; the largest ordinary value of a fuzzed graph


def broadcastable(b: GrowingGraph, shape: Shape) -> Shape:
    """A shape that mostly broadcasts with this one: of rank 0, of rank 1, of its rank or of a higher one."""
    rank = len(shape)
    per_channel = (*shape[1:2], *(1,) * (rank - 2))
    some_axes = tuple(size if b.chance(0.5) else 1 for size in shape)
    some_axes = some_axes[b.rng.randint(0, rank // 2) :]
    widening = tuple(b.size() if size == 1 else b.pick(1, size) for size in (1, *shape))
    widening = widening[b.pick(0, 1) :]
    single = [(), (), (1,), (1,) * rank, (1,) * (rank + 1)]
    return b.pick(*single, shape, shape, shape[-1:], shape[-1:], per_channel, some_axes, widening)


def dequantized(
    b: GrowingGraph, shape: Sequence[int], dtype: DType, *, constant: bool, axis: int | None = None
) -> str:
    """New integers behind a DequantizeLinear. With `axis`, each channel has a scale of its own."""
    zero = np.asarray(b.pick(128, 100) if dtype == UINT8 else b.pick(0, 0, 0, 3), dtype)
    steps = b.data(shape, INT32) * _WEIGHT_STEPS + b.data(shape, INT32) % _WEIGHT_STEPS
    integers = b.give(np.asarray(steps + zero, dtype), constant=constant)
    scale = np.asarray(b.pick(*_WEIGHT_SCALES), FLOAT32)
    if axis is None:
        result = b.write("DequantizeLinear", integers, scale, zero)
        b.scales[result] = float(scale)
        return result
    scales = np.asarray(scale * b.data([shape[axis]], FLOAT32, positive=True))
    return b.write("DequantizeLinear", integers, scales, np.full(shape[axis], zero), axis=axis)


def maybe_dequantized(
    b: GrowingGraph, shape: Sequence[int], dtype: DType, *, positive: bool = False, axis: int | None = None
) -> str:
    """An operand, which in a QDQ graph is mostly quantized too. Weights have their channels on `axis`."""
    if b.quantized is None or dtype != FLOAT32 or b.chance(0.15):
        return b.operand(shape, dtype, positive=positive)
    per_channel = axis if b.opset >= 13 and b.chance(0.25) else None
    stored_as = b.quantized if axis is None or b.chance(0.5) else INT8
    return dequantized(b, shape, stored_as, constant=b.chance(0.8), axis=per_channel)


def bias(b: GrowingGraph, shape: Sequence[int], x: str, weights: str) -> str:
    """A product's bias. If both factors are quantized, it is int32, mostly at the scale of their sums."""
    if x not in b.scales or weights not in b.scales or b.chance(0.15):
        return b.operand(shape, b.dtype)
    scale = np.float32(b.scales[x]) * np.float32(b.scales[weights]) * b.pick(1, 1, 1, 1, 1, 4)
    steps = np.clip(np.rint(b.data(shape, FLOAT32) / scale), -_LARGEST_BIAS, _LARGEST_BIAS)
    integers = np.asarray(steps, INT32)
    return b.write("DequantizeLinear", integers, np.asarray(scale, FLOAT32), np.zeros((), INT32))
