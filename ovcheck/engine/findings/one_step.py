"""Tells the quantized results that are only one step off."""

import contextlib
from collections.abc import Mapping

import numpy as np

from ovcheck import reference
from ovcheck.ir.graph import Graph, Subject, bodies
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import Wiring, outputs_of, wiring_of
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import absolute_error
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.ulp import ulp
from ovcheck.operators.operator import NoReference
from ovcheck.operators.registry import operator
from ovcheck.plan.points import Block
from ovcheck.reference.interpreter import Value
from ovcheck.reference.steps import ONE_WAY_TRIALS, StepMover, moved_by_steps

_WIDEST_QUANTIZED = 2  # bytes; a wider integer is an exact sum of products, which nothing rounds


def is_one_step_off(subject: Subject, output: str, got: Array, truth: Truth) -> Array:
    """A mask of the elements that are quantized, and no more than a step beyond what is allowed."""
    step = _step(subject, output, truth)
    return np.asarray((step > 0) & (absolute_error(got, truth) <= step + truth.allowance()))


def is_one_step_passed_on(block: Block, output: str, got: Array, truth: Truth) -> bool:
    """For one point: whether each element is within what one step at the graph's quantizing nodes gives."""
    graph = block.subject
    if not isinstance(graph, Graph) or truth.outline or dtypes.is_string(truth.dtype) or not truth.fits(got):
        return False
    if not _follows_quantizing(graph, output):
        return False
    with contextlib.suppress(NoReference), np.errstate(all="ignore"):
        moved = [_MovedByAStep(trial).outputs(graph, block.stacks)[output] for trial in range(ONE_WAY_TRIALS)]
        if not all(item.fits(got) for item in moved):
            return False
        results = np.array([item.value for item in (truth, *moved)], np.longdouble)
        values = got.astype(np.longdouble)
        beyond = np.maximum(results.min(axis=0) - values, values - results.max(axis=0))
        if not (beyond <= truth.allowance()).all():
            return False
        reach = moved_by_steps(_MovedByAStep, graph, block.stacks, output, truth) + truth.allowance()
        return bool((absolute_error(got, truth) <= reach).all())
    return False


class _MovedByAStep(StepMover):
    """Moves by a step each integer that a node quantizes to."""

    def hand_over(self, node: Node, name: str, truth: Truth, operands: Mapping[str, Value]) -> Value:
        if not (operator(node.op).numerics.quantizes and dtypes.is_integer(truth.dtype)):
            return super().hand_over(node, name, truth, operands)
        is_zero_point = name != node.outputs[0]
        unrounded = truth.value if is_zero_point else operands[node.inputs[0]].data
        moved = truth.value.astype(np.int64) + self.signs(unrounded)
        return Value(np.clip(moved, *dtypes.integer_range(truth.dtype)).astype(truth.dtype))


def _step(subject: Subject, output: str, truth: Truth) -> Array | float:
    """The distance between two values of the output, or 0 if the subject does not round it to steps."""
    if not dtypes.is_float(truth.dtype):
        return truth.step if truth.dtype.itemsize <= _WIDEST_QUANTIZED else 0.0
    if not _follows_quantizing(subject, output):
        return 0.0  # dequantizing alone rounds nothing
    if dtypes.is_float8(truth.dtype):
        return ulp(truth.value, truth.dtype)
    if np.any(truth.step) or not isinstance(subject, Graph):
        return truth.step
    return _step_upstream(subject, output)  # a runtime may fuse a Clip, and so round its bound to a step


def _follows_quantizing(subject: Subject, output: str) -> bool:
    """Whether the output comes from a node that quantizes, at once or through other nodes."""
    if not any(record.numerics.quantizes for record in reference.records(subject)):
        return False
    # A body may hold the quantizing node, or read its result.
    sources = [node for node in subject.nodes if bodies(node) or operator(node.op).numerics.quantizes]
    return output in Wiring(subject.nodes).downstream(outputs_of(sources))


def _step_upstream(graph: Graph, name: str) -> float:
    """The least scale of the dequantizing node whose values others only pass on to that tensor, or 0."""
    makers = wiring_of(graph).maker
    node = makers.get(name)
    while node and _passes_values_on(node):
        node = makers.get(node.inputs[0])
    if node and operator(node.op).numerics.dequantizes and node.inputs[1] in graph.weights:
        return float(np.abs(graph.weights[node.inputs[1]].astype(np.float64)).min(initial=np.inf))
    return 0.0


def _passes_values_on(node: Node) -> bool:
    traits = operator(node.op).in_graphs
    return traits.keeps_values or traits.picks or traits.moves == "first"
