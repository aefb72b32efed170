"""Gives a model in QOperator form the float tensors by which it can be matched."""

import copy
from collections.abc import Iterator

from onnx import NodeProto, helper

from ovcheck.ir.graph import Graph

# As ONNX Runtime's quantizer names them.
_QUANTIZED, _SCALE, _ZERO_POINT = "_quantized", "_scale", "_zero_point"


def _reading(node: NodeProto, others: dict[str, str]) -> NodeProto:
    changed = copy.copy(node)
    changed.input[:] = [others.get(name, name) for name in node.input]
    return changed


def with_float_forms(original: Graph, other: Graph) -> Graph:
    """In QOperator form, integers go from node to node. Each gets a pair that only shows its value."""
    made = {name for node in other.nodes for name in node.outputs}
    wanted = {name for node in original.nodes for name in node.outputs} - made
    activations = {
        node.inputs[0]: node.outputs[0]
        for node in original.nodes
        if node.op in ("Relu", "Clip") and node.proto.name not in other.given_names  # the range does its work
    }
    again: dict[str, str] = {}

    def nodes() -> Iterator[NodeProto]:
        for node in other.nodes:
            yield _reading(node.proto, again)
            for name in node.outputs:
                stem = name.removesuffix(_QUANTIZED)
                grid, real = [stem + _SCALE, stem + _ZERO_POINT], activations.get(stem, stem)
                if stem != name and real in wanted and all(item in other.weights for item in grid):
                    again[name] = f"{name} again"
                    yield helper.make_node("DequantizeLinear", [name, *grid], [real], f"{name} as floats")
                    yield helper.make_node("QuantizeLinear", [real, *grid], [again[name]], again[name])

    rewritten = list(nodes())
    if not again:
        return other
    model = copy.copy(other.model)
    del model.graph.node[:]
    model.graph.node.extend(rewritten)
    return Graph(model, other.written, folder=other.folder)
