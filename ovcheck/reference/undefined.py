"""Says why a point has no defined result."""

import contextlib
import copy
from typing import NamedTuple

import numpy as np

from ovcheck.ir.graph import Graph, Subject
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import schema_history
from ovcheck.judge.truth import Truth
from ovcheck.numerics.stacks import Stacks
from ovcheck.operators.operator import NoReference
from ovcheck.operators.registry import operator
from ovcheck.reference.interpreter import Interpreter
from ovcheck.reference.node import NotBatchable, node_truths


class Undefined(NamedTuple):
    op: str
    opset: int
    where: str
    settled_in: int  # the first later opset that defines this call, or 0


class _Witness(Interpreter):
    first: tuple[Node, Stacks] | None = None

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        truths = super().truths(node, tensors)
        if self.first is None and _any_undefined(truths):
            self.first = node, tensors
        return truths


def _any_undefined(truths: dict[str, Truth]) -> bool:
    return any(np.any(truth.undefined) for truth in truths.values())


def why_undefined(subject: Subject, stacks: Stacks) -> Undefined | None:
    """None where no node is undefined, and it is rounding that leaves a graph's result open."""
    witness = _Witness()
    with contextlib.suppress(NoReference, NotBatchable):
        if isinstance(subject, Graph):
            witness.outputs(subject, stacks)
        else:
            witness.truths(subject, stacks)
    if witness.first is None:
        return None
    node, tensors = witness.first
    return Undefined(node.op, node.opset, operator(node.op).undefined, _settled_in(node, tensors))


def _settled_in(node: Node, tensors: Stacks) -> int:
    for schema in schema_history(node.op):
        same_call = (
            node.attributes.keys() <= schema.attributes.keys() and len(node.inputs) >= schema.min_input
        )
        if schema.since_version > node.opset and same_call:
            later = Node(copy.copy(node.proto), {**node.opsets, schema.domain: schema.since_version})
            with contextlib.suppress(NoReference, NotBatchable):
                if not _any_undefined(node_truths(later, tensors)):
                    return int(schema.since_version)
    return 0
