"""Loads and checks ONNX graphs and models."""

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import helper

from ovcheck import input_files, limits
from ovcheck.errors import InputError, Mistakes, SourceLocation, one_line, suggest
from ovcheck.ir import onnxruntime_schemas, schemas
from ovcheck.ir.data_files import DataFiles
from ovcheck.ir.external_data import (
    external_files,
    external_tensors,
    large_weights,
    left_in_files,
    locate,
    move_to_file,
)
from ovcheck.ir.file_formats import parse_file
from ovcheck.ir.graph import Graph, all_nodes, structure_of
from ovcheck.ir.node import Node, model_of
from ovcheck.ir.packing import check_packing
from ovcheck.ir.repairs import lacks_type, repair_graph, repair_imports
from ovcheck.ir.structure import against_schema, onnx_message, structure_mistakes
from ovcheck.ir.weights import Folder, is_external, no_room, read_into, stored_bytes

_IR_WITH_FUNCTIONS = 8
_UNKNOWN_DOMAIN = "ovcheck.unknown"


def from_graph(
    graph: onnx.GraphProto,
    opset: int,
    place: SourceLocation,
    places: Mapping[str, SourceLocation] = {},
    header: onnx.ModelProto | None = None,
) -> Graph:
    """A checked Graph at this opset. Raises InputError.

    `header` has the functions that the graph calls, and the opsets of other domains, which are else 1.
    """
    header = header or onnx.ModelProto()
    nodes = [node for owner in (graph, *header.functions) for node in all_nodes(owner)]
    imported = Graph(header).opsets
    others = {domain: imported.get(domain, 1) for domain in sorted({node.domain for node in nodes} - {""})}
    model = model_of(graph, {"": opset, **others})
    written = None
    if header.functions:
        _add_functions(model, header)
        written = structure_of(model)
        Mistakes(
            place.error(f"{breach}. Use one opset.") for breach in _expand_functions(model, place)
        ).check()
    draft = Graph(model, written, places=places)
    mistakes = Mistakes()
    for proto in all_nodes(graph):
        for message in _mistakes_beyond_the_checker(Node(proto, draft.opsets)):
            mistakes.add(draft.mistake(proto, place, message))
    _name_nodes(draft.model.graph)
    with mistakes:
        _check(draft, place)
    mistakes.check()
    return draft


def _add_functions(model: onnx.ModelProto, header: onnx.ModelProto) -> None:
    """Gives the model the header's functions. One at the header's opset goes along when a case sweeps it."""
    model.ir_version = max(model.ir_version, _IR_WITH_FUNCTIONS)
    model.functions.extend(header.functions)
    in_header = Graph(header).opsets
    for function in model.functions:
        stated = {item.domain: item.version for item in function.opset_import}
        apart = {domain: version for domain, version in stated.items() if version != in_header.get(domain)}
        del function.opset_import[:]
        for domain, version in Graph(model).opsets.items():
            function.opset_import.add(domain=domain, version=apart.get(domain, version))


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


class UncheckedModel(NamedTuple):
    model: onnx.ModelProto
    folder: Folder | None = None  # of the large weights, if they are not in the model
    path: Path | None = None  # as `Graph` has it


def read_model(path: Path, place: SourceLocation, *, mapped: bool) -> UncheckedModel:
    """The model in a file. If `mapped`, its large weights are in the folder that comes with it."""
    file_label = "it" if place.file == str(path) else str(path)
    input_files.record(path)
    model = parse_file(path, place, file_label)
    external = external_tensors(model)
    input_files.record(*external_files(external, path.parent))
    files = DataFiles(path)
    try:
        located = locate(external, files)
        large = large_weights(model) if mapped else []
        folder, to_read = left_in_files(located, large)
        _check_size(path, external, [tensor for tensor, _ in to_read], place, file_label, mapped)
        for tensor, its_folder in to_read:
            read_into(tensor, its_folder)
    except (OSError, ValueError) as error:
        raise place.error(f"cannot read the external data of {path.name}: {one_line(error)}") from error
    if folder is None:
        model, folder = _with_weights_moved(model, large, place)
    # A provider may read external data wrongly, which only the user's own file shows.
    loads_by_path = mapped and bool(folder or external) and not files.linked
    return UncheckedModel(model, folder, path.absolute() if loads_by_path else None)


def _check_size(
    path: Path,
    external: Sequence[onnx.TensorProto],
    to_read: Sequence[onnx.TensorProto],
    place: SourceLocation,
    file_label: str,
    mapped: bool,
) -> None:
    """Raises InputError if the model is too large, with all its external tensors or with those to be read."""
    size = path.stat().st_size
    over = f"with its external data, {file_label} is over the limit of"
    if mapped and size + sum(map(stored_bytes, external)) > limits.MODEL_BYTES:
        raise place.error(f"{over} {limits.MODEL_BYTES // 2**30} GiB. Check it in parts.")
    if size + sum(map(stored_bytes, to_read)) > limits.MODEL_FILE_BYTES:
        fix = "Move the large tensors to the main graph's initializers" if mapped else "Use 'ovcheck model'"
        raise place.error(f"{over} 2 GiB. {fix}.")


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
    model, folder, by_path = read_model(path, place, mapped=mapped)
    return as_graph(model, place, folder, by_path)


def read_proto(given: onnx.ModelProto, place: SourceLocation) -> UncheckedModel:
    """Like `read_model`, for a model in memory. It returns a copy, and leaves `given` as it is."""
    if not given.graph.output:
        raise place.error("the model has no outputs. Add one.")
    if external := external_tensors(given):
        raise place.error(
            f"the tensor '{external[0].name}' is in an external file, and a ModelProto has no folder. "
            "Pass the model's path, or load the model with its external data."
        )
    model = copy.deepcopy(given)
    return UncheckedModel(*_with_weights_moved(model, large_weights(model), place))


def load_proto(given: onnx.ModelProto, place: SourceLocation) -> Graph:
    """Like `load_model`, for a model in memory, which it leaves as it is."""
    model, folder, _ = read_proto(given, place)
    return as_graph(model, place, folder)


def as_graph(
    model: onnx.ModelProto, place: SourceLocation, folder: Folder | None = None, path: Path | None = None
) -> Graph:
    """A checked Graph of a model as a file holds it. It changes `model`. Raises InputError.

    It takes what ONNX Runtime loads, and notes in the graph where that breaks the spec.
    """
    written = structure_of(model)
    breaches = list(repair_imports(model))
    if model.functions:
        breaches += _expand_functions(model, place)
    model.graph.name = model.graph.name or "graph"
    try:
        breaches += repair_graph(model, Graph(model).opset)
    except ValueError as error:
        raise _damaged_tensor_error(place, error) from error
    _name_nodes(model.graph)
    graph = Graph(model, written, must_load=True, folder=folder, path=path, breaches=tuple(breaches))
    _check(graph, place)
    return graph


def _expand_functions(model: onnx.ModelProto, place: SourceLocation) -> list[str]:
    """Expands the model's functions in place, and returns a sentence on each breach. Raises InputError."""
    from ovcheck.ir.functions import expand_functions

    try:
        return expand_functions(model)
    except Exception as error:
        raise place.error(f"cannot expand the model's functions: {one_line(error)}") from error


def _unknown_nodes(graph: Graph) -> list[onnx.NodeProto]:
    """The nodes of the default domain that onnx has no schema in force for.

    ONNX Runtime defines some operators in that domain, a few under names that later opsets made standard.
    It also runs a withdrawn operator that has a function body.
    """

    def is_unknown(op: str) -> bool:
        schema = schemas.schema_at(op, graph.opset) if graph.must_load else None
        if schema and schema.deprecated:
            return bool(schema.has_context_dependent_function)  # type: ignore[attr-defined]
        early = graph.must_load and op in (*onnxruntime_schemas.EARLY, *onnxruntime_schemas.FORERUNNERS)
        return not (onnx.defs.has(op, graph.opset) if early else onnx.defs.has(op))

    nodes = [node for node in all_nodes(graph.model.graph) if not node.domain]
    unknown = set(filter(is_unknown, {node.op_type for node in nodes}))
    return [node for node in nodes if node.op_type in unknown]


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
    untyped = list(filter(lacks_type, model.graph.output)) if graph.must_load else []
    unknown = _unknown_nodes(graph)
    locations = [tensor.external_data[0] for tensor in model.graph.initializer if is_external(tensor)]
    stated_version = model.ir_version

    # The checker demands types and shapes on the ports.
    for tensor_type in shapeless:
        tensor_type.shape.SetInParent()
    for port in untyped:
        port.type.CopyFrom(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, []))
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
        for port in untyped:
            port.ClearField("type")
        del model.opset_import[-1]
        for node in unknown:
            node.domain = ""
        for location in locations:
            location.value = location.value.removeprefix("#")
        model.ir_version = stated_version


def _lacks_shape(port: onnx.ValueInfoProto) -> bool:
    return port.type.HasField("tensor_type") and not port.type.tensor_type.HasField("shape")
