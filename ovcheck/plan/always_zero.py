"""Tells a result that is all zeros, or empty, on any inputs from one that is so only on these."""

from collections.abc import Collection, Iterator

import numpy as np

from ovcheck.ir.graph import bodies, known_shape
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import setting_inputs, shape_inputs
from ovcheck.plan.seeded_values import SeededTensor
from ovcheck.reference.interpreter import Interpreter
from ovcheck.reference.trace import StoppedAtNode, Trace

_RANGES = ((-1, 1), (0.25, 1), (-1, -0.25))  # as shares of a magnitude
_ORDINARY = 8
_SIZES = (2, 4)  # for an input that is a shape
_MOST_ELEMENTS = 2**16  # a larger node would take long to try


def is_always_zero(trace: Trace, node: Node, name: str) -> bool:
    """Whether the node's result has no value but 0 whatever the node reads, as with x - x.

    It is tried on values of both signs and of any magnitude. Where that cannot settle it, the answer is no.
    """
    varied = sorted(set(filter(None, node.inputs)) - trace.constants)
    if np.any(trace.values[name] != 0) or not _can_be_tried(trace, node, name, varied):
        return False
    for given in _other_operands(trace, node, varied):
        try:
            ((_, results),) = trace.evaluate(Interpreter(), [node], given)
        except StoppedAtNode:
            return False
        if np.any(results[name].undefined) or np.any(results[name].data != 0):
            return False
    return True


def _can_be_tried(trace: Trace, node: Node, name: str, varied: Collection[str]) -> bool:
    ports = [port for port in trace.graph.model.graph.input if port.name in trace.inputs]
    if any(known_shape(port, {}) is None for port in ports):  # another size might change it
        return False
    if not all(map(trace.is_numeric, filter(None, node.inputs))) or trace.elements(varied) > _MOST_ELEMENTS:
        return False
    # Any values would miss the few that a comparison, an index, a key or a branch asks for.
    record = operator(node.op)
    settings = set(setting_inputs(node))
    has_settings = len(node.inputs) > 1 and not settings.isdisjoint(varied)
    is_choosy = record.domain or record.in_graphs.vocabulary or record.in_graphs.looks_up or bodies(node)
    return not (has_settings or is_choosy or trace.values.layouts[name][0] == dtypes.BOOL)


def _other_operands(trace: Trace, node: Node, varied: Collection[str]) -> Iterator[dict[str, Array]]:
    """Values in each range: of an ordinary magnitude, and then of a large one."""
    for attempt, (low, high) in enumerate(_RANGES * 2):
        given = {}
        for position, name in enumerate(varied):
            dtype, shape = trace.values.layouts[name]
            scale = _ORDINARY if attempt < len(_RANGES) else _large(dtype)
            ends = _SIZES if name in shape_inputs(node) else (low * scale, high * scale)
            tensor = SeededTensor(shape, dtype, attempt, position)
            given[name] = tensor.holding(tensor.drawn(ends, dtypes.FLOAT64, normal=False))
        yield given


def _large(dtype: DType) -> float:
    """A quarter of the dtype's largest value, which leaves room for a sum."""
    largest = dtypes.float_info(dtype).max if dtypes.is_float(dtype) else dtypes.integer_range(dtype)[1]
    return float(largest) / 4
