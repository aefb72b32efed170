"""Drafts that get the same tensors from other operators, to see which operator a fault lies in."""

from functools import partial

import numpy as np

from ovcheck.fuzzing.candidates import Candidates
from ovcheck.fuzzing.candidates.fewer_nodes import without_nodes
from ovcheck.fuzzing.draft import Draft, Unfit, make_node
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import default_opset, schema_at, schema_history
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.dtypes import INT64
from ovcheck.operators.families import FAMILIES, FAMILY_OF
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import Signature
from ovcheck.roots.drafts import draft_of

# In order of preference. A fault that only needs a computed tensor gets the first that keeps it.
STAND_INS = ("Neg", "Squeeze", "Reshape", "ReduceMax")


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
    attributes = {name: value for name, value in node.attributes.items() if name in schema.attributes}
    other = make_node(op, opset, node.inputs, node.outputs, attributes)
    related = draft_of(other, draft.tensors, draft.constants)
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


def stand_ins(draft: Draft) -> Candidates:
    """Yields the draft with a plain node in place of each inner one, which gives the very same tensor."""
    for node in reversed(draft.nodes):
        if len(node.outputs) > 1 or node.outputs[0] in draft.outputs:
            continue
        is_first = not any(name in draft.truths for name in node.inputs)
        for op in STAND_INS:
            if op == node.op and is_first:
                break
            yield partial(_with_stand_in, draft, node, op)


def _with_stand_in(draft: Draft, node: Node, op: str) -> Draft:
    result = node.outputs[0]
    value = draft.values[result]
    source, setting = f"{result}_source", f"{result}_setting"
    tensors: dict[str, Array] = {}
    attributes: dict[str, object] = {}
    if op == "Neg":
        if not dtypes.is_float(value.dtype) and value.dtype.kind != "i":
            raise Unfit
        tensors[source] = np.asarray(-value)
    elif op == "Squeeze":
        tensors[source] = value[None]
        if "axes" in Signature(op, draft.opset).attribute_types:
            attributes["axes"] = [0]
        else:
            tensors[setting] = np.zeros(1, INT64)
    elif op == "Reshape":
        tensors[source] = value[None]
        tensors[setting] = np.array(value.shape, INT64)
    elif value.ndim:  # a reduction is there for the scalars that a provider takes from nothing else
        raise Unfit
    else:
        tensors[source] = value[None]
        attributes["keepdims"] = 0
    stand_in = make_node(op, draft.opset, list(tensors), [result], attributes)
    nodes = [stand_in if other is node else other for other in draft.nodes]
    dynamic = {**draft.dynamic, source: range(tensors[source].ndim)} if draft.dynamic else {}
    return draft.changed(nodes, tensors, {*draft.constants, setting}, dynamic=dynamic)
