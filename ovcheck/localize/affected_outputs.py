"""Works out which of a model's wrong outputs each fault affects."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.localize.jumps import results_by_name
from ovcheck.localize.nearness import CLOSE, distances, rounds_coarsely
from ovcheck.localize.subgraph_check import SubgraphCheck, SubgraphResult
from ovcheck.localize.target_findings import FaultyNodes
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.reference.interpreter import Interpreter
from ovcheck.reference.trace import StoppedAtNode
from ovcheck.runtimes.client import Runner

# Following a fault to the outputs costs a pass through the reference. With more faults than this, each is
# taken to affect every wrong output that it feeds.
_MOST_FOLLOWED = 16


@dataclass
class AffectedOutputs:
    cutter: SubgraphCutter
    whole: SubgraphCheck
    nodes: Sequence[Node]  # the whole's
    runner: Runner

    def set_by_wiring(self, faulty_nodes: Sequence[FaultyNodes], result: SubgraphResult) -> None:
        """Gives each fault all the spoiled outputs that it feeds."""
        spoiled = self._spoiled(result)
        within = set(self.nodes)
        for faulty in faulty_nodes:
            if not within.issuperset(faulty.nodes):
                continue  # the whole ran without it, and so shows nothing of its effect
            if not spoiled and not result.unstable:
                faulty.affects = []
                continue
            reached = self.cutter.reached_by(faulty.nodes, within)
            faulty.affects = [name for name in spoiled if name in reached]
            if not faulty.affects and not reached.isdisjoint(result.unstable):
                faulty.affects = None

    def narrow(self, faulty_nodes: Sequence[FaultyNodes], result: SubgraphResult, *, all_known: bool) -> None:
        """Leaves each fault only the outputs that it spoils alone.

        An output that no fault spoils alone stays with all faults that feed it, because their errors add up.
        That holds only if the faults are `all_known`, and none is the CPU provider's.
        """
        if not 1 < len(faulty_nodes) <= _MOST_FOLLOWED:
            return
        spoils_alone: dict[FaultyNodes, Collection[str]] = {}
        for faulty in faulty_nodes:
            if faulty.affects:
                outputs = self._spoiled_by(faulty)
                spoils_alone[faulty] = faulty.affects if outputs is None else outputs
        joint: set[str] = set()
        if all_known:
            joint = set(self._spoiled(result)).difference(*spoils_alone.values())
        for faulty, names in spoils_alone.items():
            faulty.affects = [name for name in faulty.affects or () if name in names or name in joint]

    def _spoiled(self, result: SubgraphResult) -> list[str]:
        """The outputs that are wrong, or all of them if the call failed."""
        return list(self.whole.block.subject.outputs if result.failure else result.wrong)

    def _spoiled_by(self, faulty: FaultyNodes) -> Collection[str] | None:
        """The outputs that go wrong when the reference carries on from the faulty nodes' results.

        None if that cannot be told.
        """
        if faulty.only_in_whole:
            return None
        if faulty.together:
            points = self.cutter.cut(faulty.nodes)
            names = list(points.subject.outputs)
        else:
            points, names = self.cutter.alone(faulty.nodes[-1])
        got = results_by_name(Trial.on(self.runner).run(points.first_block()), names)
        if got is None:
            return None
        others = set(self.nodes).difference(faulty.nodes)
        wanted = faulty.affects or []
        try:
            for _, results in self.cutter.results_after(Interpreter(), dict(got), others):
                got |= {name: results[name].data[0, ...] for name in wanted if name in results}
        except StoppedAtNode:
            return None
        got = {name: got[name] for name in wanted if name in got}
        moved: list[str] = []  # by the fault alone, as all else is the reference's work
        if not faulty.only_overshoots and not rounds_coarsely(self.cutter):
            moved = [name for name, distance in distances(self.cutter, got).items() if distance > CLOSE]
        others_got = {name: tensor for name, tensor in got.items() if name not in moved}
        return [*moved, *self.whole.wrong(others_got)] if others_got else moved
