"""Quantize pairs and quantized weights, as a QDQ model has them."""

from collections.abc import Sequence

import numpy as np

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.numerics import Array, DType
from ovcheck.numerics.dtypes import FLOAT32, INT32, UINT8

INT8: DType = np.dtype(np.int8)
# No simple fractions of each other, or many values would lie on a tie, which either neighbour satisfies.
_SCALES = (1 / 256, 0.0113, 0.0229, 0.0467, 0.0971, 0.211, 0.433, 0.937, 2.11, 4.79, 10.3)
_WEIGHT_SCALES = (0.0191, 0.0523, 0.0617)
# Without VNNI, integer kernels saturate on larger weights, as the runtimes document.
_WEIGHT_STEPS = 6


def _zero_point(b: Builder, dtype: DType) -> Array:
    return np.asarray(b.pick(128, 128, 100, 0) if dtype == UINT8 else b.pick(0, 0, 5, -128), dtype)


def quantize_pair(b: Builder, x: str) -> str:
    """Often with the scale and zero point of the pair before, as around an operator that only moves data."""
    assert b.quantized is not None
    earlier = [node.inputs[1:] for node in b.nodes if node.op == "QuantizeLinear" and len(node.inputs) == 3]
    if earlier and b.chance(0.35):
        scale, zero = earlier[-1]
    else:
        peak = np.abs(b.values[x]).max(initial=0) * b.pick(1, 1, 2, 0.5)
        step = next((step for step in _SCALES if step * 127 >= peak), _SCALES[-1])
        scale = b.give(np.asarray(step, FLOAT32), constant=True)
        zero = b.give(_zero_point(b, b.quantized if b.chance(0.9) else b.pick(UINT8, INT8)), constant=True)
    given = (scale,) if b.chance(0.05) else (scale, zero)
    result = b.write("DequantizeLinear", b.write("QuantizeLinear", x, *given), *given)
    b.scales[result] = float(b.values[scale].flat[0])
    return result


def dequantized(
    b: Builder, shape: Sequence[int], dtype: DType, *, constant: bool, axis: int | None = None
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
    b: Builder, shape: Sequence[int], dtype: DType, *, positive: bool = False, axis: int | None = None
) -> str:
    """An operand, which in a QDQ graph is mostly quantized too."""
    if b.quantized is None or dtype != FLOAT32 or b.chance(0.15):
        return b.operand(shape, dtype, positive=positive)
    per_channel = axis if b.opset >= 13 and b.chance(0.25) else None
    own = b.quantized if axis is None or b.chance(0.5) else INT8
    return dequantized(b, shape, own, constant=b.chance(0.8), axis=per_channel)


def bias(b: Builder, shape: Sequence[int], x: str, weights: str) -> str:
    """For a product. That of two quantized tensors has it in int32, mostly at the scale of its sums."""
    if x not in b.scales or weights not in b.scales or b.chance(0.15):
        return b.operand(shape, b.dtype)
    scale = np.float32(b.scales[x]) * np.float32(b.scales[weights]) * b.pick(1, 1, 1, 1, 1, 4)
    integers = np.asarray(np.clip(np.rint(b.data(shape, FLOAT32) / scale), -2000, 2000), INT32)
    return b.write("DequantizeLinear", integers, np.asarray(scale, FLOAT32), np.zeros((), INT32))
