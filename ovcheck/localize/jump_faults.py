"""Names the nodes behind outputs that are far from the reference, with no noise trial of the whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ovcheck.engine.shrink import shrink_list
from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import outputs_of
from ovcheck.localize.jumps import Jump, JumpSearch, results_by_name
from ovcheck.localize.lookalikes import with_neighbours
from ovcheck.localize.nearness import CLOSE, FAR, furthest
from ovcheck.localize.own_inputs import judge_on_own_inputs
from ovcheck.localize.reducer import Reducer
from ovcheck.localize.subgraph_check import SubgraphCheck
from ovcheck.localize.target_findings import FaultyNodes
from ovcheck.operators.registry import operator

_ALIKE = 4  # a stretch that is cut out repeats its jump if it comes within this factor of that distance
# A stretch may shrink to nodes that only lose digits, as a mean near zero does. It is tried again without
# them, up to this many times.
_SHRINKINGS = 3
_FEW_NODES = 4  # their allowance is narrow, so a pass by it spares further sessions of the whole model
_MOST_RECOMPUTED = 8  # nodes; about those of a Gelu, the longest elementwise pattern that runtimes fuse

Found = FaultyNodes | list[Node]  # a fault, or else the nodes whose rounding explains the jump, if any


@dataclass
class JumpFaults:
    """Follows the jumps in `nodes` until the judge finds one wrong, or a large one right."""

    nodes: Sequence[Node]
    trial: Trial  # in the kind of session that is searched
    reducer: Reducer

    def __post_init__(self) -> None:
        self._cutter = self.reducer.cutter

    def first(self, distance: float) -> Found:
        """One fault, or the sensitive nodes at one jump. `distance` is that of the nodes' furthest output."""
        search = JumpSearch(self._cutter, self.nodes, self.trial, distance)
        for jump in search.first_jumps():
            found = self._follow(search, jump)
            if isinstance(found, FaultyNodes) or (found and min(distance, jump.distance) >= FAR):
                return found
        return []

    def _follow(self, search: JumpSearch, jump: Jump) -> Found:
        """Narrows the jump until its nodes show it when cut out, which is far quicker to run."""
        while len(jump.nodes) > 1:
            if found := self._shrunk(jump.nodes, _least_distance(jump)):
                return found
            if len(jump.nodes) <= _FEW_NODES and self._is_right(jump):
                return jump.nodes
            narrower = search.narrowed(jump.nodes)
            if narrower is None:
                jump = search.smallest(jump)
                break
            jump = narrower
        judged = judge_on_own_inputs(self._cutter, jump.nodes, jump.got, strict=self.trial.strict)
        if judged is None:
            return []
        if not judged.outcome.mismatches:
            return jump.nodes
        # A pattern may be fused although its inner tensors are asked for, so the jump may be only a part.
        around = with_neighbours(self._cutter.wiring, jump.nodes, self.nodes)
        found = self._shrunk(around, _least_distance(jump), watched=self._cutter.results(jump.nodes))
        if isinstance(found, FaultyNodes):
            return found
        if faulty := self.reducer.confirmed_if_wrong(jump.nodes):
            return faulty
        if self._is_right_with_makers(jump):
            return []
        return self.reducer.confirmer.in_whole(self.trial, self.nodes, jump, judged) or []

    def _is_right_with_makers(self, jump: Jump) -> bool:
        """Whether rounding in the elementwise nodes just before the jump explains its results.

        A provider may give a tensor and still compute past it, as when Exp, Add and Log become a Softplus.
        The jump's nodes then never read the inputs on which they were found wrong.
        """
        wiring = self._cutter.wiring
        nodes = list(jump.nodes)
        for node in nodes:  # the list grows, the nearest makers first
            for maker in map(wiring.maker.get, wiring.operands[node]):
                has_room = len(nodes) < len(jump.nodes) + _MOST_RECOMPUTED
                is_new = maker in self.nodes and maker not in nodes
                if maker and has_room and is_new and operator(maker.op).numerics.elementwise:
                    nodes.append(maker)
        if len(nodes) == len(jump.nodes):
            return False
        got = {name: jump.got[name] for name in self._cutter.results(jump.nodes)}
        return not SubgraphCheck(self._cutter.cut(nodes, list(got)), self.trial.strict).wrong(got)

    def _is_right(self, jump: Jump) -> bool:
        """Whether a jump is small, and its nodes are right on the provider's own inputs."""
        if jump.distance >= FAR:
            return False
        judged = judge_on_own_inputs(self._cutter, jump.nodes, jump.got, strict=self.trial.strict)
        return judged is not None and judged.outcome.passes

    def _shrunk(self, nodes: Sequence[Node], least: float, watched: Sequence[str] = ()) -> Found:
        """A fault among nodes that are far off when cut out, or else those whose rounding begins that."""
        is_far = partial(self._is_far, least=least, watched=watched)
        sensitive: list[Node] = []
        while nodes and len(sensitive) < _SHRINKINGS and is_far(nodes):
            kept = shrink_list(nodes, is_far)
            if faulty := self.reducer.confirmed_if_wrong(kept):
                return faulty
            sensitive.append(kept[0])
            nodes = [node for node in nodes if node is not kept[0]]
        return sensitive

    def _is_far(self, nodes: Sequence[Node], *, least: float, watched: Sequence[str]) -> bool:
        """Whether the nodes, cut out and fed the reference's values, end further off than `least`.

        The tensors in `watched` count too, because later nodes may damp their error.
        """
        made = outputs_of(nodes)
        ends = self._cutter.results(self._cutter.with_makers(nodes))
        outputs = list(dict.fromkeys([*ends, *(name for name in watched if name in made)]))
        if not outputs:
            return False
        got = results_by_name(self.trial.run(self._cutter.cut(nodes, outputs).first_block()), outputs)
        return got is not None and furthest(self._cutter, got) > least


def _least_distance(jump: Jump) -> float:
    """The distance from which nodes that are cut out count as repeating the jump. It is finite."""
    return max(CLOSE, min(jump.distance, 1) / _ALIKE)
