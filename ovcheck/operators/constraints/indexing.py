"""Operators that read or write elements by index. The indices themselves are data, and may be anything."""

import math

import numpy as np

from ovcheck import limits
from ovcheck.operators.constraints.check import ANY, Check, Shape, Shapes, any_size_along, resized

_PER_BATCH = "one for each item of the batch"


def gather(c: Check) -> Shapes:
    x = c.rank(0, 1, ANY)
    axis = c.axis(len(x))
    return [(*x[:axis], *c.shape(1), *x[axis + 1 :])]


def _element_indices(c: Check) -> Shape:
    """The shape of the indices of GatherElements or ScatterElements."""
    x = c.rank(0, 1, ANY)
    axis = c.axis(len(x))
    indices = c.rank(1, len(x), why="that of data")
    within = all(a <= b for a, b in zip(resized(indices, {axis: 0}), x, strict=True))
    c.needs(within, 1, f"sizes within those of data, {list(x)}, but for axis {axis}", indices)
    return indices


def gather_elements(c: Check) -> Shapes:
    return [_element_indices(c)]


def scatter_elements(c: Check) -> Shapes:
    indices = _element_indices(c)
    c.stop_if_broken()
    c.shaped(2, indices, "one for each index")
    return [c.shape(0)]


def gather_tuples(c: Check) -> Shapes:
    x = c.rank(0, 1, ANY)
    indices = c.rank(1, 1, ANY)
    batch = c.get("batch_dims", 0)
    most = min(len(x), len(indices)) - 1
    c.must(0 <= batch <= most, "batch_dims", f"be from 0 to {most}, below both inputs' ranks")
    c.stop_if_broken()
    c.shaped(1, [*x[:batch], *indices[batch:]], "with the batch sizes of data")
    wanted = f"a last size from 1 to {len(x) - batch}, the number of axes to index"
    c.needs(1 <= indices[-1] <= len(x) - batch, 1, wanted, indices)
    return [(*indices[:-1], *x[batch + indices[-1] :])]


def scatter_tuples(c: Check) -> Shapes:
    (slices,) = gather_tuples(c)
    c.stop_if_broken()
    c.shaped(2, slices, "one part of data for each index")
    return [c.shape(0)]


def slices(c: Check) -> Shapes:
    x = c.shape(0)
    starts = c.numbers("starts")
    for key in ("ends", "axes", "steps"):
        c.shaped(key, [len(starts)], "as many as starts")
    c.needs(len(starts) <= len(x), "starts", f"at most {len(x)}, one for each axis", len(starts))
    c.stop_if_broken()
    axes = c.axes(len(x), range(len(starts)))
    steps = c.get("steps", [1] * len(starts))
    c.must(0 not in steps, "steps", "not hold 0")
    c.stop_if_broken()
    sizes = {}
    for axis, start, end, step in zip(axes, starts, c.get("ends"), steps, strict=True):
        # ONNX moves a start before the first element onto it. Python would take nothing backwards from there.
        first = max(start, -x[axis])
        sizes[axis] = len(range(x[axis])[first:end:step])
    return [resized(x, sizes)]


def one_hot(c: Check) -> Shapes:
    c.shaped("values", [2], "the off value and the on value")
    x = c.rank(0, 1, ANY)
    depth = c.number("depth")
    c.must(1 <= depth < math.inf, "depth", "be a number from 1 up")
    axis = c.axis(len(x) + 1)
    c.stop_if_broken()
    return [(*x[:axis], int(depth), *x[axis:])]


def compress(c: Check) -> Shapes:
    x = c.rank(0, 1, ANY)
    (count,) = c.rank(1, 1)
    length = x[c.axis(len(x))] if c.has("axis") else math.prod(x)
    c.needs(count <= length, 1, f"at most {length} values, one for each part to keep or drop", count)
    return []


def triangle(c: Check) -> Shapes:
    c.single("k")
    return [c.rank(0, 2, ANY)]


def reverse_sequence(c: Check) -> Shapes:
    x = c.rank(0, 2, ANY)
    c.one_of("batch_axis", 0, 1)
    c.one_of("time_axis", 0, 1)
    c.stop_if_broken()
    batch = c.get("batch_axis")
    differ = batch != c.get("time_axis")
    if c.has("batch_axis"):
        c.must(differ, "batch_axis", "differ from time_axis")
    else:
        c.must(differ, "time_axis", "differ from batch_axis")
    c.stop_if_broken()
    c.shaped(1, [x[batch]], f"{_PER_BATCH} on axis {batch}")
    return [x]


def tensor_scatter(c: Check) -> Shapes:
    x = c.rank(0, 2, ANY, "as [batch, ..., sequence, ...]")
    axis = c.axis(len(x))
    c.must(axis != 0, "axis", "not be the batch axis")
    c.stop_if_broken()
    if c.shaped(1, any_size_along(x, axis), f"as only axis {axis} may differ from past_cache"):
        c.needs(c.shape(1)[axis] <= x[axis], 1, f"a size of at most {x[axis]} on axis {axis}", c.shape(1))
    c.shaped(2, x[:1], _PER_BATCH)
    return [x]


def top_k(c: Check) -> Shapes:
    x = c.shape(0)
    axis = c.axis(len(x))
    key = "K" if c.opset >= 10 else "k"
    if c.opset >= 10:
        c.shaped(key, [1])
        c.stop_if_broken()
    k = c.number(key)
    c.must(min(1, x[axis]) <= k <= x[axis], key, f"be from 1 to {x[axis]}, the length of axis {axis}")
    return [resized(x, {axis: k})] * 2


def non_zero(c: Check) -> Shapes:
    """Only limits the output's size, for which a large input's values must be counted."""
    x = c.call.raw(0)
    if x.ndim * x.size > limits.TENSOR_ELEMENTS:
        c.read.add(0)
        c.bounded(0, "output", [x.ndim, int(np.count_nonzero(x))])
    return []


def unique(c: Check) -> Shapes:
    if c.has("axis"):
        c.axis(len(c.shape(0)))
    return []


def suppress(c: Check) -> Shapes:
    """Checks NonMaxSuppression, whose inputs after boxes and scores are a count and two thresholds."""
    c.single(2, 4)
    batch, count, _ = c.rank(0, 3, why="as [batch, boxes, 4]")
    c.shaped(0, [batch, count, 4], "four numbers for each box")
    c.shaped(1, [batch, None, count], "as [batch, classes, boxes]")
    c.must(0 <= c.number(3, 0) <= 1, 3, "be from 0 to 1")
    return []
