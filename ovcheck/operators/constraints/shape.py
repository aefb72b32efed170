"""Operators that rearrange, repeat, pad or create tensors."""

import math

import numpy as np

from ovcheck.operators.constraints.check import OUTPUTS, Check, Shapes, any_size_along, resized

_PER_AXIS = "one for each axis"
_IMAGE = "as [batch, channels, height, width]"


def reshape(c: Check) -> Shapes:
    x = c.shape(0)
    sizes = c.numbers("shape")
    c.at_least("shape", -1)
    c.must(sizes.count(-1) < 2, "shape", "hold -1 at most once")
    if c.get("allowzero"):
        c.must(not {0, -1} <= set(sizes), "shape", "not hold both 0 and -1 with allowzero: 1")
    else:
        c.must(0 not in sizes[len(x) :], "shape", f"hold 0 only where it can copy a size of {list(x)}")
        sizes = [size or copied for size, copied in zip(sizes, [*x, *sizes], strict=False)]
    c.stop_if_broken()
    total = math.prod(x)
    known = abs(math.prod(sizes))
    divides = known > 0 and total % known == 0
    fitting = divides if -1 in sizes else known == total
    c.must(fitting, "shape", f"hold the {total:,} elements of {list(x)}")
    return [tuple(total // (known or 1) if size < 0 else size for size in sizes)]


def flatten(c: Check) -> Shapes:
    x = c.shape(0)
    axis = c.get("axis")
    least = -len(x) if c.opset >= 11 else 0
    c.must(least <= axis <= len(x), "axis", f"be from {least} to {len(x)} for rank {len(x)}")
    return [(math.prod(x[:axis]), math.prod(x[axis:]))]


def squeeze(c: Check) -> Shapes:
    x = c.shape(0)
    units = [axis for axis, size in enumerate(x) if size == 1]
    axes = c.axes(len(x), units)
    c.must(set(axes) <= set(units), "axes", f"name only axes of size 1 in {list(x)}")
    return [tuple(size for axis, size in enumerate(x) if axis not in axes)]


def unsqueeze(c: Check) -> Shapes:
    x = list(c.shape(0))
    if c.shape("axes"):
        added = c.shape("axes")[0]
        axes = c.axes(len(x) + added)
    else:  # exporters write one axis as a scalar, and runtimes take it
        axes = [c.axis(len(x) + 1, "axes")]
    for axis in sorted(axes):
        x.insert(axis, 1)
    return [tuple(x)]


def transpose(c: Check) -> Shapes:
    x = c.shape(0)
    order = c.numbers("perm", range(len(x))[::-1])
    c.must(sorted(order) == list(range(len(x))), "perm", f"hold each of {list(range(len(x)))} once")
    c.stop_if_broken()
    return [tuple(x[axis] for axis in order)]


def concat(c: Check) -> Shapes:
    first = c.shape(0)
    positions = range(len(c.call.inputs))
    axis = c.axis(len(first), default=1)
    for position in positions:
        c.shaped(position, any_size_along(first, axis), f"as only axis {axis} may differ from input 1")
    c.stop_if_broken()
    return [resized(first, {axis: sum(c.shape(position)[axis] for position in positions)})]


def split(c: Check) -> Shapes:
    x = c.shape(0)
    parts = len(c.call.node.outputs)
    axis = c.axis(len(x), default=0)
    sizes = c.numbers("split")
    if c.has("num_outputs"):
        c.that(not c.has("split"), "num_outputs", "cannot be used together with split. Remove one")
        c.must(c.get("num_outputs") == parts, "num_outputs", f"be {parts}, the number of outputs")
    if c.has("split") and (sizes or c.opset >= 18):
        c.shaped("split", [parts], "one for each output")
        c.at_least("split", 0)
        c.must(sum(sizes) == x[axis], "split", f"add up to {x[axis]}, the length of axis {axis}")
        return [resized(x, {axis: int(size)}) for size in sizes]
    if c.opset >= 18:
        c.that(c.has("num_outputs"), "num_outputs", f"is missing. Give split, or num_outputs = {parts}")
    else:
        c.that(x[axis] % parts == 0, OUTPUTS, f"cannot be {parts} equal parts of {x[axis]}. Give split")
    # The last part may be shorter, so its shape is left out.
    return [resized(x, {axis: -(-x[axis] // parts)})] * (parts - 1)


def split_to_sequence(c: Check) -> Shapes:
    x = c.shape(0)
    length = x[c.axis(len(x))]
    is_list = c.has("split") and len(c.rank("split", 0, 1)) == 1
    if is_list:
        c.at_least("split", 0)
        c.must(sum(c.get("split")) == length, "split", f"add up to {length}, the length of the axis")
    else:
        c.at_least("split", 1)
    return []


def expand(c: Check) -> Shapes:
    x = c.shape(0)
    if c.shape("shape"):
        sizes = c.numbers("shape")
    else:
        with c.tolerating():  # ONNX Runtime reads a scalar as a list of one size
            c.numbers("shape")
        sizes = [c.get("shape")]
    c.at_least("shape", 0)
    c.stop_if_broken()
    pairs = zip(reversed(x), reversed(sizes), strict=False)
    c.must(all(a == b or 1 in (a, b) for a, b in pairs), "shape", f"broadcast with the input's, {list(x)}")
    c.stop_if_broken()
    return [c.broadcast("shape", tuple(sizes), x, "the input's")]


def tile(c: Check) -> Shapes:
    x = c.shape(0)
    if c.opset < 6:
        c.single(1, 2)
        return []
    c.shaped("repeats", [len(x)], _PER_AXIS)
    c.stop_if_broken()
    c.at_least("repeats", 0)
    return [tuple(size * count for size, count in zip(x, c.get("repeats"), strict=True))]


def depth_to_space(c: Check) -> Shapes:
    batch, channels, height, width = c.rank(0, 4, why=_IMAGE)
    n = c.get("blocksize")
    c.must(n > 0 and channels % n**2 == 0, "blocksize", f"have a square that divides the {channels} channels")
    c.stop_if_broken()
    return [(batch, channels // n**2, height * n, width * n)]


def space_to_depth(c: Check) -> Shapes:
    batch, channels, height, width = c.rank(0, 4, why=_IMAGE)
    n = c.get("blocksize")
    wanted = f"divide the height, {height}, and the width, {width}"
    c.must(n > 0 and height % n == width % n == 0, "blocksize", wanted)
    c.stop_if_broken()
    return [(batch, channels * n**2, height // n, width // n)]


def center_crop_pad(c: Check) -> Shapes:
    x = c.shape(0)
    axes = c.axes(len(x), range(len(x)))
    c.shaped("shape", [len(axes)], _PER_AXIS)
    c.at_least("shape", 0)
    c.stop_if_broken()
    return [resized(x, dict(zip(axes, c.get("shape"), strict=True)))]


def shape_of(c: Check) -> Shapes:
    sizes = c.shape(0)[c.get("start", 0) : c.get("end")]
    return [(len(sizes),)]


def size_of(c: Check) -> Shapes:
    return [()]


def eye_like(c: Check) -> Shapes:
    return [c.rank(0, 2)]


def constant(c: Check) -> Shapes:
    names = list(c.call.node.attributes)
    c.that(names, "value", "is missing. Give one, such as value_float = 1.0")
    for name in names[1:]:
        c.that(False, name, f"cannot be used together with {names[0]}. Remove one")
    return []


def constant_of_shape(c: Check) -> Shapes:
    c.shaped("value", [1])
    sizes = c.numbers(0)
    c.at_least(0, 0)
    return [tuple(sizes)]


def pad(c: Check) -> Shapes:
    x = c.shape(0)
    key = "pads" if c.opset >= 2 else "paddings"
    c.single("constant_value")
    axes = c.axes(len(x), () if c.has("axes") else range(len(x)))
    c.shaped(key, [2 * len(axes)], "the starts of all axes and then their ends")
    c.stop_if_broken()
    pads = c.get(key)
    ends = {axis: (pads[i], pads[len(axes) + i]) for i, axis in enumerate(axes)}
    shape = resized(x, {axis: x[axis] + sum(pair) for axis, pair in ends.items()})
    c.must(min(shape, default=0) >= 0, key, f"not remove more than the shape {list(x)} has")
    c.stop_if_broken()
    padded = {axis: x[axis] + sum(max(width, 0) for width in pair) for axis, pair in ends.items()}
    c.bounded(key, "padded input", resized(x, padded))
    return [shape]


def number_range(c: Check) -> Shapes:
    c.single(0, 1, 2)
    c.stop_if_broken()
    start, limit, delta = (c.number(position) for position in range(3))
    if delta and np.isfinite([start, limit, delta]).all():
        count = min(max((limit - start) / delta, 0), 2.0**64)  # the quotient may be infinite
        c.bounded("limit", "output", [math.ceil(count)])
    return []


def random_values(c: Check) -> Shapes:
    c.at_least("shape", 0)
    return [tuple(c.get("shape"))]


def multinomial(c: Check) -> Shapes:
    c.at_least("sample_size", 0)
    return [(c.rank(0, 2, why="as [batch, classes]")[0], c.get("sample_size"))]


def condition(c: Check) -> Shapes:
    """Checks the condition of an If."""
    c.needs(math.prod(c.shape(0)) == 1, 0, "a single value", f"the shape {list(c.shape(0))}")
    c.read.add(0)  # it chooses which nodes run
    return []


def loop(c: Check) -> Shapes:
    c.single(0, 1)
    return []
