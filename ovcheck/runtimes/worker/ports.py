"""A model's inputs and outputs, read from its bytes, as a runner may have no onnx."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

# By their numbers in onnx.proto.
_GRAPH, _INPUT, _OUTPUT = 7, 11, 12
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


def read_ports(model: bytes) -> tuple[list[Port], list[Port]]:
    """The inputs, and the outputs."""
    fields = list(_fields(dict(_fields(memoryview(model)))[_GRAPH]))
    inputs, outputs = ([_port(item) for key, item in fields if key == kind] for kind in (_INPUT, _OUTPUT))
    return inputs, outputs


def _port(value_info: memoryview) -> Port:
    fields = dict(_fields(value_info))
    name, kinds = str(fields[1], "utf-8"), dict(_fields(fields.get(2, memoryview(b""))))
    if 1 not in kinds:  # no tensor_type
        return Port(name, None if kinds else "")
    code = _varint(dict(_fields(kinds[1])).get(1, memoryview(b"\0")), 0)[0]
    return Port(name, _NUMPY_TYPES.get(code) if code else "")


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    end = 0
    while end < len(message):
        key, start = _varint(message, end)
        if key & 7 == 0:
            end = _varint(message, start)[1]
        elif key & 7 == 2:
            size, start = _varint(message, start)
            end = start + size
        else:
            end = start + (8 if key & 7 == 1 else 4)
        yield key >> 3, message[start:end]


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at
