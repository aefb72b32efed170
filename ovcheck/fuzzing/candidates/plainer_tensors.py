"""With plainer types, smaller shapes, or plainer values."""

from functools import partial
from itertools import count

import numpy as np

from ovcheck.fuzzing.candidates import Candidates
from ovcheck.fuzzing.draft import Draft, Unfit, rebuilt
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.dtypes import FLOAT32, FLOAT64
from ovcheck.operators.signature import index_inputs, shape_inputs


def _settings(node: Node) -> list[str]:
    return [*index_inputs(node), *shape_inputs(node)]


def _data(draft: Draft) -> dict[str, Array]:
    settings = {name for node in draft.nodes for name in _settings(node)}
    return {name: tensor for name, tensor in draft.tensors.items() if name not in settings}


def _as_type(draft: Draft, dtype: DType, plainer: DType) -> Draft:
    given = (name for name, tensor in _data(draft).items() if tensor.dtype == dtype)
    to = {"to": onnx_type(plainer)}
    nodes = [
        rebuilt(node, attributes=to) if node.attributes.get("to") == onnx_type(dtype) else node
        for node in draft.nodes
    ]
    changed = draft.changed(nodes, {name: draft.tensors[name].astype(plainer) for name in given})
    if all(value.dtype == draft.values[name].dtype for name, value in changed.values.items()):
        raise Unfit
    return changed


def _filled(draft: Draft) -> Draft:
    full = {
        name: np.ones([size or 2 for size in tensor.shape], tensor.dtype)
        for name, tensor in draft.tensors.items()
        if not tensor.size
    }
    return draft.changed(tensors=full)


def plainer_types(draft: Draft) -> Candidates:
    for dtype in dict.fromkeys(tensor.dtype for tensor in draft.tensors.values()):
        if dtype != FLOAT32:
            yield partial(_as_type, draft, dtype, FLOAT32)
        if dtypes.is_integer(dtype) and dtype.itemsize >= 4:  # a rewrite that forgets one often forgets both
            yield partial(_as_type, draft, dtype, FLOAT64)
    if any(not tensor.size for tensor in draft.fed.values()):
        yield partial(_filled, draft)


def _resized(draft: Draft, old: int, new: int, only: tuple[str, int] | None = None) -> Draft:
    """Every dimension of that size changes, and every setting that names it. Or else just one axis."""

    def cut(name: str, tensor: Array) -> Array:
        chosen = (size == old and only in (None, (name, axis)) for axis, size in enumerate(tensor.shape))
        return np.asarray(tensor[tuple(slice(new if cuts else None) for cuts in chosen)])

    data = _data(draft)
    changes = {name: cut(name, tensor) for name, tensor in data.items() if old in tensor.shape}
    for name, tensor in draft.tensors.items() if only is None else ():
        if name not in data and dtypes.is_integer(tensor.dtype) and old > tensor.ndim:
            changes[name] = np.asarray(np.where(tensor == old, new, tensor), tensor.dtype)
    return draft.changed(tensors=changes)


def smaller_shapes(draft: Draft) -> Candidates:
    data = _data(draft)
    if (rank := max((tensor.ndim for tensor in data.values() if tensor.size), default=0)) > 1:
        lower = {name: tensor[0] for name, tensor in data.items() if tensor.ndim == rank and tensor.size}
        yield partial(draft.changed, tensors=lower)
    for old in sorted({size for tensor in data.values() for size in tensor.shape if size > 1}, reverse=True):
        for new in (new for new in (1, 2, 3) if new < old):
            yield partial(_resized, draft, old, new)
    for name, tensor in data.items():
        for axis, old in enumerate(tensor.shape):
            if old > 1:
                yield partial(_resized, draft, old, 1, (name, axis))


def _counted(tensor: Array, first: int) -> Array:
    return np.asarray((np.arange(tensor.size).reshape(tensor.shape) + first - 1) % 9 + 1, tensor.dtype)


def plainer_values(draft: Draft) -> Candidates:
    """1, 2, 3 and so on. A single constant stays, as it may be what a pattern is known by."""
    for first, (name, tensor) in zip(count(1), _data(draft).items()):
        counted = _counted(tensor, first)
        if (name in draft.fed or tensor.size > 1) and (tensor != counted).any():
            yield partial(draft.changed, tensors={name: counted})
