"""Which node makes each tensor, and which nodes read it."""

from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

from ovcheck.ir.graph import Graph, reads
from ovcheck.ir.node import Node


class Wiring:
    """The connections among some nodes, which must be in order. They need not be a whole graph."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = tuple(nodes)

    @cached_property
    def position(self) -> dict[Node, int]:
        return {node: position for position, node in enumerate(self.nodes)}

    @cached_property
    def maker(self) -> dict[str, Node]:
        """The node that gives each tensor."""
        return {name: node for node in self.nodes for name in node.outputs if name}

    @cached_property
    def operands(self) -> dict[Node, list[str]]:
        """The names that each node reads, in its subgraphs too."""
        return {node: reads(node) for node in self.nodes}

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        """The nodes that read each tensor, in order. A name that no node reads is absent."""
        readers: dict[str, list[Node]] = {}
        for node, names in self.operands.items():
            for name in names:
                readers.setdefault(name, []).append(node)
        return readers

    def in_order(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=self.position.__getitem__)

    def upstream(self, names: Iterable[str]) -> list[Node]:
        """The nodes whose results go into those tensors, in order."""
        needed = set(names)
        found = []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(self.operands[node])
                found.append(node)
        return found[::-1]

    def downstream(self, names: Iterable[str], within: Container[Node] | None = None) -> set[str]:
        """Those tensors, and all that they go into. With `within`, values pass only through those nodes."""
        reached = set(filter(None, names))
        waiting = list(reached)
        while waiting:
            for reader in self.readers.get(waiting.pop(), ()):
                if within is None or reader in within:
                    fresh = set(filter(None, reader.outputs)) - reached
                    reached |= fresh
                    waiting += fresh
        return reached


_WIRINGS: WeakKeyDictionary[Graph, Wiring] = WeakKeyDictionary()


def wiring_of(graph: Graph) -> Wiring:
    """A graph's wiring. It is cached, because each noise trial and each turn of a loop needs it again."""
    if graph not in _WIRINGS:
        _WIRINGS[graph] = Wiring(graph.nodes)
    return _WIRINGS[graph]


def outputs_of(nodes: Sequence[Node]) -> list[str]:
    """The names of the nodes' results, without the optional ones that are skipped."""
    return [name for node in nodes for name in node.outputs if name]
