"""Chooses turns of a Loop or Scan, and makes a graph of their bodies with the values that those turns read.

The branch of an If that was not unfolded is its one turn.
"""

import contextlib
import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from ovcheck.ir.container_types import port_for
from ovcheck.ir.graph import Graph, bodies, reads
from ovcheck.ir.node import Node, ir_version, model_of
from ovcheck.ir.scopes import Body
from ovcheck.ir.weights import as_initializer
from ovcheck.ir.wiring import outputs_of, wiring_of
from ovcheck.numerics import Array, containers
from ovcheck.reference.interpreter import Interpreter, NoTurn, Scope, Value, any_undefined
from ovcheck.reference.trace import StoppedAtNode, Trace

# The first turn often starts from zeros, so the second is chosen too. Each costs a check of the body.
_FIRST_TURNS = 2
_MOST_TURNS = 8  # with those that take another branch inside, and the last


class Turn(NamedTuple):
    """One pass through a body."""

    body: Body
    graph: Graph
    number: int  # from 0
    operands: Mapping[str, Array]  # what the body reads: its arguments, and the values from outside


@dataclass
class Turns:
    """What the reference saw of one node's bodies."""

    chosen: list[Turn] = field(default_factory=list)  # in order
    count: int = 0  # of all turns
    complete: bool = False  # so no other turn is taken, and no other branch


class _BranchIsKnown(Exception):
    """Ends the evaluation of an If, whose results are not needed."""


class _TurnChooser(Interpreter):
    """Chooses a node's first turns, each that is the first to enter some inner body, and the last."""

    def __init__(self, node: Node, wanted: Iterable[int]) -> None:
        self.turns = Turns()
        self.last: Turn | None = None
        self._node = node
        self._wanted = set(wanted)
        self._attributes = {body: attribute for attribute, body in bodies(node).items()}
        self._entered: set[Graph] = set()

    def enter(self, body: Graph, arguments: Sequence[Value], outer: Scope) -> list[Value]:
        known = len(self._entered)
        self._entered.add(body)
        if body not in self._attributes:
            return super().enter(body, arguments, outer)
        turn = self._turn(body, arguments, outer)
        self.turns.count += 1
        self.last = turn
        if self._node.op == "If":
            raise _BranchIsKnown
        results = super().enter(body, arguments, outer)
        enters_more = len(self._entered) > known and len(self.turns.chosen) < _MOST_TURNS - 1
        if turn and (turn.number in self._wanted or enters_more):
            self.turns.chosen.append(turn)
            self.last = None
        return results

    def _turn(self, body: Graph, arguments: Sequence[Value], outer: Scope) -> Turn | None:
        """The turn that begins, or None if it reads a value that the spec leaves open."""
        scope = {**outer, **dict(zip(body.inputs, arguments, strict=True))}
        read = {name: value for name, value in scope.items() if name in wiring_of(body).readers}
        if np.any(any_undefined(read.values())):
            return None
        operands = {name: value.data[0, ...] for name, value in read.items()}
        return Turn(Body(self._node.proto.name, self._attributes[body]), body, self.turns.count, operands)


def turns_of(trace: Trace, node: Node, wanted: Iterable[int] = range(_FIRST_TURNS)) -> Turns:
    """Evaluates a node of a filled trace again, and chooses turns. One that stops the reference is last."""
    chooser = _TurnChooser(node, wanted)
    try:
        with contextlib.suppress(_BranchIsKnown):
            for _ in trace.evaluate(chooser, trace.with_makers([node])):
                pass
        chooser.turns.complete = True
    except StoppedAtNode as stop:
        chooser.turns.complete = isinstance(stop.reason, NoTurn)
    if chooser.last:
        chooser.turns.chosen.append(chooser.last)
    return chooser.turns


class Excerpt(NamedTuple):
    """Some nodes as a model of their own, and its inputs."""

    graph: Graph
    inputs: dict[str, Array]


def turns_as_model(trace: Trace, turns: Sequence[Turn]) -> Excerpt:
    """One turn each of several bodies, side by side. Its outputs are theirs."""
    graph = onnx.GraphProto(name="turns")
    operands: dict[str, Array] = {}
    for turn in turns:
        body = turn.graph.model.graph
        graph.node.extend(body.node)
        graph.initializer.extend(body.initializer)
        graph.sparse_initializer.extend(body.sparse_initializer)
        graph.value_info.extend(port for port in body.value_info if port.name not in turn.operands)
        made = set(outputs_of([node for node in turn.graph.nodes if node.op != "Constant"]))
        ports = {port.name: port for port in body.output if port.name in made}
        graph.output.extend(map(_without_shape, ports.values()))
        operands |= turn.operands
    declared = [port for turn in turns for port in turn.graph.model.graph.input]
    declared += trace.graph.model.graph.input
    return _excerpt(trace, graph, operands, declared)


def nodes_as_model(trace: Trace, nodes: Sequence[Node]) -> Excerpt:
    """Nodes that read the trace's tensors, as a model that gives all their results."""
    graph = onnx.GraphProto(name="nodes", node=[node.proto for node in nodes])
    made = outputs_of(nodes)
    names = dict.fromkeys(name for node in nodes for name in reads(node) if name not in made)
    operands = {name: trace.values[name] for name in names if name in trace.values}
    for name in made:
        if name in trace.values:
            graph.output.append(_without_shape(port_for(name, trace.values[name])))
    return _excerpt(trace, graph, operands, trace.graph.model.graph.input)


def passing_on(excerpt: Excerpt) -> Excerpt:
    """A model with the excerpt's inputs, and some floats, that only passes each on."""
    graph = onnx.GraphProto(name="idle")
    inputs = {**excerpt.inputs, "some floats": np.linspace(-1, 2, 8, dtype=np.float32)}
    for name, tensor in inputs.items():
        result = f"{name} passed on"
        graph.node.append(helper.make_node("Identity", [name], [result], result))
        graph.input.append(port_for(name, tensor))
        graph.output.append(port_for(result, tensor))
    return Excerpt(Graph(model_of(graph, {"": excerpt.graph.opset})), inputs)


def _excerpt(
    trace: Trace,
    graph: onnx.GraphProto,
    operands: Mapping[str, Array],
    declared: Iterable[onnx.ValueInfoProto],
) -> Excerpt:
    """Completes the graph. What is constant in the trace is stored in it, and the other operands are fed."""
    ports = {port.name: port for port in declared if port.HasField("type")}
    inputs = {}
    for name, tensor in operands.items():
        is_container = containers.is_container(tensor)
        if name in trace.constants and not is_container:
            graph.initializer.append(as_initializer(tensor, name))
        else:
            graph.input.append(ports[name] if is_container and name in ports else port_for(name, tensor))
            inputs[name] = tensor
    whole = trace.graph.model
    model = helper.make_model(
        graph, opset_imports=whole.opset_import, ir_version=ir_version(trace.graph.opset)
    )
    return Excerpt(Graph(model, must_load=True, folder=trace.graph.folder), inputs)


def _without_shape(port: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
    """A copy that declares no shape, because runtimes let a body's shapes change from turn to turn."""
    port = copy.copy(port)
    if port.type.HasField("tensor_type"):
        port.type.tensor_type.ClearField("shape")
    return port
