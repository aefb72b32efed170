"""Where the spec wants a scalar, though runtimes mostly take a vector of one value too."""

from collections.abc import Mapping
from functools import cache

from ovcheck.ir.node import Node
from ovcheck.numerics import Array
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import Signature


def wants_scalar(node: Node, position: int, values: Mapping[str, Array]) -> bool:
    """Whether the input at that position must be a scalar. `values` has the inputs up to that one."""
    if _is_scalar(node.op, node.opset, position):
        return True
    return position > 0 and _takes_scale(node.op) and _is_per_tensor(node, values)


@cache
def _is_scalar(op: str, opset: int, position: int) -> bool:
    return Signature(op, opset).is_scalar(position)


@cache
def _takes_scale(op: str) -> bool:
    numerics = operator(op).numerics
    return numerics.quantizes or numerics.dequantizes


def _is_per_tensor(node: Node, values: Mapping[str, Array]) -> bool:
    """Whether the node of a quantize pair has one scale, which is not that of one channel or one block."""
    data, scale = (values[name] for name in node.inputs[:2])
    if scale.size != 1 or node.settings.get("block_size"):
        return False
    axis = node.settings.get("axis")
    if axis is None or not -data.ndim <= axis < data.ndim:
        return True
    return scale.ndim != 1 or data.shape[axis] != 1
