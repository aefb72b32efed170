"""Passes a deep model's outputs by the allowance of its last nodes, which is small and quick to measure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ovcheck.engine.expected import ExpectedBlock, expected_on_demand
from ovcheck.engine.judge_block import Effort, judge_outputs
from ovcheck.ir.node import Node
from ovcheck.numerics import Array
from ovcheck.operators.operator import NoReference
from ovcheck.plan.subgraphs import Part, SubgraphCutter
from ovcheck.reference.signal import NEAR

# How many nodes back from an output the noise starts. The first mostly reaches the last product.
_DEPTHS = (8, 16, 32)
_LARGEST_SHARE = 0.3  # of the nodes; with more, a failed try costs about as much as noise in all of them


@dataclass
class LastNodes:
    """Noise in fewer nodes moves the outputs less, so what passes here is within the whole's allowance."""

    cutter: SubgraphCutter
    nodes: Sequence[Node]
    outputs: Sequence[str]
    strict: bool
    _by_depth: dict[int, ExpectedBlock | None] = field(default_factory=dict)

    def allowance_that_passes(self, got: Mapping[str, Array]) -> float | None:
        """The allowance, as a share of its output, within which all of `got` lies. None if there is none."""
        for depth in _DEPTHS:
            if depth not in self._by_depth:
                self._by_depth[depth] = self._expected(depth)
            expected = self._by_depth[depth]
            if expected is None:
                return None
            outcome = judge_outputs(expected, got, strict=self.strict, effort=Effort.FIRST_TRIALS)
            allowance = max(outcome.expected.allowances.values(), default=0.0)
            if outcome.expected.has_undefined or allowance > NEAR:
                return None
            if outcome.passes:
                return allowance
        return None

    def _expected(self, depth: int) -> ExpectedBlock | None:
        """The outputs' truths with noise in the last nodes, or None if those are not few."""
        last = self._last(depth)
        if not last or len(last) > _LARGEST_SHARE * len(self.nodes):
            return None
        points = self.cutter.cut(last, list(self.outputs))
        assert isinstance(points, Part)
        try:
            return expected_on_demand(points, points.known)
        except NoReference:
            return None

    def _last(self, depth: int) -> set[Node]:
        """The nodes within so many steps of an output. Empty if some output is not made by a node."""
        wiring = self.cutter.wiring
        members = set(self.nodes)
        makers = {wiring.maker.get(name) for name in self.outputs}
        if not makers <= members:
            return set()
        last: set[Node] = set()
        for _ in range(depth):
            reached = members.intersection(makers) - last
            last |= reached
            makers = {wiring.maker.get(name) for node in reached for name in wiring.operands[node]}
        return last
