"""Makes new points from a failing one. They keep its shapes, constants and indices, and so its session."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from onnx import defs

from ovcheck.ir.graph import Subject, bodies, reads
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, dtypes, seeded
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import Signature, fixes_shape
from ovcheck.plan.points import Block

# Each cause that fits is simulated on them all. More points tell rival causes apart better, and cost time.
_ELEMENTS = 20_000  # in one input, over all the points; their number is then held to the limits below
_LEAST_POINTS = 4
_MOST_POINTS = 24
_LARGEST_INPUT = 2**16  # in elements; beyond it, even the fewest points cost too much
# Near values and far ones take turns, so that even the fewest points have both.
_FACTORS = (1.25, -1, 0.25, 20, 0.875, 3, 1.0625, 1000)
# They lie between the points at which exp, a square and a value overflow each float type.
_MAGNITUDES = (5, 30, 300, 3000, 1e6, 1e12, 1e25, 1e36, 1e50, 1e200, 1e-6, 1e-25, 1e-50)
# Powers of two at and between the limits of the integer types, and of the integers that floats hold.
_BITS = (32, 31, 24, 53, 40, 26, 60, 33, 29, 56, 15, 14, 7, 6)
_NEAR_BITS = 6  # a value just above a power of two differs from it in so many low bits
_NEGATIVE_SHARE = 0.25  # of signed integers; some flaws need a negative one, and most show without


def fresh_points(failing: Block) -> Block | None:
    """New points like the failing one. None if it is very large, or has no input that is safe to change."""
    tensors = failing.tensors
    names = [name for name in _changeable_inputs(failing.subject, tensors) if name not in failing.constants]
    size = max((tensor.size for tensor in tensors.values()), default=0)
    if not names or size > _LARGEST_INPUT:
        return None
    # Beside a NaN, the size of the other values hardly matters.
    has_nan = any(np.isnan(tensors[name]).any() for name in names)
    count = _LEAST_POINTS if has_nan else int(np.clip(_ELEMENTS // size, _LEAST_POINTS, _MOST_POINTS))
    stacks = dict(failing.stacks)
    for position, name in enumerate(names):
        tensor = tensors[name]
        random = seeded.stream(0, position)
        variations = _float_variations if dtypes.is_float(tensor.dtype) else _integer_variations
        rows = np.stack(list(islice(variations(tensor, random), count)))
        if len(names) > 1:
            # A flaw may need one operand unchanged. So each point draws whose turn it is to change alone,
            # and the turn len(names) changes all operands.
            turn = (seeded.uniform(seeded.stream(1, 0), count) * (len(names) + 1)).astype(int)
            rows[(turn != position) & (turn != len(names))] = tensor
        stacks[name] = rows
    return Block(failing.subject, stacks, failing.constants, np.zeros(count, int))


def _changeable_inputs(subject: Subject, tensors: dict[str, Array]) -> list[str]:
    """The numeric inputs that never become an index or a size."""
    used_as_index: set[str] = set()
    for node in reversed(subject.nodes):
        if bodies(node) or not used_as_index.isdisjoint(node.outputs):
            used_as_index.update(reads(node))
        used_as_index.update(name for at, name in enumerate(node.inputs) if name and not _is_data(node, at))
    return [
        name
        for name, tensor in tensors.items()
        if name not in used_as_index and tensor.size and tensor.dtype != dtypes.BOOL
    ]


def _is_data(node: Node, position: int) -> bool:
    """Whether the node computes with this input's values, and takes no index or size from them."""
    if node.schema is None or fixes_shape(node, position):
        return False
    formal = Signature(node.op, node.opset).formal(position)
    return (
        operator(node.op).numerics.elementwise
        or formal.differentiation_category == defs.OpSchema.DifferentiationCategory.Differentiable
        or (position == 0 and formal.name != "indices")
    )


def _uniform(random: "np.random.PCG64", like: Array) -> Array:
    return seeded.uniform(random, like.size).reshape(like.shape)


def _float_variations(tensor: Array, random: "np.random.PCG64") -> Iterator[Array]:
    """Scaled copies, and then ordinary values. NaN and infinities stay where they are."""
    wide = tensor.astype(np.float64)
    info = dtypes.float_info(tensor.dtype)
    finite = np.isfinite(wide)
    largest = np.max(np.abs(wide), where=finite, initial=0)

    def held(values: Array) -> Array:
        return round_to(np.where(finite, np.clip(values, -info.max, info.max), wide), tensor.dtype)

    if largest:
        yield from (held(wide * factor) for factor in _FACTORS)
        yield from (held(wide / largest * size) for size in _MAGNITUDES if info.tiny < size < info.max)
    while True:
        yield held(8 * _uniform(random, tensor) - 4)


def _integer_variations(tensor: Array, random: "np.random.PCG64") -> Iterator[Array]:
    """Yields integers near the tensor's, then by turns just above a power of two and up to the next."""
    low, high = dtypes.integer_range(tensor.dtype)
    yield from (np.asarray(tensor ^ low_bits, tensor.dtype) for low_bits in (2, 5))
    negative_share = _NEGATIVE_SHARE if low < 0 else 0
    widths = [bits for bits in _BITS if 2**bits < high] or [2]
    while True:
        for bits in widths:
            for spread in (min(bits, _NEAR_BITS), bits):
                values = 2**bits + (random.random_raw(tensor.size) >> np.uint64(64 - spread)).astype(np.int64)
                signs = np.where(_uniform(random, tensor) < negative_share, -1, 1)
                yield np.asarray(values.reshape(tensor.shape) * signs).astype(tensor.dtype)
