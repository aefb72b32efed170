"""How far a provider's tensors are from those of the reference's trace.

An allowance must hold for any honest provider, so it is far wider than what one provider's rounding does. A
distance needs no noise and shows much smaller errors. It only says where to look: the judge decides.
"""

import math
from collections.abc import Mapping

from ovcheck.engine.judge_block import identical
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.numerics.distance import difference
from ovcheck.reference.trace import Trace

# 32 times float32's epsilon. Rounding keeps a well-behaved network within a few epsilons of the reference.
CLOSE = 2.0**-18
FAR = 2.0**-10  # 0.1%; where rounding alone leads so far, it would hide a fault of that size
_FULL_WIDTH = 4  # bytes


def distances(trace: Trace, got: Mapping[str, Array]) -> dict[str, float]:
    """The relative L2 error of each tensor. It is infinite where that cannot be measured.

    It is 0 for a tensor that has many right values, such as a random one, so only the judge looks at that.
    """
    return {
        name: 0.0 if name in trace.one_of_several else distance_between(trace.values[name], tensor)
        for name, tensor in got.items()
    }


def furthest(trace: Trace, got: Mapping[str, Array]) -> float:
    return max(distances(trace, got).values(), default=0.0)


def distance_between(right: Array, got: Array) -> float:
    if identical(right, got):
        return 0.0
    if containers.outline_of(right) != containers.outline_of(got):
        return math.inf
    right, got = containers.elements(right), containers.elements(got)
    if right.dtype != got.dtype or right.dtype not in dtypes.TYPES:
        return math.inf
    return difference(right, got).error


def rounds_coarsely(trace: Trace) -> bool:
    """Whether the model holds narrow floats or quantized values, with which rounding alone leads far."""
    for name, (dtype, _) in trace.values.layouts.items():
        is_narrow = dtype in dtypes.TYPES and dtype != dtypes.BOOL and dtype.itemsize < _FULL_WIDTH
        is_pixels = name in trace.inputs and dtypes.is_integer(dtype)  # as the bytes of an image are
        if is_narrow and not is_pixels:
            return True
    return False
