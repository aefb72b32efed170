"""The bodies of a model's nodes at every depth, and names that mean one thing in all of them."""

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import onnx

from ovcheck.ir.graph import Graph, all_nodes, bodies, subgraphs
from ovcheck.ir.node import Node


class Body(NamedTuple):
    """A graph that a node holds, such as a branch of an If."""

    node: str
    attribute: str


def nested_nodes(graph: Graph, around: tuple[Body, ...] = ()) -> Iterator[tuple[Node, tuple[Body, ...]]]:
    """Yields the nodes at every depth, each with the bodies around it. The innermost body comes first."""
    for node in graph.nodes:
        yield node, around
        for attribute, body in bodies(node).items():
            yield from nested_nodes(body, (Body(node.proto.name, attribute), *around))


def node_count(graph: Graph) -> int:
    """The number of nodes at every depth, without the Constants."""
    return sum(node.op != "Constant" for node, _ in nested_nodes(graph))


class NamedModel:
    """A model in which no two nodes, and no two tensors, share a name at any depth."""

    def __init__(self, graph: Graph) -> None:
        """Copies the graph, with new names for the inner nodes and tensors that need them."""
        self.graph = graph
        self.in_file: Mapping[str, str] = {}  # for an inner node, its name in the file if that is of use
        self.has_bodies = any(any(subgraphs(node)) for node in graph.model.graph.node)
        if self.has_bodies:
            model = copy.copy(graph.model)
            namer = _Namer(model.graph)
            for node in model.graph.node:
                namer.name_inside(node)
            self.graph = replace(graph, model=model)
            self.in_file = namer.in_file
        self.around = {node.proto.name: around for node, around in nested_nodes(self.graph)}
        self._positions = {name: position for position, name in enumerate(self.around)}

    def position(self, name: str) -> int:
        """A node's place in the order of all nodes. One that the model lacks comes last."""
        return self._positions.get(name, len(self._positions))

    def name_in_file(self, name: str) -> str:
        """The name by which the user knows a node. Nodes of different bodies may share one."""
        return self.in_file.get(name, name)

    def names_in_file(self, nodes: Iterable[Node]) -> list[str]:
        return [self.name_in_file(node.proto.name) for node in nodes]


def rename_tensors(
    graph: onnx.GraphProto, new_names: Mapping[str, str], outer: Mapping[str, str] | None = None
) -> None:
    """Renames some of a graph's own tensors in place, also in the bodies that read them.

    `outer` has the new names of tensors from outside. An own tensor hides one only once it is made.
    """
    visible = dict(outer or {})

    def defined(name: str) -> str:
        visible.pop(name, None)
        if name in new_names:
            visible[name] = new_names[name]
        return new_names.get(name, name)

    sparse = (item.values for item in graph.sparse_initializer)
    for item in (*graph.input, *graph.initializer, *sparse):
        item.name = defined(item.name)
    for node in graph.node:
        node.input[:] = [visible.get(name, name) for name in node.input]
        for body in subgraphs(node):
            rename_tensors(body, {}, visible)
        node.output[:] = [defined(name) for name in node.output]
    for port in (*graph.output, *graph.value_info):
        port.name = visible.get(port.name, port.name)


def _defined_in(graph: onnx.GraphProto) -> list[str]:
    """The names of the graph's own tensors, each once."""
    names = [item.name for item in (*graph.input, *graph.initializer)]
    names += [item.values.name for item in graph.sparse_initializer]
    names += [name for node in graph.node for name in node.output if name]
    return list(dict.fromkeys(names))


class _Namer:
    """Renames what is inside a graph's nodes. The graph's own nodes and tensors keep their names."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        nodes = list(all_nodes(graph))
        scopes = [graph, *(body for node in nodes for body in subgraphs(node))]
        self._node_names = Counter(node.name for node in nodes)
        self._tensor_names = Counter(name for scope in scopes for name in _defined_in(scope))
        self._body_numbers = count(1)
        self.in_file: dict[str, str] = {}

    def name_inside(self, node: onnx.NodeProto) -> None:
        # Sorted, so that a converter that writes the branches in another order changes no name.
        held = sorted((item for item in node.attribute if item.HasField("g")), key=lambda item: item.name)
        for attribute in held:
            path = f"{node.name}/{attribute.name}" if len(held) > 1 else node.name
            self._name_tensors(attribute.g)
            self._name_nodes(attribute.g, path)
            for inner in attribute.g.node:
                self.name_inside(inner)

    def _name_tensors(self, body: onnx.GraphProto) -> None:
        number = next(self._body_numbers)
        shared = [name for name in _defined_in(body) if self._tensor_names[name] > 1]
        rename_tensors(body, {name: _unused(f"{name}__{number}", self._tensor_names) for name in shared})

    def _name_nodes(self, body: onnx.GraphProto, path: str) -> None:
        in_body = Counter(node.name for node in body.node)
        for position, node in enumerate(body.node):
            given = node.name
            if not given or in_body[given] > 1:
                node.name = _unused(f"{path}/{given or node.op_type}_{position}", self._node_names)
                continue
            if self._node_names[given] > 1:
                node.name = _unused(f"{path}/{given}", self._node_names)
            self.in_file[node.name] = given


def _unused(name: str, taken: Counter[str]) -> str:
    """The name, made longer until nothing has it. It is then taken."""
    while name in taken:
        name += "_"
    taken[name] = 1
    return name
