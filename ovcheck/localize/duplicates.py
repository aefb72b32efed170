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
    """Alone, a duplicate and its original are the same model with the same inputs."""

    cutter: SubgraphCutter
    originals: dict[Node, Node] = field(default_factory=dict)

    def skipping(self, evaluated: Iterable[tuple[Node, Truths]]) -> Iterator[tuple[Node, Truths]]:
        first: dict[Hashable, Node] = {}
        for node, truths in evaluated:
            if (original := first.setdefault(self._call(node) or node, node)) is node:
                yield node, truths
            else:
                self.originals[node] = original

    def _call(self, node: Node) -> Hashable:
        layouts = [self.cutter.values.layouts.get(name) for name in node.inputs if name]
        if not all(layout and math.prod(layout[1]) <= _MOST_ELEMENTS for layout in layouts):
            return None
        points, _ = self.cutter.alone(node)
        if not isinstance(points.subject, Node):
            return None
        inputs = ((item.dtype, item.shape, item.tobytes()) for item in points.first_block().tensors.values())
        return points.subject.proto.SerializeToString(), points.constants, *inputs
