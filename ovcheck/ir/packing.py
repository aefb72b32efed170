"""Stored tensors whose elements are smaller than a byte, and share one."""

import math
from collections.abc import Iterator

import onnx
from onnx import TensorProto

from ovcheck.ir.graph import subgraphs
from ovcheck.ir.weights import is_external, stored_bytes
from ovcheck.text import counted

_PACKED = {"INT4", "UINT4", "FLOAT4E2M1", "INT2", "UINT2"}  # by name, as older releases of onnx lack some
PACKED = frozenset(code for name, code in TensorProto.DataType.items() if name in _PACKED)


def stored_tensors(graph: onnx.GraphProto) -> Iterator[tuple[str, TensorProto]]:
    """Also those of attributes and subgraphs, which go by the name of their node's result."""
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        for attribute in node.attribute:
            own = [attribute.t] if attribute.HasField("t") else attribute.tensors
            yield from ((next(filter(None, node.output), node.name), tensor) for tensor in own)
        for body in subgraphs(node):
            yield from stored_tensors(body)


def check_packing(graph: onnx.GraphProto) -> None:
    """Raises ValueError. onnx reads past such a mistake, and runtimes refuse the model."""
    for name, tensor in stored_tensors(graph):
        if tensor.data_type in PACKED and not is_external(tensor):
            found, wanted = len(tensor.raw_data) or len(tensor.int32_data), stored_bytes(tensor)
            if found != wanted:
                elements = counted(math.prod(tensor.dims), "element")
                raise ValueError(
                    f"'{name}' needs {counted(wanted, 'byte')} for {elements} when packed, and has {found}"
                )
