"""What the nodes that read a model's input say about the values that it should have."""

import itertools
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from onnx import TensorProto, ValueInfoProto, numpy_helper

from ovcheck.ir.graph import Graph, bodies
from ovcheck.ir.node import Node
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import shape_inputs


def _with_bodies(graph: Graph) -> Iterator[Graph]:
    yield graph
    for node in graph.nodes:
        for body in bodies(node).values():
            yield from _with_bodies(body)


def _nodes_at_every_depth(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        for body in bodies(node).values():
            yield from _nodes_at_every_depth(body)
        yield node


class InputReaders:
    """A model's nodes at every depth. Those of a subgraph come before the node that holds it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def nodes(self) -> list[Node]:
        return list(_nodes_at_every_depth(self.graph))

    @cached_property
    def _weights(self) -> Mapping[str, TensorProto]:
        graphs = _with_bodies(self.graph)
        return {tensor.name: tensor for graph in graphs for tensor in graph.model.graph.initializer}

    @cached_property
    def names_read(self) -> set[str]:
        return {name for node in self.nodes for name in node.inputs}

    @cached_property
    def declared(self) -> dict[Node, Mapping[str, ValueInfoProto]]:
        """For each node, the types and shapes that its own graph declares."""
        declared: dict[Node, Mapping[str, ValueInfoProto]] = {}
        for graph in _with_bodies(self.graph):
            ports = {port.name: port for port in (*graph.model.graph.value_info, *graph.model.graph.output)}
            declared |= dict.fromkeys(graph.nodes, ports)
        return declared

    def sources(self, names: set[str], *, by_value: bool) -> set[str]:
        """Those tensors, and all that go into them. With `by_value`, a shape alone does not count."""
        found = set(names)
        for node in reversed(self.nodes):
            if found.isdisjoint(filter(None, node.outputs)):
                continue
            if not (by_value and operator(node.op).in_graphs.measures):
                found.update(node.inputs)
            for body in bodies(node).values():
                found.update(body.outputs)
        return found

    @cached_property
    def deciding_shapes(self) -> set[str]:
        """The tensors whose values go into a shape."""
        return self.sources({name for node in self.nodes for name in shape_inputs(node)}, by_value=True)

    @cached_property
    def deciding_branches(self) -> set[str]:
        """The tensors whose values go into the condition of an If."""
        return self.sources({node.inputs[0] for node in self.nodes if node.op == "If"}, by_value=True)

    def table_rows(self, name: str) -> int | None:
        """The rows of the smallest stored table that the input is an index into."""
        indices = {name}  # the input, and the tensors that hold its values
        rows = []
        for node in self.nodes:
            if indices.isdisjoint(node.inputs):
                continue
            in_graphs = operator(node.op).in_graphs
            if in_graphs.keeps_values and node.inputs[0] in indices:
                indices.add(node.outputs[0])
            elif in_graphs.looks_up and node.inputs[1] in indices and node.inputs[0] in self._weights:
                sizes = self._weights[node.inputs[0]].dims
                if -len(sizes) <= table_axis(node) < len(sizes):
                    rows.append(sizes[table_axis(node)])
            by_position = dict(enumerate(node.inputs))
            for ids, table in in_graphs.tables.items():
                if by_position.get(ids) in indices and by_position.get(table) in self._weights:
                    rows += self._weights[by_position[table]].dims[:1]
        return min((count for count in rows if count), default=None)

    def _up_to_a_vocabulary(self, name: str) -> Iterator[Node]:
        """The nodes that the input's values reach, up to the first with a vocabulary on each way."""
        reached = {name}
        for node in self.nodes:
            if not reached.isdisjoint(node.inputs):
                yield node
                if not operator(node.op).in_graphs.vocabulary:
                    reached.update(filter(None, node.outputs))

    def splits_text(self, name: str) -> bool:
        """Whether the input's strings are split into words."""
        return any(operator(node.op).in_graphs.splits_text for node in self._up_to_a_vocabulary(name))

    def vocabulary(self, name: str) -> list[str | int]:
        """The keys, categories and words that the input's values are looked up in, or compared with."""
        words: list[str | int] = []
        for node in self._up_to_a_vocabulary(name):
            record = operator(node.op)
            for attribute in record.in_graphs.vocabulary:
                listed = node.attributes.get(attribute, [])
                words += listed.ravel().tolist() if isinstance(listed, np.ndarray) else listed
            if record.numerics.compares:
                words += itertools.chain.from_iterable(map(self._stored_strings, node.inputs))
        return list(dict.fromkeys(words))

    def _stored_strings(self, name: str) -> list[str]:
        """The strings of a weight or a constant. Any other tensor has none."""
        if name in self._weights and self._weights[name].data_type == TensorProto.STRING:
            return list(numpy_helper.to_array(self._weights[name]).flat)
        for node in self.nodes:
            if name in node.outputs and operator(node.op).in_graphs.makes_constant:
                values = (np.asarray(value) for value in node.attributes.values())
                return [str(item) for value in values if value.dtype.kind in "OU" for item in value.flat]
        return []


def table_axis(node: Node) -> int:
    """The axis of its first input that a node which `looks_up` indexes."""
    return int(node.settings.get("axis", node.settings.get("gather_axis", 0)))
