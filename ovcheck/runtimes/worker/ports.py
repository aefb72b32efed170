"""A model's inputs and outputs, read from its bytes, as a runner may have no onnx."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# Protobuf's wire types. The only other one that ONNX has is 32 bits wide.
_VARINT = 0
_FIXED_64 = 1
_WITH_LENGTH = 2
# The numbers of fields in onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_INPUT = 11
_GRAPH_OUTPUT = 12
_VALUE_NAME = 1
_VALUE_TYPE = 2
_TYPE_TENSOR = 1
_TENSOR_ELEMENT_TYPE = 1
_STRING = 8
_NUMPY_TYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}


class Port(NamedTuple):
    name: str
    dtype: str | None  # None unless it is a tensor of a dtype that numpy has; empty if it is not declared
    holds_numbers: bool = True  # False for strings and containers


def read_ports(model: bytes | str) -> tuple[list[Port], list[Port]]:
    """The inputs, and the outputs, of a model or of the file at a path."""
    graph = dict(_fields(_mapped(model) if isinstance(model, str) else memoryview(model)))[_MODEL_GRAPH]
    fields = list(_fields(graph))
    inputs = [_port(value) for number, value in fields if number == _GRAPH_INPUT]
    outputs = [_port(value) for number, value in fields if number == _GRAPH_OUTPUT]
    return inputs, outputs


def _mapped(path: str) -> memoryview:
    """The file's bytes. The weights among them are never read."""
    with Path(path).open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _port(value_info: memoryview) -> Port:
    fields = dict(_fields(value_info))
    name = str(fields[_VALUE_NAME], "utf-8")
    type_fields = dict(_fields(fields.get(_VALUE_TYPE, memoryview(b""))))
    if not type_fields:
        return Port(name, "")
    if _TYPE_TENSOR not in type_fields:
        return Port(name, None, holds_numbers=False)
    tensor_fields = dict(_fields(type_fields[_TYPE_TENSOR]))
    code, _ = _varint(tensor_fields.get(_TENSOR_ELEMENT_TYPE, memoryview(b"\0")), 0)
    return Port(name, _NUMPY_TYPES.get(code) if code else "", holds_numbers=code != _STRING)


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The number and the bytes of each field of a protobuf message."""
    end = 0
    while end < len(message):
        key, start = _varint(message, end)
        number, wire_type = divmod(key, 8)
        if wire_type == _VARINT:
            _, end = _varint(message, start)
        elif wire_type == _WITH_LENGTH:
            size, start = _varint(message, start)
            end = start + size
        elif wire_type == _FIXED_64:
            end = start + 8
        else:
            end = start + 4
        yield number, message[start:end]


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    """The integer that starts at `at`, and where it ends. A byte has 7 bits of it, and one for "more"."""
    value = 0
    shift = 0
    while True:
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        shift += 7
        if not byte & 0x80:
            return value, at
