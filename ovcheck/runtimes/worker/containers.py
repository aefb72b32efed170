"""Sequences, optionals and maps in a runner. They have the form that `numerics/containers.py` describes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
CONTAINER = np.dtype([("container", object)])


def can_be_sent(output: object) -> bool:
    """Whether it is an array of numbers, strings or containers."""
    if not isinstance(output, np.ndarray):
        return False
    return output.dtype != object or all(isinstance(item, str) for item in output.flat)


def as_json(array: Array, tensors: list[Array]) -> list[Any]:
    """An array of strings or containers as a flat list for JSON. It adds the numbers to `tensors`."""
    if array.dtype != CONTAINER:
        return list(array.ravel().tolist())
    return [_item_as_json(item, tensors) for item in array["container"].flat]


def _item_as_json(item: Any, tensors: list[Array]) -> list[Any]:
    if isinstance(item, (list, tuple)):
        kind = "sequence" if isinstance(item, list) else "optional"
        return [kind, [_item_as_json(inner, tensors) for inner in item]]
    if isinstance(item, dict):
        keys = sorted(item)
        values = [item[key] for key in keys]
        column = np.array(values, object if values and isinstance(values[0], str) else None)
        return [
            "map",
            [key if isinstance(key, str) else int(key) for key in keys],
            _item_as_json(column, tensors),
        ]
    if item.dtype.hasobject:
        return ["strings", list(item.shape), as_json(item, tensors)]
    tensors.append(item)
    return ["numbers"]


def from_json(entries: list[Any], dtype: np.dtype[Any], shape: list[int], tensors: Iterator[Array]) -> Array:
    """Undoes `as_json`."""
    if dtype != CONTAINER:
        return np.array(entries, object).reshape(shape)
    return wrapped([_item_from_json(entry, tensors) for entry in entries]).reshape(shape)


def _item_from_json(entry: list[Any], tensors: Iterator[Array]) -> Any:
    kind = entry[0]
    if kind == "numbers":
        return next(tensors)
    if kind == "strings":
        return from_json(entry[2], np.dtype(object), entry[1], tensors)
    if kind == "map":
        return dict(zip(entry[1], _item_from_json(entry[2], tensors)))  # noqa: B905 - Python 3.9 has no strict
    items = [_item_from_json(inner, tensors) for inner in entry[1]]
    return items if kind == "sequence" else tuple(items)


def wrapped(containers: list[Any]) -> Array:
    """The containers as an array of one axis."""
    array = np.empty(len(containers), CONTAINER)
    for position, container in enumerate(containers):
        array["container"][position] = container
    return array
