"""The ONNX types of sequences, optionals and maps."""

import onnx
from onnx import helper

from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import Array, containers

_CONTAINER_FIELDS = ("sequence_type", "optional_type", "map_type")


def is_container_port(port: onnx.ValueInfoProto) -> bool:
    return port.type.WhichOneof("value") in _CONTAINER_FIELDS


def innermost(declared: onnx.TypeProto) -> onnx.TypeProto:
    """The type of the tensors within a sequence, an optional or a map. A tensor's type stays as it is."""
    match declared.WhichOneof("value"):
        case "sequence_type":
            return innermost(declared.sequence_type.elem_type)
        case "optional_type":
            return innermost(declared.optional_type.elem_type)
        case "map_type":
            return helper.make_tensor_type_proto(innermost_type(declared.map_type.value_type), shape=())
    return declared


def innermost_type(declared: onnx.TypeProto) -> int:
    """ONNX's number for the type of the elements at the bottom, or 0 if it is not declared."""
    return int(innermost(declared).tensor_type.elem_type)


def port_for(name: str, array: Array) -> onnx.ValueInfoProto:
    """Declares a tensor with its shape, or a container with none. An empty container has no type to tell."""
    if not containers.is_container(array):
        return helper.make_tensor_value_info(name, onnx_type(array.dtype), array.shape)
    known = _type_of(containers.unwrap(array))
    return helper.make_value_info(name, known) if known else helper.make_empty_tensor_value_info(name)


def _type_of(item: containers.Item) -> onnx.TypeProto | None:
    if isinstance(item, list | tuple | dict) and not item:
        return None
    if isinstance(item, dict):
        keys, values = containers.map_columns(item)
        value_type = helper.make_tensor_type_proto(onnx_type(values.dtype), None)
        return helper.make_map_type_proto(onnx_type(keys.dtype), value_type)
    if isinstance(item, list | tuple):
        make = helper.make_sequence_type_proto if isinstance(item, list) else helper.make_optional_type_proto
        inner = _type_of(item[0])
        return make(inner) if inner else None
    return helper.make_tensor_type_proto(onnx_type(item.dtype), None)
