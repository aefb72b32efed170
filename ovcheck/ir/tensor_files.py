"""Tensors from .npy, .npz and .pb files. Nothing is ever unpickled."""

import zipfile
from pathlib import Path
from typing import IO

import numpy as np
import onnx
from onnx import numpy_helper

from ovcheck import input_files, limits
from ovcheck.errors import InputError, SourceLocation, one_line
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.conversion import checked_shape

_MOST_BYTES_AN_ELEMENT = 16  # in a .pb file, with room to spare: a negative integer takes 10


def read_tensors(path: Path, place: SourceLocation) -> dict[str, Array]:
    """The tensors in a file, by the name stored with each, which is empty for .npy. Raises InputError."""
    input_files.record(path)
    readers = {".npy": _read_npy, ".npz": _read_npz, ".pb": _read_pb}
    if path.suffix.lower() not in readers:
        raise place.error(f"{path.name} is not a tensor file. Use .npy, .npz or .pb.")
    try:
        tensors = readers[path.suffix.lower()](path, place)
    except InputError:
        raise
    except OSError as error:
        raise place.error(f"cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:
        raise place.error(f"{path} is not a valid tensor file ({one_line(error)}). Save it again.") from error
    for tensor in tensors.values():
        if tensor.dtype not in dtypes.TYPES:
            raise place.error(f"{path} holds {tensor.dtype}. Save it as floats, integers or booleans.")
    return tensors


def _read_array(file: IO[bytes], place: SourceLocation) -> Array:
    """The array in an open .npy file. Its shape is checked before any memory is taken."""
    formats = np.lib.format
    first_version = formats.read_magic(file) == (1, 0)
    read_header = formats.read_array_header_1_0 if first_version else formats.read_array_header_2_0
    shape, _, dtype = read_header(file)
    checked_shape(shape, place)
    if dtype.kind not in "biuf":
        raise place.error(f"the file holds {dtype}, and ovcheck never unpickles. Save plain numbers.")
    file.seek(0)
    array = formats.read_array(file, allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def _read_npy(path: Path, place: SourceLocation) -> dict[str, Array]:
    with path.open("rb") as file:
        return {"": _read_array(file, place)}


def _read_npz(path: Path, place: SourceLocation) -> dict[str, Array]:
    tensors = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as file:
                tensors[name.removesuffix(".npy")] = _read_array(file, place)
    return tensors


def _read_pb(path: Path, place: SourceLocation) -> dict[str, Array]:
    if path.stat().st_size > _MOST_BYTES_AN_ELEMENT * limits.TENSOR_ELEMENTS:
        raise place.error(f"{path} is over the limit of {limits.TENSOR_ELEMENTS:,} elements.")
    proto = onnx.load_tensor(path, format="protobuf")
    checked_shape(tuple(proto.dims), place)
    if proto.data_location == onnx.TensorProto.EXTERNAL:
        raise place.error(f"{path} points to external data. Store the values in the file itself.")
    return {proto.name: numpy_helper.to_array(proto)}
