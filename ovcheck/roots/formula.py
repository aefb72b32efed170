"""Writes a small graph as one formula, for a title or an id."""

from collections.abc import Mapping

import numpy as np

from ovcheck.fuzzing.draft import Draft
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import Wiring
from ovcheck.numerics import dtypes
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import setting_inputs
from ovcheck.roots.settings import attribute_text, changed_attributes, values_text

# Each sign with how tightly it binds.
_SIGNS: Mapping[str, tuple[str, int]] = {
    "Add": ("+", 1),
    "Sub": ("-", 1),
    "Mul": ("*", 2),
    "Div": ("/", 2),
    "Pow": ("^", 3),
}
_CALL = 4  # a name or a call needs no brackets
_COMMUTATIVE = ("Add", "Mul", "Max", "Min")
_WIDER_STEPS = (np.int16, np.uint16, np.int32)
_SHORT_NAMES = {"QuantizeLinear": "Quantize", "DequantizeLinear": "Dequantize"}


def formula(draft: Draft) -> str:
    """Such as "x / Sqrt(ReduceMean(x ^ 2, keepdims=0) + 0.125)". Several outputs have semicolons between."""
    return _Writer(draft).write()


def named_tensors(draft: Draft) -> list[str]:
    """The inputs and constants that the formula has by name."""
    sizes = {name for node in draft.nodes for name in setting_inputs(node)}
    constants = [name for name in draft.tensors if name in draft.constants and name not in sizes]
    return [*draft.fed, *(name for name in constants if draft.tensors[name].size != 1)]


def is_quantize_step(node: Node) -> bool:
    """Whether it is one of a quantize pair."""
    return operator(node.op).name in _SHORT_NAMES


class _Writer:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._wiring = Wiring(draft.nodes)

    def write(self) -> str:
        """Writes each result that is used twice on its own, and then the outputs."""
        lines = []
        for node in self._draft.nodes:
            if self._has_a_name(node):
                text, _ = self._result(node)
                names = ", ".join(filter(None, node.outputs))
                is_only_output = [names] == list(self._draft.outputs)
                lines.append(text if is_only_output else f"{names} = {text}")
        return "; ".join(lines)

    def _has_a_name(self, node: Node) -> bool:
        result = node.outputs[0]
        uses = sum(other.inputs.count(result) for other in self._draft.nodes)
        return len(node.outputs) > 1 or result in self._draft.outputs or uses > 1

    def _result(self, node: Node) -> tuple[str, int]:
        if node.op in _SIGNS and not node.attributes:
            sign, strength = _SIGNS[node.op]
            left = self._operand(node.inputs[0], strength + (node.op == "Pow"))
            return f"{left} {sign} {self._operand(node.inputs[1], strength + 1)}", strength
        sizes = setting_inputs(node)
        arguments = []
        for position, name in enumerate(node.inputs):
            if name in sizes and name in self._draft.constants:
                arguments.append(f"{node.formal_inputs[position]}={values_text(self._draft.tensors[name])}")
            elif name and "" in node.inputs[:position]:  # its place no longer tells which input it is
                arguments.append(f"{node.formal_inputs[position]}={self._operand(name, 0)}")
            elif name:
                arguments.append(self._operand(name, 0))
        arguments += [attribute_text(node, name) for name in changed_attributes(node)]
        name = operator(node.op).name
        return f"{_SHORT_NAMES.get(name, name)}({', '.join(arguments)})", _CALL

    def _operand(self, name: str, least_strength: int) -> str:
        draft = self._draft
        if name in draft.constants and draft.tensors[name].size == 1:
            return self._number(name)
        maker = self._wiring.maker.get(name)
        if maker is None or self._has_a_name(maker):
            return name
        text, strength = self._result(maker)
        return text if strength >= least_strength else f"({text})"

    def _number(self, name: str) -> str:
        """A constant of one element. A quantized one has its dtype around it, unless that is uint8."""
        tensor = self._draft.tensors[name]
        is_quantized = any(map(is_quantize_step, self._wiring.readers[name]))
        if tensor.dtype == np.int8 or (is_quantized and tensor.dtype in _WIDER_STEPS):
            return f"{dtypes.name_of(tensor.dtype)}({values_text(tensor)})"
        return values_text(tensor)


def _data_inputs(node: Node) -> tuple[str, ...]:
    """The inputs, less the scale and zero point of a quantize pair."""
    return node.inputs[:1] if is_quantize_step(node) else node.inputs


def structure(draft: Draft) -> list[str]:
    """Each output's formula with no name, value or attribute, and in one order where operands commute."""
    texts = {name: "c" if name in draft.constants else "x" for name in draft.tensors}
    for node in draft.nodes:
        sizes = setting_inputs(node)
        operands = [
            texts[name] for name in _data_inputs(node) if name and (name not in sizes or name in draft.truths)
        ]
        if node.op in _COMMUTATIVE:
            operands.sort()
        texts |= dict.fromkeys(node.outputs, f"{operator(node.op).name}({','.join(operands)})")
    return sorted(texts[name] for name in draft.outputs)
