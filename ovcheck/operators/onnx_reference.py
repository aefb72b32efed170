"""References borrowed from `onnx.reference`, for operators with no numerical hazard."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ovcheck.errors import last_line
from ovcheck.ir.node import Node, model_of
from ovcheck.judge.truth import LOOSE_ULPS, loosely
from ovcheck.numerics.slices import is_large
from ovcheck.operators import EXACT, Array, Budget, Call, Evaluation, Operator, Truth, dtypes, exactly
from ovcheck.operators.operator import NoReference
from ovcheck.operators.probe import ProbeSource

LOOSE = Budget(f"{LOOSE_ULPS:g} ULP of the largest output")
_BORROWED = Evaluation(borrowed=True)
_UNVERIFIED = Evaluation(borrowed=True, verified=False)


@lru_cache(maxsize=256)
def _evaluator(node: Node, inputs: tuple[str, ...]) -> Any:
    from onnx.reference import ReferenceEvaluator

    def untyped(names: Sequence[str]) -> list[onnx.ValueInfoProto]:
        return [helper.make_empty_tensor_value_info(name) for name in names if name]

    # On a bare node, the evaluator would ignore the opset.
    graph = helper.make_graph([node.proto], "reference", untyped(inputs), untyped(node.outputs))
    return ReferenceEvaluator(model_of(graph, node.opsets))


def evaluate_node(node: Node, feeds: Mapping[str, Any]) -> dict[str, Any]:
    """The node's outputs by name, as `onnx.reference` gives them. Raises NoReference."""
    try:
        results = _evaluator(node, tuple(feeds)).run(None, dict(feeds))
    except Exception as error:
        cause = last_line(error.__cause__ or error)
        raise NoReference(f"onnx.reference fails on {node.op}: {cause}") from error
    return dict(zip(filter(None, node.outputs), results, strict=True))


def onnx_reference(
    call: Call, inputs: Sequence[Array | None] | None = None, *, widen: bool = True
) -> list[Array]:
    """Each output in float64 if `widen`, from the call's inputs or from stand-ins for them."""
    node = call.node
    repeats_an_input = len(set(filter(None, node.inputs))) < len(call.given)
    if repeats_an_input:
        node = _with_distinct_inputs(node)
    feeds = {
        name: tensor.astype(np.float64) if widen and dtypes.is_float(tensor.dtype) else tensor
        for name, tensor in zip(node.inputs, call.inputs if inputs is None else inputs, strict=True)
        if tensor is not None
    }
    results = evaluate_node(node, feeds)
    return [np.asarray(results.get(name, ())) for name in node.outputs]


def _with_distinct_inputs(node: Node) -> Node:
    proto = copy.copy(node.proto)
    proto.input[:] = [f"{name}#{position}" if name else "" for position, name in enumerate(node.inputs)]
    return Node(proto, node.opsets)


def borrowed_exactly(call: Call) -> list[Truth]:
    return [exactly(*pair) for pair in zip(onnx_reference(call), call.output_dtypes, strict=True)]


def unspecified(call: Call, why: str) -> list[Truth]:
    """Wholly undefined truths, for a call of which even the outputs' shapes are open."""
    return [Truth(np.zeros(()), dtypes.FLOAT64).undefined_where(True, why) for _ in call.node.outputs]


def _moved_unwidened(call: Call) -> list[Truth]:
    """Like `borrowed_exactly`, but a large tensor is not widened: that copy would be most of the cost."""
    truths = []
    for value, dtype in zip(onnx_reference(call, widen=False), call.output_dtypes, strict=True):
        stays = value.dtype == dtype and is_large(value.size)
        truths.append(Truth(value, value.dtype) if stays else exactly(value, dtype))
    return truths


def data_movement(
    name: str, probes: ProbeSource | None, undefined: Callable[[Call], str] | None = None, **groups: Any
) -> Operator:
    """An operator that only moves values. `undefined` says why a call has no result, or returns ""."""

    def reference(call: Call) -> list[Truth]:
        if undefined and (why := undefined(call)):
            return unspecified(call, why)
        if any(is_large(item.size) and item.dtype == dtypes.FLOAT32 for item in call.given):
            return _moved_unwidened(call)
        return borrowed_exactly(call)

    return Operator(name, reference, EXACT, probes, evaluation=_BORROWED, **groups)


def unverified(name: str, **groups: Any) -> Operator:
    """The record of an operator whose reference nobody has checked against the spec."""

    def reference(call: Call) -> list[Truth]:
        return [loosely(truth) for truth in borrowed_exactly(call)]

    return Operator(name, reference, LOOSE, evaluation=_UNVERIFIED, **groups)
