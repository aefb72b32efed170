"""Runs each node alone in 16 bits, on the original's values, so that no error is inherited."""

import math
from collections.abc import Iterator

from ovcheck.comparison.difference import Loss, loss
from ovcheck.comparison.narrowing import Narrowed, Narrowing, is_float32
from ovcheck.comparison.out_of_range import inner_overflows
from ovcheck.comparison.own_error import OwnResult
from ovcheck.comparison.trace import ComparedTrace, Plain
from ovcheck.ir.graph import bodies
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, dtypes
from ovcheck.reference.interpreter import Value
from ovcheck.reference.trace import Results, StoppedAtNode, results_of
from ovcheck.results.comparison import COARSE_STEPS, OVERFLOW, UNDERFLOW


def own_results(trace: ComparedTrace, narrowing: Narrowing) -> Iterator[OwnResult]:
    """Yields an OwnResult for each float result of each node that can run alone."""
    narrowed = Narrowed(trace, narrowing)
    nodes = [node for node in trace.graph.nodes if _computes_floats(trace, node)]
    walk = trace.walk(nodes)  # nothing is handed on, so each operand is the original's
    for node, operands in walk:
        if walk.missing(node, operands):
            continue
        losses = []
        for name, value in operands.items():
            if is_float32(value) and not narrowed.stays_wide(node, name):
                tensor, lost = _narrowed_operand(trace, narrowing, name, value.data[0, ...])
                operands[name] = Value(tensor[None])
                losses.append(lost)
        try:
            results = results_of(narrowed if bodies(node) else Plain(), node, operands)
        except StoppedAtNode:
            continue
        losses += [Loss(math.inf, OVERFLOW, item.tensor) for item in inner_overflows(trace, narrowing, node)]
        yield from _rounded_results(trace, narrowing, node, results, losses)


def _computes_floats(trace: ComparedTrace, node: Node) -> bool:
    return node.op != "Constant" and any(map(trace.is_float, node.outputs))


def _narrowed_operand(
    trace: ComparedTrace, narrowing: Narrowing, name: str, tensor: Array
) -> tuple[Array, Loss]:
    """An operand in 16 bits, and what it lost.

    A result that overflows or underflows comes back unrounded, because that loss counts for its maker.
    """
    is_weight = trace.is_weight(name)
    rounded = narrowing.weight(name, tensor) if is_weight else narrowing.rounded(tensor)
    lost = loss(name, tensor, rounded, narrowing.dtype)
    if lost.cause in (OVERFLOW, UNDERFLOW) and name in trace.wiring.maker and not is_weight:
        return tensor, Loss(error=0.0, cause="", tensor=name)
    return rounded, lost


def _rounded_results(
    trace: ComparedTrace, narrowing: Narrowing, node: Node, results: Results, earlier: list[Loss]
) -> Iterator[OwnResult]:
    """The node's float results in 16 bits, each with its loss after the `earlier` ones."""
    for name in filter(trace.is_float, node.outputs):
        exact = results[name].data[0, ...]
        rounded = narrowing.result(node, exact) if exact.dtype == dtypes.FLOAT32 else exact
        losses = [*earlier, loss(name, exact, rounded, narrowing.dtype)]
        yield OwnResult(node, name, rounded, losses, COARSE_STEPS)
