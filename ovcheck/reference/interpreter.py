"""Passes values through a graph by its nodes' references, into the bodies of If, Loop and Scan too."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import count
from typing import Any

import numpy as np
import onnx

from ovcheck import limits
from ovcheck.errors import last_line
from ovcheck.ir.graph import Graph, bodies, declared_shape, known_shape, reads
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type
from ovcheck.ir.wiring import wiring_of
from ovcheck.judge.truth import Truth, anywhere, exactly, stack_truths
from ovcheck.numerics import Array, containers
from ovcheck.numerics.dtypes import FLOAT64
from ovcheck.numerics.stacks import Stacks, flatten_points, point_count, spread
from ovcheck.operators.constraints.check import Violation
from ovcheck.operators.onnx_reference import evaluate_node
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import Invalid
from ovcheck.reference.node import NotBatchable, node_truths, with_headroom
from ovcheck.reference.quantized import with_steps
from ovcheck.reference.sequences import container_results
from ovcheck.reference.walk import Walk

CONTROL_OPS = ("If", "Loop", "Scan", "SequenceMap")
MOST_ITERATIONS = 10_000  # of a Loop, which may never end; each turn is a pass through its body
CONTAINER_OPS = ("Sequence", "Optional", "SplitToSequence", "ConcatFromSequence")


def only_holds(op: str) -> bool:
    """Whether the operator holds bodies or tensors, and computes nothing itself."""
    return op in CONTROL_OPS or op.startswith(CONTAINER_OPS)


@dataclass(frozen=True)
class Value:
    """What a name holds. The masks have one entry a point, or one for all."""

    data: Array  # a stack of tensors; or, with one row, of a container
    undefined: Array | bool = False  # it rests on a result that is random, or that the spec leaves open
    unrounded: Array | bool = True  # no rounding has touched it
    step: Array | float = 0.0  # as in a Truth

    @property
    def is_tensor(self) -> bool:
        return not containers.is_container(self.data)


class NoTurn(NoReference):
    """A Loop or Scan takes no turn, and nothing gives the shapes of its scan outputs."""


Scope = MutableMapping[str, Value]
# Each result of a node as later nodes see it, with its truth where the node has a budget of its own.
Made = dict[str, tuple[Value, Truth | None]]


def values_of(made: Made) -> dict[str, Value]:
    return {name: value for name, (value, _) in made.items()}


def computing_nodes(graph: Graph) -> Iterator[Node]:
    """The nodes at every depth, without those that only hold values or steer them."""
    for node in graph.nodes:
        if node.op in CONTROL_OPS:
            for body in bodies(node).values():
                yield from computing_nodes(body)
        elif bodies(node) or not (node.op == "Constant" or node.op.startswith(CONTAINER_OPS)):
            yield node


def any_undefined(values: Iterable[Value]) -> Array | bool:
    """For each point, whether any of the values is undefined."""
    masks: list[Any] = [value.undefined for value in values if value.undefined is not False]
    return reduce(np.logical_or, masks, False)


class Interpreter:
    """Rounds each result to its dtype. Subclasses change what a node gives, or what later nodes see."""

    def admit(self, stack: Array, *, stored: bool) -> Value:
        """The value that nodes see of a graph's input, or of a weight if `stored`."""
        return Value(stack)

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        """The truths of one node's results, by name."""
        return with_headroom(node_truths(node, tensors))

    def hand_over(self, node: Node, name: str, truth: Truth, operands: Mapping[str, Value]) -> Value:
        """The value that later nodes see of one result."""
        return Value(truth.rounded())

    def outputs(self, graph: Graph, stacks: Stacks) -> dict[str, Truth]:
        """The truths of a graph's outputs, with a row for every point. Raises NoReference or NotBatchable."""
        inputs = {name: self._input(rows) for name, rows in stacks.items()}
        results: dict[str, Truth] = {}
        for name in graph.outputs:
            passed_through = inputs.get(name) or self.weight(graph, name)
            if passed_through:
                results[name] = _as_truth(passed_through)
        wanted = set(graph.outputs)
        walk = Walk(wiring_of(graph), partial(self.weight, graph), inputs)
        del inputs  # the walk frees each after its last reader
        for node, operands in walk:
            made = self.step(node, operands)
            walk.hand_on(values_of(made))
            for name in wanted.intersection(made):
                value, truth = made[name]
                if truth:
                    results[name] = _marked_undefined(truth, any_undefined(operands.values()))
                else:
                    results[name] = _as_truth(value)
        points = point_count(stacks)
        truths = {}
        for name in graph.outputs:
            if (result := results.get(name)) is None:
                raise NoReference(f"no node makes the output {name}")
            truths[name] = result.map(lambda stack: np.broadcast_to(stack, (points, *stack.shape[1:])))
        return truths

    def _input(self, stack: Array) -> Value:
        """Admits a graph's input, or each tensor in it if it is a container. Raises NotBatchable."""
        if not containers.is_container(stack):
            return self.admit(stack, stored=False)
        if len(stack) > 1:
            raise NotBatchable
        admitted = containers.with_tensors(
            containers.unwrap(stack), lambda tensor: self.admit(tensor[None], stored=False).data[0, ...]
        )
        return Value(containers.wrap(admitted)[None], unrounded=False)

    def step(self, node: Node, scope: Mapping[str, Value]) -> Made:
        """Evaluates one node. `scope` holds its operands, and may hold more."""
        if node.op == "Constant":
            (constant,) = evaluate_node(node, {}).values()
            return {node.outputs[0]: (self.admit(np.asarray(constant)[None], stored=True), None)}
        operands = {name: scope[name] for name in reads(node) if name in scope}
        tensors = {name: value.data for name, value in operands.items()}
        passes_container_on = node.op == "Identity" and not all(item.is_tensor for item in operands.values())
        if not passes_container_on and not only_holds(node.op):
            results: Mapping[str, Any] = self.truths(node, tensors)
        elif point_count(tensors) > 1:
            raise NotBatchable
        elif node.op in CONTROL_OPS:
            return self._control_step(node, operands)
        else:
            results = _on_containers(node, operands)
        inherited = any_undefined(operands.values())
        steps = {name: value.step for name, value in operands.items() if anywhere(value.step != 0)}
        made: Made = {}
        for name, result in results.items():
            if isinstance(result, Truth):
                truth = with_steps(node, result, tensors, steps)
                value = _in_container(self.hand_over(node, name, truth, operands), truth)
                undefined = inherited | _undefined_points(truth) | truth.is_one_of_several
                made[name] = replace(value, undefined=undefined, step=truth.step), truth
            else:
                unrounded = all(np.all(value.unrounded) for value in operands.values())
                made[name] = Value(containers.wrap(result)[None], inherited, unrounded), None
        return made

    def weight(self, graph: Graph, name: str) -> Value | None:
        """The graph's stored tensor of that name, if it has one."""
        if name not in graph.weights:
            return None
        return self.admit(graph.weights[name][None], stored=True)

    def _control_step(self, node: Node, operands: Scope) -> Made:
        """Evaluates a node of CONTROL_OPS on one point."""
        inherited = any_undefined(operands.values())
        made: Made = {}
        for name, value in zip(node.outputs, self._control_results(node, operands), strict=False):
            if name:
                made[name] = replace(value, undefined=value.undefined | inherited), None
        return made

    def _control_results(self, node: Node, operands: Scope) -> list[Value]:
        try:
            if node.op == "If":
                branch = "then_branch" if operands[node.inputs[0]].data.item() else "else_branch"
                return self.enter(bodies(node)[branch], [], operands)
            if node.op == "SequenceMap":
                return self._sequence_map(node, operands)
            return self._loop(node, operands) if node.op == "Loop" else self._scan(node, operands)
        except (ValueError, IndexError, AttributeError) as error:
            cause = last_line(error)
            raise NoReference(f"the reference for {node.op} rejects these inputs: {cause}") from error

    def enter(self, body: Graph, arguments: Sequence[Value], outer: Scope) -> list[Value]:
        """Evaluates a subgraph once, and returns its outputs."""
        local = {name: self.admit(body.weights[name][None], stored=True) for name in body.weights}
        local |= dict(zip(body.inputs, arguments, strict=True))
        scope = ChainMap(local, outer)
        walk = Walk(wiring_of(body), scope.get)
        for node, operands in walk:
            values = values_of(self.step(node, operands))
            walk.hand_on(values)
            local |= {name: value for name, value in values.items() if name in body.outputs}
        return [scope[name] for name in body.outputs]

    def _loop(self, node: Node, operands: Scope) -> list[Value]:
        """The last values that a Loop carries, and then its scan outputs."""
        limit = operands.get(node.inputs[0])
        condition = operands.get(node.inputs[1]) if len(node.inputs) > 1 else None
        carried = [operands[name] for name in node.inputs[2:]]
        going = condition or Value(np.ones(1, bool))
        conditions = [going]
        rows = []  # of scan outputs, one for each turn
        elements = 0
        turns = range(limit.data.item()) if limit else count()
        for turn in turns:
            if not going.data.item():
                break
            if turn == MOST_ITERATIONS:
                raise NoReference(f"the loop takes more than {MOST_ITERATIONS:,} turns")
            counter = Value(np.full(1, turn, np.int64))
            arguments = [*_as_declared(bodies(node)["body"], [counter, going]), *carried]
            going, *results = self.enter(bodies(node)["body"], arguments, operands)
            if condition is None and not going.data.item():
                # The spec says to ignore the body's condition then, but runtimes obey it.
                raise NoReference("the loop has no condition input, and its body asks to stop")
            carried = results[: len(carried)]
            rows.append(results[len(carried) :])
            conditions.append(going)
            elements += sum(np.size(value.data) for value in rows[-1])
            if elements > limits.TENSOR_ELEMENTS:
                message = f"Loop's outputs would pass the limit of {limits.TENSOR_ELEMENTS:,} elements."
                raise Invalid(node, [Violation(0, f"{message} Use fewer turns.", too_large=True)])
        scanned = _joined(node, rows, len(node.outputs) - len(carried))
        # An undefined condition leaves the number of turns open.
        return [replace(value, undefined=any_undefined([value, *conditions])) for value in carried + scanned]

    def _scan(self, node: Node, operands: Scope) -> list[Value]:
        """The last states of a Scan, and then its scan outputs."""
        if node.opset < 9:
            return self._batched_scan(node, operands)
        return self._scan_turns(node, [operands[name] for name in node.inputs], operands)

    def _batched_scan(self, node: Node, operands: Scope) -> list[Value]:
        """A Scan of opset 8, whose first axis is a batch. Its first input may give each item's length."""
        values = [operands[name] for name in node.inputs[1:]]
        batch, length = values[-1].data.shape[1:3]
        if node.inputs[0] and np.any(operands[node.inputs[0]].data != length):
            raise NoReference("the spec leaves open what follows the end of a shorter sequence")
        items = []
        for at in range(batch):
            items.append(self._scan_turns(node, [replace(v, data=v.data[:, at]) for v in values], operands))
        return _joined(node, items, len(node.outputs))

    def _scan_turns(self, node: Node, values: Sequence[Value], operands: Scope) -> list[Value]:
        states = len(values) - node.attributes["num_scan_inputs"]
        carried = list(values[:states])
        sources = [_scan_input(node, position, value) for position, value in enumerate(values[states:])]
        rows = []
        for items in zip(*sources, strict=True):
            results = self.enter(bodies(node)["body"], [*carried, *items], operands)
            carried = results[:states]
            rows.append(results[states:])
        scanned = _joined(node, rows, len(node.outputs) - states)
        return carried + [_scan_output(node, position, value) for position, value in enumerate(scanned)]

    def _sequence_map(self, node: Node, operands: Scope) -> list[Value]:
        """For each output of the body, the sequence of what it gives for each item."""
        values = [operands[name] for name in node.inputs]
        length = len(containers.unwrap(values[0].data))
        columns = [[value] * length if value.is_tensor else _items(value) for value in values]
        rows = [self.enter(bodies(node)["body"], items, operands) for items in zip(*columns, strict=True)]
        return [_as_sequence([row[position] for row in rows]) for position in range(len(node.outputs))]


def _items(sequence: Value) -> list[Value]:
    return [replace(sequence, data=tensor[None]) for tensor in containers.unwrap(sequence.data)]


def _as_sequence(items: Sequence[Value]) -> Value:
    sequence = containers.wrap([item.data[0, ...] for item in items])
    return Value(sequence[None], any_undefined(items), unrounded=False)


def _in_container(flat: Value, truth: Truth) -> Value:
    """Puts the elements of a result into their container, if the truth is of one. Raises NotBatchable."""
    if truth.outline is None:
        return flat
    if len(flat.data) > 1:
        raise NotBatchable
    return replace(flat, data=containers.filled(truth.outline, flat.data[0])[None])


def _as_declared(body: Graph, singles: Sequence[Value]) -> Iterator[Value]:
    """A Loop's counter and condition as vectors, where its body declares them so. Runtimes follow that."""
    for port, value in zip(body.model.graph.input, singles, strict=False):
        shape = declared_shape(port)
        yield value if shape is None else replace(value, data=value.data.reshape((1, 1) if shape else (1,)))


def _scan_setting(node: Node, name: str, position: int) -> int:
    return int(node.attributes[name][position]) if name in node.attributes else 0


def _scan_input(node: Node, position: int, value: Value) -> list[Value]:
    """What each turn of a Scan reads of one scan input."""
    slices = np.moveaxis(value.data[0], _scan_setting(node, "scan_input_axes", position), 0)
    if _scan_setting(node, "directions" if node.opset < 9 else "scan_input_directions", position):
        slices = slices[::-1]
    return [replace(value, data=slices[turn : turn + 1]) for turn in range(len(slices))]


def _scan_output(node: Node, position: int, joined: Value) -> Value:
    """Puts the turns of one scan output in the direction, and along the axis, that the node asks for."""
    slices = joined.data[0]
    if _scan_setting(node, "scan_output_directions", position):
        slices = slices[::-1]
    moved = np.moveaxis(slices, 0, _scan_setting(node, "scan_output_axes", position))
    return replace(joined, data=moved[None])


def _joined(node: Node, rows: Sequence[Sequence[Value]], columns: int) -> list[Value]:
    """A loop's scan outputs, from what each turn gave."""
    if columns and not rows:
        return [_no_rows(port) for port in bodies(node)["body"].model.graph.output[-columns:]]
    return [
        Value(np.stack([value.data for value in column], axis=1), any_undefined(column), unrounded=False)
        for column in zip(*rows, strict=True)
    ]


def _no_rows(port: onnx.ValueInfoProto) -> Value:
    """A scan output after no turn, in the type and shape that the body declares. Raises NoTurn."""
    shape = known_shape(port, sizes={})
    code = port.type.tensor_type.elem_type
    if shape is None or not code:
        raise NoTurn("the loop takes no turn, so the shapes of its scan outputs are open")
    return Value(np.empty((1, 0, *shape), numpy_type(code)))


def _on_containers(node: Node, operands: Mapping[str, Value]) -> dict[str, Any]:
    """The results of a node with a sequence or an optional, on one point. A tensor comes as a Truth."""
    feeds = {name: containers.unwrap(value.data[0, ...]) for name, value in operands.items()}
    results = container_results(node, feeds)
    return {
        name: exactly(np.asarray(result)[None]) if isinstance(result, np.ndarray | np.generic) else result
        for name, result in results.items()
    }


def _undefined_points(truth: Truth) -> Array | bool:
    """For each point, whether any of its elements is undefined."""
    if not anywhere(truth.undefined):
        return False
    return np.asarray(flatten_points(np.broadcast_to(truth.undefined, truth.value.shape)).any(axis=1))


def wholly_open(undefined: Array | bool = True) -> Truth:
    """A placeholder truth for an empty result whose shape is in doubt. It has one undefined element."""
    if not np.all(undefined):
        raise NotBatchable
    return Truth(np.zeros(1), FLOAT64, undefined=True)


def _marked_undefined(truth: Truth, undefined: Array | bool) -> Truth:
    """The truth, with every element of the `undefined` points marked as undefined."""
    if not anywhere(undefined):
        return truth
    if not truth.value.size:
        return wholly_open(undefined)
    mask = truth.undefined | spread(undefined, truth.value)
    shape = np.broadcast_shapes(mask.shape, truth.value.shape)
    return replace(truth.map(lambda stack: np.broadcast_to(stack, shape)), undefined=mask)


def _as_truth(value: Value) -> Truth:
    truth = exactly(value.data) if value.is_tensor else stack_truths([exactly(value.data[0, ...])])
    return _marked_undefined(truth, value.undefined)
