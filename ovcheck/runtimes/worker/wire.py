"""Messages between ovcheck and a runner: a JSON header, then raw tensors. No pickle."""

from __future__ import annotations

import json
import struct
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

Header = dict[str, Any]
_LENGTH = struct.Struct("<I")


def send(stream: IO[bytes], header: Header, tensors: Sequence[Array] = ()) -> None:
    layout = [(onnx_type_of(item) or item.dtype.name, item.itemsize, item.shape) for item in tensors]
    text = json.dumps({**header, "tensors": layout}).encode()
    stream.write(_LENGTH.pack(len(text)) + text)
    for tensor in tensors:
        stream.write(_bytes_of(np.ascontiguousarray(tensor)))
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[Header, list[Array]]:
    """Raises EOFError when the other side has gone."""
    (length,) = _LENGTH.unpack(_fill(stream, np.empty(_LENGTH.size, np.uint8)).tobytes())
    header = json.loads(_fill(stream, np.empty(length, np.uint8)).tobytes())
    return header, [
        _fill(stream, np.empty(shape, bits_type(kind, size) if isinstance(kind, int) else kind))
        for kind, size, shape in header.pop("tensors")
    ]


def bits_type(onnx_type: int, size: int) -> np.dtype[Any]:
    """Stands for a type that numpy lacks, such as bfloat16."""
    return np.dtype([(str(onnx_type), f"<u{size}")])


def onnx_type_of(tensor: Array) -> int:
    """0 unless it has a `bits_type`."""
    return int(tensor.dtype.names[0]) if tensor.dtype.names else 0


def _bytes_of(tensor: Array) -> memoryview:
    return tensor.reshape(-1).view(np.uint8).data


def _fill(stream: Any, tensor: Array) -> Array:
    if stream.readinto(_bytes_of(tensor)) != tensor.nbytes:
        raise EOFError
    return tensor
