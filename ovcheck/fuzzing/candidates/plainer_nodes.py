"""With fewer settings, or plainer operators."""

from collections.abc import Collection
from functools import partial
from itertools import takewhile

import numpy as np

from ovcheck.fuzzing.candidates import Candidates
from ovcheck.fuzzing.draft import Draft, rebuilt
from ovcheck.ir.node import Node
from ovcheck.numerics.dtypes import INT64
from ovcheck.operators.signature import Signature

# Where a fault does not care which of a family it has, the first that keeps it stands for them all.
_FAMILIES = (
    ("Add", "Mul", "Max", "Sub", "Div", "Min", "Sum", "Mean", "Pow", "Mod", "PRelu"),
    (
        *("ReduceSum", "ReduceMax", "ReduceL1", "ReduceMin", "ReduceMean", "ReduceProd", "ReduceL2"),
        *("ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"),
    ),
    ("MatMul", "Gemm"),
    ("Less", "Equal", "And", "Greater", "LessOrEqual", "GreaterOrEqual", "Or", "Xor"),
    ("ArgMax", "ArgMin"),
    ("Softmax", "LogSoftmax", "Hardmax"),
)
_MOST_FOR_ANY_NODE = 4  # a longer graph is a pattern, which needs its operators
_STAND_INS = 3  # of each family
_ANY_NODE = ("Neg", "Transpose")  # for a node that only has to compute something, or to move it


def _replacing(draft: Draft, nodes: Collection[Node], **changes: object) -> Draft:
    return draft.changed([rebuilt(node, **changes) if node in nodes else node for node in draft.nodes])


def _without_last_input(draft: Draft, node: Node) -> Draft:
    """The two of a quantize pair lose their zero point together."""
    alike = [other for other in draft.nodes if len(node.inputs) > 2 and other.inputs[1:] == node.inputs[1:]]
    changes = {other: rebuilt(other, inputs=other.inputs[:-1]) for other in (node, *alike)}
    return draft.changed([changes.get(other, other) for other in draft.nodes])


def fewer_settings(draft: Draft) -> Candidates:
    if draft.dynamic:
        yield partial(draft.changed, dynamic={})
    for node in draft.nodes:
        schema = node.schema
        assert schema is not None
        for name in node.attributes:
            if not schema.attributes[name].required:
                rest = {key: value for key, value in node.attributes.items() if key != name}
                yield partial(_replacing, draft, [node], attributes=rest)
        if len(node.inputs) > schema.min_input:
            yield partial(_without_last_input, draft, node)
        used = {*draft.outputs, *(name for other in draft.nodes for name in other.inputs)}
        if len(node.outputs) > schema.min_output and node.outputs[-1] not in used:
            yield partial(_replacing, draft, [node], outputs=node.outputs[:-1])


def _as_relative(draft: Draft, nodes: list[Node], op: str) -> Draft:
    """From opset 13 to 17, ReduceSum has its axes as an input, and its relatives as an attribute."""
    changes, tensors = {}, {}
    for node in nodes:
        inputs, attributes = list(node.inputs), dict(node.attributes)
        if "axes" in attributes and "axes" not in Signature(op, draft.opset).attribute_types:
            inputs.append(f"{node.outputs[0]}_axes")
            tensors[inputs[-1]] = np.array(attributes.pop("axes"), INT64)
        changes[node] = rebuilt(node, op=op, inputs=inputs, attributes=attributes)
    return draft.changed(
        [changes.get(node, node) for node in draft.nodes], tensors, {*draft.constants, *tensors}
    )


def plainer_operators(named: Collection[str], draft: Draft) -> Candidates:
    """All the nodes of an operator change together, as a rewrite may need them alike."""

    def plain(nodes: list[Node], op: str) -> Draft:
        changes = {node: rebuilt(node, op=op, inputs=node.inputs[:1], attributes={}) for node in nodes}
        return draft.changed([changes.get(node, node) for node in draft.nodes])

    for old in dict.fromkeys(op for op in draft.ops if op not in named):
        nodes = [node for node in draft.nodes if node.op == old]
        for op in takewhile(old.__ne__, _ANY_NODE) if 1 < len(draft.nodes) <= _MOST_FOR_ANY_NODE else ():
            yield partial(plain, nodes, op)
        family = next((family for family in _FAMILIES if old in family), (old,))
        for op in family[: min(family.index(old), _STAND_INS)]:
            yield partial(_as_relative, draft, nodes, op)
