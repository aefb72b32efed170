"""ONNX Runtime's QLinear operators, in which each tensor comes with one scale and one zero point."""

from dataclasses import replace

import numpy as np

from ovcheck.operators.call import Call
from ovcheck.operators.constraints import quantize, rows, windows
from ovcheck.operators.constraints.check import ANY, Check, Constraints, Shapes, any_size_along, resized


def unary(c: Check) -> Shapes:
    c.single(1, 2, 3, 4)  # the scales and zero points of X and Y
    return [c.shape(0)]


def binary(c: Check) -> Shapes:
    c.single(1, 2, 4, 5, 6, 7)  # the scales and zero points of A, B and C
    return [c.broadcast(3, c.shape(3), c.shape(0), "that of A")]


def softmax(c: Check) -> Shapes:
    unary(c)
    c.at_least("opset", 1)
    return rows.along_axis(c)


def concat(c: Check) -> Shapes:
    """Checks QLinearConcat.

    Its inputs are the output's scale and zero point, and then each tensor with its scale and zero point.
    """
    count = len(c.call.inputs)
    complaint = "ends the inputs too early. Each tensor needs its scale and its zero point after it"
    c.that(count % 3 == 2, count - 1, complaint)
    c.stop_if_broken()
    tensors = range(2, count, 3)
    c.single(0, 1)
    for at in tensors:
        c.single(at + 1, at + 2)
    for at in tensors:
        _check_same_dtype(c, at, like=1)
        _check_same_dtype(c, at + 1, like=0)
        _check_same_dtype(c, at + 2, like=1)
    first = c.rank(2, 1, ANY)
    axis = c.axis(len(first))
    for at in tensors:
        c.shaped(at, any_size_along(first, axis), f"as only axis {axis} may differ from input 3")
    c.stop_if_broken()
    return [resized(first, {axis: sum(c.shape(at)[axis] for at in tensors)})]


def _check_same_dtype(c: Check, position: int, like: int) -> None:
    found = c.call.raw(position).dtype
    wanted = c.call.raw(like).dtype
    c.that(found == wanted, position, f"must be {wanted.name}, as {c.name(like)} is, and is {found.name}")


def where(c: Check) -> Shapes:
    c.single(2, 3, 5, 6, 7, 8)  # the scales and zero points of X, Y and Z
    shape = c.broadcast("X", c.shape("X"), c.shape("condition"), "that of condition")
    return [c.broadcast("Y", c.shape("Y"), shape, "those of condition and X")]


def mean(c: Check) -> Shapes:
    (x,) = unary(c)
    axes = c.axes(len(x), default=range(len(x)))
    if c.get("keepdims"):
        return [resized(x, dict.fromkeys(axes, 1))]
    return [tuple(size for axis, size in enumerate(x) if axis not in axes)]


def has_channels_last(call: Call) -> bool:
    """Whether the call's image has its channels last. It always has where no attribute can say so."""
    return bool(call.get("channels_last", 1))


def _in_either_layout(standard: Constraints) -> Constraints:
    """A standard operator's constraints, for one that may also have its channels last."""

    def constraints(c: Check) -> Shapes:
        c.one_of("channels_last", 0, 1)
        if not has_channels_last(c.call):
            return standard(c)[:1]
        x = c.rank(0, 3, ANY, "as [batch, ..., channels]")
        c.needs(min(x[1:-1]), 0, "an element along each spatial axis", f"the shape {list(x)}")
        c.stop_if_broken()
        c.call = replace(c.call, inputs=(np.moveaxis(c.call.raw(0), -1, 1), *c.call.inputs[1:]))
        batch, channels, *spatial = standard(c)[0]
        return [(batch, *spatial, channels)]

    return constraints


convolution = _in_either_layout(quantize.linear_convolution)
max_pool = _in_either_layout(windows.pool)


def pool(c: Check) -> Shapes:
    unary(c)
    return _in_either_layout(windows.pool)(c)


def global_pool(c: Check) -> Shapes:
    unary(c)
    return _in_either_layout(windows.global_pool)(c)
