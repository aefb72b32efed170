"""Converts a model to float16 with ONNX Runtime's own converter."""

import importlib.util
from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from ovcheck.comparison.narrowing import Narrowing
from ovcheck.comparison.second_model import Broken, second_graph
from ovcheck.comparison.trace import Typed
from ovcheck.errors import MeasurementError, last_line
from ovcheck.ir.graph import Graph, reads
from ovcheck.ir.node import Node
from ovcheck.ir.weights import is_external
from ovcheck.reference.interpreter import Made, Value


@cache
def _converter() -> ModuleType:
    """Only its file, which needs just onnx. To import its package would start the runtime."""
    package = importlib.util.find_spec("onnxruntime")
    path = Path(package.origin or "").parent / "transformers" / "float16.py" if package else None
    spec = importlib.util.spec_from_file_location("float16", path) if path and path.is_file() else None
    if spec is None or spec.loader is None:
        raise MeasurementError("ONNX Runtime's float16 converter is missing. Install ovcheck again.")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def blocked_operators() -> frozenset[str]:
    """Those that the converter leaves in float32."""
    return frozenset(_converter().DEFAULT_OP_BLOCK_LIST)


class _Halving(Typed):
    """Converts the weights that are in a file when they are read."""

    def __init__(self, graph: Graph, halved: Collection[str], narrowing: Narrowing) -> None:
        super().__init__(graph)
        self._halved, self._narrowing = halved, narrowing

    def step(self, node: Node, scope: Mapping[str, Value]) -> Made:
        weights = {}
        for name in reads(node):
            if name in self._halved:
                tensor = self._narrowing.weight(name, scope[name].data[0, ...])
                weights[name] = replace(scope[name], data=tensor.astype(np.float16)[None])
        return super().step(node, ChainMap(weights, dict(scope)))


def converted(graph: Graph, path: Path, narrowing: Narrowing) -> tuple[Graph, Typed]:
    """The result, whose inputs and outputs stay in float32, and the interpreter for it. Raises Broken."""
    in_files = {tensor.name: tensor for tensor in graph.model.graph.initializer if _is_in_file(tensor)}
    convert = _converter().convert_float_to_float16
    try:
        model = onnx.shape_inference.infer_shapes(graph.model)
        for tensor in model.graph.initializer:
            if tensor.name in in_files:
                tensor.CopyFrom(numpy_helper.from_array(np.zeros(1, np.float32), tensor.name))
        if graph.written and not graph.written.functions:
            for node in model.graph.node:  # it names its casts after them, so names that clash matter
                node.name = node.name if node.name in graph.given_names else ""
        model = convert(model, keep_io_types=True, disable_shape_infer=True)
    except Exception as error:
        raise Broken(f"it fails with {type(error).__name__} {last_line(error)}".strip()) from error
    halved = set()
    for tensor in model.graph.initializer:
        if tensor.name in in_files:
            if tensor.data_type == TensorProto.FLOAT16:
                halved.add(tensor.name)
            tensor.CopyFrom(in_files[tensor.name])
    result = second_graph(model, path, graph.folder)
    return result, _Halving(result, halved, narrowing)


def _is_in_file(tensor: TensorProto) -> bool:
    return is_external(tensor) and tensor.data_type == TensorProto.FLOAT
