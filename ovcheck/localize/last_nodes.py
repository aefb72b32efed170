"""Passes a deep model's outputs by the allowance of its last nodes, which is small and quick to measure."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ovcheck.engine.expected import ExpectedBlock, expected_on_demand
from ovcheck.engine.judge_block import Effort, JudgedBlock, judge_outputs
from ovcheck.ir.node import Node
from ovcheck.judge.truth import largest_finite
from ovcheck.judge.verdict import absolute_error
from ovcheck.numerics import Array
from ovcheck.operators.operator import EXACT, NoReference
from ovcheck.operators.registry import operator
from ovcheck.plan.subgraphs import Part, SubgraphCutter
from ovcheck.reference.graph_tolerance import FIRST_TRIALS
from ovcheck.reference.signal import NEAR
from ovcheck.results.kinds import FindingKind

# The tries, in order: the share of the whole's work that the last nodes may take, and their noise trials.
# More trials are cheaper than more nodes. A further try would cost as much as noise in all the nodes.
_TRIES = ((1 / 32, FIRST_TRIALS), (1 / 32, 16), (1 / 8, FIRST_TRIALS))
_REACH = 4  # times the largest allowance; further nodes seldom add more, unless a few elements are sensitive
_FEWEST_NODES = 32  # noise in all the nodes of a smaller model is quick enough


@dataclass
class LastNodes:
    """Noise in fewer nodes moves the outputs less, so what passes here is within the whole's allowance."""

    cutter: SubgraphCutter
    nodes: Sequence[Node]
    outputs: Sequence[str]
    strict: bool
    _by_share: dict[float, ExpectedBlock | None] = field(default_factory=dict)

    def allowance_that_passes(self, got: Mapping[str, Array]) -> float | None:
        """The allowance, as a share of its output, within which all of `got` lies. None if there is none."""
        if len(self.nodes) < _FEWEST_NODES:
            return None
        for share, trials in _TRIES:
            if share not in self._by_share:
                self._by_share[share] = self._expected(share)
            expected = self._by_share[share]
            if expected is None:
                continue
            if trials > FIRST_TRIALS:  # the judge runs the first trials by itself, as it needs them
                expected = expected.after_trials(trials)
            outcome = judge_outputs(expected, got, strict=self.strict, effort=Effort.FIRST_TRIALS)
            allowance = max(outcome.expected.allowances.values(), default=0.0)
            if outcome.expected.has_undefined or allowance > NEAR:
                return None
            if outcome.passes:
                return allowance
            if _is_beyond_reach(outcome):
                return None
        return None

    def _expected(self, share: float) -> ExpectedBlock | None:
        """The outputs' truths with noise in the last nodes, or None if no nodes take so little work."""
        last = self._last(share * sum(map(self._work, self.nodes)))
        if not last:
            return None
        points = self.cutter.cut(last, list(self.outputs))
        assert isinstance(points, Part)
        try:
            return expected_on_demand(points, points.known)
        except NoReference:
            return None

    def _work(self, node: Node) -> int:
        """The elements that the node reads and gives."""
        names = [*self.cutter.wiring.operands[node], *node.outputs]
        if operator(node.op).budget == EXACT:  # it may read only a few rows of a large table
            names = list(node.outputs)
        return self.cutter.elements(name for name in names if name in self.cutter.values)

    def _last(self, room: float) -> set[Node]:
        """The nodes nearest to the outputs whose work fits in `room`. Empty unless they make each output."""
        wiring = self.cutter.wiring
        members = set(self.nodes)
        makers = [wiring.maker.get(name) for name in self.outputs]
        waiting = deque(makers)
        last: set[Node] = set()
        while waiting:
            node = waiting.popleft()
            if node is None or node in last or node not in members or self._work(node) > room:
                continue
            last.add(node)
            room -= self._work(node)
            waiting.extend(
                wiring.maker.get(name) for name in wiring.operands[node] if self.cutter.is_float(name)
            )
        return last if last.issuperset(makers) else set()


def _is_beyond_reach(outcome: JudgedBlock) -> bool:
    """Whether some output is so far off that noise in a few more nodes will not explain it."""
    if any(mismatch.kind is not FindingKind.VALUE for mismatch in outcome.mismatches):
        return True
    for name, got in outcome.got.items():
        truth = outcome.expected.truths[name]
        if largest_finite(absolute_error(got, truth)) > _REACH * largest_finite(truth.allowance()):
            return True
    return False
