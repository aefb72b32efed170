"""The files in which a model keeps its tensors, and which tensors stay there."""

import contextlib
import copy
import mmap
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import onnx
from onnx import TensorProto, external_data_helper, numpy_helper

from ovcheck import limits
from ovcheck.ir.graph import all_nodes, subgraphs
from ovcheck.ir.weights import Folder, entries, is_external, stored_bytes

LARGE_MODEL_BYTES = 2**24  # a smaller model is quick to copy
LARGE_TENSOR_BYTES = 2**14  # a smaller tensor may be a shape, which runtimes must find in the model
_DATA_FILE = "weights"


def _tensors(model: onnx.ModelProto) -> Iterator[TensorProto]:
    """The initializers and the tensors in attributes, also in subgraphs and functions."""
    nodes = [node for owner in (model.graph, *model.functions) for node in all_nodes(owner)]
    yield from model.graph.initializer
    for node in nodes:
        for body in subgraphs(node):
            yield from body.initializer
    for node in nodes:
        for attribute in node.attribute:
            yield attribute.t
            yield from attribute.tensors


def external_tensors(model: onnx.ModelProto) -> list[TensorProto]:
    return list(filter(is_external, _tensors(model)))


def external_files(model: onnx.ModelProto, folder: Path) -> set[Path]:
    return {folder / entries(tensor)["location"] for tensor in external_tensors(model)}


def external_files_of(path: Path) -> set[Path]:
    """The data files that the model in this file names. Empty if the file is no model."""
    with contextlib.suppress(Exception):
        if path.is_file() and path.stat().st_size <= limits.MODEL_FILE_BYTES:
            return external_files(onnx.load(path, format="protobuf", load_external_data=False), path.parent)
    return set()


def external_bytes(tensors: Iterable[TensorProto], folder: Path) -> int:
    """The bytes that loading these tensors would read. One with no length takes the rest of its file."""
    total = 0
    for entry in map(entries, tensors):
        with contextlib.suppress(OSError, ValueError):  # loading says what is wrong with the entry
            if "length" in entry:
                total += max(0, int(entry["length"]))
            else:
                total += max(0, (folder / entry["location"]).stat().st_size - int(entry.get("offset", 0)))
    return total


def large_weights(model: onnx.ModelProto) -> list[TensorProto]:
    """The weights that are worth mapping from files.

    A model has only one folder for its weights, so either all of these are external or none is.
    """
    numeric = set(TensorProto.DataType.values()) - {TensorProto.UNDEFINED, TensorProto.STRING}
    weights = [tensor for tensor in model.graph.initializer if tensor.data_type in numeric]
    weights = [tensor for tensor in weights if stored_bytes(tensor) >= LARGE_TENSOR_BYTES]
    weights = list(filter(is_external, weights)) or weights
    return weights if sum(map(stored_bytes, weights)) >= LARGE_MODEL_BYTES else []


def _replace_by_reference(tensor: TensorProto, location: str, offset: int) -> None:
    """Replaces the tensor's values with a reference to a place in a file."""
    tensor.CopyFrom(TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims))
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": stored_bytes(tensor)}.items():
        tensor.external_data.add(key=key, value=str(value))


def read_external(model: onnx.ModelProto, folder: Path, left: Collection[TensorProto]) -> None:
    """Reads the external tensors into the model, except those in `left`. Raises what onnx raises."""
    unread = set(map(id, left))  # names are unique only within one graph
    for tensor in external_tensors(model):
        if id(tensor) in unread:
            _leave_in_file(tensor, folder)
        else:
            external_data_helper.load_external_data_for_tensor(tensor, str(folder))


def _leave_in_file(tensor: TensorProto, folder: Path) -> None:
    """Gives an external tensor an offset and a length. Raises what reading it would."""
    where = entries(tensor)
    size = stored_bytes(tensor)
    offset = int(where.get("offset", 0))
    if int(where.get("length", size)) != size:
        raise ValueError(f"'{tensor.name}' needs {size:,} bytes, and has {int(where['length']):,}")
    _replace_by_reference(tensor, where["location"], offset)
    # Reading its last byte lets onnx refuse a location outside the folder, and a file that is too short.
    last = copy.copy(tensor)
    _, offset_entry, length_entry = last.external_data
    offset_entry.value = str(offset + size - 1)
    length_entry.value = "1"
    external_data_helper.load_external_data_for_tensor(last, str(folder))
    if offset < 0 or not last.raw_data:
        raise ValueError(f"'{tensor.name}' lies outside {where['location']}")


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
