"""Turns a finding's call, or a node's function body, into a draft that experiments can change."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ovcheck.fuzzing.candidates.fewer_nodes import without_nodes
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import REJECTIONS, Unfit, make_node, own_opset
from ovcheck.ir.graph import Graph, Subject, bodies, declared_shape
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import has_body, schema_at
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import Signature
from ovcheck.plan.points import Block, single_block
from ovcheck.reference.conventions import body_model
from ovcheck.reference.interpreter import only_holds

# Each experiment evaluates the reference again, and there are more experiments for each node.
_MOST_ELEMENTS = 2**20
_MOST_NODES = 64
_ROUNDING = 1e-5  # some ULP of float32, by which two ways to compute one result differ


def draft_of(subject: Subject, inputs: Mapping[str, Array], constants: frozenset[str]) -> Draft | None:
    """The call as a draft. None if it is large, has no reference, or holds bodies, strings or containers."""
    if len(subject.nodes) > _MOST_NODES or any(bodies(node) or only_holds(node.op) for node in subject.nodes):
        return None
    tensors = dict(inputs)
    if isinstance(subject, Graph):
        weights = {name: subject.weights[name] for name in subject.weights if name not in inputs}
        tensors |= weights
        constants = constants.union(weights)
    if any(item.size > _MOST_ELEMENTS or item.dtype not in dtypes.TYPES for item in tensors.values()):
        return None
    empty = Draft(subject.opsets.get("", 0), [], {}, frozenset(), [], {}, ordinary=False)
    try:
        outputs = list(filter(None, subject.outputs))
        draft = empty.changed(subject.nodes, tensors, constants, outputs, _open_axes(subject))
        return _with_constants_stored(draft)
    except REJECTIONS:
        return None


def _open_axes(subject: Subject) -> Mapping[str, list[int]]:
    if isinstance(subject, Node):
        return {name: list(axes) for name, axes in subject.dynamic_axes.items()}
    shapes = {port.name: declared_shape(port) or [] for port in subject.model.graph.input}
    return {
        name: [axis for axis, size in enumerate(shape) if isinstance(size, str)]
        for name, shape in shapes.items()
    }


def _with_constants_stored(draft: Draft) -> Draft:
    """The draft with an initializer in place of each Constant node that is no output."""
    makers = [node for node in draft.nodes if operator(node.op).in_graphs.makes_constant]
    inner = [node for node in makers if node.outputs[0] not in draft.outputs]
    return without_nodes(draft, inner) if inner else draft


def node_with_settings(
    op: str, opset: int, inputs: Sequence[str], outputs: Sequence[str], settings: Mapping[str, Any]
) -> tuple[Node, dict[str, Array]]:
    """A node for a graph of that opset, and the constants for those settings that are inputs there."""
    if schema_at(op, own_opset(op, opset)) is None:
        raise Unfit
    signature = Signature(op, own_opset(op, opset))
    names = list(inputs)
    attributes = {}
    constants = {}
    for name, value in settings.items():
        place = signature.locate(name, "attribute")
        if isinstance(place, str):
            attributes[place] = value
            continue
        names += [""] * (place + 1 - len(names))
        names[place] = f"{outputs[0]}_{name}"
        dtype = signature.input_dtype(place, dtypes.FLOAT32, {})
        constants[names[place]] = signature.attribute_as_input(place, np.array(value, dtype))
    return make_node(op, opset, names, outputs, attributes), constants


def is_lone(draft: Draft) -> bool:
    """Whether it is one node, and gives out just that node's results."""
    return len(draft.nodes) == 1 and list(draft.outputs) == list(filter(None, draft.nodes[0].outputs))


def block_of(draft: Draft) -> Block:
    """The draft's call. A lone node is run and judged as an operator, whose budget is tighter."""
    if is_lone(draft):
        (node,) = draft.nodes
        return single_block(node.as_dynamic(draft.dynamic), draft.tensors, draft.constants)
    return draft.block


def function_body(draft: Draft) -> Draft:
    """The spec's function body in place of a lone node. Raises Unfit if it has none that can be used."""
    (node,) = draft.nodes
    if node.schema is None or not has_body(node.schema):
        raise Unfit
    try:
        body = Graph(body_model(node, draft.tensors))
    except Exception as error:  # onnx can fail on any part of a body
        raise Unfit from error
    expanded = draft_of(body, draft.tensors, draft.constants)
    if expanded is None or node.op in expanded.ops:
        raise Unfit
    return expanded.changed(dynamic=draft.dynamic)


def same_results(one: Draft, other: Draft) -> bool:
    """Whether the reference gives both the same outputs, but for rounding."""
    if len(one.outputs) != len(other.outputs):
        return False
    pairs = zip(one.outputs, other.outputs, strict=True)
    return all(are_close(one.values[name], other.values[other_name]) for name, other_name in pairs)


def same_numbers(one: Draft, other: Draft) -> bool:
    """Whether two forms of a call in other dtypes have equal inputs and right results."""
    return all(
        are_close(tensor.astype(np.float64), other.values[name].astype(np.float64))
        for name, tensor in one.values.items()
    )


def differ_in_dtypes(one: Draft, other: Draft) -> bool:
    """Whether they have the same operators and tensors, of which some have another dtype."""
    if one.ops != other.ops or one.values.keys() != other.values.keys():
        return False
    return any(tensor.dtype != other.values[name].dtype for name, tensor in one.values.items())


def is_elementwise_part(whole: Draft, part: Draft) -> bool:
    """Whether `part` is the same elementwise node on some of the elements, so that each keeps its result."""
    if not is_lone(whole) or whole.nodes != part.nodes or not operator(whole.ops[0]).numerics.elementwise:
        return False
    # The right result counts too, as other elements may meet once an operand has another shape.
    return all(is_among(part.values[name], tensor) for name, tensor in whole.values.items())


def are_close(one: Array, other: Array) -> bool:
    """Whether two tensors have one shape and dtype, and the same values but for rounding."""
    if (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    if not dtypes.is_float(one.dtype):
        return bool(np.array_equal(one, other))
    return bool(np.allclose(dtypes.widen(one), dtypes.widen(other), _ROUNDING, 0, equal_nan=True))


def is_among(part: Array, whole: Array) -> bool:
    """Whether each value of `part` is also in `whole`, but for rounding."""
    values, known = dtypes.widen(part).reshape(-1), np.unique(dtypes.widen(whole))
    if not known.size or not dtypes.is_float(part.dtype):
        return bool(np.isin(values, known).all())
    above = np.searchsorted(known, values)
    neighbours = known[np.clip([above - 1, above], 0, known.size - 1)]
    return bool(np.isclose(values, neighbours, _ROUNDING, 0, equal_nan=True).any(axis=0).all())
