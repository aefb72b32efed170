"""The quantize pairs that a QDQ model has between its nodes."""

import numpy as np

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.numerics import Array, DType
from ovcheck.numerics.dtypes import FLOAT32, UINT8
from ovcheck.operators.draws.operands import INT8

# No simple fractions of each other, or many values would lie on a tie, which either neighbour satisfies.
_SCALES = (1 / 256, 0.0113, 0.0229, 0.0467, 0.0971, 0.211, 0.433, 0.937, 2.11, 4.79, 10.3)
_STEPS_ABOVE_ZERO = 127  # of a byte whose zero point is in the middle


def _zero_point(b: Builder, dtype: DType) -> Array:
    return np.asarray(b.pick(128, 128, 100, 0) if dtype == UINT8 else b.pick(0, 0, 5, -128), dtype)


def _scale_that_holds(peak: float) -> float:
    for scale in _SCALES:
        if scale * _STEPS_ABOVE_ZERO >= peak:
            return scale
    return _SCALES[-1]


def quantize_pair(b: Builder, x: str) -> str:
    """Quantizes and dequantizes the tensor.

    It often has the scale and zero point of the pair before, as around an operator that only moves data.
    """
    assert b.quantized is not None
    earlier = [node.inputs[1:] for node in b.nodes if node.op == "QuantizeLinear" and len(node.inputs) == 3]
    if earlier and b.chance(0.35):
        scale, zero = earlier[-1]
    else:
        peak = np.abs(b.values[x]).max(initial=0) * b.pick(1, 1, 2, 0.5)
        scale = b.give(np.asarray(_scale_that_holds(peak), FLOAT32), constant=True)
        dtype = b.quantized if b.chance(0.9) else b.pick(UINT8, INT8)
        zero = b.give(_zero_point(b, dtype), constant=True)
    given = (scale,) if b.chance(0.05) else (scale, zero)
    result = b.write("DequantizeLinear", b.write("QuantizeLinear", x, *given), *given)
    b.scales[result] = float(b.values[scale].flat[0])
    return result
