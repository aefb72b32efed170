"""References for sequences, which are lists, and optionals, which are tuples of one item or none."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ovcheck.ir.node import Node
from ovcheck.numerics import Array
from ovcheck.operators.constraints.check import Violation
from ovcheck.operators.onnx_reference import evaluate_node
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import Invalid


def container_results(node: Node, feeds: Mapping[str, Any]) -> dict[str, Any]:
    """The results of a node that makes or reads a sequence or an optional.

    These only hold tensors, so `onnx.reference` serves, but for the operators that it gets wrong.
    """
    given = [feeds[name] for name in node.inputs if name]
    if node.op == "Identity":
        return {node.outputs[0]: given[0]}
    if node.op.startswith("Optional"):
        return {node.outputs[0]: _optional(node.op, given)}
    if node.op == "SequenceInsert":
        sequence, tensor = given[:2]
        at = _position(node, given[2:], len(sequence), last=len(sequence))
        return {node.outputs[0]: [*sequence[:at], tensor, *sequence[at:]]}
    if node.op in ("SequenceAt", "SequenceErase"):
        sequence = given[0]
        at = _position(node, given[1:], len(sequence), last=len(sequence) - 1)
        rest = [*sequence[:at], *sequence[at + 1 :]]
        return {node.outputs[0]: sequence[at] if node.op == "SequenceAt" else rest}
    results = evaluate_node(node, feeds)
    if node.op == "SplitToSequence":  # the parts of a vector may be numpy's scalars, which are no arrays
        return {name: list(map(np.asarray, parts)) for name, parts in results.items()}
    return results


def _optional(op: str, given: list[Any]) -> Any:
    """The result of Optional, OptionalHasElement or OptionalGetElement."""
    if op == "Optional":
        return tuple(given)
    # Since opset 18, a tensor or a sequence stands for an optional that holds it.
    held = given[0] if given and isinstance(given[0], tuple) else given
    if op == "OptionalHasElement":
        return np.array(len(held) > 0)
    if not held:
        raise NoReference("the optional is empty")
    return held[0]


def _position(node: Node, given: list[Array], length: int, last: int) -> int:
    """The position in the node's last input, counted from the front, or else `last`. Raises Invalid."""
    if last < 0:
        raise Invalid(node, [Violation(0, f"{node.op}'s sequence is empty.")])
    if not given:
        return last
    (position,) = given
    if position.size != 1 or not -length <= position.item() <= last:
        message = f"{node.op}'s position must be one number from {-length} to {last}."
        key = len(node.inputs) - 1
        raise Invalid(node, [Violation(key, message)], read=[key])
    at: int = position.item()
    return at + length if at < 0 else at
