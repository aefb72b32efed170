"""Values that the spec allows and that models do not have. Seeded inputs avoid them.

Runtimes often refuse such values, or get them wrong, which would say nothing about the model. Each function
yields the names in the schema of the inputs that hold such values.
"""

from collections.abc import Iterator

import numpy as np

from ovcheck.numerics import dtypes
from ovcheck.operators.call import Call
from ovcheck.operators.constraints import sampling
from ovcheck.operators.constraints.check import Check

_FIRST_SPATIAL_AXIS = 2  # after the batch and the channels


def quantization(call: Call) -> Iterator[str]:
    """A scale that is not above 0, and a float8's zero point that is not 0."""
    for name, tensor in zip(call.node.formal_inputs, call.inputs, strict=False):
        if tensor is None:
            continue
        if name.endswith("_scale") and not np.all(call.get(name) > 0):
            yield name
        if name.endswith("_zero_point") and dtypes.is_float8(tensor.dtype) and np.any(call.get(name)):
            yield name


def quantized_convolution(call: Call) -> Iterator[str]:
    """Those of `quantization`, and filters whose zero points differ."""
    yield from quantization(call)
    if len(np.unique(call.get("w_zero_point"))) > 1:
        yield "w_zero_point"


def resize(call: Call) -> Iterator[str]:
    """Scales or sizes that change an image's batch or channels."""
    before = call.raw(0).shape
    (after,) = sampling.resize(Check(call))
    if len(before) > _FIRST_SPATIAL_AXIS and before[:_FIRST_SPATIAL_AXIS] != after[:_FIRST_SPATIAL_AXIS]:
        yield from ("scales", "sizes")


def mel_weights(call: Call) -> Iterator[str]:
    """An edge outside the spectrum, and a lower edge that is not below the upper one."""
    for name in ("lower_edge_hertz", "upper_edge_hertz"):
        if not 0 <= call.get(name) < call.get("sample_rate") / 2:
            yield from (name, "sample_rate")
    if call.get("lower_edge_hertz") >= call.get("upper_edge_hertz"):
        yield from ("lower_edge_hertz", "upper_edge_hertz")
