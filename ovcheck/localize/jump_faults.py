"""Names the faulty nodes behind outputs that are far from the reference, with no noise trial of the whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ovcheck.engine.shrink import shrink_list
from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.localize.jumps import Jump, JumpSearch, results_by_name
from ovcheck.localize.nearness import CLOSE, furthest
from ovcheck.localize.own_inputs import Judged, judge_on_own_inputs
from ovcheck.localize.target_findings import FaultyNodes
from ovcheck.plan.subgraphs import SubgraphCutter

_ALIKE = 4  # a stretch that is cut out repeats its jump if it comes within this factor of that distance
# A stretch may shrink to nodes that only lose digits, as a mean near zero does. It is tried again without
# them, up to this many times.
_SHRINKINGS = 3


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
            least = max(CLOSE, jump.distance / _ALIKE)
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
        return self.confirm_cut_out(jump.nodes) or self.confirm_in_whole(self.nodes, jump, judged)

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
