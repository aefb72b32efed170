"""Finds where else a model has the same few nodes, wired in the same way."""

from collections.abc import Iterator, Sequence

from ovcheck.ir.node import Node
from ovcheck.ir.wiring import Wiring
from ovcheck.plan.subgraphs import SubgraphCutter


def lookalikes(
    cutter: SubgraphCutter, pattern: Sequence[Node], among: Sequence[Node]
) -> Iterator[list[Node]]:
    """Yields each set of nodes that is like the pattern, in the pattern's order.

    There is none unless all the pattern's nodes lead to its last.
    """
    allowed = set(among)
    for last in among:
        if last.op == pattern[-1].op and (twins := _twins(cutter.wiring, pattern, last, allowed)):
            yield twins


def _twins(wiring: Wiring, pattern: Sequence[Node], last: Node, allowed: set[Node]) -> list[Node] | None:
    """Matches the pattern backwards from `last`. None if one of its nodes has no counterpart."""
    twin_of = {pattern[-1]: last}
    for node in reversed(pattern):
        if node not in twin_of:
            return None
        for name, twin_name in zip(node.inputs, twin_of[node].inputs, strict=False):
            maker = wiring.maker.get(name)
            twin = wiring.maker.get(twin_name)
            if maker and twin and maker in pattern and twin in allowed and maker.op == twin.op:
                twin_of.setdefault(maker, twin)
    return [twin_of[node] for node in pattern]
