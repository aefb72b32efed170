"""Tells the precision that a runtime drops by design in a quantized graph from a wrong result."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ovcheck.ir.graph import Graph, Subject
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth, anywhere, largest_finite
from ovcheck.judge.verdict import absolute_error
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.stacks import Stacks
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.operator import NoReference
from ovcheck.operators.registry import operator
from ovcheck.reference.interpreter import Interpreter, Value
from ovcheck.reference.steps import StepMover, moved_by_steps

_ELEMENT_FACTOR = 2  # times the most that a trial moved an element, because a few trials can miss by chance
_WEIGHT_STEPS = 127  # of int8, to which an optimizer may quantize a float weight


class _OneStepOff(StepMover):
    """Moves by a step each quantize pair's result, and each float factor of a quantized product."""

    def __init__(self, trial: int) -> None:
        super().__init__(trial)
        self._directions: dict[str, Array] = {}  # of the steps of each quantized tensor

    def _coarser(self, values: Array) -> Array:
        return _moved(values, self.signs(values) * largest_finite(values) / _WEIGHT_STEPS)

    def step(self, node: Node, scope: Mapping[str, Value]) -> dict[str, tuple[Value, Truth | None]]:
        if not operator(node.op).numerics.sums_products:
            return super().step(node, scope)
        factors = {name: scope[name] for name in node.inputs[:2]}
        if any(anywhere(value.step != 0) for value in factors.values()):
            coarse = {
                name: replace(value, data=self._coarser(value.data))
                for name, value in factors.items()
                if not anywhere(value.step != 0)
            }
            scope = {**scope, **coarse}
        return super().step(node, scope)

    def hand_over(self, node: Node, name: str, truth: Truth, operands: Mapping[str, Value]) -> Value:
        numerics = operator(node.op).numerics
        if numerics.quantizes and name == node.outputs[0]:
            self._directions[name] = self.signs(operands[node.inputs[0]].data)
        if numerics.dequantizes and node.inputs[0] in self._directions:
            return Value(_moved(truth.rounded(), self._directions[node.inputs[0]] * truth.step))
        return Value(truth.rounded())


def _moved(values: Array, by: Array) -> Array:
    return round_to(dtypes.widen(values) + by, values.dtype)


def _may_be_requantized(graph: Graph) -> bool:
    """Whether it dequantizes, and has more than a lone quantize pair for a runtime to rewrite."""
    numerics = [operator(node.op).numerics for node in graph.nodes]
    rewritable = len(numerics) > 2 or any(item.sums_products for item in numerics)
    return rewritable and any(item.dequantizes for item in numerics)


def is_requantized(subject: Subject, stacks: Stacks, output: str, got: Array) -> bool:
    """For one point: whether no element is further off than one step at each quantize pair would take it."""
    if not isinstance(subject, Graph) or not _may_be_requantized(subject):
        return False
    with contextlib.suppress(NoReference), np.errstate(all="ignore"):
        truth = Interpreter().outputs(subject, stacks)[output]
        if not (dtypes.is_float(truth.dtype) or anywhere(truth.step != 0)):
            return False
        moved = moved_by_steps(_OneStepOff, subject, stacks, output, truth)
        # Each element's reach goes by its own movement, so a sensitive element excuses no other element.
        reach = np.minimum(largest_finite(moved), _ELEMENT_FACTOR * moved) + truth.step + truth.allowance()
        return truth.fits(got) and bool((absolute_error(got, truth) <= reach).all())
    return False
