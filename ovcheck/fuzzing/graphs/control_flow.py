"""Writes If, Loop and Scan as exporters do, around nodes that another function writes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.nodes import Unfit, make_node
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import onnx_type
from ovcheck.ir.wiring import Wiring, outputs_of
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.numerics.dtypes import FLOAT32, INT64

Grow = Callable[[str], str]  # writes and evaluates a few nodes on a tensor, and names their result
_TRIES = 4  # to find nodes that keep a carried tensor's layout, as about half do
_DECLARED_RANKS = 0.85  # of bodies; the others declare only the types of their ports that are no scalars
_FIRST_WITH_SEQUENCES = 13  # the opset from which a body may give one


def scalar(value: int) -> Array:
    return np.array(value, INT64)


def write_body(
    b: Builder, arguments: Sequence[Array], write: Callable[..., Sequence[str]]
) -> onnx.GraphProto:
    """A body whose inputs hold `arguments` in its first turn.

    `write` gets the names of the inputs, writes the nodes, and gives the names of the outputs.
    """
    b.evaluate()
    start = len(b.nodes)
    inputs = [b.argument(tensor) for tensor in arguments]
    outputs: list[str] = []
    for name in write(*inputs):
        is_its_own = name in outputs_of(b.nodes[start:]) and name not in outputs
        outputs.append(name if is_its_own else b.write("Identity", name))
    b.evaluate()
    with_rank = b.chance(_DECLARED_RANKS)
    input_ports = [_port(b, name, with_rank=with_rank) for name in inputs]
    output_ports = [_port(b, name, with_rank=with_rank) for name in outputs]
    nodes = Wiring(b.take_out(start, inputs)).upstream(outputs)
    body = helper.make_graph([node.proto for node in nodes], "body", input_ports, output_ports)
    for node in body.node:
        node.ClearField("name")  # ONNX Runtime refuses two nodes of one name
    return body


def _port(b: Builder, name: str, *, with_rank: bool) -> onnx.ValueInfoProto:
    value = b.values[name]
    if containers.is_container(value):
        items = containers.unwrap(value)
        b.require(isinstance(items, list) and b.opset >= _FIRST_WITH_SEQUENCES)
        return helper.make_tensor_sequence_value_info(
            name, onnx_type(items[0].dtype if items else b.dtype), None
        )
    shape = [None] * value.ndim if with_rank or not value.ndim else None
    return helper.make_tensor_value_info(name, onnx_type(value.dtype), shape)


def write_holder(b: Builder, op: str, inputs: Sequence[str], results: int, **attributes: Any) -> list[str]:
    """Writes and evaluates a node with bodies, and names its results."""
    outputs = [b.name("t") for _ in range(results)]
    given = {name: value for name, value in attributes.items() if value is not None}
    node = make_node(op, b.opset, inputs, outputs, given)
    b.nodes.append(Node(node.proto, {**b.inner_opsets, **node.opsets}))
    b.evaluate()
    return outputs


def size_of(b: Builder, x: str, axis: int) -> str:
    """Writes one of the tensor's sizes as a scalar."""
    return b.write("Gather", b.write("Shape", x), scalar(axis))


def _below_a_limit(b: Builder, x: str) -> str:
    """Writes whether the tensor's largest value is below a limit, on which no value is likely to lie."""
    largest = b.write("ReduceMax", b.write("Cast", x, to=onnx_type(FLOAT32)), keepdims=0)
    return b.write("Less", largest, np.array(b.pick(0.3, 2.3, 5.7, 20.3), FLOAT32))


def _condition(b: Builder, x: str) -> str:
    """Writes a condition that is fed, is constant, or follows from the tensor's shape or values."""
    kind = b.pick("fed", "fed", "constant", "shape", "shape", "values")
    rank = len(b.shape(x))
    if kind == "shape" and rank:
        axis = b.axis(rank)
        return b.write(b.pick("Equal", "Greater"), size_of(b, x, axis), scalar(b.pick(1, b.shape(x)[axis])))
    if kind == "values":
        return _below_a_limit(b, x)
    return b.give(np.full(b.pick((), (), (1,)), b.chance(0.5)), constant=kind == "constant")


def _other_branch(b: Builder, x: str, grow: Grow) -> str:
    """Writes a branch that leaves the tensor, changes its rank or size, or does anything."""
    kind = b.pick("same", "same", "rank", "size", "any", "any")
    shape = b.shape(x)
    if kind == "rank" and 1 in shape and b.chance(0.7):
        return b.write("Squeeze", x, axes=[shape.index(1)])
    if kind == "rank":
        return b.write("Unsqueeze", x, axes=[b.axis(len(shape) + 1)])
    if kind == "size":
        return b.write("Concat", x, x, axis=b.axis(len(shape)))
    return x if kind == "same" else grow(x)


def write_if(b: Builder, x: str, grow: Grow) -> str:
    """An If whose branches may differ in shape and in rank."""
    writers = [
        grow if b.chance(0.7) else partial(_other_branch, b, grow=grow),
        partial(_other_branch, b, grow=grow),
    ]
    b.rng.shuffle(writers)
    second_result = [x] if b.chance(0.15) else []

    def branch(write: Grow) -> onnx.GraphProto:
        return write_body(b, [], lambda: [write(x), *second_result])

    return write_choice(b, x, *map(branch, writers))


def write_choice(b: Builder, x: str, then_branch: onnx.GraphProto, else_branch: onnx.GraphProto) -> str:
    """An If with those branches, whose condition may follow from `x`."""
    then_type, else_type = (
        branch.output[0].type.tensor_type.elem_type for branch in (then_branch, else_branch)
    )
    b.require(then_type == else_type)
    inputs = [_condition(b, x)]
    return write_holder(
        b, "If", inputs, len(then_branch.output), then_branch=then_branch, else_branch=else_branch
    )[0]


def _next_state(b: Builder, state: str, grow: Grow, *, may_change_size: bool) -> str:
    """Writes nodes whose result can take the state's place in the next turn."""
    before = b.values[state]

    def write() -> str:
        result = grow(state)
        after = b.values[result]
        b.require((after.dtype, after.ndim) == (before.dtype, before.ndim))
        b.require(may_change_size or after.shape == before.shape)
        return result

    if result := b.attempt(write, _TRIES):
        return result
    raise Unfit


def trip_count(b: Builder, x: str) -> str:
    """Writes a number of turns that is constant, fed, or one of the tensor's sizes."""
    if b.shape(x) and b.chance(0.25):
        return size_of(b, x, 0)
    return b.give(scalar(b.pick(0, 1, 2, 2, 3, 3, 4)), constant=b.chance(0.5))


def write_loop(b: Builder, x: str, grow: Grow) -> str:
    """A Loop that carries the tensor, and ends after some turns or when its body says so."""
    ending = b.pick("count", "count", "counter", "values")
    trips = "" if ending == "counter" and b.chance(0.5) else trip_count(b, x)
    going = b.give(np.array(b.chance(0.9)), constant=b.chance(0.6))
    if ending == "count" and b.chance(0.3):
        going = ""
    carried = [x]
    if b.chance(0.3):
        carried.append(b.operand(b.shape(x), b.values[x].dtype))
    scan_outputs = b.pick(0, 0, 1)

    def turn(counter: str, condition: str, state: str, *others: str) -> list[str]:
        current = _with_counter(b, x, state, counter) if b.chance(0.4) else state
        if others:
            current = b.write(b.pick("Add", "Sub", "Max"), current, others[0])
        b.evaluate()
        result = _next_state(b, current, grow, may_change_size=not scan_outputs and b.chance(0.4))
        if ending == "counter":
            condition = b.write("Less", counter, scalar(b.pick(0, 1, 2)))
        elif ending == "values":
            condition = _below_a_limit(b, result)
        # A second value stays as it is, or takes the first one's last value.
        states = [result, *(b.pick(other, state) for other in others)]
        return [condition, *states, *(b.pick(result, state) for _ in range(scan_outputs))]

    body = write_body(b, [scalar(0), np.array(True), *(b.values[name] for name in carried)], turn)
    results = write_holder(b, "Loop", [trips, going, *carried], len(carried) + scan_outputs, body=body)
    return b.pick(results[0], results[-1])


def _with_counter(b: Builder, x: str, state: str, counter: str) -> str:
    """Writes a step that differs in each turn: it adds the counter, or that turn's row of `x`."""
    if b.shape(x) and b.chance(0.5):
        return b.write("Add", state, b.write("Gather", x, counter))
    return b.write("Add", state, b.write("Cast", counter, to=onnx_type(b.values[state].dtype)))


def write_scan(b: Builder, x: str, grow: Grow) -> str:
    """A Scan along any axis of the tensor, in either direction, mostly with a state."""
    tensor = b.values[x]
    b.require(tensor.size and tensor.dtype != dtypes.BOOL)
    axis = b.axis(tensor.ndim) if b.chance(0.5) else None
    first = np.asarray(tensor.take(0, axis or 0))
    states = [b.operand(first.shape, tensor.dtype)] if b.chance(0.8) else []
    scanned = [x, b.operand(tensor.shape, tensor.dtype)] if b.chance(0.2) else [x]

    def turn(total: str, *others: str) -> list[str]:
        for other in others:
            total = b.write(b.pick("Add", "Sub", "Max"), total, other)
        b.evaluate()
        if not states:
            return [grow(total)]
        result = _next_state(b, total, grow, may_change_size=False) if b.chance(0.6) else total
        return [result, grow(result) if b.chance(0.3) else result]

    def directions(count: int) -> list[int] | None:
        return [b.pick(0, 1) for _ in range(count)] if b.chance(0.4) else None

    results = write_holder(
        b,
        "Scan",
        [*states, *scanned],
        len(states) + 1,
        body=write_body(b, [first] * (len(states) + len(scanned)), turn),
        num_scan_inputs=len(scanned),
        scan_input_axes=None if axis is None else [axis] * len(scanned),
        scan_input_directions=directions(len(scanned)),
        scan_output_axes=[b.axis(tensor.ndim)] if b.chance(0.4) else None,
        scan_output_directions=directions(1),
    )
    return b.pick(results[0], results[-1], results[-1])
