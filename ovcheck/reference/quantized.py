"""What a node's truth gains in a graph, where its operands are known to be quantized."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.stacks import Stacks, flatten_points, spread
from ovcheck.operators.registry import operator


def with_steps(node: Node, truth: Truth, tensors: Stacks, steps: Mapping[str, Array | float]) -> Truth:
    """The node's truth, given the `steps` of its quantized operands.

    Values that are only moved keep a step that they all share.
    """
    if not steps or node.inputs[0] not in steps:
        return truth
    if operator(node.op).numerics.dequantizes:
        return _counted_from_lowest(truth, tensors[node.inputs[0]])
    sources = _moved_inputs(node)
    if not sources or not all(name in steps and tensors[name].dtype == truth.dtype for name in sources):
        return truth
    by_point = [flatten_points(np.atleast_1d(steps[name])) for name in sources]
    first = by_point[0][:, :1]
    shared = all(item.size and first.size and (item == first).all() for item in by_point)
    return replace(truth, step=spread(first, truth.value)) if shared else truth


def _moved_inputs(node: Node) -> tuple[str, ...]:
    """The inputs whose elements make up the result. Empty if the node computes new values."""
    in_graphs = operator(node.op).in_graphs
    if in_graphs.joins:
        return node.inputs
    if in_graphs.keeps_values or in_graphs.looks_up or in_graphs.picks:
        return node.inputs[:1]
    return ()


def _counted_from_lowest(truth: Truth, quantized: Array) -> Truth:
    """Widens the error's scale to the distance from the lowest quantized value.

    A runtime that fuses quantizing with dequantizing adds a number of steps to that value.
    """
    if not dtypes.is_integer(quantized.dtype) or quantized.itemsize > 2:
        return truth
    above = (quantized.astype(np.float64) - dtypes.integer_range(quantized.dtype)[0]) * truth.step
    return replace(truth, scale=np.fmax(truth.scale, above + np.abs(above - truth.value)))
