"""A graph's inputs at another size, where it has dynamic dimensions."""

import contextlib
import math
from collections.abc import Callable, Collection, Iterator

import numpy as np

from ovcheck import limits
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.ir.graph import Graph, declared_shape
from ovcheck.operators.signature import shape_inputs
from ovcheck.plan.points import Block, single_block

_COSTLY_WEIGHTS = 2**20  # elements; the reference of such a model is worth a smaller size
_MOST_ATTEMPTS = 12

Dimensions = dict[str, dict[int, str]]  # by input, the name of each dynamic axis


def other_sizes(block: Block) -> Iterator[Block]:
    """The block's first point, repeated or cut along its dynamic axes, in sizes that ONNX accepts."""
    graph = block.subject
    if not isinstance(graph, Graph) or not (dimensions := _dynamic_axes(graph, block)):
        return
    names = list(dict.fromkeys(name for axes in dimensions.values() for name in axes.values()))
    changes: list[Callable[[int], int]] = [lambda n: n + 1, lambda n: n // 2 or 1, lambda n: 2 * n]
    if sum(math.prod(weight.dims) for weight in graph.model.graph.initializer) > _COSTLY_WEIGHTS:
        changes.insert(0, changes.pop(1))
    choices = [names, *([name] for name in names if len(names) > 1)]
    for chosen, change in [(chosen, change) for chosen in choices for change in changes][:_MOST_ATTEMPTS]:
        if resized := _resized(block, dimensions, chosen, change):
            with contextlib.suppress(*INVALID_MODEL):
                resized.infer_shapes()
                yield resized


def _dynamic_axes(graph: Graph, block: Block) -> Dimensions:
    shapes = {name for node in graph.nodes for name in shape_inputs(node)}
    free = block.stacks.keys() - block.constants - shapes
    dimensions = {
        port.name: {
            axis: size
            for axis, size in enumerate(declared_shape(port) or ())
            if isinstance(size, str) and not size.isdecimal()  # a name such as "1" is meant as that size
        }
        for port in graph.model.graph.input
        if port.name in free
    }
    return {name: axes for name, axes in dimensions.items() if axes}


def _resized(
    block: Block, dimensions: Dimensions, chosen: Collection[str], change: Callable[[int], int]
) -> Block | None:
    tensors, changed = block.tensors, False
    for name, axes in dimensions.items():
        for axis, dimension in axes.items():
            size = tensors[name].shape[axis]
            if dimension in chosen and size and change(size) != size:
                if tensors[name].size // size * change(size) > limits.TENSOR_ELEMENTS:
                    return None
                tensors[name], changed = tensors[name].take(np.arange(change(size)), axis, mode="wrap"), True
    return single_block(block.subject, tensors, block.constants) if changed else None
