"""The files in which a model keeps its tensors, without reading them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import onnx

from ovcheck import limits
from ovcheck.ir.graph import all_nodes, subgraphs


def _entries(model: onnx.ModelProto) -> Iterator[dict[str, str]]:
    """The location, offset and length of each external tensor, at any depth."""
    nodes = [node for owner in (model.graph, *model.functions) for node in all_nodes(owner)]
    graphs = [model.graph, *(body for node in nodes for body in subgraphs(node))]
    tensors = [tensor for graph in graphs for tensor in graph.initializer]
    tensors += [tensor for node in nodes for item in node.attribute for tensor in (item.t, *item.tensors)]
    for tensor in tensors:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            yield {"location": ""} | {entry.key: str(entry.value) for entry in tensor.external_data}


def external_files(model: onnx.ModelProto, folder: Path) -> set[Path]:
    return {folder / entry["location"] for entry in _entries(model)}


def external_files_of(path: Path) -> set[Path]:
    """Empty if the file is no model."""
    with contextlib.suppress(Exception):
        if path.is_file() and path.stat().st_size <= limits.MODEL_BYTES:
            return external_files(onnx.load(path, format="protobuf", load_external_data=False), path.parent)
    return set()


def external_bytes(model: onnx.ModelProto, folder: Path) -> int:
    """What loading would read. A tensor with no length takes the rest of its file."""
    total = 0
    for entry in _entries(model):
        with contextlib.suppress(OSError, ValueError):  # loading says what is wrong with the entry
            if "length" in entry:
                total += max(0, int(entry["length"]))
            else:
                total += max(0, (folder / entry["location"]).stat().st_size - int(entry.get("offset", 0)))
    return total
