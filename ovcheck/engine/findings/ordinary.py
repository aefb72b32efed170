"""Tells ordinary inputs from extreme ones, and makes ordinary ones of them."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ovcheck.ir.graph import Graph, bodies
from ovcheck.judge.truth import largest_finite
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.plan.points import Block, single_block

_LARGEST_FLOAT = 2.0**20  # about a million, far from overflow; its inverse is the smallest
_LARGEST_INTEGER = 2**24  # float32 holds every integer up to this exactly
_HEADROOM = 16  # a float16 within this factor of the largest is extreme
# The largest magnitudes that are tried. Exponentials overflow from about 12, 89 and 710.
_PEAKS = (1, 100, 1000)


def _ordinary_range(dtype: DType) -> tuple[float, float]:
    """The smallest and the largest ordinary magnitude."""
    if not dtypes.is_float(dtype):
        return 0, _LARGEST_INTEGER
    info = dtypes.float_info(dtype)
    if dtypes.is_float8(dtype):  # scales are chosen to use all of it
        return 0, info.max
    return max(1 / _LARGEST_FLOAT, info.tiny), min(_LARGEST_FLOAT, info.max / _HEADROOM)


def ordinary_values(values: Array, dtype: DType) -> Array:
    """A mask of the values that are zero, or neither huge nor tiny for the dtype."""
    low, high = _ordinary_range(dtype)
    size = np.abs(values.astype(np.longdouble))
    return np.asarray((size == 0) | (size >= low) & (size <= high))


def is_ordinary(tensor: Array) -> bool:
    """Whether the tensor's largest magnitude is ordinary. Tiny values beside it are normal in real data."""
    if not tensor.size or tensor.dtype not in dtypes.TYPES:
        return True
    values = dtypes.comparable(tensor)
    peak = np.abs(np.array([values.min(), values.max()], np.longdouble)).max()
    return bool(ordinary_values(peak, tensor.dtype))


def as_lone_node(block: Block) -> Block | None:
    """The point as a call of its only node, with any weights as constant inputs, or else None."""
    subject = block.subject
    if len(subject.nodes) != 1 or not subject.nodes[0].inputs:
        return None
    if not isinstance(subject, Graph):
        return block
    (node,) = subject.nodes
    if bodies(node):  # they may read more of the graph than the node's inputs
        return None
    names = [name for name in node.inputs if name]
    weights = {name: subject.weights[name] for name in names if name not in block.stacks}
    tensors = block.tensors | weights
    return single_block(node, {name: tensors[name] for name in names}, block.constants | frozenset(weights))


def with_extreme_weight(block: Block) -> Block | None:
    """The point as a call of its only node, if a weight of that node is extreme."""
    call = as_lone_node(block)
    if call is None:
        return None
    weights = (tensor for name, tensor in call.tensors.items() if name not in block.stacks)
    return None if all(map(is_ordinary, weights)) else call


def ordinary_points(block: Block, *, scale_any: bool = False) -> Iterator[Block]:
    """Ordinary points of the same shapes: with the extreme values replaced, and then scaled as a whole.

    With `scale_any`, ordinary floats are scaled down too, for when only the result is huge.
    """
    block = with_extreme_weight(block) or block
    tensors = block.tensors
    names = [name for name, tensor in tensors.items() if not is_ordinary(tensor)]
    changes = [partial(way, peak) for way in (_replaced, _scaled) for peak in _PEAKS]
    if scale_any and not names:
        floats = (name for name, tensor in tensors.items() if dtypes.is_float(tensor.dtype))
        names = [name for name in floats if largest_finite(dtypes.widen(tensors[name])) > 1]
        changes = [partial(_scaled, 1)]
    if not names:
        return
    for change in changes:
        changed = {name: _changed(tensors[name], change) for name in names}
        yield single_block(block.subject, tensors | changed, block.constants)


def _changed(tensor: Array, change: Callable[[Array, DType], Array]) -> Array:
    values = change(tensor.astype(np.float64), tensor.dtype)
    return round_to(values, tensor.dtype) if dtypes.is_float(tensor.dtype) else values.astype(tensor.dtype)


def _replaced(peak: float, values: Array, dtype: DType) -> Array:
    """Replaces huge values with `peak` and tiny values with 0.1 / `peak`, and keeps their signs."""
    plain = np.where(np.abs(values) < 1, 0.1 / peak, peak) * np.sign(np.nan_to_num(values, nan=1))
    return np.where(ordinary_values(values, dtype), values, plain)


def _scaled(peak: float, values: Array, dtype: DType) -> Array:
    """Scales the finite values so that the largest magnitude is `peak`, and replaces the others."""
    finite = np.isfinite(values)
    largest = np.max(np.abs(values), where=finite, initial=0) or 1
    return np.where(finite, values / largest * peak, _replaced(peak, values, dtype))
