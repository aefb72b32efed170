"""The files in which a model keeps its tensors, and which tensors stay there."""

import contextlib
import mmap
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from onnx import TensorProto, numpy_helper

from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir.data_files import DataFiles
from ovcheck.ir.file_formats import parse_file
from ovcheck.ir.weights import Folder, entries, is_external, stored_bytes

LARGE_MODEL_BYTES = 2**24  # a smaller model is quick to copy
LARGE_TENSOR_BYTES = 2**14  # a smaller tensor may be a shape, which runtimes must find in the model
_DATA_FILE = "weights"
_NUMERIC = frozenset(TensorProto.DataType.values()) - {TensorProto.UNDEFINED, TensorProto.STRING}
_WHOLE_NUMBER = re.compile(r"[0-9]{1,19}")
_EXPORT_AGAIN = "Export the model again."

Located = list[tuple[TensorProto, Path]]  # external tensors, each with the folder of its file


def _tensors(model: onnx.ModelProto) -> Iterator[TensorProto]:
    """The initializers and the tensors in attributes, also sparse ones, and in subgraphs and functions."""
    yield from _in_graph(model.graph)
    for function in model.functions:
        yield from _in_attributes(function.attribute_proto)
        for node in function.node:
            yield from _in_attributes(node.attribute)


def _in_graph(graph: onnx.GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from _in_part(sparse)
    for node in graph.node:
        yield from _in_attributes(node.attribute)


def _in_attributes(attributes: Iterable[onnx.AttributeProto]) -> Iterator[TensorProto]:
    for attribute in attributes:
        for field, value in attribute.ListFields():
            if field.name in ("t", "g", "sparse_tensor"):
                yield from _in_part(value)
            elif field.name in ("tensors", "graphs", "sparse_tensors"):
                for item in value:
                    yield from _in_part(item)


def _in_part(part: TensorProto | onnx.SparseTensorProto | onnx.GraphProto) -> Iterable[TensorProto]:
    if isinstance(part, onnx.GraphProto):
        return _in_graph(part)
    return (part,) if isinstance(part, TensorProto) else (part.values, part.indices)


def external_tensors(model: onnx.ModelProto) -> list[TensorProto]:
    return list(filter(is_external, _tensors(model)))


def external_files(tensors: Iterable[TensorProto], folder: Path) -> set[Path]:
    return {folder / entries(tensor)["location"] for tensor in tensors}


def external_files_of(path: Path) -> set[Path]:
    """The data files that the model in this file names. Empty if the file is no model."""
    with contextlib.suppress(InputError, OSError, ValueError):
        if path.is_file():
            model = parse_file(path, SourceLocation(""), path.name)
            return external_files(external_tensors(model), path.parent)
    return set()


def locate(tensors: Iterable[TensorProto], files: DataFiles) -> Located:
    """Checks where each external tensor is, and returns it with a folder. Raises ValueError, with the fix.

    Each gets an offset and a length, and the location of its real file within that folder.
    """
    located = []
    for tensor in tensors:
        where = entries(tensor)
        folder, file = files.find(where["location"])
        offset = _checked_offset(tensor, file.stat().st_size)
        _replace_by_reference(tensor, file.relative_to(folder).as_posix(), offset)
        located.append((tensor, folder))
    return located


def _checked_offset(tensor: TensorProto, file_size: int) -> int:
    """Where an external tensor starts. Raises ValueError unless the file holds all of it."""
    where = entries(tensor)
    numbers = where.get("offset", "0"), where.get("length", "0")
    if tensor.data_type not in _NUMERIC or min(tensor.dims, default=0) < 0:
        raise ValueError(f"'{tensor.name}' has no valid type and shape. {_EXPORT_AGAIN}")
    if not all(map(_WHOLE_NUMBER.fullmatch, numbers)):
        raise ValueError(f"'{tensor.name}' has no valid offset and length. {_EXPORT_AGAIN}")
    offset, length = map(int, numbers)
    size = stored_bytes(tensor)
    if length not in (0, size):  # with no length, or 0, ONNX Runtime reads as much as the shape needs
        raise ValueError(f"'{tensor.name}' needs {size:,} bytes, and has {length:,}. {_EXPORT_AGAIN}")
    if offset + size > file_size:
        raise ValueError(
            f"'{tensor.name}' lies beyond the end of '{where['location']}'. Download or export it again."
        )
    return offset


def large_weights(model: onnx.ModelProto) -> list[TensorProto]:
    """The weights that are worth mapping from files.

    A model has only one folder for its weights, so either all of these are external or none is.
    """
    weights = [tensor for tensor in model.graph.initializer if tensor.data_type in _NUMERIC]
    weights = [tensor for tensor in weights if stored_bytes(tensor) >= LARGE_TENSOR_BYTES]
    weights = list(filter(is_external, weights)) or weights
    return weights if sum(map(stored_bytes, weights)) >= LARGE_MODEL_BYTES else []


def left_in_files(located: Located, large: Iterable[TensorProto]) -> tuple[Folder | None, Located]:
    """The folder in which the large external weights stay, if any do, and the tensors that must be read."""
    large_ids = set(map(id, large))  # names are unique only within one graph
    sizes = Counter[Path]()
    for tensor, folder in located:
        if id(tensor) in large_ids:
            sizes[folder] += stored_bytes(tensor)
    if not sizes:
        return None, located
    kept = max(sizes, key=sizes.__getitem__)
    to_read = [
        (tensor, folder) for tensor, folder in located if id(tensor) not in large_ids or folder != kept
    ]
    return Folder(kept), to_read


def _replace_by_reference(tensor: TensorProto, location: str, offset: int) -> None:
    """Replaces the tensor's values with a reference to a place in a file."""
    tensor.CopyFrom(TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims))
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": stored_bytes(tensor)}.items():
        tensor.external_data.add(key=key, value=str(value))


def move_to_file(tensors: Iterable[TensorProto]) -> Folder:
    """Moves the tensors' values to a temporary folder. Raises OSError, or ValueError if one is damaged."""
    folder = Folder()
    with (folder.path / _DATA_FILE).open("wb") as file:
        for tensor in tensors:
            data = tensor.raw_data or numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data
            if len(data) != stored_bytes(tensor):
                raise ValueError(
                    f"'{tensor.name}' needs {stored_bytes(tensor):,} bytes, and has {len(data):,}"
                )
            to_next_page = -file.tell() % mmap.PAGESIZE
            offset = file.seek(file.tell() + to_next_page)
            _replace_by_reference(tensor, _DATA_FILE, offset)
            file.write(data)
    return folder
