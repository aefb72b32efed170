"""Finds what keeps a model from running on some inputs, or from being exercised by them.

Only small tensors are computed. Of a large one, the operator's constraints give the shape, so the cost does
not grow with the model's weights. Such a tensor is a Value that is marked as undefined.
"""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np
import onnx

from ovcheck.ir.graph import Graph, bodies, declared_shape, has_shape, known_shape, reads
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type
from ovcheck.ir.wiring import outputs_of, wiring_of
from ovcheck.numerics import DType, dtypes
from ovcheck.operators.call import Call
from ovcheck.operators.constraints.check import Shapes, Violation
from ovcheck.operators.operator import NoReference
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import index_inputs, shape_inputs
from ovcheck.operators.validity import Invalid, validate
from ovcheck.plan.exercise import unexercised_outputs
from ovcheck.plan.input_readers import InputReaders, table_axis
from ovcheck.reference.interpreter import Interpreter, Made, Value, only_holds, values_of
from ovcheck.reference.node import NotBatchable
from ovcheck.reference.trace import Trace
from ovcheck.reference.walk import Walk

# The elements of the largest tensor that is computed: by any node, and by one that passes over it only once.
_SMALL = 2**12
PASSED_ONCE = 2**18
_LOOP_STEPS = 2000  # beyond the number of nodes; a loop that goes on is not followed to its end


class ObstacleKind(IntEnum):
    """From the worst to the mildest."""

    INVALID = 0  # the node breaks its constraints
    NO_RESULT = 1  # the reference refuses the values, or leaves the whole result open
    NOT_AS_DECLARED = 2  # a result lacks the shape that the model declares, which optimizers rely on
    UNUSUAL = 3  # an input of the model holds settings that the spec allows, and that models do not have
    OUT_OF_DOMAIN = 4  # some results are NaN or undefined
    BLANK = 5  # an output is not exercised


@dataclass(frozen=True)
class Obstacle:
    kind: ObstacleKind
    node: Node
    operands: Mapping[str, Value]
    violations: Sequence[Violation] = ()
    shape: tuple[int, ...] = ()  # of the result that is blank, or is not as declared
    declared: Sequence[int | str] = ()
    holder: Node | None = None  # the node of the main graph within which it is

    @property
    def complaint(self) -> Hashable:
        """Tells apart the ways in which one node can be in the way."""
        return self.kind, tuple(self.violations), self.shape

    @property
    def stops_the_model(self) -> bool:
        return self.kind <= ObstacleKind.NO_RESULT


class _NoValues(NoReference):
    """A node gives nothing to go on with. Any obstacle that this amounts to has been noted."""


@dataclass(frozen=True)
class _Outcome:
    operands: Mapping[str, Value]
    results: dict[str, Value]
    obstacles: list[Obstacle]


def shape_only(shape: Sequence[int], dtype: DType) -> Value:
    """A tensor whose values are not known. It takes no memory."""
    one = np.array("", dtype) if dtypes.is_string(dtype) else np.ones((), dtype)
    return Value(np.broadcast_to(one, (1, *shape)), undefined=0 not in shape)


def is_known(value: Value) -> bool:
    return not np.any(value.undefined)


def call_of(node: Node, operands: Mapping[str, Value]) -> Call:
    return Call(node, tuple(operands[name].data[0, ...] if name else None for name in node.inputs))


@dataclass
class ObstacleFinder(Interpreter):
    """Tries inputs on a model. A node whose operands are those of the last try is not evaluated again."""

    readers: InputReaders
    steps: int = 0  # the nodes that were evaluated, in all tries
    computed: set[Node] = field(default_factory=set)  # the nodes whose last evaluation looked at values
    _last_step: int = 0  # that this try may take
    _outcomes: dict[Node, _Outcome] = field(default_factory=dict)
    _weights: dict[str, Value] = field(default_factory=dict)
    _noted: list[Obstacle] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._order = {node: order for order, node in enumerate(self.readers.nodes)}

    def progress(self, obstacle: Obstacle | None) -> tuple[int, ...]:
        """How far inputs get that meet this obstacle first. Greater is further."""
        if obstacle is None:
            return (len(ObstacleKind),)
        stage = ObstacleKind.INVALID if obstacle.stops_the_model else obstacle.kind
        return stage, self._order[obstacle.node], obstacle.kind, -len(obstacle.violations)

    def first(
        self,
        inputs: Mapping[str, Value],
        ignored: Collection[tuple[ObstacleKind, Node]],
        to_beat: Obstacle | None,
    ) -> Obstacle | None:
        """The first of the worst obstacles that the inputs meet, or None.

        The try ends at any obstacle that shows the inputs to get no further than `to_beat`.
        """
        graph = self.readers.graph
        self._last_step = self.steps + len(self._order) + _LOOP_STEPS
        obstacles = []
        results: dict[str, Value] = {}
        walk = Walk(wiring_of(graph), lambda name: results.get(name) or self.weight(graph, name), inputs)
        for node, operands in walk:
            if walk.missing(node, operands):
                continue
            outcome = self._outcome(node, operands)
            results |= outcome.results
            for obstacle in outcome.obstacles:
                if (obstacle.kind, obstacle.node) in ignored:
                    continue
                is_beaten = to_beat and self.progress(obstacle) <= self.progress(to_beat)
                if obstacle.stops_the_model or is_beaten:
                    return obstacle
                obstacles.append(obstacle)
        if not obstacles:
            obstacles = [
                item for item in self._blanks(inputs, results) if (item.kind, item.node) not in ignored
            ]
        return min(obstacles, key=self.progress, default=None)

    def weight(self, graph: Graph, name: str) -> Value | None:
        if name not in self._weights and name in graph.weights:
            stored = graph.weights.protos[name]
            if math.prod(stored.dims) > _SMALL:
                self._weights[name] = shape_only(stored.dims, numpy_type(stored.data_type))
            else:
                self._weights[name] = Value(graph.weights[name][None])
        return self._weights.get(name)

    def _outcome(self, node: Node, operands: Mapping[str, Value]) -> _Outcome:
        """What a node of the main graph gives on these operands."""
        last = self._outcomes.get(node)
        if last and all(last.operands[name] is value for name, value in operands.items()):
            return last
        self._noted = []
        try:
            with np.errstate(all="ignore"):
                results = values_of(self.step(node, operands))
        except (NoReference, NotBatchable):
            results = self._as_declared(node)
        obstacles = [replace(obstacle, holder=node) for obstacle in self._noted]
        self._outcomes[node] = _Outcome(operands, results, obstacles)
        return self._outcomes[node]

    def step(self, node: Node, scope: Mapping[str, Value]) -> Made:
        """Evaluates a node at any depth, and notes its obstacles. Raises NoReference if it gives nothing."""
        self.steps += 1
        self.computed.discard(node)
        operands = {name: scope[name] for name in reads(node) if name in scope}
        made = self._results(node, operands)
        self._compare_with_declared(node, operands, values_of(made))
        return made

    def _results(self, node: Node, operands: Mapping[str, Value]) -> Made:
        deciding = [operands[name] for name in _deciding_inputs(node) if name in operands]
        if self.steps > self._last_step or not all(map(is_known, deciding)):
            raise _NoValues("its results' shapes are not known")
        if node.schema is None or not operands.keys() >= set(filter(None, node.inputs)):
            raise _NoValues("nothing is known of it")
        shapes = self._validated(node, operands)
        if bodies(node):
            return self._through_bodies(node, operands)
        self._check_indices(node, operands)
        self._note_unusual(node, operands)
        if len(shapes) < len(node.outputs) or not all(value.is_tensor for value in operands.values()):
            return self._computed(node, operands)
        if _is_computed(node, operands, shapes):
            return self._computed(node, operands)
        made: Made = {}
        for name, shape, dtype in zip(
            node.outputs, shapes, call_of(node, operands).output_dtypes, strict=False
        ):
            if name and dtype is not None:
                made[name] = shape_only(shape, dtype), None
        return made

    def _through_bodies(self, node: Node, operands: Mapping[str, Value]) -> Made:
        try:
            return super().step(node, operands)
        except _NoValues:
            raise
        except NoReference as reason:  # such as a loop that takes no turn
            self._noted.append(Obstacle(ObstacleKind.NO_RESULT, node, operands))
            raise _NoValues from reason

    def _validated(self, node: Node, operands: Mapping[str, Value]) -> Shapes:
        """The results' shapes, as far as the constraints give them. Raises Invalid."""
        holds_tensors = only_holds(node.op) or node.op == "Identity"
        if holds_tensors and not all(value.is_tensor for value in operands.values()):
            return []
        try:
            return validate(call_of(node, operands)).shapes
        except Invalid as invalid:
            self._noted.append(Obstacle(ObstacleKind.INVALID, node, operands, invalid.violations))
            raise _NoValues from invalid

    def _check_indices(self, node: Node, operands: Mapping[str, Value]) -> None:
        """Raises NoReference if the node looks up a row that its table lacks, however large that is."""
        if not operator(node.op).in_graphs.looks_up or not is_known(operands[node.inputs[1]]):
            return
        table, indices = (operands[name].data[0, ...] for name in node.inputs[:2])
        rows = table.shape[table_axis(node)]
        if indices.size and not -rows <= int(indices.min()) <= int(indices.max()) < rows:
            self._noted.append(Obstacle(ObstacleKind.NO_RESULT, node, operands))
            raise _NoValues("an index is out of range")

    def _note_unusual(self, node: Node, operands: Mapping[str, Value]) -> None:
        """Notes an obstacle if one of the node's settings is an input of the model, and is unusual."""
        find = operator(node.op).spec.unusual
        if find is None or not any(name in self.readers.graph.inputs for name in node.inputs[1:]):
            return
        unusual = set(find(call_of(node, operands)))
        violations = [
            Violation(position, formal)
            for position, (formal, name) in enumerate(zip(node.formal_inputs, node.inputs, strict=False))
            if formal in unusual and name in self.readers.graph.inputs
        ]
        if violations:
            self._noted.append(Obstacle(ObstacleKind.UNUSUAL, node, operands, violations))

    def _computed(self, node: Node, operands: Mapping[str, Value]) -> Made:
        """The node's results by its reference. Values that rest on unknown ones stay unknown."""
        record = operator(node.op)
        if not record.in_graphs.measures and any(
            np.size(item.data) > PASSED_ONCE for item in operands.values()
        ):
            raise _NoValues("it is too large to compute")
        all_known = record.in_graphs.measures or all(map(is_known, operands.values()))
        indices = [operands[name] for name in index_inputs(node) if name]
        # What goes wrong on made-up values says nothing, unless the indices are to blame.
        is_telling = all_known or (bool(indices) and all(map(is_known, indices)))
        if is_telling:
            self.computed.add(node)
        try:
            made = super().step(node, {name: Value(value.data) for name, value in operands.items()})
        except NoReference as reason:
            if is_telling:
                self._noted.append(Obstacle(ObstacleKind.NO_RESULT, node, operands))
            raise _NoValues from reason
        is_random = any(truth.is_random for _, truth in made.values() if truth)
        left_open = {name for name, (_, truth) in made.items() if truth and truth.wholly_undefined}
        results = {name: value for name, value in values_of(made).items() if name not in left_open}
        if not results or not left_open.isdisjoint(self.readers.names_read):
            if is_telling:
                self._noted.append(Obstacle(ObstacleKind.NO_RESULT, node, operands))
            raise _NoValues("its result is undefined")
        if is_random:
            all_known = False
        elif is_telling and _leaves_domain(operands.values(), results.values()):
            self._noted.append(Obstacle(ObstacleKind.OUT_OF_DOMAIN, node, operands))
        return {name: (Value(value.data, undefined=not all_known), None) for name, value in results.items()}

    def _compare_with_declared(
        self, node: Node, operands: Mapping[str, Value], results: Mapping[str, Value]
    ) -> None:
        for name, value in results.items():
            port = self.readers.declared[node].get(name)
            if port and value.is_tensor and not has_shape(port, value.data.shape[1:]):
                obstacle = Obstacle(ObstacleKind.NOT_AS_DECLARED, node, operands, shape=value.data.shape[1:])
                self._noted.append(replace(obstacle, declared=declared_shape(port) or ()))

    def _as_declared(self, node: Node) -> dict[str, Value]:
        """Stand-ins for those of the node's results whose types and shapes the model declares."""
        results = {}
        for name in outputs_of([node]):
            port = self.readers.declared[node].get(name, onnx.ValueInfoProto())
            shape = known_shape(port, {})
            if shape is not None and port.type.tensor_type.elem_type:
                results[name] = shape_only(shape, numpy_type(port.type.tensor_type.elem_type))
        return results

    def _blanks(self, inputs: Mapping[str, Value], results: Mapping[str, Value]) -> list[Obstacle]:
        """An obstacle at the maker of each blank tensor that keeps an output from being exercised."""
        graph = self.readers.graph
        trace = Trace(graph, {name: value.data[0, ...] for name, value in inputs.items()})
        for name, value in results.items():
            if is_known(value):
                trace.values.hold(name, value.data[0, ...])
        obstacles = []
        for reason in unexercised_outputs(trace, seeded=True).values():
            if maker := trace.wiring.maker.get(reason.details[0]):
                operands = self._outcomes[maker].operands
                shape = results[reason.details[0]].data.shape[1:]
                obstacles.append(Obstacle(ObstacleKind.BLANK, maker, operands, shape=shape, holder=maker))
        return obstacles


def _deciding_inputs(node: Node) -> Sequence[str]:
    """The inputs whose values decide its results' shapes, or which nodes of its subgraphs run."""
    if node.op in ("If", "Loop"):
        return node.inputs[:2]
    return shape_inputs(node)


def _is_computed(node: Node, operands: Mapping[str, Value], shapes: Shapes) -> bool:
    """Whether the node's values are cheap to compute, and may tell something."""
    record = operator(node.op)
    if record.in_graphs.measures:
        return True
    largest = max([*(np.size(value.data) for value in operands.values()), *map(math.prod, shapes)])
    if all(map(is_known, operands.values())):
        passes_once = record.numerics.elementwise or record.in_graphs.keeps_values
        if largest <= _SMALL or (passes_once and largest <= PASSED_ONCE):
            return True
    # Indices that no constraint reads may still be out of range.
    indices = [operands[name] for name in set(index_inputs(node)) - {"", *shape_inputs(node)}]
    return any(map(is_known, indices)) and largest <= PASSED_ONCE and not record.in_graphs.looks_up


def _leaves_domain(operands: Collection[Value], results: Collection[Value]) -> bool:
    """Whether some results are undefined, or are NaN though no operand is."""
    if not all(map(is_known, results)):
        return True
    return bool(operands) and any(map(_has_nan, results)) and not any(map(_has_nan, operands))


def _has_nan(value: Value) -> bool:
    return value.is_tensor and dtypes.is_float(value.data.dtype) and bool(np.isnan(value.data).any())
