"""The nodes that a search has found wrong, and goes on without."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ovcheck.ir.node import Node
from ovcheck.localize.target_findings import FaultyNodes

# Two judgement calls, which trade further findings against the time of the search.
MOST_SUBGRAPHS = 16  # each takes a reduction, which is up to hundreds of sessions
MOST_LOOKALIKES = 256  # each takes one session


@dataclass
class TakenOut:
    nodes: Sequence[Node]  # the whole's
    faulty: list[FaultyNodes]  # at first, the nodes that are wrong alone; it is changed in place
    tell: Callable[[FaultyNodes], None]  # hears of each fault that is added
    left_to_cpu: Sequence[Node] = ()  # nodes that the target hands to a CPU provider that gets them wrong

    def add(self, faulty: FaultyNodes) -> None:
        self.faulty.append(faulty)
        self.tell(faulty)

    def rest(self) -> list[Node]:
        """The whole's nodes, less those that are known to be wrong."""
        known = set(self.left_to_cpu)
        for faulty in self.faulty:
            known.update(faulty.every_node)
        return [node for node in self.nodes if node not in known]
