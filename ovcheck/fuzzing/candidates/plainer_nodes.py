"""Candidates with fewer settings, or plainer operators."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ovcheck.fuzzing.candidates import Candidates
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import rebuilt
from ovcheck.ir.graph import bodies, reads
from ovcheck.ir.node import Node
from ovcheck.numerics.dtypes import INT64
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import Signature

_MOST_FOR_ANY_NODE = 4  # nodes; a longer graph is a pattern, which needs its operators
_ANY_NODE = ("Neg", "Transpose")  # for a node that only has to compute something, or to move it


def _with_replaced_nodes(draft: Draft, replacements: Mapping[Node, Node]) -> Draft:
    return draft.changed([replacements.get(node, node) for node in draft.nodes])


def _with_changed_node(draft: Draft, node: Node, **changes: object) -> Draft:
    return _with_replaced_nodes(draft, {node: rebuilt(node, **changes)})


def _without_last_input(draft: Draft, node: Node) -> Draft:
    """Drops the node's last input. The two of a quantize pair lose their zero point together."""
    nodes = [node]
    if len(node.inputs) > 2:
        nodes = [other for other in draft.nodes if other.inputs[1:] == node.inputs[1:]]
    return _with_replaced_nodes(draft, {other: rebuilt(other, inputs=other.inputs[:-1]) for other in nodes})


def fewer_settings(draft: Draft) -> Candidates:
    """Yields candidates in a plainer form, with fixed dimensions, or with fewer attributes or ports."""
    for name, is_set in draft.form._asdict().items():
        if is_set:
            yield partial(replace, draft, form=draft.form._replace(**{name: False}))
    if draft.dynamic:
        yield partial(draft.changed, dynamic={})
    for node in draft.nodes:
        schema = node.schema
        assert schema is not None
        for name in node.attributes:
            if not schema.attributes[name].required:
                rest = {key: value for key, value in node.attributes.items() if key != name}
                yield partial(_with_changed_node, draft, node, attributes=rest)
        if bodies(node):  # its ports must go with those of its bodies
            continue
        if len(node.inputs) > schema.min_input:
            yield partial(_without_last_input, draft, node)
        used = {*draft.outputs, *(name for other in draft.nodes for name in reads(other))}
        if len(node.outputs) > schema.min_output and node.outputs[-1] not in used:
            yield partial(_with_changed_node, draft, node, outputs=node.outputs[:-1])


def _as_relative(draft: Draft, nodes: list[Node], op: str) -> Draft:
    """The draft with the related operator `op` in place of the nodes' operator.

    From opset 13 to 17, ReduceSum has its axes as an input, and its relatives as an attribute.
    """
    changes = {}
    tensors = {}
    for node in nodes:
        inputs = list(node.inputs)
        attributes = dict(node.attributes)
        if "axes" in attributes and "axes" not in Signature(op, draft.opset).attribute_types:
            inputs.append(f"{node.outputs[0]}_axes")
            tensors[inputs[-1]] = np.array(attributes.pop("axes"), INT64)
        changes[node] = rebuilt(node, op=op, inputs=inputs, attributes=attributes)
    return draft.changed(
        [changes.get(node, node) for node in draft.nodes], tensors, {*draft.constants, *tensors}
    )


def _as_unary(draft: Draft, nodes: list[Node], op: str) -> Draft:
    """The draft with `op`, on the first input alone, in place of each of the nodes."""
    return _with_replaced_nodes(
        draft, {node: rebuilt(node, op=op, inputs=node.inputs[:1], attributes={}) for node in nodes}
    )


def plainer_operators(named: Collection[str], excluded: Collection[str], draft: Draft) -> Candidates:
    """Yields candidates with a plainer operator in place of an operator that the user has not named.

    All the nodes of an operator change together, because a rewrite may need them alike. No candidate
    brings in an excluded operator.
    """
    for old in dict.fromkeys(node.op for node in draft.nodes if node.op not in named):
        nodes = [node for node in draft.nodes if node.op == old]
        if 1 < len(draft.nodes) <= _MOST_FOR_ANY_NODE:
            for op in _ANY_NODE:
                if op == old:
                    break
                if op not in excluded:
                    yield partial(_as_unary, draft, nodes, op)
        for op in operator(old).fuzzing.plainer:
            if op not in excluded:
                yield partial(_as_relative, draft, nodes, op)
