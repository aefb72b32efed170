"""Turns nodes that a search suspects into findings, and keeps their counterexamples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ovcheck.engine.check_variant import VariantCheck
from ovcheck.engine.counts import RunCounts
from ovcheck.engine.run_status import make_run
from ovcheck.engine.settings import Settings
from ovcheck.engine.trial import Trial
from ovcheck.ir.graph import graph_dtype
from ovcheck.ir.node import Node
from ovcheck.localize.in_whole_only import finding_in_whole
from ovcheck.localize.jumps import Jump
from ovcheck.localize.own_inputs import Judged
from ovcheck.localize.target_findings import FaultyNodes
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Experiment, Variant
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import GRAPH, Run
from ovcheck.runtimes.client import Runner


@dataclass
class Confirmer:
    name: str  # the model's
    cutter: SubgraphCutter
    settings: Settings
    counterexamples: dict[str, Counterexample]  # by finding id; it is filled in place

    def variant(self, nodes: Sequence[Node], experiments: Callable[[], list[Experiment]] = list) -> Variant:
        """The variant of some nodes, or of the whole model if `nodes` is empty.

        Its case name lists the nodes, because finding ids are made from the case name.
        """
        graph = self.cutter.graph
        case = "/".join([self.name, *(node.proto.name for node in nodes)])
        op = nodes[0].op if len(nodes) == 1 else GRAPH
        return Variant(case, op, graph.opset, graph_dtype(graph), experiments)

    def cut_out(self, runner: Runner, nodes: Sequence[Node], experiment: Experiment) -> Run:
        """Gives some nodes the engine's full check on one target."""
        result = VariantCheck(self.variant(nodes, lambda: [experiment]), [runner], self.settings).run()
        self.counterexamples |= result.counterexamples
        return result.runs[runner.target]

    def in_whole(self, trial: Trial, among: Sequence[Node], jump: Jump, judged: Judged) -> FaultyNodes | None:
        """The jump's nodes with their finding inside `among`, or None if a new session does not repeat it."""
        variant = self.variant(jump.nodes)
        concluded = finding_in_whole(self.cutter, among, jump, judged, variant, trial)
        if concluded is None:
            return None
        finding, call = concluded
        self.counterexamples[finding.id] = call
        counts = RunCounts()
        counts.add(judged.outcome)
        run = make_run(variant, trial.target, counts, [finding], swept="")
        return FaultyNodes(jump.nodes, run, together=True, only_in_whole=True)
