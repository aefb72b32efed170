"""Says why a point has no defined result."""

import contextlib
import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ovcheck.ir.graph import Graph, Subject
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import schema_history
from ovcheck.judge.truth import Truth, undefined_reasons
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.stacks import Stacks
from ovcheck.operators.operator import NoReference
from ovcheck.operators.registry import operator
from ovcheck.reference.interpreter import Interpreter
from ovcheck.reference.node import NotBatchable, node_truths

_SHOWN_ELEMENTS = 8  # an input with no more fits into a sentence
_RANDOM = "the result is random, and only 'ovcheck model' judges the nodes that read such a result"


class ShownInput(NamedTuple):
    """An input's values where the result is undefined."""

    name: str
    values: str
    whole: bool  # `values` is the whole input, and not just one element


class UndefinedCall(NamedTuple):
    """The first node of a point whose result the spec leaves open."""

    op: str
    opset: int
    reasons: tuple[str, ...]
    settled_in: int  # the first later opset that defines this call, or 0
    inputs: tuple[ShownInput, ...] = ()


class _Witness(Interpreter):
    """Notes the inputs and truths of each node with an undefined result."""

    def __init__(self) -> None:
        super().__init__()
        self.undefined: dict[Node, tuple[Stacks, list[Truth]]] = {}

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        truths = super().truths(node, tensors)
        handed_on = [truth.undefined_where(truth.is_random, _RANDOM) for truth in truths.values()]
        if undefined_reasons(handed_on):
            self.undefined.setdefault(node, (tensors, handed_on))
        return truths


def why_undefined(subject: Subject, stacks: Stacks) -> UndefinedCall | None:
    """Describes the first undefined node. None if there is none, as when only rounding opens a result."""
    witness = _Witness()
    with contextlib.suppress(NoReference, NotBatchable):
        if isinstance(subject, Graph):
            witness.outputs(subject, stacks)
        else:
            witness.truths(subject, stacks)
    if not witness.undefined:
        return None
    first, (inputs, truths) = next(iter(witness.undefined.items()))
    opsets = [_settled_in(node, tensors) for node, (tensors, _) in witness.undefined.items()]
    settled_in = max(opsets) if all(opsets) else 0
    undefined = next(truth for truth in truths if truth.why_undefined)
    shown = tuple(_shown_inputs(first, inputs, undefined))
    return UndefinedCall(first.op, first.opset, undefined_reasons(truths), settled_in, shown)


def _shown_inputs(node: Node, stacks: Stacks, truth: Truth) -> Iterator[ShownInput]:
    """The operands of the first undefined element; else any NaN or infinity, and the small inputs."""
    mask = np.broadcast_to(truth.undefined, truth.value.shape)[0]
    for name in dict.fromkeys(filter(None, node.inputs)):
        tensor = stacks[name][0, ...]
        if operator(node.op).numerics.elementwise and mask.any():
            with contextlib.suppress(ValueError):  # before opset 7, inputs line up by an axis
                yield ShownInput(
                    name,
                    _text(np.broadcast_to(tensor, mask.shape).flat[np.argmax(mask)]),
                    whole=tensor.size == 1,
                )
        elif tensor.size <= _SHOWN_ELEMENTS:
            yield ShownInput(name, _text(tensor), whole=True)
        elif dtypes.is_float(tensor.dtype) and not (finite := np.isfinite(tensor)).all():
            yield ShownInput(name, _text(tensor.flat[np.argmin(finite)]), whole=False)


def _text(values: Array) -> str:
    if np.ndim(values):
        return f"[{', '.join(map(_text, values))}]"
    return str(values).lower().removesuffix(".0").replace("e+", "e")


def _settled_in(node: Node, tensors: Stacks) -> int:
    """The first later opset that defines the same call, or 0."""
    if operator(node.op).spec.random(node):
        return 0
    for schema in schema_history(node.op):
        if schema.since_version > node.opset:
            later = Node(copy.copy(node.proto), {**node.opsets, schema.domain: schema.since_version})
            with contextlib.suppress(NoReference, NotBatchable):
                if _same_call(node, later) and not undefined_reasons(node_truths(later, tensors).values()):
                    return int(schema.since_version)
    return 0


def _same_call(node: Node, later: Node) -> bool:
    """Whether the later opset takes the node as written, with the same inputs and no other default."""
    schema = later.schema
    count = len(node.inputs)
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
