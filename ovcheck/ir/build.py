"""Builds the ONNX model that runs a node or a graph on given tensors."""

import copy
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import onnx
from onnx import helper

from ovcheck.ir.container_types import is_container_port, port_for
from ovcheck.ir.graph import Graph, Subject, all_nodes, set_structure
from ovcheck.ir.node import DTypes, Node, model_of
from ovcheck.ir.schemas import onnx_type
from ovcheck.ir.weights import as_initializer
from ovcheck.numerics import Array, containers

INVALID_MODEL = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError)


class Padding(NamedTuple):
    """Identity nodes around the subject. Some providers decline an operator that stands alone."""

    leading: int = 0
    trailing: int = 0


NO_PADDING = Padding()
# Before this IR version, every initializer is listed as an input, and none can be fed.
_IR_WITH_FREE_INITIALIZERS = 4


def build_model(
    subject: Subject,
    tensors: Mapping[str, Array],
    constants: frozenset[str],
    padding: Padding = NO_PADDING,
    *,
    static: bool = False,
    as_written: bool = False,
) -> onnx.ModelProto:
    """A model of the subject that stores the tensors named in `constants`, and takes the others as inputs.

    Unless `static`, a graph or a dynamic node keeps its open dimensions: providers run other code for those.
    `as_written` also keeps a graph's functions, its nodes' names and order, and its inputs' default values.
    """
    model = copy.copy(subject.model) if isinstance(subject, Graph) else _one_node_model(subject, tensors)
    graph = model.graph
    declared = {port.name: copy.copy(port) for port in graph.input}
    fed = {name: port_for(name, tensor) for name, tensor in tensors.items() if name not in constants}
    # Only its declaration tells the type of an empty container.
    fed |= {name: port for name, port in declared.items() if name in fed and is_container_port(port)}
    replaced = set(tensors)  # the names of the initializers to remove
    if as_written and isinstance(subject, Graph):
        if subject.written:
            set_structure(model, subject.written)
        ports = list((declared or fed).values())
        if model.ir_version >= _IR_WITH_FREE_INITIALIZERS:
            replaced = set(constants)
            ports = [port for port in ports if port.name not in constants]
    else:
        model.ir_version = max(model.ir_version, _IR_WITH_FREE_INITIALIZERS)
        if not static:
            for name, port in declared.items():
                if name in fed and port.type.tensor_type.HasField("shape"):
                    fed[name] = port
        ports = list(fed.values())
    del graph.input[:]
    graph.input.extend(ports)
    for position in reversed(range(len(graph.initializer))):
        if graph.initializer[position].name in replaced:
            del graph.initializer[position]
    for name in sorted(constants):
        graph.initializer.append(as_initializer(tensors[name], name))
    if isinstance(subject, Node) and not static:
        _declare_ranks(model)
        if subject.dynamic:
            _open_dimensions(graph, subject.dynamic_axes)
    if padding != NO_PADDING:
        _add_padding(graph, padding)
    return model


def _open_dimensions(graph: onnx.GraphProto, axes: Mapping[str, Sequence[int]]) -> None:
    """Gives these axes of the inputs a name in place of their size."""
    for port in graph.input:
        for axis, dimension in enumerate(port.type.tensor_type.shape.dim):
            if axis in axes.get(port.name, ()):
                dimension.dim_param = f"{port.name}_{axis}"


def _one_node_model(node: Node, tensors: Mapping[str, Array]) -> onnx.ModelProto:
    """A model of the one node, with its outputs declared and no inputs yet."""
    types: DTypes = (None,) * len(node.outputs)  # `_declare_ranks` infers what follows from a container
    if not any(map(containers.is_container, tensors.values())):
        types = node.output_dtypes(tuple(tensors[name].dtype if name else None for name in node.inputs))
    outputs = [
        helper.make_empty_tensor_value_info(name)
        if dtype is None
        else helper.make_tensor_value_info(name, onnx_type(dtype), None)
        for name, dtype in zip(node.outputs, types, strict=True)
        if name
    ]
    return model_of(helper.make_graph([node.proto], node.op, [], outputs), node.opsets)


def _with_defaults(model: onnx.ModelProto) -> onnx.ModelProto:
    """Writes out the default attributes that onnx forgets when it infers through a function body."""
    opsets = Graph(model).opsets
    for node in all_nodes(model.graph):
        schema = Node(node, opsets).schema
        if schema and not schema.has_type_and_shape_inference_function:
            given = {item.name for item in node.attribute}
            defaults = (item.default_value for name, item in schema.attributes.items() if name not in given)
            node.attribute.extend(item for item in defaults if item.name)
    return model


def _declare_ranks(model: onnx.ModelProto) -> None:
    """Gives each output its rank. Without one, the checker refuses the model, and some providers fail."""
    inferred = onnx.shape_inference.infer_shapes(_with_defaults(copy.copy(model))).graph.output
    for port, known in zip(model.graph.output, inferred, strict=True):
        if is_container_port(known):
            port.type.CopyFrom(known.type)
        elif known.type.tensor_type.elem_type and not port.type.tensor_type.elem_type:
            port.type.tensor_type.elem_type = known.type.tensor_type.elem_type
        if known.type.tensor_type.HasField("shape"):
            port.type.tensor_type.shape.SetInParent()  # a scalar has an empty shape
        for _ in known.type.tensor_type.shape.dim:
            port.type.tensor_type.shape.dim.add()


def _add_padding(graph: onnx.GraphProto, padding: Padding) -> None:
    """Adds the Identity nodes. The graph's inputs and outputs keep their names, so the same feeds serve."""

    def identities(names: list[str]) -> list[onnx.NodeProto]:
        return [helper.make_node("Identity", [a], [b], name=f"pad:{a}") for a, b in pairwise(names)]

    before: list[onnx.NodeProto] = []
    after: list[onnx.NodeProto] = []
    inner = {}
    for port in graph.input:
        names = [port.name, *(f"{port.name}__in{step}" for step in range(padding.leading))]
        before += identities(names)
        inner[port.name] = names[-1]
    made = {name for node in graph.node for name in node.output}
    for port in graph.output:
        if port.name in made:
            names = [*(f"{port.name}__out{step}" for step in range(padding.trailing)), port.name]
            after += identities(names)
            inner[port.name] = names[0]
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in graph.node]
    for node in nodes:
        node.input[:] = [inner.get(name, name) for name in node.input]
        node.output[:] = [inner.get(name, name) for name in node.output]
    del graph.node[:]
    graph.node.extend([*before, *nodes, *after])


def packed_name(position: int, name: str) -> str:
    """What `side_by_side` makes of a name in the model at this position. An empty name stays empty."""
    return f"{position}:{name}" if name else ""


def side_by_side(models: Sequence[bytes]) -> bytes:
    """Models of the same opsets, with no subgraphs, as one. They share no name, and keep their order."""
    packed = onnx.ModelProto.FromString(models[0])
    packed.ClearField("graph")
    for position, model in enumerate(models):
        graph = onnx.ModelProto.FromString(model).graph
        for item in (*graph.input, *graph.output, *graph.initializer, *graph.node):
            item.name = packed_name(position, item.name)
        for port in graph.input:
            for dim in port.type.tensor_type.shape.dim:
                if dim.dim_param:
                    dim.dim_param = packed_name(position, dim.dim_param)
        for node in graph.node:
            node.input[:] = [packed_name(position, name) for name in node.input]
            node.output[:] = [packed_name(position, name) for name in node.output]
        packed.graph.MergeFrom(graph)
    return bytes(packed.SerializeToString())


def has_static_outputs(model: bytes) -> bool:
    """Whether the shape of every output is known without the values that are fed."""
    inferred = onnx.shape_inference.infer_shapes(_with_defaults(onnx.ModelProto.FromString(model)))
    types = [port.type.tensor_type for port in inferred.graph.output]
    return all(item.HasField("shape") and all(dim.dim_value for dim in item.shape.dim) for item in types)


def infer_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with its inferred shapes. Raises one of INVALID_MODEL if the spec refuses it."""
    graph = model.graph
    for sparse in graph.sparse_initializer:  # runtimes take it as a dense tensor, and onnx does not
        if sparse.values.name not in {port.name for port in graph.input}:
            graph.input.append(
                helper.make_tensor_value_info(sparse.values.name, sparse.values.data_type, sparse.dims)
            )
    del graph.sparse_initializer[:]
    try:
        return onnx.shape_inference.infer_shapes(_with_defaults(model), check_type=True, strict_mode=True)
    except ValueError as error:  # some operators raise this for an input whose type onnx does not know
        raise onnx.shape_inference.InferenceError(str(error)) from error
