"""Changes the other model into the one that runtimes run, and into one whose tensors can be matched."""

import copy
from collections.abc import Iterator

from onnx import NodeProto, TensorProto, helper

from ovcheck.comparison.matching import new_nodes
from ovcheck.ir.graph import Graph

_NARROW = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
_QUANTIZED, _SCALE, _ZERO_POINT = (
    "_quantized",
    "_scale",
    "_zero_point",
)  # as ONNX Runtime's quantizer has them


def _with_nodes(graph: Graph, nodes: list[NodeProto]) -> Graph:
    model = copy.copy(graph.model)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return Graph(model, graph.written, folder=graph.folder)


def _reading(node: NodeProto, others: dict[str, str]) -> NodeProto:
    changed = copy.copy(node)
    changed.input[:] = [others.get(name, name) for name in node.input]
    return changed


def without_round_trips(original: Graph, other: Graph) -> tuple[Graph, list[str]]:
    """Converters cast down and straight up again between two nodes that they keep, and runtimes drop that.

    Also gives the tensors that are thus no longer rounded. A model with no 16-bit node means its casts.
    """
    casts = [node for node in new_nodes(original, other) if node.op == "Cast"]
    down = {node.outputs[0]: node.inputs[0] for node in casts if node.attributes["to"] in _NARROW}
    up = {node for node in casts if node.inputs[0] in down and node.attributes["to"] == TensorProto.FLOAT}
    proto = other.model.graph
    narrow = {*down, *(tensor.name for tensor in proto.initializer if tensor.data_type in _NARROW)}
    narrow.update(port.name for port in proto.input if port.type.tensor_type.elem_type in _NARROW)
    if not up or all(node.op == "Cast" or narrow.isdisjoint(node.inputs) for node in other.nodes):
        return other, []
    nodes = [_reading(node.proto, down) if node in up else node.proto for node in other.nodes]
    skipped = dict.fromkeys(down[node.inputs[0]] for node in other.nodes if node in up)
    return _with_nodes(other, nodes), list(skipped)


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
    return _with_nodes(other, rewritten) if again else other
