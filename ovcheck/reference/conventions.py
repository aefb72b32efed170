"""Other readings of the spec, where it is silent, contradicts itself, or changed with no new opset."""

import contextlib
from collections.abc import Iterator, Mapping

import numpy as np

from ovcheck.ir.build import build_model, infer_shapes
from ovcheck.ir.graph import Subject
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth, stack_truths
from ovcheck.numerics import Array
from ovcheck.numerics.stacks import Stacks
from ovcheck.operators.operator import Convention
from ovcheck.operators.registry import operator
from ovcheck.reference.node import point_call


def other_readings(subject: Subject, stacks: Stacks) -> Iterator[tuple[Convention, dict[str, Truth] | None]]:
    """Each other reading of one point of a lone node, with its stacked truths. None forbids the call."""
    if len(subject.nodes) != 1:
        return
    (node,) = subject.nodes
    readings = operator(node.op).spec.readings
    if readings is None or any(name not in stacks for name in node.inputs if name):
        return
    with np.errstate(all="ignore"):
        found = list(readings(point_call(node, stacks)))
    for convention, truths in found:
        if truths is None:
            yield convention, None
        else:
            pairs = zip(node.outputs, truths, strict=False)
            yield convention, {name: stack_truths([truth]) for name, truth in pairs}


def body_results(node: Node, tensors: Mapping[str, Array]) -> dict[str, Array]:
    """What the spec's function body gives in the node's own dtypes. Empty if this opset has no body."""
    import onnx.inliner
    from onnx.reference import ReferenceEvaluator

    # onnx can fail on any part of a body, and then that body says nothing.
    with contextlib.suppress(Exception), np.errstate(all="ignore"):
        model = infer_shapes(
            build_model(node.with_attributes(**node.settings), tensors, frozenset(), static=True)
        )
        name = node.proto.domain, node.proto.op_type
        body = onnx.inliner.inline_selected_functions(model, [name], inline_schema_functions=True)
        if all(item.op_type != node.proto.op_type for item in body.graph.node):
            results = ReferenceEvaluator(body).run(None, dict(tensors))
            return dict(zip(filter(None, node.outputs), map(np.asarray, results), strict=True))
    return {}
