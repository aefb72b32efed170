"""A graph of nodes, and what each node reads and holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import onnx
from onnx import numpy_helper

from ovcheck.errors import SourceLocation
from ovcheck.ir.node import Node, model_of
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import Array, dtypes


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for body in subgraphs(node):
            yield from all_nodes(body)


@dataclass(frozen=True, eq=False)
class Graph:
    """A model whose nodes are in order and have unique names."""

    model: onnx.ModelProto

    op = "graph"

    @cached_property
    def opsets(self) -> Mapping[str, int]:
        imports = reversed(self.model.opset_import)
        return {"" if item.domain == "ai.onnx" else item.domain: item.version for item in imports}

    @property
    def opset(self) -> int:
        return self.opsets.get("", 0)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(Node(proto, self.opsets) for proto in self.model.graph.node)

    @cached_property
    def weights(self) -> Mapping[str, Array]:
        return {tensor.name: numpy_helper.to_array(tensor) for tensor in self.model.graph.initializer}

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """Those that need a value."""
        stored = {tensor.name for tensor in self.model.graph.initializer}
        return tuple(port.name for port in self.model.graph.input if port.name not in stored)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(port.name for port in self.model.graph.output)


Subject = Node | Graph

_BODIES: WeakKeyDictionary[Node, dict[str, Graph]] = WeakKeyDictionary()


def reads(node: Node) -> list[str]:
    """The node's inputs, and every name that its subgraphs read, their own names included."""
    inner = []
    for body in subgraphs(node.proto):
        for graph in (body, *(nested for item in all_nodes(body) for nested in subgraphs(item))):
            inner += [name for item in graph.node for name in item.input]
            inner += [port.name for port in graph.output]
    return list(dict.fromkeys(filter(None, [*node.inputs, *inner])))


def bodies(node: Node) -> dict[str, Graph]:
    """The node's subgraphs, by attribute."""
    if node not in _BODIES:
        held = (item for item in node.proto.attribute if item.HasField("g"))
        _BODIES[node] = {item.name: Graph(model_of(item.g, node.opsets)) for item in held}
    return _BODIES[node]


def graph_dtype(graph: Graph) -> str:
    """The name of the first float input's type, or failing that of the first port's."""
    ports = (*graph.model.graph.input, *graph.model.graph.output)
    types = [numpy_type(code) for port in ports if (code := port.type.tensor_type.elem_type)]
    return str(next(filter(dtypes.is_float, types), types[0] if types else dtypes.FLOAT32).name)


def declared_shape(port: onnx.ValueInfoProto) -> list[int | str] | None:
    """Open dimensions are their names, or "?"; None if even the rank is open."""
    tensor = port.type.tensor_type
    sizes = tensor.shape.dim
    known = [size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None for size in sizes]
    pairs = zip(sizes, known, strict=True)
    shape: list[int | str] = [(size.dim_param or "?") if n is None else n for size, n in pairs]
    return shape if tensor.HasField("shape") else None


def check_fit(port: onnx.ValueInfoProto, shape: tuple[int, ...], place: SourceLocation) -> None:
    declared = declared_shape(port)
    if declared is not None and (
        len(declared) != len(shape)
        or any(isinstance(n, int) and n != size for n, size in zip(declared, shape, strict=True))
    ):
        wanted = ", ".join(map(str, declared))
        raise place.error(f"'{port.name}' needs the shape [{wanted}], but this has {list(shape)}.")


def known_shape(port: onnx.ValueInfoProto, sizes: Mapping[str, int]) -> tuple[int, ...] | None:
    declared = declared_shape(port)
    bound = [size if isinstance(size, int) else sizes.get(size, -1) for size in declared or ()]
    return None if declared is None or -1 in bound else tuple(bound)
