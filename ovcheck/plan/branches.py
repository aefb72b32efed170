"""The bodies that a model's inputs do not reach, and which inputs decide that."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from ovcheck.ir.graph import Graph, bodies, reads
from ovcheck.ir.node import Node
from ovcheck.ir.scopes import Body, nested_nodes, node_count
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.registry import operator
from ovcheck.results.remarks import Reason, Remark


class MissedBody(NamedTuple):
    """A body that was not entered."""

    holder: Node
    body: Body
    nodes: int  # at every depth


def bodies_missed(graph: Graph, entered: Set[Body]) -> Iterator[MissedBody]:
    """Yields each outermost body that was not entered, unless it has only Constants."""
    for holder, around in nested_nodes(graph):
        if not entered >= set(around):
            continue
        for attribute, inner in bodies(holder).items():
            body = Body(holder.proto.name, attribute)
            if body not in entered and (nodes := node_count(inner)):
                yield MissedBody(holder, body, nodes)


def why_not_reached(graph: Graph, missed: MissedBody, tried: Sequence[Mapping[str, Array]]) -> Remark:
    """The remark that none of the input sets that were `tried` reaches a body, and what would."""
    by_value, by_size = _deciders(graph, missed.holder)
    wanted = None  # the value of a lone flag that has not been tried
    if len(by_value) == 1 and not by_size:
        flags = [inputs[by_value[0]] for inputs in tried]
        values = {bool(flag.item()) for flag in flags if flag.dtype == dtypes.BOOL and flag.size == 1}
        if len(values) == 1:
            wanted = not values.pop()
        elif values:  # the flag has had both values
            by_value = []
    return Remark(
        Reason.BODY_NOT_REACHED,
        body=missed.body,
        nodes=missed.nodes,
        values=by_value,
        sizes=by_size,
        wanted=wanted,
    )


class _Deciders(NamedTuple):
    """Names of the model's inputs."""

    by_value: list[str]
    by_size: list[str]


def _deciders(graph: Graph, node: Node) -> _Deciders:
    """The inputs that choose an If's branch, or a Loop's or Scan's number of turns.

    The node may lie at any depth of the graph, whose names must be unique.
    """
    sources: dict[str, Node] = {}  # for a body's input, the node that holds the body
    for inner, _ in nested_nodes(graph):
        arguments = [name for body in bodies(inner).values() for name in body.inputs]
        sources |= dict.fromkeys([*inner.outputs, *arguments], inner)
    steering = node.inputs[:2] if node.op == "Loop" else node.inputs
    # Each entry is a tensor, and whether only its size matters.
    waiting = [(name, node.op == "Scan") for name in steering]
    seen = set()
    while waiting:
        name, only_size = entry = waiting.pop()
        if name and entry not in seen:
            seen.add(entry)
            if source := sources.get(name):
                measured = only_size or operator(source.op).in_graphs.measures
                waiting += [(operand, measured) for operand in reads(source)]
    return _Deciders(
        by_value=[name for name in graph.inputs if (name, False) in seen],
        by_size=[name for name in graph.inputs if (name, True) in seen],
    )
