"""A float32 model as it would be after its conversion to float16 or bfloat16."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ovcheck.comparison.difference import Loss, difference, loss
from ovcheck.comparison.output_error import OutputMeasure
from ovcheck.comparison.own_error import OwnResult
from ovcheck.comparison.trace import ComparedTrace, Plain
from ovcheck.ir.graph import bodies, reads
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import allowed_dtypes
from ovcheck.judge.truth import largest_finite
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.slices import each_element
from ovcheck.numerics.ulp import round_to
from ovcheck.reference.interpreter import Made, Value
from ovcheck.reference.trace import Results, StoppedAtNode, results_of
from ovcheck.results.comparison import COARSE_STEPS, OVERFLOW, UNDERFLOW, OutOfRange
from ovcheck.results.values import plain

_STORING = ("Constant", "ConstantOfShape")  # converters treat their values as weights
_KEPT_ELEMENTS = 2**27  # of rounded weights, which every pass needs again
_NOTABLE_UNDERFLOW = 0.01  # of a tensor's norm


def _is_float32(value: Value) -> bool:
    return value.is_tensor and value.data.dtype == dtypes.FLOAT32


def _must_be_float32(node: Node, name: str) -> bool:
    """As the scales of a Resize must, so converters leave them alone."""
    formals = zip(node.inputs, node.schema.inputs if node.schema else (), strict=False)
    return any(own == name and allowed_dtypes(formal) == [dtypes.FLOAT32] for own, formal in formals)


def has_work(trace: ComparedTrace) -> bool:
    """A converted model may still cast its inputs and outputs."""
    nodes = (node for node in trace.graph.nodes if node.op != "Cast")
    names = (name for node in nodes for name in (*trace.wiring.operands[node], *node.outputs))
    return any(trace.values.layouts[name][0] == dtypes.FLOAT32 for name in names if name in trace.values)


@dataclass
class Narrowing:
    """Values are held in float32, and rounded to `dtype` wherever the converted model would hold them so."""

    dtype: DType
    blocked: Collection[str] = ()  # the operators that the converter leaves in float32
    _weights: dict[str, Array] = field(default_factory=dict)

    def rounded(self, tensor: Array) -> Array:
        return each_element(lambda own: round_to(own, self.dtype).astype(np.float32), tensor)

    def stored(self, tensor: Array) -> Array:
        """Converters keep a finite weight finite, and one that is not zero from becoming so."""
        info = dtypes.float_info(self.dtype)

        def clamped(own: Array) -> Array:
            sizes = np.clip(np.abs(own), np.float32(info.subnormal), np.float32(info.max))
            return self.rounded(np.where(np.isfinite(own) & (own != 0), np.copysign(sizes, own), own))

        return each_element(clamped, tensor)

    def weight(self, name: str, tensor: Array) -> Array:
        if (known := self._weights.get(name)) is not None:
            return known
        rounded = self.stored(tensor)
        if tensor.size + sum(item.size for item in self._weights.values()) <= _KEPT_ELEMENTS:
            self._weights[name] = rounded
        return rounded


class Narrowed(Plain):
    """A node that is not kept rounds what it reads and what it gives."""

    def __init__(self, trace: ComparedTrace, narrowing: Narrowing, kept: Collection[Node] = ()) -> None:
        self._trace, self._narrowing = trace, narrowing
        blocked = {node for node in trace.graph.nodes if node.proto.op_type in narrowing.blocked}
        self._with_wide_weights = blocked.union(kept)
        # The converter casts around each blocked node. Whoever keeps nodes removes those casts too.
        self._kept = self._with_wide_weights if kept else set()

    def stays_wide(self, node: Node, name: str) -> bool:
        """A weight stays in float32 only if all its readers do."""
        if _must_be_float32(node, name):
            return True
        if self._is_stored(name):
            return self._with_wide_weights.issuperset(self._trace.wiring.readers.get(name, ()))
        return node in self._kept

    def _is_stored(self, name: str) -> bool:
        return name in self._trace.graph.weights and name not in self._trace.inputs

    def operand(self, node: Node, name: str, tensor: Array) -> Array:
        if self.stays_wide(node, name):
            return tensor
        if self._is_stored(name):
            return self._narrowing.weight(name, tensor.reshape(tensor.shape[1:]))[None]
        return self._narrowing.rounded(tensor)

    def step(self, node: Node, scope: Mapping[str, Value]) -> Made:
        operands = {name: scope[name] for name in reads(node) if name in scope}
        for name, value in operands.items():
            if _is_float32(value) and not bodies(node):
                operands[name] = replace(value, data=self.operand(node, name, value.data))
        made = super().step(node, operands)
        narrow = self._narrowing.stored if node.op in _STORING else self._narrowing.rounded
        for name, (value, truth) in made.items():
            if _is_float32(value) and node not in self._kept:
                made[name] = replace(value, data=narrow(value.data)), truth
        return made


def narrowed_error(measure: OutputMeasure, narrowing: Narrowing, kept: Collection[Node]) -> float:
    """Of the worst output."""
    trace = measure.trace
    try:
        outputs = trace.outputs_of(trace.evaluate(Narrowed(trace, narrowing, kept)))
    except StoppedAtNode:
        return math.inf
    return measure.worst_error(outputs)


def narrowed_pass(trace: ComparedTrace, narrowing: Narrowing) -> tuple[dict[str, Array], dict[str, float]]:
    """The outputs, and each tensor's error. What comes after a node that can no longer run is absent."""
    outputs = {name: tensor for name, tensor in trace.outputs.items() if name not in trace.wiring.maker}
    errors = {}
    try:
        for _, results in trace.evaluate(Narrowed(trace, narrowing)):
            outputs |= trace.outputs_in(results)
            for name in filter(trace.can_feed, results):
                errors[name] = difference(trace.values[name], results[name].data[0, ...]).error
    except StoppedAtNode:
        pass
    return outputs, errors


def own_results(trace: ComparedTrace, narrowing: Narrowing) -> Iterator[OwnResult]:
    """An overflow belongs to the node that makes the tensor, so its readers get that one unrounded."""
    narrowed = Narrowed(trace, narrowing)
    for node in trace.graph.nodes:
        operands, made = trace.wiring.operands[node], list(filter(trace.is_float, node.outputs))
        if not made or node.op == "Constant" or not all(name in trace.values for name in operands):
            continue
        scope: Results = {}
        losses: list[Loss] = []
        for name in operands:
            scope[name] = Value(trace.values[name][None])
            if _is_float32(scope[name]) and not narrowed.stays_wide(node, name):
                tensor, lost = _operand(trace, narrowing, name)
                scope[name], losses = Value(tensor[None]), [*losses, lost]
        try:
            results = results_of(narrowed if bodies(node) else Plain(), node, scope)
        except StoppedAtNode:
            continue
        losses += [Loss(math.inf, OVERFLOW, item.tensor) for item in _inner_overflows(trace, narrowing, node)]
        for name in made:
            tensor = results[name].data[0, ...]
            narrow = narrowing.stored if node.op in _STORING else narrowing.rounded
            value = narrow(tensor) if tensor.dtype == dtypes.FLOAT32 else tensor
            yield OwnResult(
                node, name, value, [*losses, loss(name, tensor, value, narrowing.dtype)], COARSE_STEPS
            )


def _is_weight(trace: ComparedTrace, name: str) -> bool:
    maker = trace.wiring.maker.get(name)
    return maker.op == "Constant" if maker else name not in trace.inputs


def _operand(trace: ComparedTrace, narrowing: Narrowing, name: str) -> tuple[Array, Loss]:
    tensor, weight = trace.values[name], _is_weight(trace, name)
    rounded = narrowing.weight(name, tensor) if weight else narrowing.rounded(tensor)
    lost = loss(name, tensor, rounded, narrowing.dtype)
    inherited = lost.cause in (OVERFLOW, UNDERFLOW) and name in trace.wiring.maker and not weight
    return (tensor, Loss(0.0, "", name)) if inherited else (rounded, lost)


class _Magnitudes(Plain):
    """Notes the largest value of each float32 result, at every depth."""

    def __init__(self) -> None:
        self.largest: dict[tuple[str, str], float] = {}  # by tensor and operator

    def step(self, node: Node, scope: Mapping[str, Value]) -> Made:
        made = super().step(node, scope)
        for name, (value, _) in made.items():
            if _is_float32(value) and node.op != "Constant" and not bodies(node):
                key = name, node.op
                self.largest[key] = max(self.largest.get(key, 0), largest_finite(value.data))
        return made


def _inner_overflows(trace: ComparedTrace, narrowing: Narrowing, node: Node) -> Iterator[OutOfRange]:
    """Inside an If, Loop or Scan."""
    if not bodies(node):
        return
    magnitudes = _Magnitudes()
    for _ in trace.evaluate(magnitudes, trace.with_makers([node])):
        pass
    for (name, op), largest in magnitudes.largest.items():
        if np.isinf(narrowing.rounded(np.asarray(largest, np.float32))):
            yield OutOfRange(name, OVERFLOW, plain(np.float32(largest)), False, node.proto.name, op)


def out_of_range(trace: ComparedTrace, narrowing: Narrowing) -> Iterator[OutOfRange]:
    """In the graph's order: each tensor with a value that is too large, or with only tiny ones."""
    wiring, info = trace.wiring, dtypes.float_info(narrowing.dtype)
    narrowed = Narrowed(trace, narrowing)
    names = []
    for node in trace.graph.nodes:
        names += [name for name in wiring.operands[node] if not narrowed.stays_wide(node, name)]
        names += node.outputs
    for name in dict.fromkeys(names):
        if name not in trace.values or trace.values.layouts[name][0] != dtypes.FLOAT32:
            continue
        tensor, weight = trace.values[name], _is_weight(trace, name)
        largest = np.float32(largest_finite(tensor))
        if np.isinf(narrowing.rounded(np.asarray(largest))):
            cause = OVERFLOW
        elif (
            0 < largest < info.tiny
            and difference(tensor, narrowing.rounded(tensor)).error > _NOTABLE_UNDERFLOW
        ):
            cause = UNDERFLOW
        else:
            continue
        made = name in wiring.maker and not (weight and name in wiring.readers)
        node = wiring.maker[name] if made else wiring.readers[name][0]
        yield OutOfRange(name, cause, plain(largest), weight, node.proto.name, node.op)
    for node in trace.graph.nodes:
        yield from _inner_overflows(trace, narrowing, node)
