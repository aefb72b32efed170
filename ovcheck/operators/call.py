"""One call of a node, as a reference sees it."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ovcheck.ir.node import Node
from ovcheck.numerics import Array, DType, dtypes


@dataclass(frozen=True)
class Call:
    """A node with its inputs, by position and not widened."""

    node: Node
    inputs: tuple[Array | None, ...]

    def raw(self, position: int) -> Array:
        """The input at that position, not widened."""
        tensor = self.inputs[position]
        if tensor is None:
            raise ValueError(f"{self.node.op} needs input {position + 1}")
        return tensor

    def wide(self, position: int) -> Array:
        """The input at that position, in the wider type that references compute in."""
        return dtypes.widen(self.raw(position))

    @cached_property
    def x(self) -> Array:
        """The first input, widened."""
        return self.wide(0)

    @property
    def given(self) -> list[Array]:
        """The inputs that are not left out."""
        return [tensor for tensor in self.inputs if tensor is not None]

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute or an input (widened) by its schema name, whichever this opset makes it."""
        if name in self.node.formal_inputs:
            position = self.node.formal_inputs.index(name)
            present = position < len(self.inputs) and self.inputs[position] is not None
            return self.wide(position) if present else default
        return self.node.settings.get(name, default)

    @cached_property
    def output_dtypes(self) -> tuple[DType | None, ...]:
        return self.node.output_dtypes(tuple(None if item is None else item.dtype for item in self.inputs))

    @property
    def dtype(self) -> DType:
        """The first output's dtype."""
        inferred = self.output_dtypes[0]
        return self.raw(0).dtype if inferred is None else inferred

    def with_setting(self, name: str, value: Any) -> "Call":
        """Sets an attribute, or the int64 input that stands for it in this opset."""
        node = self.node
        if name not in node.formal_inputs:
            key = tuple(value) if isinstance(value, list) else value
            return replace(self, node=_with_attribute(node, name, key))
        position = node.formal_inputs.index(name)
        names = list(node.inputs)
        inputs = list(self.inputs)
        while len(inputs) <= position:
            names.append("")
            inputs.append(None)
        names[position] = names[position] or name
        inputs[position] = np.asarray(value, np.int64)
        return Call(_with_inputs(node, tuple(names)), tuple(inputs))


# Every block of a sweep asks for the same node, and a new one would infer its types again.
@lru_cache(maxsize=32)
def _with_attribute(node: Node, name: str, value: Any) -> Node:
    return node.with_attributes(**{name: value})


@lru_cache(maxsize=32)
def _with_inputs(node: Node, names: tuple[str, ...]) -> Node:
    return Node.make(node.op, node.opset, names, node.outputs, node.attributes)
