"""ONNX Runtime's QLinear operators, in which each tensor comes with one scale and one zero point."""

from dataclasses import replace

import numpy as np

from ovcheck.operators.constraints import rows, windows
from ovcheck.operators.constraints.check import ANY, Check, Constraints, Shapes, resized


def unary(c: Check) -> Shapes:
    c.single(1, 2, 3, 4)
    return [c.shape(0)]


def binary(c: Check) -> Shapes:
    c.single(1, 2, 4, 5, 6, 7)
    return [c.broadcast(3, c.shape(3), c.shape(0), "that of A")]


def softmax(c: Check) -> Shapes:
    unary(c)
    c.at_least("opset", 1)
    return rows.along_axis(c)


def concat(c: Check) -> Shapes:
    count, dtype = len(c.call.inputs), c.call.raw(1).dtype
    complaint = "ends the inputs too early. Each tensor needs its scale and its zero point after it"
    c.that(count % 3 == 2, count - 1, complaint)
    c.stop_if_broken()
    tensors = range(2, count, 3)
    c.single(0, 1, *(at + after for at in tensors for after in (1, 2)))
    for at in range(2, count):
        wanted, own = dtype if at % 3 else c.call.raw(0).dtype, c.call.raw(at).dtype
        like = c.name(1 if at % 3 else 0)
        c.that(own == wanted, at, f"must be {wanted.name}, as {like} is, and is {own.name}")
    first = c.rank(2, 1, ANY)
    axis = c.axis(len(first))
    for at in tensors:
        sizes = [None if other == axis else size for other, size in enumerate(first)]
        c.shaped(at, sizes, f"as only axis {axis} may differ from input 3")
    c.stop_if_broken()
    return [resized(first, {axis: sum(c.shape(at)[axis] for at in tensors)})]


def _in_either_layout(standard: Constraints) -> Constraints:
    def constraints(c: Check) -> Shapes:
        unary(c)
        c.one_of("channels_last", 0, 1)
        if not c.get("channels_last"):
            return standard(c)[:1]
        x = c.rank(0, 3, ANY, "as [batch, ..., channels]")
        c.needs(min(x[1:-1]), 0, "an element along each spatial axis", f"the shape {list(x)}")
        c.stop_if_broken()
        c.call = replace(c.call, inputs=(np.moveaxis(c.call.raw(0), -1, 1), *c.call.inputs[1:]))
        batch, channels, *spatial = standard(c)[0]
        return [(batch, *spatial, channels)]

    return constraints


pool, global_pool = _in_either_layout(windows.pool), _in_either_layout(windows.global_pool)
