"""Lists the tensors of a float32 model that are too large or too small for 16 bits."""

from collections.abc import Iterator, Mapping

import numpy as np

from ovcheck.comparison.narrowing import Narrowed, Narrowing, is_float32
from ovcheck.comparison.trace import ComparedTrace, Plain
from ovcheck.ir.graph import bodies
from ovcheck.ir.node import Node
from ovcheck.judge.truth import largest_finite
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.distance import difference
from ovcheck.reference.interpreter import Made, Value
from ovcheck.results.comparison import OVERFLOW, UNDERFLOW, OutOfRange
from ovcheck.results.values import plain

# Of a tensor's norm. Subnormal numbers that still hold it within the default tolerance are not worth listing.
_NOTABLE_UNDERFLOW = 0.01


def out_of_range(trace: ComparedTrace, narrowing: Narrowing) -> Iterator[OutOfRange]:
    """Each tensor with a value that is too large, or with only tiny ones. Those inside bodies come last."""
    for name in _converted_tensors(trace, narrowing):
        tensor = trace.values[name]
        largest = np.float32(largest_finite(tensor))
        if _overflows(narrowing, largest):
            cause = OVERFLOW
        elif _underflows(narrowing, tensor, largest):
            cause = UNDERFLOW
        else:
            continue
        node = _reported_node(trace, name)
        yield OutOfRange(name, cause, plain(largest), trace.is_weight(name), node.proto.name, node.op)
    for node in trace.graph.nodes:
        yield from inner_overflows(trace, narrowing, node)


def _converted_tensors(trace: ComparedTrace, narrowing: Narrowing) -> list[str]:
    """The float32 tensors that the converted model holds in 16 bits, in the graph's order."""
    narrowed = Narrowed(trace, narrowing)
    names = []
    for node in trace.graph.nodes:
        names += [name for name in trace.wiring.operands[node] if not narrowed.stays_wide(node, name)]
        names += node.outputs
    return [name for name in dict.fromkeys(names) if trace.is_float32(name)]


def _overflows(narrowing: Narrowing, largest: np.float32) -> bool:
    return bool(np.isinf(narrowing.rounded(np.asarray(largest))))


def _underflows(narrowing: Narrowing, tensor: Array, largest: np.float32) -> bool:
    if not 0 < largest < dtypes.float_info(narrowing.dtype).tiny:
        return False
    return difference(tensor, narrowing.rounded(tensor)).error > _NOTABLE_UNDERFLOW


def _reported_node(trace: ComparedTrace, name: str) -> Node:
    """The node that makes a tensor. For an input or a weight, the first that reads it."""
    wiring = trace.wiring
    if name in wiring.readers and (name not in wiring.maker or trace.is_weight(name)):
        return wiring.readers[name][0]
    return wiring.maker[name]


class _Magnitudes(Plain):
    """Notes the largest value of each float32 result, at every depth."""

    def __init__(self) -> None:
        self.largest: dict[tuple[str, Node], float] = {}  # by tensor and maker

    def step(self, node: Node, scope: Mapping[str, Value]) -> Made:
        made = super().step(node, scope)
        for name, (value, _) in made.items():
            if is_float32(value) and node.op != "Constant" and not bodies(node):
                key = name, node
                self.largest[key] = max(self.largest.get(key, 0), largest_finite(value.data))
        return made


def inner_overflows(trace: ComparedTrace, narrowing: Narrowing, node: Node) -> Iterator[OutOfRange]:
    """The tensors that overflow inside the node, if it is an If, Loop or Scan."""
    if not bodies(node):
        return
    magnitudes = _Magnitudes()
    for _ in trace.evaluate(magnitudes, trace.with_makers([node])):
        pass
    for (name, maker), magnitude in magnitudes.largest.items():
        largest = np.float32(magnitude)
        if _overflows(narrowing, largest):
            yield OutOfRange(name, OVERFLOW, plain(largest), weight=False, node=maker.proto.name, op=maker.op)
