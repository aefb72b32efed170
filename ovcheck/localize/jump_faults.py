"""Names the faulty nodes behind outputs that are far from the reference, with no noise trial of the whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ovcheck.engine.shrink import shrink_list
from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import outputs_of
from ovcheck.localize.jumps import Jump, JumpSearch, results_by_name
from ovcheck.localize.nearness import CLOSE, furthest
from ovcheck.localize.own_inputs import Judged, judge_on_own_inputs
from ovcheck.localize.target_findings import FaultyNodes
from ovcheck.plan.subgraphs import SubgraphCutter

_ALIKE = 4  # a stretch that is cut out repeats its jump if it comes within this factor of that distance
# A stretch may shrink to nodes that only lose digits, as a mean near zero does. It is tried again without
# them, up to this many times.
_SHRINKINGS = 3
_MOST_AROUND = 48  # nodes; about those of an attention, the largest pattern that runtimes fuse


@dataclass
class JumpFaults:
    """Follows the jumps in `nodes` until the judge finds one of them wrong."""

    cutter: SubgraphCutter
    nodes: Sequence[Node]
    trial: Trial  # in the kind of session that is searched
    confirm_cut_out: Callable[[Sequence[Node]], FaultyNodes | None]
    confirm_in_whole: Callable[[Sequence[Node], Jump, Judged], FaultyNodes | None]

    def first(self, distance: float) -> FaultyNodes | None:
        """One fault, if there is any. `distance` is that of the nodes' furthest output."""
        search = JumpSearch(self.cutter, self.nodes, self.trial, distance)
        for jump in search.first_jumps():
            if faulty := self._follow(search, jump):
                return faulty
        return None

    def _follow(self, search: JumpSearch, jump: Jump) -> FaultyNodes | None:
        """Narrows the jump until its nodes show it when cut out, which is far quicker to run."""
        while len(jump.nodes) > 1:
            least = _least_distance(jump)
            if self._is_far(jump.nodes, least=least):
                return self._shrunk_fault(jump.nodes, least)
            narrower = search.narrowed(jump.nodes)
            if narrower is None:
                jump = search.smallest(jump)
                break
            jump = narrower
        judged = judge_on_own_inputs(self.cutter, jump.nodes, jump.got, strict=self.trial.strict)
        if judged is None or not judged.outcome.mismatches:
            return None
        # A pattern may be fused although its inner tensors are asked for, so the jump may be only a part.
        around = self._with_neighbours(jump.nodes)
        least = _least_distance(jump)
        if self._is_far(around, least=least) and (faulty := self._shrunk_fault(around, least)):
            return faulty
        return self.confirm_cut_out(jump.nodes) or self.confirm_in_whole(self.nodes, jump, judged)

    def _with_neighbours(self, nodes: Sequence[Node]) -> list[Node]:
        """The nodes with their makers and readers, and theirs in turn, as long as they are few."""
        wiring = self.cutter.wiring
        found = set(nodes)
        while True:
            makers = [wiring.maker.get(name) for node in found for name in wiring.operands[node]]
            readers = [reader for name in outputs_of(list(found)) for reader in wiring.readers.get(name, ())]
            wider = found | set(self.nodes).intersection([*makers, *readers])
            if wider == found or len(wider) > _MOST_AROUND:
                return wiring.in_order(found)
            found = wider

    def _shrunk_fault(self, nodes: Sequence[Node], least: float) -> FaultyNodes | None:
        is_far = partial(self._is_far, least=least)
        for _ in range(_SHRINKINGS):
            kept = shrink_list(nodes, is_far)
            if faulty := self.confirm_cut_out(kept):
                return faulty
            nodes = [node for node in nodes if node not in kept]
            if not nodes or not is_far(nodes):
                break
        return None

    def _is_far(self, nodes: Sequence[Node], *, least: float) -> bool:
        """Whether the nodes, cut out and fed the reference's values, end further off than `least`."""
        block = self.cutter.cut(nodes).first_block()
        if not block.subject.outputs:
            return False
        got = results_by_name(self.trial.run(block), block.subject.outputs)
        return got is not None and furthest(self.cutter, got) > least


def _least_distance(jump: Jump) -> float:
    """The distance from which nodes that are cut out count as repeating the jump."""
    return max(CLOSE, jump.distance / _ALIKE)
