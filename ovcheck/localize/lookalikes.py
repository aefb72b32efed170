"""Finds other places to try for a few nodes: those around them, and those that are wired in the same way."""

from collections.abc import Iterator, Sequence

from ovcheck.ir.node import Node
from ovcheck.ir.wiring import Wiring, outputs_of
from ovcheck.plan.subgraphs import SubgraphCutter

_MOST_AROUND = 48  # nodes; about those of an attention, the largest pattern that runtimes fuse


def with_neighbours(wiring: Wiring, nodes: Sequence[Node], among: Sequence[Node]) -> list[Node]:
    """The nodes with their makers and readers, and theirs in turn, as long as they are few."""
    found = set(nodes)
    while True:
        makers = [wiring.maker.get(name) for node in found for name in wiring.operands[node]]
        readers = [reader for name in outputs_of(list(found)) for reader in wiring.readers.get(name, ())]
        wider = found | set(among).intersection([*makers, *readers])
        if wider == found or len(wider) > _MOST_AROUND:
            return wiring.in_order(found)
        found = wider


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
