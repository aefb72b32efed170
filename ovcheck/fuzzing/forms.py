"""The ways to write and to call one graph, none of which changes its results."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import onnx
from onnx import helper

from ovcheck.ir.graph import reads, structure_of, subgraphs
from ovcheck.ir.node import Node

_DOMAIN = "local"
_IR_WITH_FUNCTIONS = 8


class Form(NamedTuple):
    node_functions: bool = False  # each operator has a local function, which takes its attributes
    one_function: bool = False  # a local function holds all the nodes
    constants_inside: bool = False  # a body stores the constants that only it reads
    second_call: bool = False  # the session first gets a call at another size

    @property
    def has_functions(self) -> bool:
        return self.node_functions or self.one_function


PLAIN_FORM = Form()


def move_constants_inside(graph: onnx.GraphProto) -> None:
    """Moves each initializer that only one body reads into that body."""
    read_outside = {name for node in graph.node for name in node.input}
    held = [body for node in graph.node for body in subgraphs(node)]
    read_inside = [{name for node in body.node for name in reads(Node(node, {}))} for body in held]
    for position, tensor in reversed(list(enumerate(graph.initializer))):
        readers = [body for body, names in zip(held, read_inside, strict=True) if tensor.name in names]
        if len(readers) == 1 and tensor.name not in read_outside:
            readers[0].initializer.append(tensor)
            del graph.initializer[position]


def with_functions(model: onnx.ModelProto, form: Form) -> onnx.ModelProto:
    """The model's structure, with its nodes in the local functions that the form asks for."""
    written = structure_of(model)
    written.ir_version = max(written.ir_version, _IR_WITH_FUNCTIONS)
    written.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
    if form.node_functions:
        for node in written.graph.node:
            if not any(subgraphs(node)):
                _call_its_function(node, written)
    if form.one_function:
        _call_one_function(written)
    return written


def _call_its_function(node: onnx.NodeProto, model: onnx.ModelProto) -> None:
    """Turns the node into a call. Nodes that differ only in their attributes' values share a function."""
    inputs = [f"a{position}" if name else "" for position, name in enumerate(node.input)]
    outputs = [f"b{position}" if name else "" for position, name in enumerate(node.output)]
    inner = helper.make_node(node.op_type, inputs, outputs, domain=node.domain or None)
    for item in node.attribute:
        inner.attribute.add(name=item.name, ref_attr_name=item.name, type=item.type)
    function = next((item for item in model.functions if item.node[0] == inner), None)
    if function is None:
        name = f"{node.op_type}{len(model.functions) + 1}"
        function = _add_function(model, name, [inner], _given(inputs), _given(outputs))
        function.attribute.extend(item.name for item in node.attribute)
    node.input[:] = _given(node.input)
    node.output[:] = _given(node.output)
    node.op_type = function.name
    node.domain = _DOMAIN


def _call_one_function(model: onnx.ModelProto) -> None:
    graph = model.graph
    inputs = [item.name for item in (*graph.input, *graph.initializer)]
    outputs = [port.name for port in graph.output]
    function = _add_function(model, "Whole", list(map(copy.copy, graph.node)), inputs, outputs)
    del graph.node[:]
    graph.node.append(helper.make_node(function.name, inputs, outputs, function.name, domain=_DOMAIN))


def _given(names: Sequence[str]) -> list[str]:
    return list(filter(None, names))


def _add_function(
    model: onnx.ModelProto, name: str, nodes: list[onnx.NodeProto], inputs: list[str], outputs: list[str]
) -> onnx.FunctionProto:
    function: onnx.FunctionProto = model.functions.add()
    function.CopyFrom(helper.make_function(_DOMAIN, name, inputs, outputs, nodes, model.opset_import))
    return function
