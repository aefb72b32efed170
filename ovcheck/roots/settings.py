"""The optional attributes, inputs and outputs of a draft's nodes, and the draft without each."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from onnx import defs

from ovcheck.fuzzing.candidates import Candidates
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import Unfit, rebuilt
from ovcheck.fuzzing.traits import settings_of
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import TYPE_VALUED, allowed_dtypes, numpy_type
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import setting_inputs
from ovcheck.operators.validity import FLAGS
from ovcheck.results.values import plain_attribute, plain_tensor
from ovcheck.text import clipped, show

_OPTIONAL = defs.OpSchema.FormalParameterOption.Optional
_VALUE_CHARACTERS = 60  # of a setting in a title; the six activations of an LSTM fit


class NodeSetting(NamedTuple):
    """An optional part of a node."""

    node: Node
    kind: Literal["attribute", "input", "output"]
    name: str  # as the schema has it
    position: int = 0  # of an input or an output

    @property
    def key(self) -> str:
        """How an id names it: one of several choices with its value, and any other by its name alone."""
        if self.kind == "attribute" and self.name in operator(self.node.op).spec.choices:
            return f"{self.name}={self.node.attributes[self.name]}"
        return self.name

    @property
    def picks_a_behaviour(self) -> bool:
        """Whether it is a flag, a choice or a factor, unlike an axis, a size or an operand."""
        if self.kind != "attribute":
            return False
        value = self.node.attributes[self.name]
        first = value[0] if isinstance(value, list) and value else value
        return self.name in FLAGS or isinstance(first, str | float)

    def text(self, draft: Draft) -> str:
        """Such as "bias=0.5". An input that holds data, and an output, go by their names."""
        if self.kind == "attribute":
            return attribute_text(self.node, self.name)
        if self.kind == "output":
            return f"output {self.name}"
        tensor = self.node.inputs[self.position]
        if tensor in setting_inputs(self.node) or draft.values[tensor].size == 1:
            return f"{self.name}={values_text(draft.values[tensor])}"
        return self.name


def attribute_text(node: Node, name: str) -> str:
    value = node.attributes[name]
    if name in TYPE_VALUED and isinstance(value, int) and value:
        return f"{name}={dtypes.name_of(numpy_type(value))}"
    return f"{name}={clipped(show(plain_attribute(value)), _VALUE_CHARACTERS)}"


def values_text(tensor: Array) -> str:
    return clipped(show(plain_tensor(tensor)), _VALUE_CHARACTERS)


def changed_attributes(node: Node) -> list[str]:
    """The names of the attributes that differ from their defaults, less those of a trained model."""
    names = (item.partition("=")[0] for item in settings_of(node))
    return sorted(name for name in names if not operator(node.op).spec.is_trained(name))


def optional_settings(draft: Draft) -> Iterator[NodeSetting]:
    for node in draft.nodes:
        schema = node.schema
        assert schema is not None
        for name in changed_attributes(node):
            if not schema.attributes[name].required:
                yield NodeSetting(node, "attribute", name)
        for position, (name, formal) in enumerate(zip(node.inputs, schema.inputs, strict=False)):
            if name and formal.option == _OPTIONAL:
                yield NodeSetting(node, "input", formal.name, position)
        for position, (name, formal) in enumerate(zip(node.outputs, schema.outputs, strict=False)):
            if name and position and formal.option == _OPTIONAL:
                yield NodeSetting(node, "output", formal.name, position)


def with_node(draft: Draft, old: Node, new: Node, tensors: dict[str, Array] | None = None) -> Draft:
    """The draft with one node replaced. Further `tensors` become constants."""
    tensors = tensors or {}
    nodes = [new if node is old else node for node in draft.nodes]
    lost = set(old.outputs) - set(new.outputs)
    outputs = [name for name in draft.outputs if name not in lost]
    return draft.changed(nodes, tensors, {*draft.constants, *tensors}, outputs)


def without_setting(draft: Draft, setting: NodeSetting) -> Draft:
    node = setting.node
    if setting.kind == "attribute":
        rest = {name: value for name, value in node.attributes.items() if name != setting.name}
        return with_node(draft, node, rebuilt(node, attributes=rest))
    names = list(node.inputs if setting.kind == "input" else node.outputs)
    names[setting.position] = ""
    if setting.kind == "input":
        return with_node(draft, node, rebuilt(node, inputs=names))
    if not any(names):
        raise Unfit
    while not names[-1]:
        names.pop()
    return with_node(draft, node, rebuilt(node, outputs=names))


def each_without_one_setting(draft: Draft) -> Candidates:
    """Yields the draft without each setting, the last first: a later one may need an earlier one."""
    for setting in reversed(list(optional_settings(draft))):
        yield partial(without_setting, draft, setting)


def each_with_an_earlier_choice(draft: Draft) -> Candidates:
    """Yields the draft with each choice that the operator lists before one that a node has made."""
    for node in draft.nodes:
        for name, choices in operator(node.op).spec.choices.items():
            if name in changed_attributes(node) and node.attributes[name] in choices:
                for choice in choices[: choices.index(node.attributes[name])]:
                    yield partial(_with_choice, draft, node, name, choice)


def _with_choice(draft: Draft, node: Node, name: str, choice: str) -> Draft:
    return with_node(draft, node, rebuilt(node, attributes={**node.attributes, name: choice}))


def missing_inputs(node: Node) -> list[int]:
    """The positions of the optional inputs that the node leaves out."""
    assert node.schema is not None
    given = [*node.inputs, *[""] * len(node.schema.inputs)]
    formals = enumerate(node.schema.inputs)
    return [position for position, formal in formals if formal.option == _OPTIONAL and not given[position]]


def each_with_zeros_at(draft: Draft, position: int) -> Candidates:
    """Yields a lone node with zeros for a missing input, in the dtypes and shapes that its call suggests."""
    (node,) = draft.nodes
    assert node.schema is not None
    allowed = allowed_dtypes(node.schema.inputs[position])
    earlier = [draft.values[name] for name in reversed(node.inputs[:position]) if name]
    tensors = [*earlier, *draft.values.values()]
    shapes = [*(tensor.shape for tensor in earlier[:1]), (), *(tensor.shape[-1:] for tensor in tensors)]
    inputs = [*node.inputs, *[""] * (position + 1 - len(node.inputs))]
    inputs[position] = name = f"zeros_{position}"
    for dtype in dict.fromkeys(tensor.dtype for tensor in tensors if tensor.dtype in allowed):
        for shape in dict.fromkeys(shapes):
            yield partial(_with_input, draft, inputs, {name: np.zeros(shape, dtype)})


def _with_input(draft: Draft, inputs: list[str], tensors: dict[str, Array]) -> Draft:
    (node,) = draft.nodes
    return with_node(draft, node, rebuilt(node, inputs=inputs), tensors)
