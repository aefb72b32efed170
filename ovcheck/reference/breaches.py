"""Lists where a model breaks the spec in ways that ONNX Runtime lets pass."""

from collections.abc import Container, Iterator, Mapping

from ovcheck.ir.graph import Graph, bodies, declared_shape, has_shape
from ovcheck.ir.node import Node
from ovcheck.ir.structure import in_node
from ovcheck.operators.validity import tolerated
from ovcheck.reference.trace import Trace


def breaches(trace: Trace, refused: Mapping[Node, str] = {}, made_up: Container[str] = ()) -> list[str]:
    """A sentence on each breach that the file or its trace shows.

    `refused` says what is wrong with each node that the reference refuses and the runtime runs. The
    shapes of the tensors in `made_up` prove nothing.
    """
    return [
        *(in_node(node.proto, why) for node, why in refused.items()),
        *_tolerated_calls(trace.graph),
        *trace.graph.breaches,
        *_wrong_declarations(trace, made_up),
    ]


def _tolerated_calls(graph: Graph) -> Iterator[str]:
    for node in graph.nodes:
        if violation := tolerated(node):
            yield in_node(node.proto, violation.message)
        for body in bodies(node).values():
            yield from _tolerated_calls(body)


def _wrong_declarations(trace: Trace, made_up: Container[str]) -> Iterator[str]:
    """A sentence on each result whose shape is not the one that the model declares."""
    graph = trace.graph.model.graph
    for port in (*graph.output, *graph.value_info):
        maker = trace.wiring.maker.get(port.name)
        if maker and port.name in trace.values and port.name not in made_up:
            _, shape = trace.values.layouts[port.name]
            if not has_shape(port, shape):
                declared = ", ".join(map(str, declared_shape(port) or ()))
                wrong = f"'{port.name}' is declared with the shape [{declared}], and has {list(shape)}"
                yield in_node(maker.proto, wrong)
