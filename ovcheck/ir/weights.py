"""A graph's stored tensors. A large model's stay in files, and each is mapped only while it is in use."""

import copy
import math
import mmap
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import SparseTensorProto, TensorProto, numpy_helper

from ovcheck import limits
from ovcheck.errors import MeasurementError
from ovcheck.ir.schemas import numpy_type
from ovcheck.ir.sparse import dense
from ovcheck.numerics import Array

MAPPED_BYTES = 4 * 2**20  # a smaller tensor is read instead, because each map takes a file descriptor


class Folder:
    """Where the external tensors of a model are. With no path, a temporary folder is made."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or Path(tempfile.mkdtemp(prefix="ovcheck-"))
        self.temporary = path is None
        ignore_errors = True
        self._remove = (
            weakref.finalize(self, shutil.rmtree, self.path, ignore_errors) if self.temporary else None
        )

    def close(self) -> None:
        if self._remove:
            self._remove()


def no_room(error: OSError) -> MeasurementError:
    return MeasurementError(
        f"cannot keep the model's tensors in {tempfile.gettempdir()}: {error.strerror}. "
        "Set TMPDIR to a folder with more room."
    )


class _Stored:
    """Bytes that know which tensor of which folder they hold, for `origin` to read."""

    folder: Folder
    tensor: TensorProto


class _Map(_Stored, mmap.mmap):
    pass


class _Copy(_Stored, bytearray):
    pass


def entries(tensor: TensorProto) -> dict[str, str]:
    """An external tensor's `location`, and its `offset` and `length` if it has them."""
    return {"location": ""} | {entry.key: str(entry.value) for entry in tensor.external_data}


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


@cache
def _element_bits(code: int) -> int:
    """The bits of one element in a file, where it may be packed. In numpy it takes a whole byte."""
    eight_elements = numpy_helper.from_array(np.zeros(8, numpy_type(code)))
    return len(eight_elements.raw_data)  # eight elements take as many bytes as one takes bits


def stored_bytes(tensor: TensorProto) -> int:
    if tensor.data_type == TensorProto.STRING:
        return sum(map(len, tensor.string_data))
    bits = math.prod(tensor.dims) * _element_bits(tensor.data_type)
    return (bits + 7) // 8


def read_into(tensor: TensorProto, folder: Path) -> None:
    """Puts an external tensor's values into it. Its location, offset and length must have been checked."""
    where = entries(tensor)
    with (folder / where["location"]).open("rb") as file:
        file.seek(int(where["offset"]))
        tensor.raw_data = file.read(int(where["length"]))
    tensor.data_location = TensorProto.DEFAULT
    del tensor.external_data[:]


def _read(tensor: TensorProto, folder: Folder) -> TensorProto:
    whole = copy.copy(tensor)
    read_into(whole, folder.path)
    return whole


def _mapped(tensor: TensorProto, folder: Folder) -> Array:
    """An external tensor's values: mapped from its file if it is large and not packed, or else read."""
    if _element_bits(tensor.data_type) < 8:
        return numpy_helper.to_array(_read(tensor, folder))
    where = entries(tensor)
    offset = int(where["offset"])
    size = int(where["length"])
    pages: _Map | _Copy
    with (folder.path / where["location"]).open("rb") as file:
        if size >= MAPPED_BYTES:
            lead = offset % mmap.ALLOCATIONGRANULARITY  # a map must start at a multiple of the granularity
            pages = _Map(file.fileno(), lead + size, access=mmap.ACCESS_READ, offset=offset - lead)
        else:
            lead = 0
            file.seek(offset)
            pages = _Copy(file.read(size))
    pages.folder = folder
    pages.tensor = tensor
    return np.ndarray(tuple(tensor.dims), numpy_type(tensor.data_type), pages, lead)


class Weights(Mapping[str, Array]):
    """The values of a graph's initializers. A sparse one is given as the dense tensor that it stands for."""

    def __init__(
        self, tensors: Iterable[TensorProto], folder: Folder | None, sparse: Iterable[SparseTensorProto] = ()
    ) -> None:
        """Raises ValueError if a tensor in memory is damaged."""
        self.protos = {tensor.name: tensor for tensor in tensors}
        self._folder = folder
        inline = (tensor for tensor in self.protos.values() if not (folder and is_external(tensor)))
        self._held = {tensor.name: numpy_helper.to_array(tensor) for tensor in inline}
        for item in sparse:
            name = item.values.name
            self._held[name] = dense(item)
            self.protos[name] = TensorProto(name=name, data_type=item.values.data_type, dims=item.dims)

    def __getitem__(self, name: str) -> Array:
        if name in self._held or self._folder is None:
            return self._held[name]
        return _mapped(self.protos[name], self._folder)

    def __contains__(self, name: object) -> bool:
        return name in self.protos

    def __iter__(self) -> Iterator[str]:
        return iter(self.protos)

    def __len__(self) -> int:
        return len(self.protos)


def origin(array: Array) -> tuple[Folder, TensorProto] | None:
    """Where the array is stored, if it is the whole of a mapped tensor."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    if not isinstance(base, _Stored) or not array.flags.c_contiguous:
        return None
    whole = (array.dtype, array.shape) == (numpy_type(base.tensor.data_type), tuple(base.tensor.dims))
    return (base.folder, base.tensor) if whole else None


def as_initializer(array: Array, name: str) -> TensorProto:
    """The array as a tensor of that name. If the array is from a file, the tensor only refers to it."""
    stored = origin(array)
    if stored is None:
        return numpy_helper.from_array(np.asarray(array), name)
    _, original = stored
    tensor = copy.copy(original)
    tensor.name = name
    return tensor


def external_size(model: onnx.ModelProto) -> int:
    return sum(int(entries(tensor)["length"]) for tensor in model.graph.initializer if is_external(tensor))


def self_contained(model: onnx.ModelProto, folder: Folder | None) -> onnx.ModelProto:
    """Reads the mapped tensors into the model itself, unless it would then be too large for one file."""
    if folder and model.ByteSize() + external_size(model) <= limits.MODEL_FILE_BYTES:
        for tensor in filter(is_external, model.graph.initializer):
            read_into(tensor, folder.path)
    return model
