"""Which tensor of the other model stands for which of the original's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ovcheck.comparison.trace import ComparedTrace
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.numerics import dtypes
from ovcheck.operators.registry import operator

_CONVERTING = ("Cast", "QuantizeLinear", "DequantizeLinear")


def new_nodes(original: Graph, other: Graph) -> list[Node]:
    """Those of the other model that the original lacks, by their names or else by their results' names."""
    shared = original.given_names & other.given_names
    by_name = {(node.op, node.proto.name) for node in original.nodes if node.proto.name in shared}
    renamed = (node for node in original.nodes if node.proto.name not in shared)
    by_result = {(node.op, name) for node in renamed for name in node.outputs}
    return [
        node
        for node in other.nodes
        if (node.op, node.proto.name) not in by_name and (node.op, node.outputs[0]) not in by_result
    ]


@dataclass
class Matching:
    """A tensor and its conversions by inserted nodes are forms of one value. The first is its root."""

    original: ComparedTrace
    other: ComparedTrace

    @cached_property
    def inserted(self) -> set[Node]:
        is_float = self.other.is_float
        return {
            node
            for node in new_nodes(self.original.graph, self.other.graph)
            if operator(node.op).name in _CONVERTING
            and (node.op != "Cast" or is_float(node.inputs[0]) == is_float(node.outputs[0]))
        }

    @cached_property
    def forms(self) -> dict[str, list[str]]:
        """By root, in the graph's order."""
        forms: dict[str, list[str]] = {}
        for name in self.other.values.layouts:
            forms.setdefault(self.root(name), []).append(name)
        return forms

    def chain(self, name: str) -> list[Node]:
        """The inserted nodes that lead to a tensor from its root."""
        nodes: list[Node] = []
        while (maker := self.other.wiring.maker.get(name)) in self.inserted:
            assert maker is not None
            nodes.insert(0, maker)
            name = maker.inputs[0]
        return nodes

    def root(self, name: str) -> str:
        return chain[0].inputs[0] if (chain := self.chain(name)) else name

    def is_like(self, name: str, counterpart: str) -> bool:
        """Whether the two can be compared number by number. Quantized integers cannot be with floats."""
        if not (self.other.can_feed(name) and self.original.can_feed(counterpart)):
            return False
        (dtype, shape), (own, own_shape) = (
            self.other.values.layouts[name],
            self.original.values.layouts[counterpart],
        )
        return (
            shape == own_shape
            and dtypes.is_float(dtype) == dtypes.is_float(own)
            and not dtypes.is_low_bit(dtype)
        )

    @cached_property
    def counterparts(self) -> dict[str, str]:
        """By root: first by any form's name, and then by its place at a node that both models have."""
        found: dict[str, str] = {}
        by_name = ((name, name) for name in self.other.values.layouts)
        for name, counterpart in (*by_name, *self._by_place()):
            if self.is_like(name, counterpart):
                found.setdefault(self.root(name), counterpart)
        return found

    def _by_place(self) -> Iterator[tuple[str, str]]:
        named = {node.proto.name: node for node in self.original.graph.nodes}
        for node in (node for node in self.other.graph.nodes if node not in self.inserted):
            forms = (form for name in node.outputs for form in self.forms.get(name, ()))
            by_result = next(filter(None, map(self.original.wiring.maker.get, forms)), None)
            twin = next(
                (item for item in (by_result, named.get(node.proto.name)) if item and item.op == node.op),
                None,
            )
            if twin is None:
                continue
            # A name such as Add_12 may be ours, and mean another node in each model.
            if by_result is None and node.proto.name in self.other.graph.given_names:
                yield from zip(node.outputs, twin.outputs, strict=False)
            if by_result is twin or node.proto.name in self.other.graph.given_names:
                pairs = zip(node.inputs, twin.inputs, strict=False)
                yield from (
                    (a, b) for a, b in pairs if a in self.other.constants and b in self.original.constants
                )

    def round_trips(self) -> list[str]:
        """The float32 results that are cast to 16 bits and straight back."""
        layouts, makers = self.other.values.layouts, self.other.wiring.maker
        chains = (self.chain(node.outputs[0]) for node in self.other.graph.nodes if node in self.inserted)
        roots = (
            chain[0].inputs[0]
            for chain in chains
            if [node.op for node in chain] == ["Cast", "Cast"]
            and [
                layouts[name][0].itemsize for name in (*chain[0].inputs, *chain[1].inputs, *chain[1].outputs)
            ]
            == [4, 2, 4]
        )
        return [self.counterparts.get(root, root) for root in dict.fromkeys(roots) if root in makers]

    def comparable(self, root: str) -> list[str]:
        """Its forms that have the original's kind of numbers."""
        counterpart = self.counterparts.get(root)
        return [name for name in self.forms.get(root, ()) if counterpart and self.is_like(name, counterpart)]
