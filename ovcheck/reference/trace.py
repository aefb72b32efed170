"""Every tensor of a model on one set of inputs, by the reference."""

import math
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import Wiring, wiring_of
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.operator import NoReference
from ovcheck.reference.interpreter import Interpreter, Value, values_of
from ovcheck.reference.randomness import may_be_random
from ovcheck.reference.tensor_store import TensorStore
from ovcheck.reference.walk import Walk

Results = dict[str, Value]
NO_VALUE = "there is no value for one of its inputs"


class StoppedAtNode(Exception):
    """The reference cannot go past a node."""

    def __init__(self, node: Node, reason: NoReference) -> None:
        self.node = node
        self.reason = reason


def results_of(interpreter: Interpreter, node: Node, operands: Mapping[str, Value]) -> Results:
    """Evaluates one node. Raises StoppedAtNode, also if its results are random."""
    try:
        with np.errstate(all="ignore"):
            results = values_of(interpreter.step(node, operands))
    except NoReference as reason:
        raise StoppedAtNode(node, reason) from reason
    if any(np.any(value.undefined) for value in results.values()) and may_be_random(node):
        raise StoppedAtNode(node, NoReference(f"{node.op} gives random results"))
    return results


@dataclass
class Trace:
    """The values of a model's tensors. It starts with the inputs and weights, and `keep` adds results."""

    graph: Graph
    inputs: Mapping[str, Array]
    values: TensorStore = field(default_factory=TensorStore)
    constants: set[str] = field(default_factory=set)  # the tensors that no input changes
    one_of_several: set[str] = field(default_factory=set)  # other values are right too, as for a random draw

    def __post_init__(self) -> None:
        self.values.refer(self.graph.weights)
        for name, tensor in self.inputs.items():
            self.values.hold(name, tensor)
        self.constants |= self.graph.weights.keys() - self.inputs.keys()

    @cached_property
    def wiring(self) -> Wiring:
        return wiring_of(self.graph)

    def keep(self, node: Node, results: Results) -> None:
        """Stores those of a node's results that are tensors, or outputs of the model."""
        for name, value in results.items():
            if value.is_tensor or name in self.graph.outputs:
                self.values.put(name, value.data[0, ...])
        if self.constants.issuperset(self.wiring.operands[node]):
            self.constants.update(node.outputs)

    def can_feed(self, name: str) -> bool:
        """Whether the tensor has a value, of a type that a runner can be given."""
        return name in self.values and dtypes.is_supported(self.values.layouts[name][0])

    def is_float(self, name: str) -> bool:
        return name in self.values and dtypes.is_float(self.values.layouts[name][0])

    def is_numeric(self, name: str) -> bool:
        return name in self.values and self.values.layouts[name][0] in dtypes.TYPES

    def is_container(self, name: str) -> bool:
        return name in self.values and self.values.layouts[name][0] == dtypes.CONTAINER

    def elements(self, names: Iterable[str]) -> int:
        """How many elements those tensors have together."""
        return sum(math.prod(self.values.layouts[name][1]) for name in names)

    def with_makers(self, nodes: Iterable[Node]) -> list[Node]:
        """The nodes in order, with those that make what cannot be fed to them, such as an inner sequence."""
        members = set(nodes)
        waiting = list(members)
        while waiting:
            for name in self.wiring.operands[waiting.pop()]:
                maker = self.wiring.maker.get(name)
                can_be_stored = name in self.constants and name in self.values
                if maker and maker not in members and not (self.can_feed(name) or can_be_stored):
                    members.add(maker)
                    waiting.append(maker)
        return self.wiring.in_order(members)

    def walk(self, nodes: Collection[Node] | None = None, given: Mapping[str, Array] = {}) -> Walk[Value]:
        """A walk over some nodes, or all. What they neither make nor are given comes from this trace."""
        wiring = self.wiring if nodes is None else Wiring(nodes)
        return Walk(wiring, self._fetch, {name: Value(tensor[None]) for name, tensor in given.items()})

    def _fetch(self, name: str) -> Value | None:
        return Value(self.values[name][None]) if name in self.values else None

    def evaluate(
        self, interpreter: Interpreter, nodes: Collection[Node] | None = None, given: Mapping[str, Array] = {}
    ) -> Iterator[tuple[Node, Results]]:
        """Yields the results of each node of a `walk`, and stores none. Raises StoppedAtNode."""
        walk = self.walk(nodes, given)
        for node, operands in walk:
            if walk.missing(node, operands):
                raise StoppedAtNode(node, NoReference(NO_VALUE))
            results = results_of(interpreter, node, operands)
            yield node, results
            walk.hand_on(results)

    def results_after(
        self, interpreter: Interpreter, changed: Mapping[str, Array], within: Container[Node] | None = None
    ) -> Iterator[tuple[Node, Results]]:
        """Evaluates the nodes that some changed tensors reach, and yields their results.

        With `within`, the change passes only through those nodes. Raises StoppedAtNode.
        """
        reached = self.wiring.downstream(changed, within) - changed.keys()
        later = {self.wiring.maker[name] for name in reached}
        # An inner sequence is not stored, so its makers run again.
        nodes = [node for node in self.with_makers(later) if changed.keys().isdisjoint(node.outputs)]
        return self.evaluate(interpreter, nodes, changed)
