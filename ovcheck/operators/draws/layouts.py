"""Calls of the operators that move data, with settings that fit a given tensor."""

import math

import numpy as np

from ovcheck.numerics import Array
from ovcheck.numerics.dtypes import INT32, INT64
from ovcheck.numerics.slices import Shape
from ovcheck.operators.constraints.check import resized
from ovcheck.operators.draws import GrowingGraph
from ovcheck.operators.draws.operands import broadcastable, maybe_dequantized

TO_THE_END = 2**63 - 1  # as exporters write the end of a Slice


def _other_shape(b: GrowingGraph, old: Shape) -> list[int]:
    """A shape with as many elements."""
    shape = list(old)
    at = b.rng.randint(0, len(shape))
    kind = b.pick("earlier", "merged", "squeezed", "shuffled", "matrix", "split")
    if kind == "earlier":
        alike = [item.shape for item in b.values.values() if item.size == math.prod(shape)]
        shape = list(b.rng.choice(alike))
    elif kind == "merged":
        shape[at : at + 2] = [math.prod(shape[at : at + 2])]
    elif kind == "squeezed":
        shape = [size for size in shape if size != 1]
    elif kind == "shuffled":
        b.rng.shuffle(shape)
    elif kind == "matrix":
        shape = [math.prod(shape[:at]), math.prod(shape[at:])]
    else:
        size = math.prod(shape[at : at + 1])
        factor = b.pick(*(n for n in range(1, 5) if size % n == 0))
        shape[at : at + 1] = [factor, size // factor]
    return shape


def reshape(b: GrowingGraph, op: str, x: str) -> str:
    shape = _other_shape(b, b.shape(x))
    allow_zero = 0 in shape or (b.opset >= 14 and b.chance(0.05))
    if not allow_zero:
        for axis, old_size in enumerate(b.shape(x)[: len(shape)]):
            if old_size == shape[axis] and b.chance(0.2):
                shape[axis] = 0  # keeps the input's size
    if shape and b.chance(0.35):
        shape[b.rng.randrange(len(shape))] = -1
    return b.write(op, x, shape=shape, allowzero=1 if allow_zero else None)


def squeeze(b: GrowingGraph, op: str, x: str) -> str:
    units = [axis for axis, size in enumerate(b.shape(x)) if size == 1]
    if not units or b.chance(0.15):
        return b.write(op, x)
    chosen = b.rng.sample(units, b.pick(1, len(units)))
    return b.write(op, x, axes=[b.spelled(axis, len(b.shape(x))) for axis in chosen])


def unsqueeze(b: GrowingGraph, op: str, x: str) -> str:
    count = b.pick(1, 1, 1, 2)
    rank = len(b.shape(x)) + count
    return b.write(op, x, axes=[b.spelled(axis, rank) for axis in b.rng.sample(range(rank), count)])


def expand(b: GrowingGraph, op: str, x: str) -> str:
    """Writes an Expand to a shape with one axis more than the tensor, with as many, or with one fewer."""
    sizes = [b.pick(1, b.size()) if size == 1 else b.pick(1, size, size) for size in (1, *b.shape(x))]
    left_out = b.pick(0, 1, 1, 2)
    return b.write(op, x, shape=sizes[left_out:])


def tile(b: GrowingGraph, op: str, x: str) -> str:
    return b.write(op, x, repeats=[b.pick(1, 1, 2, 3) for _ in b.shape(x)])


def concat(b: GrowingGraph, op: str, x: str) -> str:
    shape = b.shape(x)
    axis = b.axis(len(shape))
    parts = [x]
    for _ in range(b.pick(0, 1, 1, 1, 1, 1, 1, 2)):
        length = 0 if b.chance(0.04) else b.pick(shape[axis], shape[axis], b.size())
        part_shape = resized(shape, {axis % len(shape): length})
        if b.quantized is None and b.chance(0.4):
            part = b.give(b.data(part_shape, b.dtype), constant=False)
        else:
            part = maybe_dequantized(b, part_shape, b.dtype)
        parts.insert(b.rng.randint(0, len(parts)), part)
    return b.write(op, *parts, axis=axis)


def split_parts(b: GrowingGraph, x: str, axis: int) -> list[str]:
    """Writes a Split into equal parts or into parts of given lengths, and names them all."""
    length = b.shape(x)[axis]
    count = b.pick(1, 2, 2, 2, 3, min(length, 4) or 1)
    last_equal_part = length - math.ceil(length / count) * (count - 1)
    if b.chance(0.5) and last_equal_part > 0:
        counted = count if "num_outputs" in b.signature("Split").attribute_types else None
        return b.write_all("Split", [x], {"axis": axis, "num_outputs": counted}, count)
    cuts = sorted(b.rng.sample(range(1, length), count - 1)) if count <= length else [0] * (count - 1)
    return b.write_all("Split", [x], {"axis": axis, "split": np.diff([0, *cuts, length]).tolist()}, count)


def split(b: GrowingGraph, op: str, x: str) -> str:
    return b.rng.choice(split_parts(b, x, b.axis(len(b.shape(x)))))


def _slice_range(b: GrowingGraph, length: int) -> tuple[int, int, int]:
    """A start, an end and a step."""
    if b.chance(0.3):
        return b.pick((0, TO_THE_END, 1), (0, length, 1), (0, TO_THE_END, 2), (-1, -TO_THE_END, -1))
    start = b.rng.randrange(length or 1)
    shortest = 1 if b.chance(0.97) else 0
    end = b.rng.randint(start + shortest, length + 1)
    if b.chance(0.15):  # backwards
        return end - 1, start - length - 1, b.pick(-1, -2)
    if b.chance(0.3):
        start -= length
    if end < length and b.chance(0.3):
        end -= length
    return start, end, b.pick(1, 1, 1, 2)


def slices(b: GrowingGraph, op: str, x: str) -> str:
    """Writes a Slice, which often leaves out the axes and steps that go without saying."""
    shape = b.shape(x)
    axes = b.axes(len(shape))
    b.require(axes)
    ranges = [_slice_range(b, shape[axis]) for axis in axes]
    starts, ends, steps = zip(*ranges, strict=True)
    given = [starts, ends]
    if set(steps) != {1} or b.chance(0.4):
        given += [tuple(axes), steps]
    elif axes != list(range(len(axes))) or b.chance(0.5):
        given.append(tuple(axes))
    return b.write(op, x, *(np.array(values, INT64) for values in given))


def _indices(b: GrowingGraph, shape: Shape, length: int) -> Array:
    """A tensor of valid indices into an axis of that length."""
    b.require(length)
    lowest = -length if b.chance(0.35) else 0
    values = [b.rng.randrange(lowest, length) for _ in range(math.prod(shape))]
    return np.array(values, b.pick(INT64, INT64, INT32)).reshape(shape)


def gather(b: GrowingGraph, op: str, x: str) -> str:
    axis = b.axis(len(b.shape(x)))
    length = b.shape(x)[axis]
    if b.chance(0.2):  # every entry, in order or reversed
        picked = np.arange(length)[:: b.pick(1, 1, -1)].copy()
    else:
        picked = _indices(b, b.pick((), (), (1,), (length,), b.sizes(1), b.sizes(2)), length)
    return b.write(op, x, b.give(picked, constant=b.chance(0.85)), axis=axis)


def gather_elements(b: GrowingGraph, op: str, x: str) -> str:
    shape = b.shape(x)
    axis = b.axis(len(shape))
    picked = _indices(b, resized(shape, {axis % len(shape): b.size()}), shape[axis])
    return b.write(op, x, b.give(picked, constant=b.chance(0.85)), axis=axis)


def pad(b: GrowingGraph, op: str, x: str) -> str:
    """Writes a Pad, which mostly leaves an image's batch and channels as they are."""
    rank = len(b.shape(x))
    first_padded = 2 if rank > 2 and b.chance(0.8) else 0
    crops = min(b.shape(x)[first_padded:], default=0) > 2 and b.chance(0.4)
    amounts = (0, 0, 1, 1, 1, 2, -1 if crops else 0)
    axes = b.axes(rank) if b.opset >= 18 and b.chance(0.15) else None
    listed = axes or range(rank)
    pads = []
    for axis in (*listed, *listed):  # before, and then after
        amount = b.pick(*amounts)
        pads.append(amount if axis % rank >= first_padded else 0)
    mode = b.pick(None, None, "constant", "constant", "reflect", "edge")
    value = b.pick(None, None, 0, 0, 1)
    return b.write(op, x, pads=pads, mode=mode, constant_value=value, axes=axes)


def top_k(b: GrowingGraph, op: str, x: str) -> str:
    axis = b.axis(len(b.shape(x)))
    length = b.shape(x)[axis] or 1
    count = length if b.chance(0.3) else b.rng.randint(1, length)  # exporters write a sort as a whole TopK
    settings = {"K": count, "axis": axis, "largest": b.pick(None, 0)}
    return b.pick(*b.write_all(op, [x], settings, results=2))


def resize(b: GrowingGraph, op: str, x: str) -> str:
    """Writes a Resize of the last two axes, but never of the batch or the channels."""
    shape = b.shape(x)
    first_scaled = max(len(shape) - 2, 2)
    scales = [b.pick(1, 2, 2, 0.5, 3) if axis >= first_scaled else 1 for axis in range(len(shape))]
    transform = b.pick(None, "asymmetric", "align_corners", "pytorch_half_pixel")
    settings = {"mode": b.pick("nearest", "linear"), "coordinate_transformation_mode": transform}
    if b.opset < 13:  # roi is required
        return b.write(op, x, np.zeros(0, np.float32), np.array(scales, np.float32), **settings)
    if b.chance(0.5):
        return b.write(op, x, None, np.array(scales, np.float32), **settings)
    sizes = [max(1, int(size * scale)) for size, scale in zip(shape, scales, strict=True)]
    return b.write(op, x, None, None, np.array(sizes, INT64), **settings)


def _write_arithmetic(b: GrowingGraph, x: str, made: str) -> str:
    """Writes arithmetic on `x` and `made`, to connect a node that reads no data to the graph."""
    return b.write(b.pick("Add", "Mul", "Sub", "Max"), *b.rng.sample([x, made], 2))


def constant(b: GrowingGraph, op: str, x: str) -> str:
    shape = broadcastable(b, b.shape(x))
    return _write_arithmetic(b, x, b.write(op, value=b.data(shape, b.dtype)))


def constant_of_shape(b: GrowingGraph, op: str, x: str) -> str:
    shape = broadcastable(b, b.shape(x))
    sizes = b.write("Shape", x) if b.chance(0.6) else np.array(shape, INT64)
    return _write_arithmetic(b, x, b.write(op, sizes, value=np.array([b.pick(0, 1, 2)], b.dtype)))
