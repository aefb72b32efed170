"""The patterns that optimizers fuse or remove, after the kinds of rewrite in ONNX Runtime and OpenVINO."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ovcheck.fuzzing.draft import Unfit
from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics.dtypes import FLOAT32, INT64, UINT8
from ovcheck.operators.draws import NodeInput
from ovcheck.operators.draws.layouts import TO_THE_END, split_parts
from ovcheck.operators.draws.operands import INT8


class Pattern(NamedTuple):
    write: Callable[[Builder, str], str]  # writes it on a tensor, and names its result
    ranks: tuple[int, ...] = (1, 2, 2, 3, 3, 4)  # of its input
    floats_only: bool = True
    weight: int = 1  # how often it is drawn


def _ints(*values: int) -> NodeInput:
    return np.array(values, INT64)


def _one_of(b: Builder, *forms: Callable[[], str]) -> str:
    """Writes one of the forms."""
    return b.pick(*forms)()


def _row(b: Builder, x: str) -> NodeInput:
    """A constant with one value for each entry of the tensor's last axis."""
    return b.data(b.shape(x)[-1:], b.dtype)


def _product(b: Builder, *factors: NodeInput) -> str:
    """Multiplies three factors in any order, because exporters differ in it."""
    first, second, third = b.rng.sample(factors, 3)
    return b.write("Mul", b.write("Mul", first, second), third)


def _square(b: Builder, x: str) -> str:
    return b.write("Pow", x, 2) if b.chance(0.85) else b.write("Mul", x, x)


def _layer_normalization(b: Builder, x: str) -> str:
    w = b.write
    axes = [b.pick(-1, -1, len(b.shape(x)) - 1)]
    scale, shift = _row(b, x), _row(b, x)
    if b.chance(0.2):
        x = w("Add", x, b.operand(b.shape(x), b.dtype))
    mean = w("ReduceMean", x, axes=axes)
    centred = w("Sub", x, mean)
    deviations = centred if b.chance(0.85) else w("Sub", x, mean)  # some exporters subtract twice
    variance = w("ReduceMean", _square(b, deviations), axes=axes)
    normal = w("Div", centred, w("Sqrt", w("Add", variance, b.pick(1e-5, 1e-5, 0.125))))
    return w("Add", w("Mul", normal, scale), shift) if b.chance(0.85) else normal


def _rms_normalization(b: Builder, x: str) -> str:
    w = b.write
    root = w("Sqrt", w("Add", w("ReduceMean", _square(b, x), axes=[-1]), b.pick(1e-5, 0.125)))
    if b.chance(0.6):
        return w("Mul", w("Div", x, root), _row(b, x))
    inverse = w("Div", 1, root) if b.chance(0.5) else w("Pow", root, -1)
    return w("Mul", _row(b, x), w("Mul", x, inverse))


def _skip_normalization(b: Builder, x: str) -> str:
    summed = b.write("Add", x, _row(b, x)) if b.chance(0.4) else x
    summed = b.write("Add", summed, b.give(b.data(b.shape(x), b.dtype), constant=False))
    return b.write("LayerNormalization", summed, _row(b, x), _row(b, x), axis=-1)


def _group_normalization(b: Builder, x: str) -> str:
    w = b.write
    shape = b.shape(x)
    groups = b.pick(1, shape[1], 1 if shape[1] % 2 else 2)
    channels = (shape[1], *[1] * (len(shape) - 2))
    grouped = w("Reshape", x, shape=[shape[0], groups, -1])
    normal = w("InstanceNormalization", grouped, np.ones(groups, b.dtype), np.zeros(groups, b.dtype))
    scaled = w("Mul", w("Reshape", normal, shape=shape), b.data(channels, b.dtype))
    return w("Add", scaled, b.data(channels, b.dtype))


def _l2_normalization(b: Builder, x: str) -> str:
    w = b.write
    axes = b.axes(len(b.shape(x)))
    total = w(b.pick("Add", "Max"), w("ReduceSum", _square(b, x), axes=axes), 0.125)
    return w("Div", x, w("Sqrt", total)) if b.chance(0.7) else w("Mul", x, w("Pow", total, -0.5))


def _gelu(b: Builder, x: str) -> str:
    w = b.write
    x = w("Add", x, _row(b, x)) if b.chance(0.3) else x
    scaled = w("Div", x, math.sqrt(2)) if b.chance(0.7) else w("Mul", x, math.sqrt(0.5))
    return _product(b, x, 0.5, w("Add", w("Erf", scaled), 1))


def _tanh_gelu(b: Builder, x: str) -> str:
    w = b.write
    root = math.sqrt(2 / math.pi)
    if b.chance(0.6):
        inner = w("Mul", w("Add", x, w("Mul", w("Pow", x, 3), 0.044715)), root)
    else:
        inner = w("Mul", w("Mul", x, root), w("Add", w("Mul", w("Mul", x, 0.044715), x), 1))
    return _product(b, x, 0.5, w("Add", w("Tanh", inner), 1))


def _gate(b: Builder, x: str) -> str:
    """Swish and its kin."""
    w = b.write
    beta = b.pick(1.702, 1, 2)
    return _one_of(
        b,
        lambda: w("Mul", x, w("Sigmoid", x)),
        lambda: w("Mul", x, w("Sigmoid", w("Mul", x, beta))),
        lambda: w("Div", x, w("Add", w("Exp", w("Neg", x if beta == 1 else w("Mul", x, beta))), 1)),
        lambda: w("Mul", x, w("Tanh", w("Softplus", x))),
        lambda: w("Mul", x, w("Tanh", w("Log", w("Add", w("Exp", x), 1)))),
        lambda: w("Log", w("Add", w("Exp", x), 1)),
        lambda: w("Div", x, w("Add", w("Abs", x), 1)),
        lambda: w("Mul", x, w("HardSigmoid", x, alpha=1 / 6)),
    )


def _hard_swish(b: Builder, x: str) -> str:
    w = b.write
    shifted = w("Add", x, 3)
    clipped = w("Clip", shifted, 0, 6) if b.chance(0.5) else w("Min", w("Relu", shifted), 6)
    gated = w("Mul", x, clipped) if b.chance(0.6) else clipped
    return w("Div", gated, 6) if b.chance(0.5) else w("Mul", gated, 1 / 6)


def _rectifier(b: Builder, x: str) -> str:
    w = b.write
    slope = b.pick(0.25, 0.5, 2, -1)
    return _one_of(
        b,
        lambda: w("Max", x, w("Mul", x, slope)),
        lambda: w("Add", w("Relu", x), w("Mul", w("Neg", w("Relu", w("Neg", x))), slope)),
        lambda: w("Sub", w("Relu", x), w("Mul", w("Relu", w("Neg", x)), slope)),
        lambda: w("Add", w("Relu", x), w("Mul", w("Mul", w("Sub", x, w("Abs", x)), slope), 0.5)),
        lambda: w("Where", w("Greater", x, 0), x, w("Mul", x, slope)),
        lambda: w("Min", w("Max", x, b.pick(0, -1, 2)), b.pick(1, 6)),
        lambda: w("Max", w("Min", x, b.pick(1, 6)), b.pick(0, -1, 2)),
    )


def _softmax(b: Builder, x: str) -> str:
    w = b.write
    axes = [b.axis(len(b.shape(x)))]
    if b.chance(0.2):
        return w("Log", w("Softmax", x, axis=axes[0]))
    shifted = w("Sub", x, w("ReduceMax", x, axes=axes)) if b.chance(0.7) else x
    powers = w("Exp", shifted)
    total = w("ReduceSum", powers, axes=axes)
    return w("Div", powers, total) if b.chance(0.75) else w("Sub", shifted, w("Log", total))


def _attention(b: Builder, x: str) -> str:
    w = b.write
    *leading, queries, width = b.shape(x)
    keys = b.size()
    key, value = (b.give(b.data((*leading, keys, width), b.dtype), constant=False) for _ in range(2))
    rank = len(leading) + 2
    scores = w("MatMul", x, w("Transpose", key, perm=[*range(rank - 2), rank - 1, rank - 2]))
    scores = w("Div", scores, math.sqrt(width or 1)) if b.chance(0.5) else w("Mul", scores, 0.25)
    mask = b.pick((queries, keys), (*leading, queries, keys), (*[1] * (rank - 1), keys))
    if b.chance(0.5):
        scores = w("Add", scores, b.operand(mask, b.dtype))
    elif b.chance(0.4):
        scores = w("Where", b.operand(mask, np.dtype(bool)), scores, -100)
    return w("MatMul", w("Softmax", scores, axis=-1), value)


def _rotary(b: Builder, x: str) -> str:
    w = b.write
    shape = b.shape(x)
    half = shape[-1] // 2
    low = w("Slice", x, _ints(0), _ints(half), _ints(-1))
    high = w("Slice", x, _ints(half), _ints(TO_THE_END), _ints(-1))
    turned = w("Concat", w("Neg", high) if b.chance(0.5) else w("Mul", high, -1), low, axis=-1)
    cos, sin = (b.operand((1, 1, *shape[-2:]), b.dtype) for _ in range(2))
    return w("Add", w("Mul", x, cos), w("Mul", turned, sin))


def _reciprocal(b: Builder, x: str) -> str:
    return b.write("Mul", b.write("Div", 1, x), b.operand(b.shape(x), b.dtype))


def _negated_choice(b: Builder, x: str) -> str:
    condition = b.write(b.pick("Less", "Equal", "Greater"), x, b.operand(b.shape(x), b.dtype))
    return b.write("Where", b.write("Not", condition), x, b.operand(b.pick((), b.shape(x)), b.dtype))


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
        parts.insert(b.pick(len(parts), len(parts), 0), _ints(-1))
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
        parts = [w("Slice", x, _ints(start), _ints(end), _ints(axis)) for start, end in pairwise(cuts)]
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


def _integer_product(b: Builder, x: str) -> str:
    """A MatMul as dynamic quantization writes it."""
    w = b.write
    columns = b.size()
    dtype = b.pick(INT8, UINT8)
    integers, scale, zero = b.write_all("DynamicQuantizeLinear", [x], settings={}, results=3)
    channels = b.pick((), (columns,))
    sums = w(
        "MatMulInteger", integers, b.data((*b.shape(x)[-1:], columns), dtype), zero, b.data(channels, dtype)
    )
    scales = w("Mul", scale, b.data(channels, FLOAT32, positive=True))
    result = w("Mul", w("Cast", sums, to=onnx_type(FLOAT32)), scales)
    return w("Add", result, b.data((columns,), FLOAT32)) if b.chance(0.5) else result


def _twins(b: Builder, x: str) -> str:
    """Two nodes that look alike, which an optimizer may take for one."""
    calls: list[tuple[str, dict[str, Any]]] = [
        ("LeakyRelu", {"alpha": 0.5}), ("Softmax", {"axis": -1}), ("ReduceSum", {"axes": [-1]}),
        ("Transpose", {}), ("CumSum", {"axis": 0}), ("Clip", {"min": 0}), ("Clip", {"max": 0}),
    ]  # fmt: skip
    op, settings = b.rng.choice(calls)
    return b.write(b.pick("Add", "Sub", "Mul"), b.write(op, x, **settings), b.write(op, x, **settings))


PATTERNS = (
    Pattern(_layer_normalization, (2, 2, 3, 3, 4), weight=4),
    Pattern(_rms_normalization, weight=2),
    Pattern(_skip_normalization, (3, 3, 3, 2)),
    Pattern(_group_normalization, (3, 4)),
    Pattern(_l2_normalization),
    Pattern(_gelu, weight=2),
    Pattern(_tanh_gelu),
    Pattern(_gate, weight=3),
    Pattern(_hard_swish, weight=2),
    Pattern(_rectifier, weight=3),
    Pattern(_softmax, weight=2),
    Pattern(_attention, (3, 4, 4), weight=2),
    Pattern(_rotary, (4,)),
    Pattern(_integer_product, (2, 3)),
    Pattern(_reciprocal, floats_only=False),
    Pattern(_negated_choice, floats_only=False),
    Pattern(_shuffle, (3, 4, 4), floats_only=False),
    Pattern(_shape_arithmetic, floats_only=False, weight=2),
    Pattern(_rejoin, floats_only=False, weight=4),
    Pattern(_gathered_range, floats_only=False),
    Pattern(_twins, floats_only=False),
)
