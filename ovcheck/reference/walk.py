"""The one walk over nodes. Whatever evaluates a graph only says what a node gives."""

from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

from ovcheck.ir.node import Node
from ovcheck.ir.wiring import Wiring
from ovcheck.time_limit import stop_if_given_up

V = TypeVar("V")


class Walk(Generic[V]):
    """Yields each node with its operands, and frees a value once its last reader has had it.

    An operand is one of `given`, or a result that was passed to `hand_on`. Any other is fetched anew for
    each reader, so that a large model's weights are in memory only while a node reads them.
    """

    def __init__(
        self, wiring: Wiring, fetch: Callable[[str], V | None], given: Mapping[str, V] | None = None
    ) -> None:
        self._wiring = wiring
        self._fetch = fetch
        self._live = dict(given or {})

    def __iter__(self) -> Iterator[tuple[Node, dict[str, V]]]:
        """Yields each node in order, with those of its operands that have a value."""
        for node in self._wiring.nodes:
            stop_if_given_up()
            operands = {}
            for name in self._wiring.operands[node]:
                value = self._live[name] if name in self._live else self._fetch(name)
                if value is not None:
                    operands[name] = value
                if self._wiring.readers[name][-1] is node:
                    self._live.pop(name, None)
            yield node, operands

    def hand_on(self, results: Mapping[str, V]) -> None:
        """Keeps those of a node's results that a later node reads."""
        for name, value in results.items():
            if name in self._wiring.readers:
                self._live[name] = value

    def missing(self, node: Node, operands: Mapping[str, V]) -> list[str]:
        """The names that the node reads, and that had no value."""
        return [name for name in self._wiring.operands[node] if name not in operands]
