"""Says why a point has no defined result."""

import contextlib
import copy
from typing import NamedTuple

from ovcheck.ir.graph import Graph, Subject
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import schema_history
from ovcheck.judge.truth import Truth, undefined_reasons
from ovcheck.numerics.stacks import Stacks
from ovcheck.operators.operator import NoReference
from ovcheck.reference.interpreter import Interpreter
from ovcheck.reference.node import NotBatchable, node_truths


class Undefined(NamedTuple):
    op: str
    opset: int
    reasons: tuple[str, ...]
    settled_in: int  # the first later opset that defines this call, or 0


class _Witness(Interpreter):
    def __init__(self) -> None:
        super().__init__()
        self.undefined: dict[Node, tuple[Stacks, tuple[str, ...]]] = {}

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        truths = super().truths(node, tensors)
        if reasons := undefined_reasons(truths.values()):
            self.undefined.setdefault(node, (tensors, reasons))
        return truths


def why_undefined(subject: Subject, stacks: Stacks) -> Undefined | None:
    """Names the first undefined node. None if there is none, and rounding leaves a graph's result open."""
    witness = _Witness()
    with contextlib.suppress(NoReference, NotBatchable):
        if isinstance(subject, Graph):
            witness.outputs(subject, stacks)
        else:
            witness.truths(subject, stacks)
    if not witness.undefined:
        return None
    first, (_, reasons) = next(iter(witness.undefined.items()))
    opsets = [_settled_in(node, tensors) for node, (tensors, _) in witness.undefined.items()]
    return Undefined(first.op, first.opset, reasons, max(opsets) if all(opsets) else 0)


def _settled_in(node: Node, tensors: Stacks) -> int:
    for schema in schema_history(node.op):
        if schema.since_version > node.opset:
            later = Node(copy.copy(node.proto), {**node.opsets, schema.domain: schema.since_version})
            with contextlib.suppress(NoReference, NotBatchable):
                if _same_call(node, later) and not undefined_reasons(node_truths(later, tensors).values()):
                    return int(schema.since_version)
    return 0


def _same_call(node: Node, later: Node) -> bool:
    """Whether the later opset takes the node as written, with the same inputs and no other default."""
    schema, count = later.schema, len(node.inputs)
    return (
        schema is not None
        and not schema.deprecated
        and count >= schema.min_input
        and node.formal_inputs[:count] == later.formal_inputs[:count]
        and node.attributes.keys() <= schema.attributes.keys()
        and all(
            name in node.attributes or node.settings.get(name) == value
            for name, value in later.settings.items()
        )
    )
