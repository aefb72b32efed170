"""Loads and checks ONNX graphs and models."""

import contextlib
import copy
from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import onnx
from onnx import helper

from ovcheck import input_files, limits
from ovcheck.errors import InputError, Mistakes, SourceLocation, one_line, suggest
from ovcheck.ir import onnxruntime_schemas, schemas
from ovcheck.ir.external_data import (
    external_bytes,
    external_files,
    external_tensors,
    large_weights,
    move_to_file,
    read_external,
)
from ovcheck.ir.graph import Graph, all_nodes, reads, set_structure, structure_of
from ovcheck.ir.node import Node, model_of
from ovcheck.ir.packing import check_packing
from ovcheck.ir.structure import against_schema, onnx_message, structure_mistakes
from ovcheck.ir.weights import Folder, is_external, no_room

_UNKNOWN_DOMAIN = "ovcheck.unknown"


def from_graph(
    graph: onnx.GraphProto, opset: int, place: SourceLocation, places: Mapping[str, SourceLocation] = {}
) -> Graph:
    others = dict.fromkeys(sorted({node.domain for node in all_nodes(graph)} - {""}), 1)
    draft, mistakes = Graph(model_of(graph, {"": opset, **others}), places=places), Mistakes()
    for node in all_nodes(graph):
        own = Node(node, draft.opsets)
        if not node.domain and not schemas.schema_history(own.op):
            named = f"{onnxruntime_schemas.DOMAIN}.{node.op_type}"
            hint = suggest(node.op_type, schemas.standard_operators())
            hint = f"Write {named}." if named in onnxruntime_schemas.OPERATORS else hint
            mistakes.add(draft.mistake(node, place, f"'{node.op_type}' is not an ONNX operator. {hint}"))
        elif own.op in onnxruntime_schemas.OPERATORS and own.schema:  # onnx's checker does not know them
            mistakes.add(*(draft.mistake(node, place, message) for message in against_schema(own)))
    with mistakes:
        _check(draft, place)
    mistakes.check()
    return draft


def _parse(path: Path, place: SourceLocation, named: str) -> onnx.ModelProto:
    input_files.record(path)
    try:
        if path.stat().st_size > limits.MODEL_FILE_BYTES:
            raise ValueError("it is over the limit of 2 GiB for one file")
        model = onnx.load(path, format="protobuf", load_external_data=False)
        input_files.record(*external_files(model, path.parent))
        if not model.graph.output:
            raise ValueError("it has no outputs")
    except OSError as error:
        raise place.error(f"cannot read {named}: {error.strerror}.") from error
    except Exception as error:
        cause = one_line(error)
        raise place.error(f"{named} is not a usable ONNX model ({cause}). Name an .onnx file.") from error
    return model


def read_model(path: Path, place: SourceLocation, *, mapped: bool) -> tuple[onnx.ModelProto, Folder | None]:
    """External data is read only from the model's own folder; onnx refuses any other location."""
    named, own = "it" if place.file == str(path) else str(path), path.absolute().parent
    model = _parse(path, place, named)
    large = large_weights(model) if mapped else []
    left = list(filter(is_external, large))
    size = path.stat().st_size + external_bytes(external_tensors(model), own)
    over = f"with its external data, {named} is over the limit of"
    if mapped and size > limits.MODEL_BYTES:
        raise place.error(f"{over} {limits.MODEL_BYTES // 2**30} GiB. Check it in parts.")
    if size - external_bytes(left, own) > limits.MODEL_FILE_BYTES:
        fix = "Move the large tensors to the main graph's initializers" if mapped else "Use 'ovcheck model'"
        raise place.error(f"{over} 2 GiB. {fix}.")
    try:
        read_external(model, own, left)
    except Exception as error:
        raise place.error(
            f"cannot read the external data of {path.name}: {one_line(error).rstrip('.')}. "
            "It must be an ordinary file in the model's own folder."
        ) from error
    if left or not large:
        return model, Folder(own) if left else None
    try:
        folder = move_to_file(large)
    except ValueError as error:
        raise _damaged(place, error) from error
    except OSError as error:
        raise no_room(error) from error
    return onnx.ModelProto.FromString(model.SerializeToString()), folder  # only a new one frees the memory


def _damaged(place: SourceLocation, error: ValueError) -> InputError:
    return place.error(f"a stored tensor is damaged: {one_line(error)}. Export the model again.")


def load_model(path: Path, place: SourceLocation, *, mapped: bool = True) -> Graph:
    """If `mapped`, a large model's weights are in files, and not in memory."""
    model, folder = read_model(path, place, mapped=mapped)
    return as_graph(model, path, place, folder)


def as_graph(
    model: onnx.ModelProto, path: Path, place: SourceLocation, folder: Folder | None = None
) -> Graph:
    """Changes `model`, which is as a file holds it. Raises InputError."""
    written = structure_of(model)
    for item in (*model.opset_import, *all_nodes(model.graph)):
        if item.domain == "ai.onnx":
            item.domain = ""
    if model.functions:
        from ovcheck.ir.functions import inlined

        try:
            set_structure(model, inlined(structure_of(model)))
        except Exception as error:
            raise place.error(f"cannot expand the functions of {path.name}: {one_line(error)}") from error
    model.graph.name = model.graph.name or "graph"
    _put_in_order(model.graph)
    graph = Graph(model, written, must_load=True, folder=folder, path=path.absolute() if folder else None)
    _check(graph, place)
    return graph


def _put_in_order(graph: onnx.GraphProto) -> None:
    """Runtimes take nodes in any order, so some tools write them so. A cycle is left for the checker."""
    maker = {name: position for position, node in enumerate(graph.node) for name in node.output if name}
    needs = {
        position: {maker[name] for name in reads(Node(node, {})) if name in maker} - {position}
        for position, node in enumerate(graph.node)
    }
    if any(other > position for position, others in needs.items() for other in others):
        with contextlib.suppress(CycleError):
            order = list(TopologicalSorter(needs).static_order())
            nodes = [copy.copy(graph.node[position]) for position in order]
            del graph.node[:]
            graph.node.extend(nodes)


def _unknown_nodes(graph: Graph) -> list[onnx.NodeProto]:
    """ONNX Runtime puts some operators of its own in the default domain, a few under later standard names."""

    def is_unknown(op: str) -> bool:
        early = graph.must_load and op in (*onnxruntime_schemas.EARLY, *onnxruntime_schemas.FORERUNNERS)
        return not (onnx.defs.has(op, graph.opset) if early else onnx.defs.has(op))

    return [node for node in all_nodes(graph.model.graph) if not node.domain and is_unknown(node.op_type)]


def _check(graph: Graph, place: SourceLocation) -> None:
    """Also gives each node a name of its own."""
    model, taken = graph.model, set[str]()
    for position, node in enumerate(model.graph.node):
        while not node.name or node.name in taken:
            node.name = f"{node.name or node.op_type}_{position}"
        taken.add(node.name)
    # The checker demands shapes on the ports, though runtimes do not.
    ports = (*model.graph.input, *model.graph.output)
    shapeless = [port.type.tensor_type for port in ports if _lacks_shape(port)]
    unknown = _unknown_nodes(graph)
    model.opset_import.append(helper.make_opsetid(_UNKNOWN_DOMAIN, 1))
    for node in unknown:
        node.domain = _UNKNOWN_DOMAIN
    # Runtimes do not hold a model to the rules of its IR version, such as IR 3's on initializers.
    stated, model.ir_version = model.ir_version, onnx.IR_VERSION
    # The checker would look for their files in the current folder, unless the name starts with "#".
    locations = [tensor.external_data[0] for tensor in model.graph.initializer if is_external(tensor)]
    try:
        for location in locations:
            location.value = f"#{location.value}"
        for tensor_type in shapeless:
            tensor_type.shape.SetInParent()
        onnx.checker.check_model(model)
    except Exception as error:
        draft = replace(graph)  # what it caches now is not the model's own
        errors = [draft.mistake(node, place, message) for node, message in structure_mistakes(draft)]
        other = place.error(f"not a valid graph at opset {draft.opset}: {onnx_message(error)}")
        raise InputError.of(errors or [other]) from error
    for tensor_type in shapeless:
        tensor_type.ClearField("shape")
    for location in locations:
        location.value = location.value[1:]
    for node in unknown:
        node.domain = ""
    del model.opset_import[-1]
    model.ir_version = stated
    try:
        check_packing(model.graph)
        _ = graph.weights  # the checker lets a tensor hold too many bytes
    except ValueError as error:
        raise _damaged(place, error) from error


def _lacks_shape(port: onnx.ValueInfoProto) -> bool:
    return port.type.HasField("tensor_type") and not port.type.tensor_type.HasField("shape")
