"""Other readings of the spec, where it is silent, contradicts itself, or changed with no new opset."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx.helper import make_tensor_value_info

from ovcheck.ir.build import INVALID_MODEL, build_model, infer_shapes
from ovcheck.ir.graph import Graph, Subject
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth, anywhere, stack_truths
from ovcheck.numerics import Array
from ovcheck.numerics.stacks import Stacks
from ovcheck.operators.operator import Convention, NoReference
from ovcheck.operators.registry import operator
from ovcheck.reference.interpreter import Interpreter, computing_nodes
from ovcheck.reference.node import NotBatchable, point_call

_OBJECTED_TO = re.compile(r"\(op_type:(\w+)")  # in an error of onnx's type and shape inference


class OtherReading(NamedTuple):
    """One point by another reading of the spec."""

    convention: Convention
    truths: dict[str, Truth] | None  # stacked; None forbids the call


def other_readings(subject: Subject, stacks: Stacks) -> Iterator[OtherReading]:
    """Each other reading of one point of a node, or of the nodes in a graph."""
    nodes = subject.nodes
    if len(nodes) == 1 and all(name in stacks for name in nodes[0].inputs if name):
        yield from _node_readings(nodes[0], stacks)
    elif isinstance(subject, Graph):
        for convention, truths in _graph_readings(subject, stacks):
            yield OtherReading(convention._replace(keeps_ids=True), truths)


def _node_readings(node: Node, stacks: Stacks) -> Iterator[OtherReading]:
    readings = operator(node.op).spec.readings
    if readings is None:
        return
    with np.errstate(all="ignore"):
        found = list(readings(point_call(node, stacks)))
    for convention, truths in found:
        if truths is None:
            yield OtherReading(convention, None)
        else:
            pairs = zip(node.outputs, truths, strict=False)
            yield OtherReading(convention, {name: stack_truths([truth]) for name, truth in pairs if name})


class _OtherReader(Interpreter):
    """Reads each node by one convention where it can, and keeps the readings that it meets."""

    def __init__(self, convention: Convention | None = None) -> None:
        self._convention = convention
        self.met: list[OtherReading] = []

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        usual = super().truths(node, tensors)
        readings = list(_node_readings(node, tensors))
        self.met += readings
        for convention, truths in readings:
            if truths and convention == self._convention:
                return usual | truths
        return usual


def _graph_readings(graph: Graph, stacks: Stacks) -> list[OtherReading]:
    """The graph's outputs by each convention of its nodes.

    A reading that forbids a call counts only for a lone node, as it would excuse the others' faults too.
    """
    nodes = list(computing_nodes(graph))
    found: list[OtherReading] = []
    if not any(operator(node.op).spec.readings for node in nodes):
        return found
    with contextlib.suppress(NoReference, NotBatchable), np.errstate(all="ignore"):
        usual = _OtherReader()
        usual.outputs(graph, stacks)
        if len(nodes) == 1 and set(graph.outputs) <= set(nodes[0].outputs):
            return usual.met
        for convention in dict.fromkeys(reading.convention for reading in usual.met if reading.truths):
            truths = _OtherReader(convention).outputs(graph, stacks)
            settled = {name: truth for name, truth in truths.items() if not anywhere(truth.undefined)}
            if convention.undefined_attributes:
                settled = truths
            if settled:
                found.append(OtherReading(convention, settled))
    return found


def body_model(node: Node, tensors: Mapping[str, Array]) -> onnx.ModelProto:
    """The node's call as a model of the spec's function body, or of the node itself if it has none."""
    model = build_model(node.with_attributes(**node.settings), tensors, frozenset(), static=True)
    return _with_bodies(model, [node])


def body_results(node: Node, tensors: Mapping[str, Array]) -> dict[str, Array]:
    """What the spec's function body gives in the node's own dtypes. Empty if this opset has no body."""
    from onnx.reference import ReferenceEvaluator

    # onnx can fail on any part of a body, and then that body says nothing.
    with contextlib.suppress(Exception), np.errstate(all="ignore"):
        body = body_model(node, tensors)
        if all(item.op_type != node.proto.op_type for item in body.graph.node):
            results = ReferenceEvaluator(body).run(None, dict(tensors))
            return dict(zip(filter(None, node.outputs), map(np.asarray, results), strict=True))
    return {}


def invalid_in_bodies(subject: Subject, tensors: Mapping[str, Array], functions: Sequence[Node]) -> set[str]:
    """The operators to which onnx objects in a valid call, once those nodes are their function bodies."""
    with contextlib.suppress(Exception):  # onnx cannot expand every body
        expanded = _with_bodies(build_model(subject, tensors, frozenset(), static=True), functions)
        try:
            infer_shapes(expanded)
        except INVALID_MODEL as error:
            return set(_OBJECTED_TO.findall(str(error)))
    return set()


def _with_bodies(model: onnx.ModelProto, functions: Sequence[Node]) -> onnx.ModelProto:
    """The model with the spec's function bodies in place of those nodes."""
    from onnx.inliner import inline_selected_functions

    typed = infer_shapes(model)
    for weight in typed.graph.initializer:  # the inliner does not read a weight's type from the weight
        typed.graph.value_info.append(make_tensor_value_info(weight.name, weight.data_type, weight.dims))
    names = [(node.proto.domain, node.proto.op_type) for node in functions]
    return inline_selected_functions(typed, names, inline_schema_functions=True)
