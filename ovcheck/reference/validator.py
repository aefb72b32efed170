"""Finds the nodes that break the spec, or pass the limit on a tensor's size, on given inputs."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from ovcheck.ir.graph import Graph, reads
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import wiring_of
from ovcheck.judge.truth import anywhere
from ovcheck.numerics import Array
from ovcheck.operators.call import Call
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import Invalid, validate
from ovcheck.reference.interpreter import (
    Interpreter,
    Made,
    Value,
    any_undefined,
    only_holds,
    values_of,
)
from ovcheck.reference.node import NotBatchable
from ovcheck.reference.walk import Walk


class Validator(Interpreter):
    """Validates each node on one point. `step` raises Invalid only where the inputs are beyond doubt."""

    def __init__(self, *, strict: bool = False) -> None:
        """`strict` also refuses what the spec forbids although its meaning is plain."""
        self._strict = strict
        self.invalid: list[Invalid] = []
        self.valid: set[Node] = set()  # at some point
        self.read: set[str] = set()  # the tensors whose values mattered
        self.largest = 0  # the elements of the largest result

    def call(self, node: Node, tensors: Mapping[str, Array]) -> None:
        """Validates one node on its inputs, without computing it. Raises Invalid."""
        call = Call(node, tuple(tensors.get(name) for name in node.inputs))
        check = validate(call, types=True, strict=self._strict)
        self.read.update(node.inputs[position] for position in check.read)
        self.valid.add(node)
        self.largest = max([self.largest, *map(math.prod, check.shapes)])

    def step(self, node: Node, scope: Mapping[str, Value]) -> Made:
        if anywhere(any_undefined([scope[name] for name in reads(node) if name in scope])):
            try:
                return super().step(node, scope)
            except Invalid as invalid:  # an undefined result has a made-up shape
                raise NoReference("one of its inputs is undefined") from invalid
        operands = {name: scope[name] for name in node.inputs if name}
        holds_tensors = only_holds(node.op) or node.op == "Identity"
        if not holds_tensors or all(value.is_tensor for value in operands.values()):
            self.call(node, {name: value.data[0, ...] for name, value in operands.items()})
        return super().step(node, scope)

    def walk(self, graph: Graph, tensors: Mapping[str, Array]) -> dict[str, Array]:
        """Validates each node that can be reached, and returns the outputs that are defined."""
        wiring = wiring_of(graph)
        inputs = {name: Value(tensor[None]) for name, tensor in tensors.items()}
        outputs = {name: inputs.get(name) or self.weight(graph, name) for name in graph.outputs}
        walk = Walk(wiring, partial(self.weight, graph), inputs)
        for node, operands in walk:
            follows_a_failure = any(name in wiring.maker for name in walk.missing(node, operands))
            if not follows_a_failure:
                results = self._results(node, operands)
                walk.hand_on(results)
                outputs |= {name: value for name, value in results.items() if name in outputs}
        return {
            name: value.data[0, ...]
            for name, value in outputs.items()
            if value and not np.any(value.undefined)
        }

    def _results(self, node: Node, operands: Mapping[str, Value]) -> dict[str, Value]:
        """The node's results. There are none if it is invalid, which is noted, or has no reference."""
        try:
            with np.errstate(all="ignore"):
                return values_of(self.step(node, operands))
        except Invalid as invalid:
            self.invalid.append(invalid)
        except (NoReference, NotBatchable):
            pass
        return {}
