"""The parts of a transformer, as PyTorch exports them."""

import math

import numpy as np

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.graphs.computed_sizes import Sizes
from ovcheck.fuzzing.graphs.patterns.normalizations import layer_norm
from ovcheck.fuzzing.graphs.patterns.parts import Pattern, fed, ints, weights
from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import DType
from ovcheck.numerics.dtypes import BOOL, INT32, INT64
from ovcheck.operators.draws import NodeInput
from ovcheck.operators.draws.layouts import TO_THE_END

# Models have -10,000 or less, which is no ordinary value. This too leaves a masked key next to no weight.
_MASKED = -1000
_FEW_MUTATIONS = (0, 0, 0, 1, 1)  # for a long pattern, which nearly any change keeps from being fused
_HEADS_FIRST = [0, 2, 1, 3]
_BATCH_AND_LENGTH = [0, 1]  # exporters leave them open; if fixed, an earlier rewrite takes attention apart


def _attention(b: Builder, x: str) -> str:
    w = b.write
    *leading, queries, width = b.shape(x)
    keys = b.size()
    key, value = (fed(b, (*leading, keys, width)) for _ in range(2))
    rank = len(leading) + 2
    scores = w("MatMul", x, w("Transpose", key, perm=[*range(rank - 2), rank - 1, rank - 2]))
    scores = w("Div", scores, math.sqrt(width or 1)) if b.chance(0.5) else w("Mul", scores, 0.25)
    mask = b.pick((queries, keys), (*leading, queries, keys), (*[1] * (rank - 1), keys))
    if b.chance(0.5):
        scores = w("Add", scores, b.operand(mask, b.dtype))
    elif b.chance(0.4):
        scores = w("Where", b.operand(mask, np.dtype(bool)), scores, -100)
    return w("MatMul", w("Softmax", scores, axis=-1), value)


def _projection(b: Builder, x: str, width: int) -> str:
    return b.write("Add", b.write("MatMul", x, weights(b, width, width)), weights(b, width))


def _padding_mask(b: Builder, batch: int, length: int) -> str:
    """What is added to the scores for an input that has 1 for a token, and 0 for padding."""
    w = b.write
    dtype = b.pick(INT64, INT64, INT32, b.dtype)
    kept = np.array([b.rng.randint(1, length) for _ in range(batch)])
    mask = b.give(np.asarray(np.arange(length) < kept[:, None], dtype), constant=False)
    b.open_axes[mask] = _BATCH_AND_LENGTH
    mask = w("Unsqueeze", w("Unsqueeze", mask, axes=[1]), axes=[2])
    if dtype != b.dtype:
        mask = w("Cast", mask, to=onnx_type(b.dtype))
    return w("Mul", w("Sub", 1, mask), _MASKED)


def _self_attention(b: Builder, x: str) -> str:
    """BERT's attention, from the normalization before it to the sum with what it skips."""
    w = b.write
    b.require(b.values[x].size)
    batch, length, width = b.shape(x)[-3:]
    heads = b.pick(*(count for count in (1, 2, 3, 4) if width % count == 0))
    for name, is_constant in b.given.items():
        if not is_constant and len(b.shape(name)) == 3:
            b.open_axes[name] = _BATCH_AND_LENGTH
    normal = layer_norm(b, x, width)

    def in_heads(order: list[int]) -> str:
        split = w("Reshape", _projection(b, normal, width), shape=[0, 0, heads, width // heads])
        return w("Transpose", split, perm=order)

    scores = w("MatMul", in_heads(_HEADS_FIRST), in_heads([0, 2, 3, 1]))
    scores = w("Add", w("Div", scores, math.sqrt(width // heads)), _padding_mask(b, batch, length))
    mixed = w("MatMul", w("Softmax", scores, axis=3), in_heads(_HEADS_FIRST))
    joined = w("Reshape", w("Transpose", mixed, perm=_HEADS_FIRST), shape=[0, 0, width])
    return w("Add", _projection(b, joined, width), normal)


def _looked_up(b: Builder, shape: tuple[int, int], width: int, dtype: DType) -> tuple[str, str]:
    """Writes a look-up of new ids in a new table. Names the ids and the rows."""
    rows = b.pick(2, 3, 5)
    lowest = -rows if b.chance(0.1) else 0
    ids = np.array([b.rng.randrange(lowest, rows) for _ in range(math.prod(shape))], dtype)
    name = b.give(ids.reshape(shape), constant=False)
    return name, b.write("Gather", b.data((rows, width), b.dtype), name)


def _embedding(b: Builder, x: str) -> str:
    """BERT's embeddings of words, positions and segments. The tensor only gives their shape."""
    w = b.write
    batch, length, width = b.shape(x)[-3:]
    dtype = b.pick(INT64, INT64, INT32)
    ids, words = _looked_up(b, (batch, length), width, dtype)
    positions: NodeInput
    if b.chance(0.8):
        positions = np.tile(np.arange(length), (b.pick(1, batch, batch), 1))
    else:
        count = w("Gather", w("Shape", ids), np.array(1, INT64))
        counted = w("Range", np.array(0, INT64), count, np.array(1, INT64))
        positions = w("Expand", w("Unsqueeze", counted, axes=[0]), w("Shape", ids))
    summed = w("Add", words, w("Gather", b.data((length + b.pick(0, 2), width), b.dtype), positions))
    if b.chance(0.85):
        _, segments = _looked_up(b, (batch, length), width, dtype)
        summed = w("Add", summed, segments)
    normal = layer_norm(b, summed, width)
    # ONNX Runtime fuses embeddings only before its own attention operator.
    projections = weights(b, width, 3 * width), weights(b, 3 * width)
    return w("com.microsoft.Attention", normal, *projections, num_heads=1)


def _rotary(b: Builder, x: str) -> str:
    w = b.write
    shape = b.shape(x)
    half = shape[-1] // 2
    low = w("Slice", x, ints(0), ints(half), ints(-1))
    high = w("Slice", x, ints(half), ints(TO_THE_END), ints(-1))
    turned = w("Concat", w("Neg", high) if b.chance(0.5) else w("Mul", high, -1), low, axis=-1)
    cos, sin = (b.operand((1, 1, *shape[-2:]), b.dtype) for _ in range(2))
    return w("Add", w("Mul", x, cos), w("Mul", turned, sin))


def _repeated_heads(b: Builder, x: str) -> str:
    """Repeats each head of the keys, as for grouped queries."""
    batch, heads, *rest = b.shape(x)
    repeats = b.pick(1, 2, 3)
    expanded = b.write("Expand", b.write("Unsqueeze", x, axes=[2]), shape=[batch, heads, repeats, *rest])
    return b.write("Reshape", expanded, shape=[batch, heads * repeats, *rest])


def _causal_mask(b: Builder, x: str) -> str:
    """Masks what lies above the diagonal, with a mask that is made from the tensor's own sizes."""
    w = b.write
    sizes = Sizes(b, x)
    if b.opset >= 14 and b.chance(0.5):
        ones = w("ConstantOfShape", sizes.vector(list(b.shape(x)[-2:])), value=np.ones(1, b.dtype))
        is_kept = w("Cast", w("Trilu", ones, upper=0), to=onnx_type(BOOL))
    else:
        zero, one = np.array(0, INT64), np.array(1, INT64)
        rows, columns = (w("Range", zero, sizes.of_axis(axis, scalar=True), one) for axis in (-2, -1))
        is_kept = w("Less", columns, w("Unsqueeze", w("Add", rows, one), axes=[1]))
    return w("Where", is_kept, x, -100)


PATTERNS = (
    Pattern(_attention, (3, 4, 4), weight=2),
    Pattern(_self_attention, (3,), weight=36, mutations=_FEW_MUTATIONS, float32_only=True, fused_until=12),
    Pattern(_embedding, (3,), weight=16, mutations=_FEW_MUTATIONS, float32_only=True, fused_until=13),
    Pattern(_rotary, (4,)),
    Pattern(_repeated_heads, (3, 4), floats_only=False),
    Pattern(_causal_mask, (2, 3, 4), floats_only=False),
)
