"""Values from .npy, .npz and .pb files, and from Polygraphy's JSON. Nothing is ever unpickled."""

import base64
import contextlib
import io
import json
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import onnx
from onnx import numpy_helper

from ovcheck import input_files, limits
from ovcheck.errors import InputError, SourceLocation, one_line
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.conversion import as_tensor, checked_shape

_MOST_BYTES_AN_ELEMENT = 16  # in a .pb file, with room to spare: a negative integer takes 10
_MOST_BYTES = _MOST_BYTES_AN_ELEMENT * limits.TENSOR_ELEMENTS
_SAVE_INPUTS = "Write it with Polygraphy's --save-inputs, from numpy arrays."


@contextlib.contextmanager
def _reading(path: Path, place: SourceLocation) -> Iterator[None]:
    """Notes that the file is read, and turns whatever goes wrong with that into an InputError."""
    input_files.record(path)
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise place.error(f"cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:
        raise place.error(f"{path} is not a valid tensor file ({one_line(error)}). Save it again.") from error


def read_tensors(path: Path, place: SourceLocation) -> dict[str, Array]:
    """The tensors in a file, by the name stored with each, which is empty for .npy. Raises InputError."""
    readers = {".npy": _read_npy, ".npz": _read_npz, ".pb": _read_pb}
    with _reading(path, place):
        if path.suffix.lower() not in readers:
            raise place.error(f"{path.name} is not a tensor file. Use .npy, .npz or .pb.")
        tensors = readers[path.suffix.lower()](path, place)
    for tensor in tensors.values():
        if not dtypes.is_supported(tensor.dtype):
            raise place.error(
                f"{path} holds {tensor.dtype}. Save it as floats, integers, booleans or strings."
            )
    return tensors


def _read_array(file: IO[bytes], place: SourceLocation) -> Array:
    """The array in an open .npy file. Its shape is checked before any memory is taken."""
    formats = np.lib.format
    first_version = formats.read_magic(file) == (1, 0)
    read_header = formats.read_array_header_1_0 if first_version else formats.read_array_header_2_0
    shape, _, dtype = read_header(file)
    checked_shape(shape, place)
    if dtype.kind not in "biufSU":
        raise place.error(
            f"the file holds {dtype}, and ovcheck never unpickles. "
            "Save plain numbers, or strings with array.astype(str)."
        )
    place.check_limit(math.prod(shape) * dtype.itemsize, "bytes", _MOST_BYTES, "Use a smaller array.")
    file.seek(0)
    array = formats.read_array(file, allow_pickle=False)
    if dtype.kind in "SU":
        return as_tensor(array, place)
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def _read_npy(path: Path, place: SourceLocation) -> dict[str, Array]:
    with path.open("rb") as file:
        return {"": _read_array(file, place)}


def _read_npz(file: Path | IO[bytes], place: SourceLocation) -> dict[str, Array]:
    tensors = {}
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                tensors[name.removesuffix(".npy")] = _read_array(member, place)
    return tensors


def _bytes_of(path: Path, place: SourceLocation) -> bytes:
    if path.stat().st_size > _MOST_BYTES:
        raise place.error(f"{path} is over the limit of {limits.TENSOR_ELEMENTS:,} elements.")
    return path.read_bytes()


def _read_pb(path: Path, place: SourceLocation) -> dict[str, Array]:
    proto = onnx.TensorProto.FromString(_bytes_of(path, place))
    return {proto.name: _from_proto(proto, place)}


def read_container(path: Path, kind: onnx.TypeProto, place: SourceLocation) -> Any:
    """The sequence, optional or map in a .pb file, as a list, its item or None, or a dict."""
    protos: dict[str, Any] = {
        "sequence_type": onnx.SequenceProto,
        "optional_type": onnx.OptionalProto,
        "map_type": onnx.MapProto,
    }
    with _reading(path, place):
        proto_type = protos[kind.WhichOneof("value") or ""]
        proto = proto_type.FromString(_bytes_of(path, place))
        # Protobuf parses a message of any type as any other, and sets aside the fields that do not fit.
        size = proto.ByteSize()
        proto.DiscardUnknownFields()
        if proto.ByteSize() < size:
            raise place.error(
                f"{path} holds no {proto_type.__name__}, which the input needs. Save it as one."
            )
        return _from_proto(proto, place)


def _from_proto(proto: Any, place: SourceLocation) -> Any:
    """A tensor or a container in Python. Unlike onnx's functions, it follows no tensor to another file."""
    match proto:
        case onnx.SequenceProto():
            items = (*proto.tensor_values, *proto.sequence_values, *proto.map_values, *proto.optional_values)
            return [_from_proto(item, place) for item in items]
        case onnx.OptionalProto():
            held = [value for field, value in proto.ListFields() if field.message_type]
            return _from_proto(held[0], place) if held else None
        case onnx.MapProto():
            keys = [*proto.keys, *(key.decode() for key in proto.string_keys)]
            return dict(zip(keys, (item.item() for item in _from_proto(proto.values, place)), strict=True))
    checked_shape(tuple(proto.dims), place)
    if proto.data_location == onnx.TensorProto.EXTERNAL:
        raise place.error("the file points to external data. Store the values in the file itself.")
    return numpy_helper.to_array(proto)


def read_iterations(path: Path, place: SourceLocation) -> list[dict[str, Array]]:
    """The inputs of each iteration in a file from Polygraphy's --save-inputs. Raises InputError."""
    with _reading(path, place):
        try:
            stored = json.loads(_bytes_of(path, place))
        except json.JSONDecodeError as error:
            where = f"{path}, line {error.lineno}"
            raise place.error(f"{where} is not valid JSON ({error.msg}). {_SAVE_INPUTS}") from error
        iterations = stored if isinstance(stored, list) else [stored]
        if not iterations or not all(isinstance(arrays, dict) and arrays for arrays in iterations):
            raise place.error(f"{path} is not a list of inputs by name. {_SAVE_INPUTS}")
        return [
            {name: _decoded_array(name, entry, place) for name, entry in arrays.items()}
            for arrays in iterations
        ]


def _decoded_array(name: str, entry: Any, place: SourceLocation) -> Array:
    """One of Polygraphy's arrays: a .npy file in base64 or, from its early releases, a .npz file."""
    text = entry.get("array") if isinstance(entry, dict) else None
    if not isinstance(text, str):  # such as one of torch's tensors, which are pickled
        raise place.error(f"'{name}' is not a numpy array, and ovcheck never unpickles. {_SAVE_INPUTS}")
    try:
        content = base64.b64decode(text, validate=True)
    except ValueError:
        content = text.encode("latin-1")
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        return _read_array(io.BytesIO(content), place)
    (array,) = _read_npz(io.BytesIO(content), place).values()
    return array
