"""Which of a model's inputs decide whether a body runs."""

from typing import NamedTuple

from ovcheck.ir.graph import Graph, bodies, reads
from ovcheck.ir.node import Node
from ovcheck.ir.scopes import nested_nodes
from ovcheck.operators.registry import operator


class Deciders(NamedTuple):
    """Names of the model's inputs."""

    by_value: list[str]
    by_size: list[str]


def deciders(graph: Graph, node: Node) -> Deciders:
    """The inputs that choose an If's branch, or a Loop's or Scan's number of turns.

    The node may lie at any depth of the graph, whose names must be unique.
    """
    sources: dict[str, Node] = {}  # for a body's input, the node that holds the body
    for inner, _ in nested_nodes(graph):
        arguments = [name for body in bodies(inner).values() for name in body.inputs]
        sources |= dict.fromkeys([*inner.outputs, *arguments], inner)
    # Each entry is a tensor, and whether only its size matters.
    waiting = [(name, node.op == "Scan") for name in (node.inputs[:2] if node.op == "Loop" else node.inputs)]
    seen = set()
    while waiting:
        name, only_size = entry = waiting.pop()
        if name and entry not in seen:
            seen.add(entry)
            if source := sources.get(name):
                measured = only_size or operator(source.op).in_graphs.measures
                waiting += [(operand, measured) for operand in reads(source)]
    return Deciders(
        by_value=[name for name in graph.inputs if (name, False) in seen],
        by_size=[name for name in graph.inputs if (name, True) in seen],
    )
