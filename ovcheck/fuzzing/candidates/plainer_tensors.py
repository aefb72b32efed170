"""Candidates with plainer types, smaller shapes, or plainer values."""

from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
import onnx

from ovcheck.fuzzing.bodies import with_bodies
from ovcheck.fuzzing.candidates import Candidates
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import MOST_ELEMENTS, Unfit, rebuilt
from ovcheck.ir.graph import all_nodes, bodies
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.dtypes import FLOAT32, FLOAT64
from ovcheck.operators.signature import setting_inputs

_LONGEST_SMALL = 8  # of the sizes that most graphs have


def data_of(draft: Draft) -> dict[str, Array]:
    """The inputs and constants that are no settings."""
    settings = {name for node in draft.nested_nodes for name in setting_inputs(node)}
    return {name: tensor for name, tensor in draft.tensors.items() if name not in settings}


def as_type(draft: Draft, dtype: DType, plainer: DType) -> Draft:
    """The draft with `plainer` for `dtype`, in the data and in casts. Raises Unfit if nothing changes."""
    given = (name for name, tensor in data_of(draft).items() if tensor.dtype == dtype)
    nodes = [_node_with_type(node, onnx_type(dtype), onnx_type(plainer)) for node in draft.nodes]
    changed = draft.changed(nodes, {name: draft.tensors[name].astype(plainer) for name in given})
    if all(value.dtype == draft.values[name].dtype for name, value in changed.values.items()):
        raise Unfit
    return changed


def _node_with_type(node: Node, old: int, new: int) -> Node:
    if bodies(node):
        return with_bodies(node, partial(_change_type_inside, old, new))
    if node.attributes.get("to") == old:
        return rebuilt(node, attributes={"to": new})
    return node


def _change_type_inside(old: int, new: int, body: onnx.GraphProto) -> None:
    """Changes a type in the casts of a body, at every depth."""
    for attribute in (item for node in all_nodes(body) for item in node.attribute):
        if attribute.name == "to" and attribute.i == old:
            attribute.i = new


def _filled(draft: Draft) -> Draft:
    """The draft with ones in place of each empty tensor."""
    full = {
        name: np.ones([size or 2 for size in tensor.shape], tensor.dtype)
        for name, tensor in draft.tensors.items()
        if not tensor.size
    }
    return draft.changed(tensors=full)


def plainer_types(draft: Draft) -> Candidates:
    for dtype in dict.fromkeys(tensor.dtype for tensor in draft.tensors.values()):
        if dtype != FLOAT32:
            yield partial(as_type, draft, dtype, FLOAT32)
        # A rewrite that mishandles wide integers often mishandles float64 too.
        if dtypes.is_integer(dtype) and dtype.itemsize >= 4:
            yield partial(as_type, draft, dtype, FLOAT64)
    if any(not tensor.size for tensor in draft.fed.values()):
        yield partial(_filled, draft)


def _shortened(tensor: Array, axes: Collection[int], length: int) -> Array:
    index = [slice(length) if axis in axes else slice(None) for axis in range(tensor.ndim)]
    return np.asarray(tensor[tuple(index)])


def _with_sizes_changed(draft: Draft, new_sizes: Mapping[int, int]) -> Draft:
    """Shortens every axis of one of those sizes, and changes every setting that names one."""
    data = data_of(draft)
    changes: dict[str, Array] = {}
    for name, tensor in draft.tensors.items():
        for old, new in new_sizes.items():
            so_far = changes.get(name, tensor)
            if name in data:
                if axes := [axis for axis, size in enumerate(tensor.shape) if size == old]:
                    changes[name] = _shortened(so_far, axes, new)
            elif dtypes.is_integer(tensor.dtype) and old > tensor.ndim:
                changes[name] = np.asarray(np.where(tensor == old, new, so_far), tensor.dtype)
    return draft.changed(tensors=changes)


def _long_sizes(draft: Draft) -> list[int]:
    """The sizes of its data that are too long to read, the longest first."""
    sizes = {size for tensor in data_of(draft).values() for size in tensor.shape}
    return sorted((size for size in sizes if size > _LONGEST_SMALL), reverse=True)


def small_again(draft: Draft) -> Candidates:
    """Yields a large draft with only small sizes, as most faults need no large one."""
    if draft.is_large:
        sizes = _long_sizes(draft)
        for small in (range(2, _LONGEST_SMALL), range(_LONGEST_SMALL, 1, -1)):
            yield partial(_with_sizes_changed, draft, dict(zip(sizes, small, strict=False)))


def halved_sizes(draft: Draft) -> Candidates:
    """Yields candidates with one long size about halved: to a whole block of a kernel, or to one more.

    Before those, a large constant is fed, so that the graph's text need not spell it out.
    """
    for name in draft.tensors:
        if name in draft.constants and draft.tensors[name].size > MOST_ELEMENTS:
            yield partial(draft.changed, constants=draft.constants - {name})
    for old in _long_sizes(draft):
        block = 1 << ((old - 2).bit_length() - 1)
        for new in (block, block + 1):
            yield partial(_with_sizes_changed, draft, {old: new})


def _with_unit_axis(draft: Draft, name: str, axis: int) -> Draft:
    """Shortens one axis of one tensor to 1. Other axes of the same size stay as they are."""
    return draft.changed(tensors={name: _shortened(draft.tensors[name], [axis], 1)})


def smaller_shapes(draft: Draft) -> Candidates:
    """Yields candidates with a lower rank, one size smaller everywhere, or one axis of length 1."""
    data = data_of(draft)
    rank = max((tensor.ndim for tensor in data.values() if tensor.size), default=0)
    if rank > 1:
        lower = {name: tensor[0] for name, tensor in data.items() if tensor.ndim == rank and tensor.size}
        yield partial(draft.changed, tensors=lower)
    for old in sorted({size for tensor in data.values() for size in tensor.shape if size > 1}, reverse=True):
        for new in range(1, min(old, 4)):
            yield partial(_with_sizes_changed, draft, {old: new})
    for name, tensor in data.items():
        for axis, old in enumerate(tensor.shape):
            if old > 1:
                yield partial(_with_unit_axis, draft, name, axis)


def _counting_tensor(tensor: Array, first: int) -> Array:
    """A tensor like this one that counts from `first`, and after 9 starts again at 1."""
    return np.asarray((np.arange(tensor.size).reshape(tensor.shape) + first - 1) % 9 + 1, tensor.dtype)


def plainer_values(draft: Draft) -> Candidates:
    """Yields candidates with 1, 2, 3 and so on in one tensor.

    A constant of one element stays, because an optimizer may recognize a pattern by its value.
    """
    for first, (name, tensor) in enumerate(data_of(draft).items(), 1):
        counted = _counting_tensor(tensor, first)
        if (name in draft.fed or tensor.size > 1) and (tensor != counted).any():
            yield partial(draft.changed, tensors={name: counted})
