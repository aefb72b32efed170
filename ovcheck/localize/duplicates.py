"""Nodes that do just what an earlier one does. Exporters repeat their arithmetic on sizes in every layer."""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from ovcheck.ir.node import Node
from ovcheck.localize.reference_values import Truths
from ovcheck.plan.subgraphs import SubgraphCutter

_MOST_ELEMENTS = 4096  # of an input; larger ones are seldom equal


@dataclass
class Duplicates:
    """Finds the nodes that, alone, are the same model with the same inputs as an earlier one."""

    cutter: SubgraphCutter
    originals: dict[Node, Node] = field(default_factory=dict)

    def skipping(self, evaluated: Iterable[tuple[Node, Truths]]) -> Iterator[tuple[Node, Truths]]:
        """Yields all but the duplicates, and notes each of those in `originals`."""
        first_with: dict[Hashable, Node] = {}
        for node, truths in evaluated:
            call = self._call_key(node)
            if call in first_with:
                self.originals[node] = first_with[call]
                continue
            if call is not None:
                first_with[call] = node
            yield node, truths

    def _call_key(self, node: Node) -> Hashable:
        """A key that is equal for equal calls. None if the node is not worth comparing."""
        layouts = [self.cutter.values.layouts.get(name) for name in node.inputs if name]
        if not all(layout and math.prod(layout[1]) <= _MOST_ELEMENTS for layout in layouts):
            return None
        points, _ = self.cutter.alone(node)
        if not isinstance(points.subject, Node):
            return None
        inputs = ((item.dtype, item.shape, item.tobytes()) for item in points.first_block().tensors.values())
        return points.subject.proto.SerializeToString(), points.constants, *inputs
