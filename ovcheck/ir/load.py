"""Loads and checks ONNX graphs and models."""

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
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
    """A checked Graph at this opset, with any other domain at version 1. Raises InputError."""
    other_domains = sorted({node.domain for node in all_nodes(graph)} - {""})
    draft = Graph(model_of(graph, {"": opset, **dict.fromkeys(other_domains, 1)}), places=places)
    mistakes = Mistakes()
    for proto in all_nodes(graph):
        for message in _mistakes_beyond_the_checker(Node(proto, draft.opsets)):
            mistakes.add(draft.mistake(proto, place, message))
    _name_nodes(draft.model.graph)
    with mistakes:
        _check(draft, place)
    mistakes.check()
    return draft


def _mistakes_beyond_the_checker(node: Node) -> Iterator[str]:
    """The mistakes of a node whose operator onnx's checker does not know."""
    op_type = node.proto.op_type
    if not node.proto.domain and not schemas.schema_history(node.op):
        with_domain = f"{onnxruntime_schemas.DOMAIN}.{op_type}"
        if with_domain in onnxruntime_schemas.OPERATORS:
            hint = f"Write {with_domain}."
        else:
            hint = suggest(op_type, schemas.standard_operators())
        yield f"'{op_type}' is not an ONNX operator. {hint}"
    elif node.op in onnxruntime_schemas.OPERATORS and node.schema:
        yield from against_schema(node)


def _parse(path: Path, place: SourceLocation, file_label: str) -> onnx.ModelProto:
    """The model in the file, without its external data. `file_label` is what an error calls the file."""
    input_files.record(path)
    try:
        if path.stat().st_size > limits.MODEL_FILE_BYTES:
            raise ValueError("it is over the limit of 2 GiB for one file")
        model = onnx.load(path, format="protobuf", load_external_data=False)
        input_files.record(*external_files(model, path.parent))
        if not model.graph.output:
            raise ValueError("it has no outputs")
    except OSError as error:
        raise place.error(f"cannot read {file_label}: {error.strerror}.") from error
    except Exception as error:
        cause = one_line(error)
        raise place.error(
            f"{file_label} is not a usable ONNX model ({cause}). Name an .onnx file."
        ) from error
    return model


def read_model(path: Path, place: SourceLocation, *, mapped: bool) -> tuple[onnx.ModelProto, Folder | None]:
    """The unchecked model in a file. If `mapped`, its large weights are in the folder that comes with it.

    External data is read only from the model's own folder; onnx refuses any other location.
    """
    file_label = "it" if place.file == str(path) else str(path)
    model_folder = path.absolute().parent
    model = _parse(path, place, file_label)
    large = large_weights(model) if mapped else []
    left_in_files = [tensor for tensor in large if is_external(tensor)]
    size = path.stat().st_size + external_bytes(external_tensors(model), model_folder)
    over = f"with its external data, {file_label} is over the limit of"
    if mapped and size > limits.MODEL_BYTES:
        raise place.error(f"{over} {limits.MODEL_BYTES // 2**30} GiB. Check it in parts.")
    if size - external_bytes(left_in_files, model_folder) > limits.MODEL_FILE_BYTES:
        fix = "Move the large tensors to the main graph's initializers" if mapped else "Use 'ovcheck model'"
        raise place.error(f"{over} 2 GiB. {fix}.")
    try:
        read_external(model, model_folder, left_in_files)
    except Exception as error:
        raise place.error(
            f"cannot read the external data of {path.name}: {one_line(error).rstrip('.')}. "
            "It must be an ordinary file in the model's own folder."
        ) from error
    if left_in_files:
        return model, Folder(model_folder)
    return _with_weights_moved(model, large, place)


def _with_weights_moved(
    model: onnx.ModelProto, large: Sequence[onnx.TensorProto], place: SourceLocation
) -> tuple[onnx.ModelProto, Folder | None]:
    """The model with those of its weights in a temporary folder, and that folder if there are any."""
    if not large:
        return model, None
    try:
        folder = move_to_file(large)
    except ValueError as error:
        raise _damaged_tensor_error(place, error) from error
    except OSError as error:
        raise no_room(error) from error
    # Protobuf keeps the moved tensors' memory as long as the model lives, so the model is built again.
    return onnx.ModelProto.FromString(model.SerializeToString()), folder


def _damaged_tensor_error(place: SourceLocation, error: ValueError) -> InputError:
    return place.error(f"a stored tensor is damaged: {one_line(error)}. Export the model again.")


def load_model(path: Path, place: SourceLocation, *, mapped: bool = True) -> Graph:
    """The checked Graph in a file. If `mapped`, a large model's weights are in files, and not in memory."""
    model, folder = read_model(path, place, mapped=mapped)
    return as_graph(model, path, place, folder)


def read_proto(given: onnx.ModelProto, place: SourceLocation) -> tuple[onnx.ModelProto, Folder | None]:
    """Like `read_model`, for a model in memory. It returns a copy, and leaves `given` as it is."""
    if not given.graph.output:
        raise place.error("the model has no outputs. Add one.")
    if external := external_tensors(given):
        raise place.error(
            f"the tensor '{external[0].name}' is in an external file, and a ModelProto has no folder. "
            "Pass the model's path, or load the model with its external data."
        )
    model = copy.deepcopy(given)
    return _with_weights_moved(model, large_weights(model), place)


def load_proto(given: onnx.ModelProto, place: SourceLocation) -> Graph:
    """Like `load_model`, for a model in memory, which it leaves as it is."""
    model, folder = read_proto(given, place)
    return replace(as_graph(model, Path(place.file), place, folder), path=None)


def as_graph(
    model: onnx.ModelProto, path: Path, place: SourceLocation, folder: Folder | None = None
) -> Graph:
    """A checked Graph of a model as a file holds it. It changes `model`. Raises InputError."""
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
    _name_nodes(model.graph)
    graph = Graph(model, written, must_load=True, folder=folder, path=path.absolute() if folder else None)
    _check(graph, place)
    return graph


def _put_in_order(graph: onnx.GraphProto) -> None:
    """Sorts the nodes in place, so that each comes after the nodes whose results it reads.

    Runtimes take the nodes in any order, but onnx's checker does not. A graph with a cycle is not changed.
    """
    maker_position = {
        name: position for position, node in enumerate(graph.node) for name in node.output if name
    }
    # For each node's position, the positions of the other nodes whose results it reads.
    read_from: dict[int, set[int]] = {}
    for position, node in enumerate(graph.node):
        names_read = reads(Node(node, opsets={}))  # what a node reads depends on no opset
        read_positions = {maker_position[name] for name in names_read if name in maker_position}
        read_from[position] = read_positions - {position}
    out_of_order = any(maker > reader for reader, makers in read_from.items() for maker in makers)
    if out_of_order:
        with contextlib.suppress(CycleError):
            order = list(TopologicalSorter(read_from).static_order())
            nodes = [copy.copy(graph.node[position]) for position in order]
            del graph.node[:]
            graph.node.extend(nodes)


def _unknown_nodes(graph: Graph) -> list[onnx.NodeProto]:
    """The nodes of the default domain that onnx has no schema for.

    ONNX Runtime defines some operators in that domain, a few under names that later opsets made standard.
    """

    def is_unknown(op: str) -> bool:
        early = graph.must_load and op in (*onnxruntime_schemas.EARLY, *onnxruntime_schemas.FORERUNNERS)
        return not (onnx.defs.has(op, graph.opset) if early else onnx.defs.has(op))

    return [node for node in all_nodes(graph.model.graph) if not node.domain and is_unknown(node.op_type)]


def _name_nodes(graph: onnx.GraphProto) -> None:
    """Gives each node a unique name."""
    taken: set[str] = set()
    for position, node in enumerate(graph.node):
        while not node.name or node.name in taken:
            node.name = f"{node.name or node.op_type}_{position}"
        taken.add(node.name)


def _check(graph: Graph, place: SourceLocation) -> None:
    """Raises InputError if the graph breaks the spec, or if a stored tensor is damaged."""
    with _as_runtimes_see_it(graph):
        try:
            onnx.checker.check_model(graph.model)
        except Exception as error:
            raise _invalid_graph_error(graph, place, error) from error
    try:
        check_packing(graph.model.graph)
        _ = graph.weights  # the checker lets a tensor hold too many bytes
    except ValueError as error:
        raise _damaged_tensor_error(place, error) from error


def _invalid_graph_error(graph: Graph, place: SourceLocation, error: Exception) -> InputError:
    """The error for a graph that onnx's checker refused: in our words if we have any, or else in onnx's."""
    # A Graph caches what it reads. This copy keeps the changes made for the checker out of `graph`'s cache.
    draft = replace(graph)
    errors = [draft.mistake(node, place, message) for node, message in structure_mistakes(draft)]
    if not errors:
        errors = [place.error(f"not a valid graph at opset {draft.opset}: {onnx_message(error)}")]
    return InputError.of(errors)


@contextlib.contextmanager
def _as_runtimes_see_it(graph: Graph) -> Iterator[None]:
    """Changes the model until the `with` ends, to hide what runtimes accept and onnx's checker refuses.

    The model is changed in place, because a copy would cost memory.
    """
    model = graph.model
    ports = (*model.graph.input, *model.graph.output)
    shapeless = [port.type.tensor_type for port in ports if _lacks_shape(port)]
    unknown = _unknown_nodes(graph)
    locations = [tensor.external_data[0] for tensor in model.graph.initializer if is_external(tensor)]
    stated_version = model.ir_version

    # The checker demands shapes on the ports.
    for tensor_type in shapeless:
        tensor_type.shape.SetInParent()
    # It lets an unknown operator pass only in a domain that it does not know.
    model.opset_import.append(helper.make_opsetid(_UNKNOWN_DOMAIN, 1))
    for node in unknown:
        node.domain = _UNKNOWN_DOMAIN
    # It would look for external data in the current folder, unless the name starts with "#".
    for location in locations:
        location.value = f"#{location.value}"
    # It holds a model to the rules of its IR version, such as IR 3's on initializers.
    model.ir_version = onnx.IR_VERSION
    try:
        yield
    finally:
        for tensor_type in shapeless:
            tensor_type.ClearField("shape")
        del model.opset_import[-1]
        for node in unknown:
            node.domain = ""
        for location in locations:
            location.value = location.value.removeprefix("#")
        model.ir_version = stated_version


def _lacks_shape(port: onnx.ValueInfoProto) -> bool:
    return port.type.HasField("tensor_type") and not port.type.tensor_type.HasField("shape")
