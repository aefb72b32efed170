"""A graph of nodes, and what each node reads and holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import onnx

from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir.node import Node, model_of
from ovcheck.ir.schemas import numpy_type
from ovcheck.ir.weights import Folder, Weights
from ovcheck.numerics import dtypes


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    """The graphs in the node's attributes, such as the branches of an If."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_nodes(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    """The nodes at every depth, each before those of its subgraphs."""
    for node in graph.node:
        yield node
        for body in subgraphs(node):
            yield from all_nodes(body)


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and its subgraphs at every depth."""
    yield graph
    for node in all_nodes(graph):
        yield from subgraphs(node)


def set_structure(model: onnx.ModelProto, source: onnx.ModelProto) -> None:
    """Takes over the source's nodes, functions and opsets, and keeps the model's own ports and weights."""
    model.ir_version = source.ir_version
    model.graph.name = source.graph.name
    pairs: list[tuple[Any, Any]] = [
        (model.opset_import, source.opset_import),
        (model.functions, source.functions),
        (model.graph.node, source.graph.node),
        (model.graph.value_info, source.graph.value_info),
    ]
    for items, replacements in pairs:
        del items[:]
        items.extend(replacements)


def structure_of(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy without the weights' values."""
    structure = onnx.ModelProto()
    set_structure(structure, model)
    structure.graph.input.extend(model.graph.input)
    structure.graph.output.extend(model.graph.output)
    structure.graph.initializer.extend(onnx.TensorProto(name=item.name) for item in model.graph.initializer)
    for sparse in model.graph.sparse_initializer:
        structure.graph.initializer.add(name=sparse.values.name)
    return structure


@dataclass(frozen=True, eq=False)
class Graph:
    """A model whose nodes are in order and have unique names, and whose functions are expanded."""

    model: onnx.ModelProto
    written: onnx.ModelProto | None = None  # its structure as the user's file has it
    must_load: bool = False  # it is a user's model or a part of one, so a missing kernel is a fault too
    # For ONNX text: the line that gives each result, and under "" the one that declares the outputs.
    places: Mapping[str, SourceLocation] = field(default_factory=dict)
    folder: Folder | None = None  # of the weights that are not in the model itself
    path: Path | None = None  # of the user's file, if a default session is to load that
    breaches: tuple[str, ...] = ()  # a sentence on each way in which the file breaks the spec, and yet loads

    op = "graph"

    def mistake(self, node: onnx.NodeProto | None, place: SourceLocation, message: str) -> InputError:
        """An error at the node's line in ONNX text, or else an error that names the node.

        A `node` of None stands for the declaration of the graph's outputs.
        """
        if node is None:
            return self.places.get("", place).error(message)
        first_result = next(filter(None, node.output), "")
        if first_result in self.places:
            return self.places[first_result].error(message)
        return place.error(f"in the node '{node.name or first_result}', {message}")

    @cached_property
    def opsets(self) -> Mapping[str, int]:
        """The version of each domain. Where a domain is imported twice, the first counts."""
        imports = reversed(self.model.opset_import)
        return {"" if item.domain == "ai.onnx" else item.domain: item.version for item in imports}

    @property
    def opset(self) -> int:
        return self.opsets.get("", 0)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(Node(proto, self.opsets) for proto in self.model.graph.node)

    @cached_property
    def given_names(self) -> frozenset[str]:
        """The names that the user's file gives to nodes. ovcheck makes up the others."""
        return frozenset(node.name for node in (self.written or self.model).graph.node)

    @cached_property
    def weights(self) -> Weights:
        return Weights(self.model.graph.initializer, self.folder, self.model.graph.sparse_initializer)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs that have no default, and so need a value."""
        stored = {tensor.name for tensor in self.model.graph.initializer}
        stored.update(sparse.values.name for sparse in self.model.graph.sparse_initializer)
        return tuple(port.name for port in self.model.graph.input if port.name not in stored)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(port.name for port in self.model.graph.output)


Subject = Node | Graph

_BODIES: WeakKeyDictionary[Node, dict[str, Graph]] = WeakKeyDictionary()


def reads(node: Node) -> list[str]:
    """The names that a node reads: its inputs, and what its subgraphs take from outside themselves."""
    names = _names_read(node.proto) if node.has_subgraphs else filter(None, node.inputs)
    return list(dict.fromkeys(names))


def _names_read(node: onnx.NodeProto) -> list[str]:
    names = [name for name in node.input if name]
    for body in subgraphs(node):
        local = {item.name for item in (*body.input, *body.initializer)}
        local.update(item.values.name for item in body.sparse_initializer)
        for inner in body.node:
            names += [name for name in _names_read(inner) if name not in local]
            local.update(inner.output)
        names += [port.name for port in body.output if port.name not in local]
    return names


def bodies(node: Node) -> dict[str, Graph]:
    """The node's subgraphs, by attribute."""
    if not node.has_subgraphs:
        return {}
    if node not in _BODIES:
        held = (item for item in node.proto.attribute if item.HasField("g"))
        _BODIES[node] = {item.name: Graph(model_of(item.g, node.opsets)) for item in held}
    return _BODIES[node]


def graph_dtype(graph: Graph) -> str:
    """The name of the first float type among the inputs and outputs, or else of their first type."""
    codes = [
        port.type.tensor_type.elem_type for port in (*graph.model.graph.input, *graph.model.graph.output)
    ]
    types = [numpy_type(code) for code in codes if code]
    preferred = [*filter(dtypes.is_float, types), *types, dtypes.FLOAT32]
    return dtypes.name_of(preferred[0])


def declared_shape(port: onnx.ValueInfoProto) -> list[int | str] | None:
    """A port's shape, with each open dimension as its name or "?". None if even the rank is open."""
    tensor = port.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [_declared_size(dimension) for dimension in tensor.shape.dim]


def _declared_size(dimension: onnx.TensorShapeProto.Dimension) -> int | str:
    if dimension.HasField("dim_value") and dimension.dim_value >= 0:
        return dimension.dim_value
    return dimension.dim_param or "?"


def has_shape(port: onnx.ValueInfoProto, shape: tuple[int, ...]) -> bool:
    """Whether a tensor of that shape fits what the port declares."""
    declared = declared_shape(port)
    if declared is None:
        return True
    if len(declared) != len(shape):
        return False
    return all(
        isinstance(wanted, str) or wanted == size for wanted, size in zip(declared, shape, strict=True)
    )


def check_fit(port: onnx.ValueInfoProto, shape: tuple[int, ...], place: SourceLocation) -> None:
    """Raises InputError unless a tensor of that shape fits the port."""
    if not has_shape(port, shape):
        wanted = ", ".join(map(str, declared_shape(port) or ()))
        raise place.error(f"'{port.name}' needs the shape [{wanted}], but this has {list(shape)}.")


def known_shape(port: onnx.ValueInfoProto, sizes: Mapping[str, int]) -> tuple[int, ...] | None:
    """A port's shape, with `sizes` for its named dimensions. None if some dimension stays open."""
    declared = declared_shape(port)
    if declared is None:
        return None
    shape = tuple(size if isinstance(size, int) else sizes.get(size, -1) for size in declared)
    return None if -1 in shape else shape
