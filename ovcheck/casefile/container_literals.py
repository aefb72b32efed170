"""Sequences, optionals and maps as a case writes them. The declared type says how a list is to be read."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from ovcheck.casefile import literals
from ovcheck.casefile.yaml_tree import YamlNode
from ovcheck.errors import read_each
from ovcheck.ir.graph import check_fit
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.containers import Item
from ovcheck.results.values import plain

TensorReader = Callable[[YamlNode, DType], Array]


def read_item(item: YamlNode, declared: onnx.TypeProto, name: str, read_tensor: TensorReader) -> Item:
    """A container of the declared type, or a tensor inside one. `name` is its input's or output's."""
    match declared.WhichOneof("value"):
        case "optional_type":
            if item.value is None:
                return ()
            return (read_item(item, declared.optional_type.elem_type, name, read_tensor),)
        case "sequence_type":
            if not isinstance(item.value, list):
                raise item.error(f"'{name}' is a sequence. List its items, as in [[1, 2], [3]].")
            inner = declared.sequence_type.elem_type
            return read_each(lambda one: read_item(one, inner, name, read_tensor), item.value)
        case "map_type":
            return _read_map(item, declared.map_type, read_tensor)
    tensor = read_tensor(item, _element_type(declared, item))
    check_fit(onnx.helper.make_value_info(name, declared), tensor.shape, item.place)
    return tensor


def _element_type(declared: onnx.TypeProto, item: YamlNode) -> DType:
    code = declared.tensor_type.elem_type
    if not code or not dtypes.is_supported(numpy_type(code)):
        raise item.error("ovcheck does not support the type of these elements. Declare another one.")
    return numpy_type(code)


def _read_map(item: YamlNode, declared: onnx.TypeProto.Map, read_tensor: TensorReader) -> dict[Any, Any]:
    key_type = numpy_type(declared.key_type)
    value_type = _element_type(declared.value_type, item)
    mapping = {}
    for text, entry in item.mapping().items():
        key: str | float = text if entry.key is None else entry.key
        if not dtypes.is_string(key_type):
            key = literals.number(replace(entry, value=text), key_type)
        if key in mapping:
            raise entry.error("this key appears twice. Remove one.")
        if isinstance(entry.value, list | dict) or (value := read_tensor(entry, value_type)).ndim:
            raise entry.error("a map holds one value for each key. Remove the others, and any brackets.")
        mapping[key] = value[()]
    return mapping


def written_item(item: Item, write_tensor: Callable[[Array], Any]) -> Any:
    """What `read_item` reads back as the item."""
    if isinstance(item, np.ndarray):
        return write_tensor(item)
    if isinstance(item, dict):
        return {key: value if isinstance(value, str) else plain(value) for key, value in item.items()}
    if isinstance(item, tuple):
        return written_item(item[0], write_tensor) if item else None
    return [written_item(inner, write_tensor) for inner in item]
