"""Which tensor of the other model stands for which of the original's.

A converter or quantizer *inserts* nodes, so that one value has several *forms*. The first is their *root*:

    MatMul -> a -> QuantizeLinear -> a_int8 -> DequantizeLinear -> a_again -> Tanh

Here `a` is the root of all three. Its *counterpart* is the original's tensor for that value.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ovcheck.comparison.trace import ComparedTrace
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.numerics import dtypes
from ovcheck.numerics.distance import difference
from ovcheck.operators.registry import operator


def new_nodes(original: Graph, other: Graph) -> list[Node]:
    """The other model's nodes that the original lacks, by their names or else by their results' names."""
    shared_names = original.given_names & other.given_names
    by_name: set[tuple[str, str]] = set()
    by_result: set[tuple[str, str]] = set()
    for node in original.nodes:
        if node.proto.name in shared_names:
            by_name.add((node.op, node.proto.name))
        else:
            by_result.update((node.op, name) for name in node.outputs)
    return [
        node
        for node in other.nodes
        if (node.op, node.proto.name) not in by_name and (node.op, node.outputs[0]) not in by_result
    ]


@dataclass
class Matching:
    """Pairs the tensors of two filled traces. Only `inherited_errors` needs their values."""

    original: ComparedTrace
    other: ComparedTrace

    @cached_property
    def inserted(self) -> set[Node]:
        """The other model's new nodes that only give a value another form."""
        return set(filter(self._changes_form, new_nodes(self.original.graph, self.other.graph)))

    def _changes_form(self, node: Node) -> bool:
        record = operator(node.op)
        if not record.in_graphs.converts:
            return False
        if record.numerics.casts:  # between a float and an integer, it computes something
            return self.other.is_float(node.inputs[0]) == self.other.is_float(node.outputs[0])
        return True

    def chain(self, name: str) -> list[Node]:
        """The inserted nodes that lead to a tensor from its root."""
        nodes: list[Node] = []
        maker = self.other.wiring.maker.get(name)
        while maker is not None and maker in self.inserted:
            nodes.insert(0, maker)
            maker = self.other.wiring.maker.get(maker.inputs[0])
        return nodes

    def root(self, name: str) -> str:
        chain = self.chain(name)
        return chain[0].inputs[0] if chain else name

    def forms_up_to(self, name: str) -> list[str]:
        """The forms on the way from a tensor's root to the tensor, with both ends."""
        return [self.root(name), *(node.outputs[0] for node in self.chain(name))]

    @cached_property
    def forms(self) -> dict[str, list[str]]:
        """All the forms of each root, in the graph's order."""
        forms: dict[str, list[str]] = {}
        for name in self.other.values.layouts:
            forms.setdefault(self.root(name), []).append(name)
        return forms

    def is_like(self, name: str, counterpart: str) -> bool:
        """Whether the two tensors can be compared number by number. Quantized integers and floats cannot."""
        if not (self.other.is_numeric(name) and self.original.is_numeric(counterpart)):
            return False
        dtype, shape = self.other.values.layouts[name]
        original_dtype, original_shape = self.original.values.layouts[counterpart]
        return (
            shape == original_shape
            and dtypes.is_float(dtype) == dtypes.is_float(original_dtype)
            and not dtypes.is_low_bit(dtype)
        )

    def comparable(self, root: str) -> list[str]:
        """The forms of a root that are like its counterpart. Empty if it has no counterpart."""
        if root not in self.counterparts:
            return []
        return [name for name in self.forms[root] if self.is_like(name, self.counterparts[root])]

    @cached_property
    def counterparts(self) -> dict[str, str]:
        """The original's tensor for each root that has one: by any form's name, or else by its place."""
        found: dict[str, str] = {}
        by_name = [(name, name) for name in self.other.values.layouts]
        for name, counterpart in [*by_name, *self._pairs_by_place()]:
            if self.is_like(name, counterpart):
                found.setdefault(self.root(name), counterpart)
        return found

    def _pairs_by_place(self) -> Iterator[tuple[str, str]]:
        """Pairs the results and the constant inputs of each node that both models have."""
        named = {node.proto.name: node for node in self.original.graph.nodes}
        for node in self.other.graph.nodes:
            if node in self.inserted:
                continue
            by_result = self._maker_in_original(node)
            by_name = named.get(node.proto.name)
            # A name such as Add_12 may be made up by ovcheck, and mean a different node in each model.
            name_is_given = node.proto.name in self.other.graph.given_names
            if by_result and by_result.op == node.op:
                yield from self._constant_inputs(node, by_result)
            elif by_name and by_name.op == node.op and name_is_given:
                if by_result is None:
                    yield from zip(node.outputs, by_name.outputs, strict=False)
                yield from self._constant_inputs(node, by_name)

    def _maker_in_original(self, node: Node) -> Node | None:
        """The original's node whose result is named as some form of this node's."""
        for name in node.outputs:
            for form in self.forms.get(name, ()):
                if form in self.original.wiring.maker:
                    return self.original.wiring.maker[form]
        return None

    def _constant_inputs(self, node: Node, original_node: Node) -> Iterator[tuple[str, str]]:
        for name, counterpart in zip(node.inputs, original_node.inputs, strict=False):
            if name in self.other.constants and counterpart in self.original.constants:
                yield name, counterpart

    def inherited_errors(self) -> dict[str, float]:
        """The error of each matched tensor in a whole run of the other model, by the original's names."""
        errors = {}
        for root, counterpart in self.counterparts.items():
            if root not in self.other.constants:
                last_form = self.other.values[self.comparable(root)[-1]]
                errors[counterpart] = difference(self.original.values[counterpart], last_form).error
        return errors

    def round_trips(self) -> list[str]:
        """The float32 results that are cast to 16 bits and straight back, by the original's names."""
        roots = []
        for node in self.other.graph.nodes:
            if node in self.inserted and self._ends_a_round_trip(node.outputs[0]):
                roots.append(self.root(node.outputs[0]))
        results = [root for root in dict.fromkeys(roots) if root in self.other.wiring.maker]
        return [self.counterparts.get(root, root) for root in results]

    def _ends_a_round_trip(self, name: str) -> bool:
        if not all(operator(node.op).numerics.casts for node in self.chain(name)):
            return False
        bits = [8 * self.other.dtype(form).itemsize for form in self.forms_up_to(name)]
        return bits == [32, 16, 32]
