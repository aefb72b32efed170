"""The bodies of a model's nodes at every depth, and names that mean one thing in all of them."""

import copy
from collections import Counter
from collections.abc import Iterator, Mapping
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


def has_bodies(graph: Graph) -> bool:
    return any(any(subgraphs(node)) for node in graph.model.graph.node)


def nested_nodes(graph: Graph, around: tuple[Body, ...] = ()) -> Iterator[tuple[Node, tuple[Body, ...]]]:
    """Yields the nodes at every depth, each with the bodies around it. The innermost body comes first."""
    for node in graph.nodes:
        yield node, around
        for attribute, body in bodies(node).items():
            yield from nested_nodes(body, (Body(node.proto.name, attribute), *around))


class UniqueNames(NamedTuple):
    """A model in which no two nodes, and no two tensors, share a name at any depth."""

    graph: Graph
    in_file: Mapping[str, str]  # for an inner node, the name that tells it from the others of its body


def with_unique_names(graph: Graph) -> UniqueNames:
    """The graph with new names for the inner nodes and tensors that need them. Its `written` stays."""
    model = copy.copy(graph.model)
    namer = _Namer(model.graph)
    for node in model.graph.node:
        namer.name_inside(node)
    return UniqueNames(replace(graph, model=model), namer.in_file)


def rename_tensors(graph: onnx.GraphProto, new_names: Mapping[str, str]) -> None:
    """Renames tensors in place, also in the bodies that read them."""
    sparse = (item.values for item in graph.sparse_initializer)
    for item in (*graph.input, *graph.output, *graph.value_info, *graph.initializer, *sparse):
        item.name = new_names.get(item.name, item.name)
    for node in graph.node:
        node.input[:] = [new_names.get(name, name) for name in node.input]
        node.output[:] = [new_names.get(name, name) for name in node.output]
        for body in subgraphs(node):
            shadowed = set(_defined_in(body))
            rename_tensors(body, {old: new for old, new in new_names.items() if old not in shadowed})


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
