"""Which tensor of the other model stands for which of the original's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import onnx
from onnx import TensorProto

from ovcheck.comparison.trace import Trace
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.numerics import dtypes
from ovcheck.operators.registry import operator

_CONVERTING = ("Cast", "QuantizeLinear", "DequantizeLinear")
_NARROW = (TensorProto.FLOAT16, TensorProto.BFLOAT16)


def _is_new(node: Node, original: Graph, ops: dict[str, str]) -> bool:
    """`ops` has the original's operators by their results and by their nodes' names."""
    return node.op not in (ops.get(node.outputs[0]), ops.get(f"node {node.proto.name}"))


def _operators(graph: Graph) -> dict[str, str]:
    return {key: node.op for node in graph.nodes for key in (*node.outputs, f"node {node.proto.name}")}


def without_round_trips(original: Graph, other: Graph) -> tuple[Graph, list[str]]:
    """Converters cast down and straight up again between two nodes that they keep, and runtimes drop that.

    Also gives the tensors that are thus no longer rounded. A model with no 16-bit node means its casts.
    """
    ops = _operators(original)
    casts = [node for node in other.nodes if node.op == "Cast" and _is_new(node, original, ops)]
    down = {node.outputs[0]: node.inputs[0] for node in casts if node.attributes["to"] in _NARROW}
    up = {node for node in casts if node.inputs[0] in down and node.attributes["to"] == TensorProto.FLOAT}
    stored = (tensor.name for tensor in other.model.graph.initializer if tensor.data_type in _NARROW)
    narrow = {
        *down,
        *stored,
        *(p.name for p in other.model.graph.input if p.type.tensor_type.elem_type in _NARROW),
    }
    if not up or all(node.op == "Cast" or narrow.isdisjoint(node.inputs) for node in other.nodes):
        return other, []
    model = onnx.ModelProto()
    model.CopyFrom(other.model)
    for node, proto in zip(other.nodes, model.graph.node, strict=True):
        if node in up:
            proto.input[0] = down[node.inputs[0]]
    skipped = dict.fromkeys(down[node.inputs[0]] for node in other.nodes if node in up)
    return Graph(model, other.written, folder=other.folder), list(skipped)


@dataclass
class Matching:
    """A tensor and its conversions by inserted nodes are forms of one value. The first is its root."""

    original: Trace
    other: Trace

    @cached_property
    def inserted(self) -> set[Node]:
        ops = _operators(self.original.graph)

        def converts(node: Node) -> bool:
            if operator(node.op).name not in _CONVERTING or not _is_new(node, self.original.graph, ops):
                return False
            return node.op != "Cast" or self.other.is_float(node.inputs[0]) == self.other.is_float(
                node.outputs[0]
            )

        return set(filter(converts, self.other.graph.nodes))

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
        if not (self.other.wiring.can_feed(name) and self.original.wiring.can_feed(counterpart)):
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

    def last_form(self, root: str) -> str | None:
        """The tensor that is compared: the last one with the original's kind of numbers."""
        counterpart = self.counterparts.get(root)
        alike = [name for name in self.forms.get(root, ()) if counterpart and self.is_like(name, counterpart)]
        return alike[-1] if alike else None
