"""Gives a model in QOperator form the float tensors by which it can be matched."""

import copy
from collections.abc import Mapping

from onnx import NodeProto, helper

from ovcheck.ir.graph import Graph
from ovcheck.ir.wiring import outputs_of

# As ONNX Runtime's quantizer names them.
_QUANTIZED = "_quantized"
_SCALE = "_scale"
_ZERO_POINT = "_zero_point"


def with_float_forms(original: Graph, other: Graph) -> Graph:
    """The other model, with each quantized result dequantized under the original's name and quantized again.

    In QOperator form, integers go from node to node. The added pair only shows their value.
    """
    absent = set(outputs_of(original.nodes)) - set(outputs_of(other.nodes))
    activated = _folded_activations(original, other)
    requantized: dict[str, str] = {}  # what later nodes read in place of each such result
    nodes = []
    for node in other.nodes:
        nodes.append(_with_inputs_renamed(node.proto, requantized))
        for name in node.outputs:
            if not name.endswith(_QUANTIZED):
                continue
            stem = name.removesuffix(_QUANTIZED)
            parameters = [stem + _SCALE, stem + _ZERO_POINT]
            floats = activated.get(stem, stem)
            if floats in absent and all(parameter in other.weights for parameter in parameters):
                again = f"{name} again"
                nodes += [
                    helper.make_node("DequantizeLinear", [name, *parameters], [floats], f"{name} as floats"),
                    helper.make_node("QuantizeLinear", [floats, *parameters], [again], again),
                ]
                requantized[name] = again
    if not requantized:
        return other
    model = copy.copy(other.model)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return Graph(model, other.written, folder=other.folder)


def _folded_activations(original: Graph, other: Graph) -> dict[str, str]:
    """Maps input to result for each Relu or Clip that is gone because a quantized range does its work."""
    return {
        node.inputs[0]: node.outputs[0]
        for node in original.nodes
        if node.op in ("Relu", "Clip") and node.proto.name not in other.given_names
    }


def _with_inputs_renamed(node: NodeProto, new_names: Mapping[str, str]) -> NodeProto:
    changed = copy.copy(node)
    changed.input[:] = [new_names.get(name, name) for name in node.input]
    return changed
