"""Finds the nodes that break the spec, or pass the limit on a tensor's size, on given inputs."""

import contextlib
import math
from collections.abc import Mapping

import numpy as np

from ovcheck.ir.graph import Graph, reads
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth
from ovcheck.numerics import Array
from ovcheck.operators.call import Call
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import Invalid, validate
from ovcheck.reference.interpreter import Interpreter, Value, any_undefined
from ovcheck.reference.node import NotBatchable


class Validator(Interpreter):
    """For one point. `step` raises Invalid only where the node's inputs are beyond doubt."""

    def __init__(self) -> None:
        self.invalid: list[Invalid] = []
        self.valid: set[Node] = set()  # at some point
        self.read: set[str] = set()  # the tensors whose values mattered
        self.largest = 0  # the elements of the largest result

    def call(self, node: Node, tensors: Mapping[str, Array]) -> None:
        """Computes nothing. Raises Invalid."""
        check = validate(Call(node, tuple(tensors.get(name) for name in node.inputs)), types=True)
        self.read.update(node.inputs[position] for position in check.read)
        self.valid.add(node)
        self.largest = max([self.largest, *map(math.prod, check.shapes)])

    def step(self, node: Node, scope: Mapping[str, Value]) -> dict[str, tuple[Value, Truth | None]]:
        if np.any(any_undefined([scope[name] for name in reads(node) if name in scope])):
            try:
                return super().step(node, scope)
            except Invalid as invalid:  # an undefined result has a made-up shape
                raise NoReference("one of its inputs is undefined") from invalid
        operands = {name: scope[name] for name in node.inputs if name}
        if all(value.is_tensor for value in operands.values()):
            self.call(node, {name: value.data[0, ...] for name, value in operands.items()})
        return super().step(node, scope)

    def walk(self, graph: Graph, tensors: Mapping[str, Array]) -> dict[str, Array]:
        """Goes past each node that fails, and gives the outputs that are reached and defined."""
        scope = {name: Value(tensor[None]) for name, tensor in {**graph.weights, **tensors}.items()}
        last_reader = {name: node for node in graph.nodes for name in reads(node)}
        made = {name for node in graph.nodes for name in node.outputs}
        for node in graph.nodes:
            if all(name in scope for name in reads(node) if name in made):
                with contextlib.suppress(NoReference, NotBatchable), np.errstate(all="ignore"):
                    try:
                        scope |= {name: value for name, (value, _) in self.step(node, scope).items()}
                    except Invalid as invalid:
                        self.invalid.append(invalid)
            for name in reads(node):
                if last_reader[name] is node and name not in graph.outputs:
                    scope.pop(name, None)
        known = ((name, scope[name]) for name in graph.outputs if name in scope)
        return {
            name: value.data[0, ...]
            for name, value in known
            if value.is_tensor and not np.any(value.undefined)
        }
