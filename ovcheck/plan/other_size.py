"""A subject's inputs at another size, where it has dynamic dimensions."""

import math
from collections.abc import Callable, Collection, Iterator
from itertools import islice, product

import numpy as np

from ovcheck import limits
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.ir.graph import Graph, Subject, declared_shape
from ovcheck.ir.node import Node
from ovcheck.operators.signature import shape_inputs
from ovcheck.plan.points import Block, single_block

_COSTLY_WEIGHTS = 2**20  # elements; above this the reference is slow, so a smaller size is tried first
_MOST_ATTEMPTS = 12  # each costs a shape inference, and a model may have many dynamic dimensions

Dimensions = dict[str, dict[int, str]]  # by input, the name of each dynamic axis
Change = Callable[[int], int]  # from a dimension's size to another


def other_sizes(block: Block) -> Iterator[Block]:
    """The block's first point, repeated or cut along its dynamic axes, in sizes that ONNX accepts."""
    subject = block.subject
    dimensions = _dynamic_axes(subject, block) if isinstance(subject, Graph) else _open_axes(subject, block)
    if not dimensions:
        return
    tried = []
    attempts = product(_dimensions_to_change(dimensions), _changes(subject))
    for chosen, change in islice(attempts, _MOST_ATTEMPTS):
        resized = _resized(block, dimensions, chosen, change)
        if resized is None:
            continue
        shapes = [tensor.shape for tensor in resized.tensors.values()]
        if shapes in tried:  # one more than 1 is also twice 1
            continue
        tried.append(shapes)
        try:
            resized.infer_shapes()
        except INVALID_MODEL:
            continue
        yield resized


def _dimensions_to_change(dimensions: Dimensions) -> list[list[str]]:
    """The names of all the dynamic dimensions together, and then each alone."""
    names = list(dict.fromkeys(name for axes in dimensions.values() for name in axes.values()))
    if len(names) == 1:
        return [names]
    return [names, *([name] for name in names)]


def _one_more(size: int) -> int:
    return size + 1


def _halved(size: int) -> int:
    return max(size // 2, 1)


def _doubled(size: int) -> int:
    return 2 * size


def _changes(subject: Subject) -> list[Change]:
    """The changes of size, in the order in which they are tried."""
    if isinstance(subject, Graph):
        weights = sum(math.prod(weight.dims) for weight in subject.model.graph.initializer)
        if weights > _COSTLY_WEIGHTS:
            return [_halved, _one_more, _doubled]
    return [_one_more, _halved, _doubled]


def _open_axes(node: Node, block: Block) -> Dimensions:
    """The axes that a lone node leaves open. Those of one length are taken for one dimension."""
    tensors = block.tensors
    return {
        name: {axis: f"length {tensors[name].shape[axis]}" for axis in axes}
        for name, axes in node.dynamic_axes.items()
    }


def _dynamic_axes(graph: Graph, block: Block) -> Dimensions:
    """The named axes of each fed input, unless its values set a shape."""
    setting_shapes = {name for node in graph.nodes for name in shape_inputs(node)}
    resizable = block.stacks.keys() - block.constants - setting_shapes
    dimensions = {}
    for port in graph.model.graph.input:
        if port.name not in resizable:
            continue
        axes = {
            axis: size
            for axis, size in enumerate(declared_shape(port) or ())
            if isinstance(size, str) and not size.isdecimal()  # a name such as "1" is meant as that size
        }
        if axes:
            dimensions[port.name] = axes
    return dimensions


def _resized(block: Block, dimensions: Dimensions, chosen: Collection[str], change: Change) -> Block | None:
    """The first point with the chosen dimensions changed. None if that changes nothing or passes a limit."""
    tensors = block.tensors
    changed = False
    for name, axes in dimensions.items():
        for axis, dimension in axes.items():
            size = tensors[name].shape[axis]
            new_size = change(size)
            if dimension not in chosen or size in (0, new_size):
                continue
            if tensors[name].size // size * new_size > limits.TENSOR_ELEMENTS:
                return None
            tensors[name] = tensors[name].take(np.arange(new_size), axis, mode="wrap")
            changed = True
    return single_block(block.subject, tensors, block.constants) if changed else None
