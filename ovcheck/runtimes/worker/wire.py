"""Messages between ovcheck and a runner: a JSON header, then raw tensors. No pickle."""

from __future__ import annotations

import json
import struct
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# numpy alone has no bfloat16, so its bits travel under this name.
BFLOAT16_BITS = np.dtype([("bfloat16", "<u2")])
_LENGTH = struct.Struct("<I")


def send(stream: IO[bytes], header: dict[str, Any], tensors: Sequence[Array] = ()) -> None:
    layout = [(_type_name(tensor), tensor.shape) for tensor in tensors]
    text = json.dumps({**header, "tensors": layout}).encode()
    stream.write(_LENGTH.pack(len(text)) + text)
    for tensor in tensors:
        stream.write(_bytes_of(np.ascontiguousarray(tensor)))
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[dict[str, Any], list[Array]]:
    """Raises EOFError when the other side has gone."""
    (length,) = _LENGTH.unpack(_fill(stream, np.empty(_LENGTH.size, np.uint8)).tobytes())
    header = json.loads(_fill(stream, np.empty(length, np.uint8)).tobytes())
    return header, [
        _fill(stream, np.empty(shape, BFLOAT16_BITS if name == "bfloat16" else name))
        for name, shape in header.pop("tensors")
    ]


def _type_name(tensor: Array) -> str:
    return "bfloat16" if tensor.dtype == BFLOAT16_BITS else str(tensor.dtype.name)


def _bytes_of(tensor: Array) -> memoryview:
    return tensor.reshape(-1).view(np.uint8).data


def _fill(stream: Any, tensor: Array) -> Array:
    if stream.readinto(_bytes_of(tensor)) != tensor.nbytes:
        raise EOFError
    return tensor
