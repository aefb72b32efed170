"""Messages between ovcheck and a runner: a JSON header, then raw tensors. No pickle.

Strings, and all of a container but its numbers, travel in the header.
"""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .containers import CONTAINER, as_json, from_json

Array = NDArray[Any]

Header = dict[str, Any]
_LENGTH = struct.Struct("<I")
_COMPARED_BYTES = 2**20  # at a time, so that the copies stay small
PACKED_TYPES = (21, 22)  # uint4 and int4, whose values travel one to a byte


def send(stream: IO[bytes], header: Header, tensors: Sequence[Array] = ()) -> None:
    """Writes one message. An array that is given twice is sent once."""
    distinct = {id(tensor): tensor for tensor in tensors}
    numbers = {key: number for number, key in enumerate(distinct)}
    order = [numbers[id(item)] for item in tensors]
    raw: list[Array] = []
    objects: list[Any] = []  # for each distinct array, None if it is just the next of `raw`
    for item in distinct.values():
        if item.dtype.hasobject:
            objects.append((as_json(item, raw), item.dtype == CONTAINER, item.shape))
        else:
            objects.append(None)
            raw.append(item)
    layout = [(onnx_type_of(item) or item.dtype.str, item.itemsize, item.shape) for item in raw]
    text = json.dumps({**header, "tensors": layout, "objects": objects, "order": order}).encode()
    stream.write(_LENGTH.pack(len(text)) + text)
    for tensor in raw:
        stream.write(_bytes_of(np.ascontiguousarray(tensor)))
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[Header, list[Array]]:
    """Reads one message. Raises EOFError when the other side has gone."""
    (length,) = _LENGTH.unpack(_fill(stream, np.empty(_LENGTH.size, np.uint8)).tobytes())
    header = json.loads(_fill(stream, np.empty(length, np.uint8)).tobytes())
    raw = []
    for kind, size, shape in header.pop("tensors"):
        dtype = bits_type(kind, size) if isinstance(kind, int) else kind
        raw.append(_fill(stream, np.empty(shape, dtype)))
    unused = iter(raw)
    distinct = []
    for described in header.pop("objects"):
        if described is None:
            distinct.append(next(unused))
        else:
            entries, is_container, shape = described
            distinct.append(
                from_json(entries, CONTAINER if is_container else np.dtype(object), shape, unused)
            )
    return header, [distinct[number] for number in header.pop("order")]


def bits_type(onnx_type: int, size: int) -> np.dtype[Any]:
    """A dtype that stands for one that numpy lacks, such as bfloat16. Its one field has the ONNX number."""
    return np.dtype([(str(onnx_type), f"<u{size}")])


def onnx_type_of(tensor: Array) -> int:
    """The ONNX number in the tensor's `bits_type`, or 0 if it has an ordinary dtype."""
    return int(tensor.dtype.names[0]) if tensor.dtype.names and not tensor.dtype.hasobject else 0


def packed(tensor: Array) -> Array:
    """The bytes of 4-bit values as runtimes hold them: two to a byte, the first in its low half."""
    halves = np.ravel(tensor).view(np.uint8) & np.uint8(15)
    pairs: Array = halves[::2].copy()
    pairs[: halves.size // 2] |= halves[1::2] << np.uint8(4)
    return pairs


def unpacked(pairs: Array, onnx_type: int, shape: Sequence[int]) -> Array:
    """Undoes `packed`."""
    halves = np.stack([pairs & np.uint8(15), pairs >> np.uint8(4)], axis=-1).reshape(-1)
    return halves[: math.prod(shape)].view(bits_type(onnx_type, 1)).reshape(shape)


def same_bits(one: Array, other: Array) -> bool:
    """Whether they have one shape and the same bytes. Large ones are compared in pieces, to copy neither."""
    if one is other:
        return True
    if one.shape != other.shape or one.nbytes != other.nbytes:
        return False
    if one.dtype.hasobject or other.dtype.hasobject:
        return one.dtype == other.dtype and content(one) == content(other)
    if one.nbytes <= _COMPARED_BYTES:
        return one.tobytes() == other.tobytes()
    a = _bytes_of(np.ascontiguousarray(one))
    b = _bytes_of(np.ascontiguousarray(other))
    pieces = (slice(start, start + _COMPARED_BYTES) for start in range(0, len(a), _COMPARED_BYTES))
    return all(bytes(a[piece]) == bytes(b[piece]) for piece in pieces)


def content(array: Array) -> bytes:
    """Bytes that tell the array from others of its shape and dtype. Those of objects are only addresses."""
    if not array.dtype.hasobject:
        return array.tobytes()
    tensors: list[Array] = []
    entries = as_json(array, tensors)
    layouts = [(str(tensor.dtype), tensor.shape) for tensor in tensors]
    return b"".join([json.dumps([entries, layouts]).encode(), *(tensor.tobytes() for tensor in tensors)])


def _bytes_of(tensor: Array) -> memoryview:
    return tensor.reshape(-1).view(np.uint8).data


def _fill(stream: Any, tensor: Array) -> Array:
    """Reads the tensor's bytes from the stream, and returns the tensor."""
    if stream.readinto(_bytes_of(tensor)) != tensor.nbytes:
        raise EOFError
    return tensor
