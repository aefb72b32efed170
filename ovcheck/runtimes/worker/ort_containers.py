"""Containers as ONNX Runtime takes and gives them in Python. A type is text such as `seq(tensor(float))`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .containers import CONTAINER, Array, wrapped

_MAP_VALUES = {"float": np.float32, "double": np.float64, "int64": np.int64, "string": str}
_FED_MAPS = ("map(string,tensor(float))", "map(int64,tensor(float))")  # it makes one of these of any dict


def is_container(port_type: str) -> bool:
    return port_type.startswith(("seq(", "optional(", "map("))


def can_be_fed(port_type: str) -> bool:
    return "map(" not in port_type or port_type in _FED_MAPS


def as_feed(array: Array) -> Any:
    """What a call takes for an input. An optional goes as its item, or as None."""
    if array.dtype != CONTAINER:
        return array
    container = array["container"].item()
    if isinstance(container, tuple):
        return container[0] if container else None
    if isinstance(container, dict):
        return {key: float(value) for key, value in container.items()}
    return container


def as_output(result: Any, port_type: str) -> Array:
    """What a call gave for an output, as an array."""
    if is_container(port_type) and (result is not None or port_type.startswith("optional(")):
        return wrapped([_item(result, port_type)]).reshape(())
    # A kernel may leave an optional output unwritten.
    return np.empty(0, np.float32) if result is None else result


def _item(result: Any, port_type: str) -> Any:
    kind, _, inner = port_type.removesuffix(")").partition("(")
    if kind == "optional":
        return () if result is None else (_item(result, inner),)
    if kind == "seq":
        return [_item(item, inner) for item in result]
    if kind == "map":
        scalar = _MAP_VALUES[inner.rpartition("(")[2].removesuffix(")")]
        return {key: scalar(value) for key, value in result.items()}
    return result
