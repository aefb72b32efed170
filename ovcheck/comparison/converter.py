"""Converts a model to float16 with ONNX Runtime's own converter."""

import importlib.util
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from ovcheck.comparison.narrowing import Narrowing
from ovcheck.comparison.second_model import BrokenModel, second_graph
from ovcheck.comparison.trace import Typed
from ovcheck.errors import MeasurementError, last_line
from ovcheck.ir.graph import Graph, reads
from ovcheck.ir.node import Node
from ovcheck.ir.weights import is_external
from ovcheck.reference.interpreter import Made, Value


@cache
def _converter() -> ModuleType:
    """Loads the converter's file alone, because importing its package would start the runtime."""
    spec = None
    package = importlib.util.find_spec("onnxruntime")
    if package:
        path = Path(package.origin or "").parent / "transformers" / "float16.py"
        if path.is_file():
            spec = importlib.util.spec_from_file_location("float16", path)
    if spec is None or spec.loader is None:
        raise MeasurementError("ONNX Runtime's float16 converter is missing. Install ovcheck again.")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def blocked_operators() -> frozenset[str]:
    """The operators that the converter leaves in float32."""
    return frozenset(_converter().DEFAULT_OP_BLOCK_LIST)


class _Halving(Typed):
    """Evaluates the converted model, and turns each weight that is in a file to float16 as it is read."""

    def __init__(self, graph: Graph, halved: Collection[str], narrowing: Narrowing) -> None:
        super().__init__(graph)
        self._halved = halved
        self._narrowing = narrowing

    def step(self, node: Node, scope: Mapping[str, Value]) -> Made:
        if node not in self._top_level:  # its If, Loop or Scan has converted what it reads from outside
            return super().step(node, scope)
        weights = {}
        for name in reads(node):
            if name in self._halved:
                tensor = self._narrowing.weight(name, scope[name].data[0, ...])
                weights[name] = replace(scope[name], data=tensor.astype(np.float16)[None])
        return super().step(node, {**scope, **weights})


def converted(graph: Graph, path: Path, narrowing: Narrowing) -> tuple[Graph, Typed]:
    """The model in float16 but for its inputs and outputs, and the interpreter for it. Raises BrokenModel.

    A weight that is in a file stays there in float32, so that a large model need not fit in memory.
    """
    in_files = {tensor.name: tensor for tensor in graph.model.graph.initializer if _is_in_file(tensor)}
    convert = _converter().convert_float_to_float16
    try:
        model = convert(_for_converter(graph, in_files), keep_io_types=True, disable_shape_infer=True)
    except Exception as error:
        raise BrokenModel(f"it fails with {type(error).__name__} {last_line(error)}".strip()) from error
    halved = set()
    for tensor in model.graph.initializer:
        if tensor.name in in_files:
            if tensor.data_type == TensorProto.FLOAT16:
                halved.add(tensor.name)
            tensor.CopyFrom(in_files[tensor.name])
    result = second_graph(model, path, graph.folder)
    return result, _Halving(result, halved, narrowing)


def _for_converter(graph: Graph, in_files: Collection[str]) -> onnx.ModelProto:
    """A copy of the model with its shapes inferred, and a single zero in place of each weight in a file."""
    model = onnx.shape_inference.infer_shapes(graph.model)
    for tensor in model.graph.initializer:
        if tensor.name in in_files:
            tensor.CopyFrom(numpy_helper.from_array(np.zeros(1, np.float32), tensor.name))
    # The converter names its casts after the nodes, so nodes without names may make it fail. Take
    # away the names that ovcheck gave, so that it fails here if it would on the user's file.
    if graph.written and not graph.written.functions:
        constants = {tuple(node.output): node for node in graph.written.graph.node if not node.input}
        for node in model.graph.node:
            if written := constants.get(tuple(node.output)):  # loading may have rewritten a Constant
                node.CopyFrom(written)
            if node.name not in graph.given_names:
                node.name = ""
    return model


def _is_in_file(tensor: TensorProto) -> bool:
    return is_external(tensor) and tensor.data_type == TensorProto.FLOAT
