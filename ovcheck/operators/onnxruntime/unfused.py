"""Asks the standard operators' references, for an operator that stands for several of them."""

from functools import lru_cache
from typing import Any

from ovcheck.ir.node import Node
from ovcheck.operators import Array, Call, Truth
from ovcheck.operators.registry import operator


@lru_cache(maxsize=256)
def _node(op: str, opset: int, inputs: int, attributes: tuple[tuple[str, Any], ...]) -> Node:
    return Node.make(op, opset, [f"x{at}" for at in range(inputs)], ["y"], dict(attributes))


def standard_truths(op: str, opset: int, *inputs: Array, **attributes: Any) -> list[Truth]:
    """The call must meet that operator's constraints."""
    keys = tuple((name, tuple(item) if isinstance(item, list) else item) for name, item in attributes.items())
    result = operator(op).reference(Call(_node(op, opset, len(inputs), keys), inputs))
    return [result] if isinstance(result, Truth) else list(result)
