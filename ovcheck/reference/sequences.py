"""References for sequences, which are lists, and optionals, which are tuples of one item or none."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ovcheck.ir.node import Node
from ovcheck.numerics import Array
from ovcheck.operators.onnx_reference import evaluate_node
from ovcheck.operators.operator import NoReference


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
        return {node.outputs[0]: _inserted(*given)}
    return evaluate_node(node, feeds)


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


def _inserted(sequence: list[Array], tensor: Array, position: Array | None = None) -> list[Array]:
    """The result of SequenceInsert."""
    if position is not None and (position.size != 1 or abs(position.item()) > len(sequence)):
        raise NoReference("the position is not one within the sequence")
    at = len(sequence) if position is None else position.item()
    return [*sequence[:at], tensor, *sequence[at:]]
