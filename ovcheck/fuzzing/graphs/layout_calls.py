"""Calls of the operators that move data, with settings that fit a given tensor."""

import math
from collections.abc import Callable

import numpy as np

from ovcheck.fuzzing.draft import Unfit
from ovcheck.fuzzing.graphs.builder import Builder, signature
from ovcheck.fuzzing.graphs.quantizing import maybe_dequantized
from ovcheck.fuzzing.graphs.record_calls import broadcastable
from ovcheck.numerics import Array
from ovcheck.numerics.dtypes import INT32, INT64
from ovcheck.operators.constraints.check import resized

# Writes a call of the operator on a tensor, and names its result.
DrawCall = Callable[[Builder, str, str], str]
_TO_THE_END = 2**63 - 1


def _reshape(b: Builder, op: str, x: str) -> str:
    shape = list(b.shape(x))
    earlier = [item.shape for item in b.values.values() if item.size == math.prod(shape)]
    at, kind = b.rng.randint(0, len(shape)), b.rng.randrange(6)
    if kind == 0:
        shape = list(b.rng.choice(earlier))
    elif kind == 1:
        shape[at : at + 2] = [math.prod(shape[at : at + 2])]
    elif kind == 2:
        shape = [size for size in shape if size != 1]
    elif kind == 3:
        b.rng.shuffle(shape)
    elif kind == 4:
        shape = [math.prod(shape[:at]), math.prod(shape[at:])]
    else:
        size = math.prod(shape[at : at + 1])
        part = b.pick(*(n for n in range(1, 5) if size % n == 0))
        shape[at : at + 1] = [part, size // part]
    allow_zero = 1 if 0 in shape or (b.opset >= 14 and b.chance(0.05)) else None
    if shape and not allow_zero:
        kept = (axis for axis, size in enumerate(b.shape(x)[: len(shape)]) if size == shape[axis])
        shape = list(resized(shape, {axis: 0 for axis in kept if b.chance(0.2)}))
    if shape and b.chance(0.35):
        shape[b.rng.randrange(len(shape))] = -1
    return b.write(op, x, shape=shape, allowzero=allow_zero)


def _squeeze(b: Builder, op: str, x: str) -> str:
    units = [axis for axis, size in enumerate(b.shape(x)) if size == 1]
    if not units or b.chance(0.15):
        return b.write(op, x)
    chosen = b.rng.sample(units, b.pick(1, len(units)))
    return b.write(op, x, axes=[b.spelled(axis, len(b.shape(x))) for axis in chosen])


def _unsqueeze(b: Builder, op: str, x: str) -> str:
    count = b.pick(1, 1, 1, 2)
    rank = len(b.shape(x)) + count
    return b.write(op, x, axes=[b.spelled(axis, rank) for axis in b.rng.sample(range(rank), count)])


def _expand(b: Builder, op: str, x: str) -> str:
    sizes = [b.pick(1, b.size()) if size == 1 else b.pick(1, size, size) for size in (1, *b.shape(x))]
    return b.write(op, x, shape=sizes[b.pick(0, 1, 1, 2) :])


def _tile(b: Builder, op: str, x: str) -> str:
    return b.write(op, x, repeats=[b.pick(1, 1, 2, 3) for _ in b.shape(x)])


def _concat(b: Builder, op: str, x: str) -> str:
    shape, parts = b.shape(x), [x]
    axis = b.axis(len(shape))
    for _ in range(b.pick(0, 1, 1, 1, 1, 1, 1, 2)):
        length = 0 if b.chance(0.04) else b.pick(shape[axis], shape[axis], b.size())
        own = resized(shape, {axis % len(shape): length})
        fed = b.quantized is None and b.chance(0.4)
        part = b.give(b.data(own, b.dtype), constant=False) if fed else maybe_dequantized(b, own, b.dtype)
        parts.insert(b.rng.randint(0, len(parts)), part)
    return b.write(op, *parts, axis=axis)


def split_parts(b: Builder, x: str, axis: int) -> list[str]:
    length = b.shape(x)[axis]
    count = b.pick(1, 2, 2, 2, 3, min(length, 4) or 1)
    if b.chance(0.5) and -(-length // count) * (count - 1) < length:  # the last part is not empty
        counted = count if "num_outputs" in signature("Split", b.opset).attribute_types else None
        return b.write_all("Split", [x], {"axis": axis, "num_outputs": counted}, count)
    cuts = sorted(b.rng.sample(range(1, length), count - 1) if count <= length else [0] * (count - 1))
    return b.write_all("Split", [x], {"axis": axis, "split": np.diff([0, *cuts, length]).tolist()}, count)


def _split(b: Builder, op: str, x: str) -> str:
    return b.rng.choice(split_parts(b, x, b.axis(len(b.shape(x)))))


def _range(b: Builder, length: int) -> tuple[int, int, int]:
    """A start, an end and a step."""
    if b.chance(0.3):
        return b.pick((0, _TO_THE_END, 1), (0, length, 1), (0, _TO_THE_END, 2), (-1, -_TO_THE_END, -1))
    start = b.rng.randrange(length or 1)
    end = b.rng.randint(start + b.chance(0.97), length + 1)
    if b.chance(0.15):
        return end - 1, start - length - 1, b.pick(-1, -2)
    return start - length * b.chance(0.3), end - length * (end < length and b.chance(0.3)), b.pick(1, 1, 1, 2)


def _slice(b: Builder, op: str, x: str) -> str:
    shape = b.shape(x)
    if not (axes := b.axes(len(shape))):
        raise Unfit
    starts, ends, steps = zip(*(_range(b, shape[axis]) for axis in axes), strict=True)
    stepped = set(steps) != {1} or b.chance(0.4)
    named = stepped or axes != list(range(len(axes))) or b.chance(0.5)
    given = [starts, ends, axes, steps][: 2 + named + stepped]
    return b.write(op, x, *(np.array(values, INT64) for values in given))


def indices(b: Builder, shape: tuple[int, ...], length: int) -> Array:
    if not length:
        raise Unfit
    lowest = -length * b.chance(0.35)
    values = [b.rng.randrange(lowest, length) for _ in range(math.prod(shape))]
    return np.array(values, b.pick(INT64, INT64, INT32)).reshape(shape)


def _gather(b: Builder, op: str, x: str) -> str:
    axis = b.axis(len(b.shape(x)))
    length = b.shape(x)[axis]
    if op == "GatherElements":
        picked = indices(b, resized(b.shape(x), {axis % len(b.shape(x)): b.size()}), length)
    elif b.chance(0.2):
        picked = np.arange(length)[:: b.pick(1, 1, -1)].copy()
    else:
        picked = indices(b, b.pick((), (), (1,), (length,), b.sizes(1), b.sizes(2)), length)
    return b.write(op, x, b.give(picked, constant=b.chance(0.85)), axis=axis)


def _pad(b: Builder, op: str, x: str) -> str:
    rank, first = len(b.shape(x)), 2 if len(b.shape(x)) > 2 and b.chance(0.8) else 0
    crops = min(b.shape(x)[first:], default=0) > 2 and b.chance(0.4)
    amounts = (0, 0, 1, 1, 1, 2, -crops)
    axes = b.axes(rank) if b.opset >= 18 and b.chance(0.15) else None
    pads = [b.pick(*amounts) * (axis % rank >= first) for _ in range(2) for axis in axes or range(rank)]
    mode, value = b.pick(None, None, "constant", "constant", "reflect", "edge"), b.pick(None, None, 0, 0, 1)
    return b.write(op, x, pads=pads, mode=mode, constant_value=value, axes=axes)


def _top_k(b: Builder, op: str, x: str) -> str:
    axis = b.axis(len(b.shape(x)))
    settings = {"K": b.rng.randint(1, b.shape(x)[axis] or 1), "axis": axis, "largest": b.pick(None, 0)}
    return b.pick(*b.write_all(op, [x], settings, 2))


def _resize(b: Builder, op: str, x: str) -> str:
    shape = b.shape(x)
    scales = [b.pick(1, 2, 2, 0.5, 3) if axis >= max(len(shape) - 2, 2) else 1 for axis in range(len(shape))]
    transform = b.pick(None, "asymmetric", "align_corners", "pytorch_half_pixel")
    settings = {"mode": b.pick("nearest", "linear"), "coordinate_transformation_mode": transform}
    if b.opset < 13:
        return b.write(op, x, np.zeros(0, np.float32), np.array(scales, np.float32), **settings)
    if b.chance(0.5):
        return b.write(op, x, None, np.array(scales, np.float32), **settings)
    sizes = [max(1, int(size * scale)) for size, scale in zip(shape, scales, strict=True)]
    return b.write(op, x, None, None, np.array(sizes, INT64), **settings)


def _constant(b: Builder, op: str, x: str) -> str:
    """It reads no data, so it makes the operand of a node that does."""
    shape = broadcastable(b, b.shape(x))
    if op == "Constant":
        made = b.write(op, value=b.data(shape, b.dtype))
    else:
        sizes = b.write("Shape", x) if b.chance(0.6) else np.array(shape, INT64)
        made = b.write(op, sizes, value=np.array([b.pick(0, 1, 2)], b.dtype))
    return b.write(b.pick("Add", "Mul", "Sub", "Max"), *b.rng.sample([x, made], 2))


CONSTANT_CALLS: dict[str, DrawCall] = dict.fromkeys(("Constant", "ConstantOfShape"), _constant)
LAYOUT_CALLS: dict[str, DrawCall] = {
    "Reshape": _reshape,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Expand": _expand,
    "Tile": _tile,
    "Concat": _concat,
    "Split": _split,
    "Slice": _slice,
    "Gather": _gather,
    "GatherElements": _gather,
    "Pad": _pad,
    "TopK": _top_k,
    "Resize": _resize,
}
