"""Stored tensors whose elements are smaller than a byte, and share one."""

import math
from collections.abc import Iterator

import onnx
from onnx import TensorProto

from ovcheck.ir.graph import subgraphs
from ovcheck.ir.weights import is_external, stored_bytes
from ovcheck.text import counted

PACKED = frozenset(
    {TensorProto.INT4, TensorProto.UINT4, TensorProto.FLOAT4E2M1, TensorProto.INT2, TensorProto.UINT2}
)


def stored_tensors(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[tuple[str, TensorProto]]:
    """Each tensor in the graph and its subgraphs, with its name. An attribute's goes by its node's result."""
    if isinstance(graph, onnx.GraphProto):
        for tensor in graph.initializer:
            yield tensor.name, tensor
    for node in graph.node:
        for attribute in node.attribute:
            tensors = [attribute.t] if attribute.HasField("t") else attribute.tensors
            for tensor in tensors:
                yield first_result(node) or node.name, tensor
        for body in subgraphs(node):
            yield from stored_tensors(body)


def first_result(node: onnx.NodeProto) -> str:
    """The name of the node's first output that is not skipped. Empty if it has none."""
    return next((name for name in node.output if name), "")


def check_packing(graph: onnx.GraphProto) -> None:
    """Raises ValueError if a packed tensor has the wrong size, which onnx overlooks and runtimes refuse."""
    for name, tensor in stored_tensors(graph):
        if tensor.data_type in PACKED and not is_external(tensor):
            found = len(tensor.raw_data) or len(tensor.int32_data)
            wanted = stored_bytes(tensor)
            if found != wanted:
                elements = counted(math.prod(tensor.dims), "element")
                raise ValueError(
                    f"'{name}' needs {counted(wanted, 'byte')} for {elements} when packed, and has {found}"
                )
