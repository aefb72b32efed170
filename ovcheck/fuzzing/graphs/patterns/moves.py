"""Patterns that move data, or that work out sizes and indices."""

from itertools import pairwise
from typing import Any

import numpy as np

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.graphs.computed_sizes import Sizes
from ovcheck.fuzzing.graphs.patterns.parts import Pattern, fed, ints
from ovcheck.fuzzing.nodes import Unfit
from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics.dtypes import INT64
from ovcheck.operators.draws import NodeInput
from ovcheck.operators.draws.layouts import TO_THE_END, split_parts


def _shuffle(b: Builder, x: str) -> str:
    """Reshape, Transpose and Reshape, as in a channel shuffle or in DepthToSpace."""
    shape = b.shape(x)
    batch, channels, *rest = shape
    groups = b.pick(*(n for n in (1, 2, 3, 4) if channels % n == 0))
    split = b.write("Reshape", x, shape=[batch, groups, -1, *rest])
    order = b.pick([0, 2, 1, *range(3, len(shape) + 1)], [0, *range(2, len(shape) + 1), 1])
    merged = b.pick(shape, (batch, channels // groups, *rest[:-1], rest[-1] * groups))
    return b.write("Reshape", b.write("Transpose", split, perm=order), shape=merged)


def _shape_arithmetic(b: Builder, x: str) -> str:
    """A shape that is read off a tensor and put together again, as exporters write it."""
    w = b.write
    rank = len(b.shape(x))
    kept = b.rng.sample(range(rank), b.rng.randint(1, rank))
    if b.chance(0.7):
        kept.sort()
    parts: list[NodeInput] = [
        w("Unsqueeze", w("Gather", w("Shape", x), np.array(b.spelled(axis, rank), INT64)), axes=[0])
        for axis in kept
    ]
    if len(kept) < rank or b.chance(0.3):
        parts.insert(b.pick(len(parts), len(parts), 0), ints(-1))
    shape = w("Concat", *parts, axis=0)
    return w("Reshape", x, shape) if b.chance(0.85) else w("Add", x, w("Expand", 1, w("Shape", x)))


def _rejoin(b: Builder, x: str) -> str:
    """Takes a tensor apart along an axis, and joins or combines the parts."""
    w = b.write
    rank = len(b.shape(x))
    axis = b.axis(rank)
    length = b.shape(x)[axis]
    kind = b.pick("Split", "Slice", "Gather")
    if kind == "Split":
        parts = split_parts(b, x, axis)
    elif kind == "Slice":
        cuts = sorted({0, b.rng.randint(0, length), length})
        parts = [w("Slice", x, ints(start), ints(end), ints(axis)) for start, end in pairwise(cuts)]
    else:
        index_shape = b.pick((), (1,))
        parts = [w("Gather", x, np.full(index_shape, at, INT64), axis=axis) for at in range(min(length, 4))]
    if not parts:
        raise Unfit
    if b.chance(0.25):
        parts = [w(b.pick("Relu", "Neg"), part) for part in parts]
    if b.chance(0.3):
        return b.rng.choice(parts)
    parts = b.rng.sample(parts, len(parts)) if b.chance(0.3) else parts
    return w("Concat", *parts, axis=axis if b.chance(0.75) else b.axis(rank))


def _gathered_range(b: Builder, x: str) -> str:
    axis = b.axis(len(b.shape(x)))
    length = b.shape(x)[axis]
    ends = b.pick((0, length, 1), (0, length, 2), (length - 1, -1, -1), (-length, 0, 1), (-1, length, 1))
    limits = (b.give(np.array(end, INT64), constant=b.chance(0.7)) for end in ends)
    return b.write("Gather", x, b.write("Range", *limits), axis=axis)


def _twins(b: Builder, x: str) -> str:
    """Two nodes that look alike, which an optimizer may take for one."""
    calls: list[tuple[str, dict[str, Any]]] = [
        ("LeakyRelu", {"alpha": 0.5}), ("Softmax", {"axis": -1}), ("ReduceSum", {"axes": [-1]}),
        ("Transpose", {}), ("CumSum", {"axis": 0}), ("Clip", {"min": 0}), ("Clip", {"max": 0}),
    ]  # fmt: skip
    op, settings = b.rng.choice(calls)
    return b.write(b.pick("Add", "Sub", "Mul"), b.write(op, x, **settings), b.write(op, x, **settings))


def _positions(b: Builder, x: str) -> str:
    """Counts along an axis, up to a length that is read off the shape, and adds or gathers by that."""
    w = b.write
    axis = b.axis(len(b.shape(x)))
    length = b.shape(x)[axis]
    ends = b.pick((0, length, 1), (0, length, 1), (1, length + 1, 1), (length - 1, -1, -1), (-length, 0, 1))
    limits: list[NodeInput] = [np.array(end, INT64) for end in ends]
    longest = int(abs(ends[1]) >= abs(ends[0]))
    limits[longest] = Sizes(b, x).number(ends[longest], scalar=True)
    counted = w("Range", *limits)
    if ends[0] != 1 and b.chance(0.4):
        return w("Gather", x, counted, axis=axis)
    later_axes = len(b.shape(x)) - 1 - axis % len(b.shape(x))
    if later_axes:
        counted = w("Unsqueeze", counted, axes=list(range(1, later_axes + 1)))
    return w("Add", x, w("Cast", counted, to=onnx_type(b.dtype)))


def _assigned_rows(b: Builder, x: str) -> str:
    """`x[rows] = update`, often of every row, which a rewrite takes for a copy of the update."""
    length, *rest = b.shape(x)
    rows = b.pick(list(range(length)), b.rng.sample(range(length), b.rng.randint(0, length)))
    indices = np.array(rows, INT64).reshape(-1, 1)
    reduction = b.pick(None, None, "add", "mul") if b.opset >= 16 else None
    return b.write("ScatterND", x, indices, fed(b, (len(rows), *rest)), reduction=reduction)


def _strided_parts(b: Builder, x: str) -> str:
    """Every second pixel from each of four corners, joined on the channels, as in YOLO's Focus layer."""
    corners = [(0, 0), (1, 0), (0, 1), (1, 1)]
    if b.chance(0.5):
        corners.sort()
    ends = [TO_THE_END, TO_THE_END]
    even = b.write("Tile", x, repeats=[1, 1, 2, 2]) if any(size % 2 for size in b.shape(x)[2:]) else x
    parts = [b.write("Slice", even, starts=at, ends=ends, axes=[2, 3], steps=[2, 2]) for at in corners]
    return b.write("Concat", *parts, axis=1)


def _relabelled(b: Builder, x: str) -> str:
    """Two tables of labels in a row, of which the second may lack what the first gives."""
    labels = b.write("Cast", x, to=onnx_type(INT64))
    for _ in range(2):
        keys = b.rng.sample(range(-3, 4), 4)
        values = [b.rng.randint(-3, 3) for _ in keys]
        table = {"keys_int64s": keys, "values_int64s": values, "default_int64": b.pick(None, 0, 2)}
        labels = b.write("ai.onnx.ml.LabelEncoder", labels, **table)
    return labels


PATTERNS = (
    Pattern(_shuffle, (3, 4, 4), floats_only=False),
    Pattern(_shape_arithmetic, floats_only=False, weight=2),
    Pattern(_rejoin, floats_only=False, weight=4),
    Pattern(_gathered_range, floats_only=False, weight=2),
    Pattern(_positions, floats_only=False, weight=2),
    Pattern(_assigned_rows, floats_only=False),
    Pattern(_strided_parts, (4,), floats_only=False),
    Pattern(_relabelled, floats_only=False),
    Pattern(_twins, floats_only=False),
)
