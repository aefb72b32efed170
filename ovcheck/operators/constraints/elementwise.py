"""Operators that work on each element alone."""

import math

from ovcheck.numerics import dtypes
from ovcheck.operators.constraints.check import Check, Shapes


def same_shape(c: Check) -> Shapes:
    return [c.shape(0)]


def broadcasting(c: Check) -> Shapes:
    if "broadcast" in c.call.node.settings:
        return _broadcasting_on_request(c)
    shape = c.shape(0)
    for position in range(1, len(c.call.inputs)):
        before = f"that of {c.name(0)}" if position == 1 else "that of the inputs before it"
        shape = c.broadcast(position, c.shape(position), shape, before)
    return [shape]


def _broadcasting_on_request(c: Check) -> Shapes:
    """The rule before opset 7: the second input broadcasts only if an attribute says so."""
    a = c.shape(0)
    b = c.shape(1)
    if not c.get("broadcast"):
        c.shaped(1, a, f"that of {c.name(0)}, or broadcast: 1")
    elif math.prod(b) != 1:
        start = c.axis(len(a)) if c.has("axis") else max(len(a) - len(b), 0)
        c.broadcasts_to(1, a[start : start + len(b)], f"the axes of {c.name(0)} that it lines up with")
    return [a]


def variadic(c: Check) -> Shapes:
    if c.opset < 8:
        for position in range(1, len(c.call.inputs)):
            c.shaped(position, c.shape(0), "as inputs do not broadcast before opset 8")
    c.stop_if_broken()
    return broadcasting(c)


def mod(c: Check) -> Shapes:
    if dtypes.is_float(c.call.raw(0).dtype) and c.opset < 28:
        c.must(c.get("fmod"), "fmod", "be 1 for floats")
    return broadcasting(c)


def clip(c: Check) -> Shapes:
    c.single("min", "max")
    return same_shape(c)


def prelu(c: Check) -> Shapes:
    if c.opset >= 7:
        c.broadcasts_to("slope", c.shape(0), "that of X")
    return same_shape(c)
