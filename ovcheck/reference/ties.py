"""Rounds near-ties of quantized values the other way, because a few trials alone would tip only some."""

from collections.abc import Collection

import numpy as np

from ovcheck.ir.graph import Graph, reads
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.stacks import Stacks, flatten_points, spread
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.registry import operator
from ovcheck.reference.node import node_truths

# Moved elements are "few" below _FEW plus _FEW_SHARE of all elements. With more, enough ties are tipped.
_FEW = 16
_FEW_SHARE = 0.02


def only_summed(graph: Graph) -> Collection[str]:
    """The results that reach the outputs only through products, where one tipped tie stands for another."""
    shown = set(graph.outputs)
    for node in reversed(graph.nodes):
        numerics = operator(node.op).numerics
        is_product = numerics.sums_products or numerics.quantized_product
        if not is_product and not shown.isdisjoint(node.outputs):
            shown.update(reads(node))
    return {name for node in graph.nodes for name in node.outputs} - shown


def few_moved(result: Array, clean: Array) -> Array:
    """Whether only a few elements differ from the clean run's: at each point, lined up with the result."""
    moved = flatten_points(result != clean)
    return spread(moved.sum(axis=1) < _FEW + _FEW_SHARE * moved.shape[1], result)


def past_near_ties(
    node: Node, name: str, operands: Stacks, clean: Stacks, result: Array, factor: int
) -> Array:
    """Each element, moved one step towards where `factor` times the operands' noise would take it."""
    further = {
        key: _further(clean[key], now, factor)
        for key, now in operands.items()
        if not np.array_equal(now, clean[key])
    }
    if not further:
        return result
    aim = node_truths(node, {**operands, **further})[name].value
    return np.asarray(result + (aim > result) - (aim < result))


def _further(before: Array, now: Array, factor: int) -> Array:
    """The operand with `factor` times its deviation from `before`, within its dtype's range."""
    limits = dtypes.integer_range(now.dtype) if dtypes.is_integer(now.dtype) else (-np.inf, np.inf)
    with np.errstate(all="ignore"):
        start = before.astype(np.float64)
        moved = np.clip(start + factor * (now - start), *limits)
        return round_to(np.where(np.isfinite(moved), moved, now), now.dtype)
