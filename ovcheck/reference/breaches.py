"""Lists where a model breaks the spec in ways that ONNX Runtime lets pass."""

from collections.abc import Collection, Container, Iterator, Mapping

from ovcheck.ir.graph import Graph, bodies, declared_shape, has_shape
from ovcheck.ir.node import Node
from ovcheck.ir.structure import in_node
from ovcheck.ir.wiring import wiring_of
from ovcheck.operators.registry import operator
from ovcheck.operators.validity import Invalid, tolerated
from ovcheck.reference.trace import Trace


def breaches(trace: Trace, refused: Mapping[Node, str] = {}, made_up: Container[str] = ()) -> list[str]:
    """A sentence on each breach that the file or its trace shows.

    `refused` says what is wrong with each node that the reference refuses and the runtime runs. The
    shapes of the tensors in `made_up` prove nothing.
    """
    found = [
        *(in_node(node.proto, why) for node, why in refused.items()),
        *tolerated_calls(trace.graph),
        *trace.graph.breaches,
        *wrong_declarations(trace, made_up).values(),
    ]
    return list(dict.fromkeys(found))


def tolerated_calls(graph: Graph) -> Iterator[str]:
    """A sentence on each node that the reference computed although the spec forbids it."""
    for node in graph.nodes:
        if violation := tolerated(node):
            yield in_node(node.proto, violation.message)
        if node.op == "Loop" and any(map(declared_shape, bodies(node)["body"].model.graph.input[:1])):
            yield in_node(node.proto, "the body's iteration number must be a scalar")
        for body in bodies(node).values():
            yield from tolerated_calls(body)


def wrong_declarations(trace: Trace, made_up: Container[str]) -> dict[str, str]:
    """By name, a sentence on each result whose shape is not the one that the model declares."""
    graph = trace.graph.model.graph
    found = {}
    for port in (*graph.output, *graph.value_info):
        maker = trace.wiring.maker.get(port.name)
        if maker and port.name in trace.values and port.name not in made_up:
            _, shape = trace.values.layouts[port.name]
            if not has_shape(port, shape):
                declared = ", ".join(map(str, declared_shape(port) or ()))
                wrong = f"'{port.name}' is declared with the shape [{declared}], and has {list(shape)}"
                found[port.name] = in_node(maker.proto, wrong)
    return found


def rests_on_seeded_values(invalid: Invalid, graph: Graph, seeded: Collection[str]) -> bool:
    """Whether made-up values may be all that is wrong. They prove nothing, and may hang a kernel."""
    if not seeded or not invalid.read:
        return False
    wiring = wiring_of(graph)
    if invalid.node not in wiring.position:  # it is in a subgraph, whose values may come from anywhere
        return True
    reading_values = {node for node in wiring.nodes if not operator(node.op).in_graphs.measures}
    reached = wiring.downstream(seeded, reading_values)
    return any(invalid.node.inputs[position] in reached for position in invalid.read)
