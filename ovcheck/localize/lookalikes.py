"""Finds where else a model has the same few nodes, wired in the same way."""

from collections.abc import Iterator, Sequence

from ovcheck.ir.node import Node
from ovcheck.plan.subgraphs import SubgraphCutter


def lookalikes(
    cutter: SubgraphCutter, pattern: Sequence[Node], among: Sequence[Node]
) -> Iterator[list[Node]]:
    """Each in the pattern's order. There is none unless all the pattern's nodes lead to its last."""
    allowed = set(among)
    for last in (node for node in among if node.op == pattern[-1].op):
        twins = {pattern[-1]: last}
        for node in reversed(pattern):
            if node not in twins:
                break
            for own, other in zip(node.inputs, twins[node].inputs, strict=False):
                maker, twin = cutter.wiring.maker.get(own), cutter.wiring.maker.get(other)
                if maker in pattern and twin in allowed and maker and twin and maker.op == twin.op:
                    twins.setdefault(maker, twin)
        else:
            yield [twins[node] for node in pattern]
