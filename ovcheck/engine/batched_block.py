"""Turns the points of a block into one call of a larger model."""

from typing import NamedTuple

from ovcheck.ir.node import Node
from ovcheck.operators.call import Call
from ovcheck.operators.registry import operator
from ovcheck.plan.points import Block, single_block
from ovcheck.reference.node import batched_call


class BatchedBlock(NamedTuple):
    call: Block  # of one point, whose tensors hold all the points
    points: int
    dropped_axes: int  # of length 1, which each output gets back


def batch_of(block: Block) -> BatchedBlock | None:
    """The block's points as one call, or None if the subject does not allow that."""
    if not isinstance(block.subject, Node):
        return None
    call = batched_call(block.subject, block.stacks)
    if call is None:
        return None
    given = zip(call.node.inputs, call.inputs, strict=True)
    tensors = {name: tensor for name, tensor in given if tensor is not None}
    dropped_axes = 0
    if _is_single_elements(call):
        # OpenVINO vectorizes the last axis alone, so it would run [n, 1] as n scalars, ten times slower.
        dropped_axes = max(tensor.ndim for tensor in tensors.values()) - 1
        tensors = {name: tensor.reshape(tensor.shape[:1]) for name, tensor in tensors.items()}
    constants = block.constants | (tensors.keys() - block.stacks.keys())
    return BatchedBlock(single_block(call.node, tensors, constants), block.count, dropped_axes)


def _is_single_elements(call: Call) -> bool:
    """Whether the call is elementwise, and each of its points has one element in each input."""
    if not operator(call.node.op).numerics.elementwise or "axis" in call.node.settings:
        return False
    rank = max(tensor.ndim for tensor in call.given)
    return all(item.size == 1 or (item.ndim == rank and item.size == len(item)) for item in call.given)
