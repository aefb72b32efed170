"""Drafts that get the same tensors from other operators, to see which operator a fault lies in."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ovcheck.fuzzing.candidates import Candidates
from ovcheck.fuzzing.candidates.fewer_nodes import without_nodes
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import Unfit
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import attribute_type, default_opset, schema_at, schema_history
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.families import FAMILIES, FAMILY_OF
from ovcheck.operators.registry import operator
from ovcheck.roots.drafts import draft_of, node_with_settings

# A stand-in's input and its settings, from the tensor that it must give. It raises Unfit if it cannot.
Inverse = Callable[[Array], tuple[Array, dict[str, Any]]]


def namesake(draft: Draft) -> Candidates:
    """Yields a lone node of another domain as the standard operator of the same name, if there is one."""
    record = operator(draft.ops[0])
    if record.domain and schema_history(record.name):
        yield partial(_as_operator, draft, record.name)


def related_operators(draft: Draft) -> Candidates:
    """Yields a lone node's call of each operator that comes before it in its family.

    A runtime may serve those with the same code.
    """
    op = draft.ops[0]
    family = FAMILIES[FAMILY_OF[op]].split() if op in FAMILY_OF else [op]
    yield from namesake(draft)
    for other in family[: family.index(op)]:
        yield partial(_as_operator, draft, other)


def _as_operator(draft: Draft, op: str) -> Draft:
    """The lone node as that operator, less the attributes that the operator does not have."""
    (node,) = draft.nodes
    opset = default_opset(op) if "." in node.op and "." not in op else draft.opset
    schema = schema_at(op, default_opset(op) if "." in op else opset)
    if schema is None:
        raise Unfit
    types = {name: attribute_type(attribute) for name, attribute in schema.attributes.items()}
    inputs = {formal.name for formal in schema.inputs}
    shared = [
        item.name for item in node.proto.attribute if types.get(item.name) == item.type or item.name in inputs
    ]
    settings = {name: node.attributes[name] for name in shared}
    if any(item.required and name not in settings for name, item in schema.attributes.items()):
        raise Unfit
    other, sizes = node_with_settings(op, opset, node.inputs, node.outputs, settings)
    related = draft_of(other, {**draft.tensors, **sizes}, draft.constants.union(sizes))
    if related is None:
        raise Unfit
    return related.changed(dynamic=draft.dynamic)


def each_node_alone(draft: Draft) -> Candidates:
    """Yields each node that reads a fed or computed tensor, with the reference's values as its inputs."""
    for node in draft.nodes:
        yield partial(_alone, draft, node)


def _alone(draft: Draft, node: Node) -> Draft:
    upstream = draft.changed(outputs=list(filter(None, node.outputs)))
    alone = without_nodes(upstream, upstream.nodes[:-1])
    if not alone.fed:
        raise Unfit
    return alone


def _before_neg(value: Array) -> tuple[Array, dict[str, Any]]:
    if not dtypes.is_float(value.dtype) and value.dtype.kind != "i":
        raise Unfit
    return np.asarray(-value), {}


def _before_squeeze(value: Array) -> tuple[Array, dict[str, Any]]:
    return value[None], {"axes": [0]}


def _before_reshape(value: Array) -> tuple[Array, dict[str, Any]]:
    return value[None], {"shape": list(value.shape)}


def _before_sum(value: Array) -> tuple[Array, dict[str, Any]]:
    """The value beside zeros: on its last axis of size 1, or for a scalar on a new axis."""
    if not value.ndim:
        return np.stack([value, np.zeros_like(value)]), {"keepdims": 0}
    if 1 not in value.shape:
        raise Unfit
    axis = value.ndim - 1 - value.shape[::-1].index(1)
    return np.concatenate([value, np.zeros_like(value)], axis), {"axes": [axis]}


_STAND_INS: Mapping[str, Inverse] = {
    "Neg": _before_neg,
    "Squeeze": _before_squeeze,
    "Reshape": _before_reshape,
    "ReduceSum": _before_sum,
}


def stand_ins(draft: Draft) -> Candidates:
    """Yields the draft with a plain node in place of each inner one, which gives the very same tensor."""
    for node in reversed(draft.nodes):
        if len(node.outputs) > 1 or node.outputs[0] in draft.outputs:
            continue
        is_first = not any(name in draft.truths for name in node.inputs)
        for op in _stand_ins_for(draft, node):
            if op == node.op and is_first:
                break
            yield partial(_with_stand_in, draft, node, op)


def _stand_ins_for(draft: Draft, node: Node) -> list[str]:
    """Neg, and those that do the node's kind of work. Any other might bring a bug of its own with it."""
    in_graphs = operator(node.op).in_graphs
    if in_graphs.keeps_values or in_graphs.picks or in_graphs.moves != "none":
        return ["Neg", "Squeeze", "Reshape"]
    reads_more = bool(node.inputs) and draft.values[node.inputs[0]].size > draft.values[node.outputs[0]].size
    is_reduction = FAMILY_OF.get(node.op) == FAMILY_OF["ReduceSum"]
    return ["Neg", "ReduceSum"] if reads_more or is_reduction else ["Neg"]


def _with_stand_in(draft: Draft, node: Node, op: str) -> Draft:
    result = node.outputs[0]
    source = f"{result}_source"
    value, settings = _STAND_INS[op](draft.values[result])
    stand_in, sizes = node_with_settings(op, draft.opset, [source], [result], settings)
    nodes = [stand_in if other is node else other for other in draft.nodes]
    dynamic = {**draft.dynamic, source: range(value.ndim)} if draft.dynamic else {}
    return draft.changed(nodes, {source: value, **sizes}, {*draft.constants, *sizes}, dynamic=dynamic)
