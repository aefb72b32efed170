"""Random operators. A result is held to its shape, type and range, and its distribution is not tested.

The value of each truth is one possible result, for the nodes that read it.
"""

import math
import zlib
from collections.abc import Callable

import numpy as np

from ovcheck.numerics import seeded
from ovcheck.numerics.slices import Shape
from ovcheck.operators import Array, Budget, Call, Operator, Spec, Truth, dtypes
from ovcheck.operators.constraints import elementwise, shape
from ovcheck.operators.constraints.check import Constraints
from ovcheck.operators.operator import SPEC, Reference

# In standard deviations. One normal number in 10^32 lies further from the mean.
_NORMAL_REACH = 12
_IN_RANGE = Budget("any value in its range", SPEC)


def _draw(call: Call, distribution: Callable[["np.random.PCG64", int], Array], size: Shape) -> Array:
    """Seeded numbers. They differ from node to node, or the difference of two nodes would be all zeros."""
    generator = seeded.stream(zlib.crc32(call.node.outputs[0].encode()), 0)
    return distribution(generator, math.prod(size)).reshape(size)


def _result_shape(call: Call) -> Shape:
    return call.raw(0).shape if call.inputs else tuple(call.get("shape"))


def _floats_between(call: Call, value: Array, low: float, high: float) -> Truth:
    """The truth of random floats. Runtimes work with the range's width, which may overflow."""
    if not low <= high or not math.isfinite(high - low):
        return Truth(value, call.dtype).undefined_where(True, "the attributes give no range of numbers")
    may_overflow = max(-low, high, high - low) > dtypes.float_info(call.dtype).max
    return Truth(value, call.dtype, excused=may_overflow, bounds=(low, high), any_in_range=True)


def _uniform(call: Call) -> Truth:
    low, high = call.get("low"), call.get("high")
    value = low + (high - low) * _draw(call, seeded.uniform, _result_shape(call))
    return _floats_between(call, value, low, high)


def _normal(call: Call) -> Truth:
    mean, scale = call.get("mean"), call.get("scale")
    value = mean + scale * _draw(call, seeded.normal, _result_shape(call))
    return _floats_between(call, value, mean - _NORMAL_REACH * scale, mean + _NORMAL_REACH * scale)


def _bernoulli(call: Call) -> Truth:
    """0 or 1, whatever the input.

    The spec's prose gives 1 with the input's probability, and its function body gives 0 with it. That body
    takes any number.
    """
    ones = np.ones(call.raw(0).shape, np.float64 if dtypes.is_float(call.dtype) else call.dtype)
    return Truth(ones, call.dtype, may_be_zero=True)


def _multinomial(call: Call) -> Truth:
    rows, classes = call.x.shape
    value = (classes * _draw(call, seeded.uniform, (rows, call.get("sample_size")))).astype(call.dtype)
    truth = Truth(value, call.dtype, bounds=(0, classes - 1), any_in_range=True)
    largest = call.x.max(axis=1, keepdims=True, initial=-np.inf)
    return truth.undefined_where(~np.isfinite(largest), "a row gives its classes no probabilities")


def _record(name: str, reference: Reference, constraints: Constraints) -> Operator:
    spec = Spec(constraints=constraints, random=lambda node: True)
    return Operator(name, reference, _IN_RANGE, unprobed="Its results are random.", spec=spec)


OPERATORS = (
    _record("Bernoulli", _bernoulli, elementwise.same_shape),
    _record("RandomNormalLike", _normal, elementwise.same_shape),
    _record("RandomUniformLike", _uniform, elementwise.same_shape),
    _record("RandomNormal", _normal, shape.random_values),
    _record("RandomUniform", _uniform, shape.random_values),
    _record("Multinomial", _multinomial, shape.multinomial),
)
