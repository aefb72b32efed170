"""Sequences, optionals and maps, which together are called containers.

In Python, a sequence is a list, an optional is a tuple of one item or none, and a map is a dict whose
values are numpy scalars or strings. An item is a tensor or another container.

Wherever a tensor may stand, a container stands as an array of no axes and of the dtype CONTAINER. It is
judged as its outline, which must be the same, and as one flat tensor of all its elements.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ovcheck.numerics import Array
from ovcheck.numerics.dtypes import CONTAINER, FLOAT32, STRING, name_of

Container = list[Any] | tuple[Any, ...] | dict[Any, Any]
Item = Array | Container


class Outline(NamedTuple):
    """All of a container but its elements."""

    kind: str  # "sequence", "optional", "map", or "tensor" for an item
    items: tuple["Outline", ...] = ()  # of a sequence or an optional
    keys: tuple[int | str, ...] = ()  # of a map, sorted
    shape: tuple[int, ...] = ()  # of a tensor


def is_container(array: Array) -> bool:
    return bool(array.dtype == CONTAINER)


def wrap(item: Item) -> Array:
    """A container as an array of no axes. A tensor stays as it is."""
    if isinstance(item, np.ndarray | np.generic):
        return np.asarray(item)
    array = np.empty((), CONTAINER)
    array["container"][()] = item
    return array


def unwrap(array: Array) -> Any:
    """Undoes `wrap`."""
    return array["container"].item() if is_container(array) else array


def map_columns(mapping: dict[Any, Any]) -> tuple[Array, Array]:
    """A map's keys in order, and their values. An empty map has no dtypes, so it gets int64 and float32."""
    keys = sorted(mapping)
    values = [mapping[key] for key in keys]
    return _column(keys, np.int64), _column(values, FLOAT32)


def _column(values: list[Any], if_empty: Any) -> Array:
    if not values:
        return np.empty(0, if_empty)
    return np.array(values, STRING if isinstance(values[0], str) else None)


def tensors_in(item: Item) -> Iterator[Array]:
    """The tensors at every depth, in order. The values of a map are one tensor."""
    if isinstance(item, np.ndarray):
        yield item
    elif isinstance(item, dict):
        yield map_columns(item)[1]
    else:
        for inner in item:
            yield from tensors_in(inner)


def with_tensors(item: Item, change: Callable[[Array], Array]) -> Item:
    """The item with each of `tensors_in` changed."""
    if isinstance(item, np.ndarray):
        return change(item)
    if isinstance(item, dict):
        return dict(zip(sorted(item), change(map_columns(item)[1]), strict=True))
    changed = [with_tensors(inner, change) for inner in item]
    return changed if isinstance(item, list) else tuple(changed)


def elements(array: Array) -> Array:
    """All elements of a wrapped container, as one flat tensor. A tensor stays as it is."""
    if not is_container(array):
        return array
    flat = [tensor.ravel() for tensor in tensors_in(unwrap(array))]
    return np.concatenate(flat) if flat else np.empty(0, FLOAT32)


def outline_of(array: Array) -> Outline | None:
    """The outline of a wrapped container. A tensor has none."""
    return _outline(unwrap(array)) if is_container(array) else None


def layout_of(array: Array) -> tuple[str, tuple[int, ...]]:
    """For a reader: a tensor's dtype and shape, or a container's kind and length."""
    outline = outline_of(array)
    if outline is None:
        return name_of(array.dtype), array.shape
    return outline.kind, (len(outline.items or outline.keys),)


def _outline(item: Item) -> Outline:
    if isinstance(item, np.ndarray):
        return Outline("tensor", shape=item.shape)
    if isinstance(item, dict):
        return Outline("map", keys=tuple(sorted(item)))
    return Outline("sequence" if isinstance(item, list) else "optional", tuple(map(_outline, item)))


def filled(outline: Outline | None, flat: Array) -> Array:
    """The wrapped container with that outline and those elements. With no outline, it is `flat` itself."""
    if outline is None:
        return flat
    used = 0

    def take(count: int) -> Array:
        nonlocal used
        used += count
        return flat[used - count : used]

    def build(part: Outline) -> Item:
        if part.kind == "tensor":
            return take(math.prod(part.shape)).reshape(part.shape)
        if part.kind == "map":
            return dict(zip(part.keys, take(len(part.keys)), strict=True))
        items = [build(inner) for inner in part.items]
        return items if part.kind == "sequence" else tuple(items)

    return wrap(build(outline))


def path_to(outline: Outline, position: int) -> list[int | str]:
    """The subscripts that lead to a flat element: positions in sequences, and then a key or an index."""
    if outline.kind == "tensor":
        return [int(index) for index in np.unravel_index(position, outline.shape)]
    if outline.kind == "map":
        return [outline.keys[position]]
    for number, item in enumerate(outline.items):
        if position < _size(item):
            inner = path_to(item, position)
            return [number, *inner] if outline.kind == "sequence" else inner
        position -= _size(item)
    raise IndexError(position)


def _size(outline: Outline) -> int:
    if outline.kind == "tensor":
        return math.prod(outline.shape)
    return len(outline.keys) + sum(map(_size, outline.items))
