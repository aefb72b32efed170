"""A float32 model as it would be after its conversion to float16 or bfloat16."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ovcheck.comparison.output_error import OutputMeasure
from ovcheck.comparison.trace import ComparedTrace, Plain
from ovcheck.ir.graph import Graph, bodies, reads
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import allowed_dtypes
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.distance import difference
from ovcheck.numerics.slices import each_element
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.registry import operator
from ovcheck.reference.interpreter import Made, Scope, Value
from ovcheck.reference.trace import StoppedAtNode

# Of rounded weights. Every pass needs them again, so this trades up to 512 MiB against rounding them anew.
_CACHED_ELEMENTS = 2**27


def is_float32(value: Value) -> bool:
    return value.is_tensor and value.data.dtype == dtypes.FLOAT32


def has_work(trace: ComparedTrace) -> bool:
    """Whether some node reads or gives float32. Casts do not count: a converted model still has them."""
    for node in trace.graph.nodes:
        if node.op != "Cast" and any(map(trace.is_float32, (*trace.wiring.operands[node], *node.outputs))):
            return True
    return False


@dataclass
class Narrowing:
    """Rounds float32 tensors to `dtype` as a conversion would, and gives them back in float32."""

    dtype: DType
    blocked: Collection[str] = ()  # the operators that the converter leaves in float32
    read_inside: Collection[str] = ()  # the tensors that a body reads; no node in it can be kept
    _weights: dict[str, Array] = field(default_factory=dict)

    def rounded(self, tensor: Array) -> Array:
        """The tensor as a node gives it, which may overflow or underflow."""
        return each_element(lambda piece: round_to(piece, self.dtype).astype(np.float32), tensor)

    def stored(self, tensor: Array) -> Array:
        """The tensor as a converter stores it: what is finite stays so, and nothing becomes zero."""
        info = dtypes.float_info(self.dtype)

        def clamped(piece: Array) -> Array:
            sizes = np.clip(np.abs(piece), np.float32(info.subnormal), np.float32(info.max))
            ordinary = np.isfinite(piece) & (piece != 0)
            return self.rounded(np.where(ordinary, np.copysign(sizes, piece), piece))

        return each_element(clamped, tensor)

    def weight(self, name: str, tensor: Array) -> Array:
        """What `stored` gives for a weight, cached by name while there is room."""
        if name in self._weights:
            return self._weights[name]
        stored = self.stored(tensor)
        if tensor.size + sum(cached.size for cached in self._weights.values()) <= _CACHED_ELEMENTS:
            self._weights[name] = stored
        return stored

    def result(self, node: Node, tensor: Array) -> Array:
        """A result of the node as the converted model holds it."""
        if operator(node.op).in_graphs.makes_constant:  # converters treat its values as a weight
            return self.stored(tensor)
        return self.rounded(tensor)


class Narrowed(Plain):
    """Simulates the converted model: a node that is not kept rounds what it reads and what it gives."""

    def __init__(self, trace: ComparedTrace, narrowing: Narrowing, kept: Collection[Node] = ()) -> None:
        self._trace = trace
        self._narrowing = narrowing
        blocked = {node for node in trace.graph.nodes if node.proto.op_type in narrowing.blocked}
        self._with_wide_weights = blocked.union(kept)
        # The converter casts around each blocked node. A user who keeps nodes removes those casts too.
        self._kept = self._with_wide_weights if kept else set()
        self._shadowed: set[str] = set()  # the inputs and weights of the subgraphs being evaluated

    def stays_wide(self, node: Node, name: str) -> bool:
        """Whether the node reads the operand unrounded. A weight needs all its readers kept or blocked."""
        if _must_be_float32(node, name):
            return True
        if self._is_stored(name):
            readers = self._trace.wiring.readers.get(name, ())
            return name not in self._narrowing.read_inside and self._with_wide_weights.issuperset(readers)
        return node in self._kept

    def _is_stored(self, name: str) -> bool:
        if name in self._shadowed:
            return False
        return name in self._trace.graph.weights and name not in self._trace.inputs

    def enter(self, body: Graph, arguments: Sequence[Value], outer: Scope) -> list[Value]:
        outside = self._shadowed
        self._shadowed = outside.union(body.inputs, body.weights)
        try:
            return super().enter(body, arguments, outer)
        finally:
            self._shadowed = outside

    def _operand(self, node: Node, name: str, stack: Array) -> Array:
        if self.stays_wide(node, name):
            return stack
        if self._is_stored(name):
            return self._narrowing.weight(name, stack.reshape(stack.shape[1:]))[None]
        return self._narrowing.rounded(stack)

    def step(self, node: Node, scope: Mapping[str, Value]) -> Made:
        operands = {name: scope[name] for name in reads(node) if name in scope}
        if not bodies(node):  # in an If, Loop or Scan, the inner nodes round what they read
            for name, value in operands.items():
                if is_float32(value):
                    operands[name] = replace(value, data=self._operand(node, name, value.data))
        made = super().step(node, operands)
        if node not in self._kept:
            for name, (value, truth) in made.items():
                if is_float32(value):
                    made[name] = replace(value, data=self._narrowing.result(node, value.data)), truth
        return made


def _must_be_float32(node: Node, name: str) -> bool:
    """Whether the schema allows that input no other type. The scales of a Resize are an example."""
    if node.schema is None:
        return False
    for given, formal in zip(node.inputs, node.schema.inputs, strict=False):
        if given == name and allowed_dtypes(formal) == [dtypes.FLOAT32]:
            return True
    return False


def narrowed_error(measure: OutputMeasure, narrowing: Narrowing, kept: Collection[Node]) -> float:
    """The error of the worst output when all but the kept nodes are converted."""
    trace = measure.trace
    try:
        outputs = trace.outputs_of(trace.evaluate(Narrowed(trace, narrowing, kept)))
    except StoppedAtNode:
        return math.inf
    return measure.worst_error(outputs)


def narrowed_pass(trace: ComparedTrace, narrowing: Narrowing) -> tuple[dict[str, Array], dict[str, float]]:
    """The converted model's outputs, and each tensor's error in it.

    What comes after a node that can no longer run is absent.
    """
    outputs = {name: tensor for name, tensor in trace.outputs.items() if name not in trace.wiring.maker}
    errors = {}
    try:
        for _, results in trace.evaluate(Narrowed(trace, narrowing)):
            outputs |= trace.outputs_in(results)
            for name in filter(trace.is_numeric, results):
                errors[name] = difference(trace.values[name], results[name].data[0, ...]).error
    except StoppedAtNode:
        pass
    return outputs, errors
