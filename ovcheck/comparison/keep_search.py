"""Finds few nodes that, kept in float32, bring a converted model's outputs within the tolerance."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ovcheck.comparison.narrowing import Narrowing, narrowed_error
from ovcheck.comparison.output_error import OutputMeasure
from ovcheck.comparison.own_error import OwnError, model_elements
from ovcheck.comparison.trace import ComparedTrace
from ovcheck.engine.shrink import shrink_list
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.results.comparison import OVERFLOW, UNDERFLOW, OutOfRange

_MARGIN = 0.8  # of the tolerance, because kernels round a little differently
# The elements computed in all passes that try a smaller set. It trades time against needlessly kept nodes.
_SHRINKING_ELEMENTS = 2**31
_FEWEST_ATTEMPTS = 8  # so that the set of even the largest model is halved a few times


class Kept(NamedTuple):
    """The nodes to keep in float32."""

    nodes: list[Node]  # in the graph's order
    error: float  # of the worst output, when they are kept


@dataclass
class KeepSearch:
    measures: Sequence[OutputMeasure]  # of one model, one for each set of inputs
    narrowing: Narrowing
    tolerance: float
    model: Graph  # only its own nodes are kept: the converter breaks a body in which one is
    _errors: dict[frozenset[Node], float] = field(default_factory=dict)  # by the nodes that were kept

    def run(self, ranges: Sequence[OutOfRange], errors: Sequence[OwnError]) -> Kept | None:
        """Grows a set of nodes until it suffices, and then shrinks it. None if no set suffices."""
        trace = self.measures[0].trace
        outermost = {node.proto.name for node in self.model.nodes}
        keepable = {node.proto.name: node for node in trace.graph.nodes if node.proto.name in outermost}
        errors = [
            replace(found, node=keepable[found.node.proto.name])
            for found in errors
            if found.node.proto.name in keepable
        ]
        for candidates in _growing_sets(trace, ranges, errors):
            nodes = [node for node in candidates if node.proto.name in keepable]
            if self._suffices(nodes):
                fewest = shrink_list(nodes, self._suffices, self._affordable_attempts())
                return Kept(trace.wiring.in_order(fewest), self._errors[frozenset(fewest)])
        return None

    def _affordable_attempts(self) -> int:
        work = sum(model_elements(measure.trace) for measure in self.measures)
        return max(_SHRINKING_ELEMENTS // work, _FEWEST_ATTEMPTS)

    def _suffices(self, nodes: Collection[Node]) -> bool:
        """Whether keeping these nodes in float32 is enough. Records the error in `_errors`."""
        kept = frozenset(nodes)
        allowed = _MARGIN * self.tolerance
        if kept not in self._errors:
            names = {node.proto.name for node in kept}
            worst = 0.0
            for measure in self.measures:
                # Each set of inputs may have a flat graph of its own.
                its_nodes = [node for node in measure.trace.graph.nodes if node.proto.name in names]
                worst = max(worst, narrowed_error(measure, self.narrowing, its_nodes))
                if worst > allowed:
                    break
            self._errors[kept] = worst
        return self._errors[kept] <= allowed


def _growing_sets(
    trace: ComparedTrace, ranges: Sequence[OutOfRange], errors: Sequence[OwnError]
) -> Iterator[list[Node]]:
    """Yields the nodes around overflows, then adds ever more of the worst own errors, and at last all nodes.

    Each set has the likeliest nodes first, because the shrinker drops the last ones first.
    """
    kept: dict[Node, None] = {}
    for item in ranges:
        if item.cause == OVERFLOW and not item.weight:
            kept |= dict.fromkeys(_maker_and_readers(trace, item.tensor))
    if kept:
        yield list(kept)
    ranked = sorted((found for found in errors if found.error), key=lambda found: found.rank, reverse=True)
    count = 1
    while ranked:
        for found in ranked[:count]:
            kept |= dict.fromkeys(_nodes_that_cure(trace, found))
        yield list(kept)
        del ranked[:count]
        count *= 2
    yield list(kept | dict.fromkeys(trace.graph.nodes))


def _nodes_that_cure(trace: ComparedTrace, found: OwnError) -> list[Node]:
    """The nodes to keep so that one own error is gone."""
    nodes = [found.node]
    if found.cause in (OVERFLOW, UNDERFLOW):
        nodes += _maker_and_readers(trace, found.source or found.tensor)
    # A node gains little unless what it reads is exact too.
    for name in trace.wiring.operands[found.node]:
        if trace.is_float(name) and name in trace.wiring.maker:
            nodes.append(trace.wiring.maker[name])
    return nodes


def _maker_and_readers(trace: ComparedTrace, name: str) -> Iterator[Node]:
    """Yields the nodes that make or read a tensor. It stays in float32 only if all of them do."""
    if name in trace.wiring.maker:
        yield trace.wiring.maker[name]
    yield from trace.wiring.readers.get(name, ())
