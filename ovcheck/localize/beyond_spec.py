"""Asks ONNX Runtime about the nodes that the reference refuses. In a model, it decides what is valid."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ovcheck.engine.execute import Execution
from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import outputs_of
from ovcheck.operators.registry import operator
from ovcheck.operators.validity import Invalid
from ovcheck.plan.model_inputs import ModelInputs
from ovcheck.plan.points import Points
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.reference.breaches import breaches
from ovcheck.results.remarks import Note, Remark
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner


@dataclass
class BeyondSpec:
    """The nodes of one model that break the spec, and that the runtime runs all the same."""

    cutter: SubgraphCutter
    inputs: ModelInputs
    nodes: dict[Node, str] = field(default_factory=dict)  # with what is wrong in each
    _whole: list[Execution] | None = None  # None until it is tried

    def runs_anyway(self, node: Node, invalid: Invalid, runners: Sequence[Runner]) -> bool:
        """Whether the runtime runs a node that the reference calls invalid. If so, the node is noted."""
        if invalid.too_large or self._rests_on_seeded_values(node, invalid):
            return False
        on_cpu = [runner for runner in runners if runner.target.runtime.is_fallback]
        alone = _executions(self.cutter.cut([node], outputs_of([node])), on_cpu or runners)
        if invalid.node.is_onnxruntimes:  # its documentation lags behind its code, so no spec is broken
            return not any(execution.failure for execution in alone)
        # Alone, a node has fixed shapes, so the loader may refuse what it cannot see in the whole model.
        if not any(map(_has_results, alone)) and not self._whole_runs(on_cpu or runners):
            return False
        self.nodes[node] = str(invalid)
        return True

    def notes(self, made_up: Container[str]) -> list[Remark]:
        """The note on where the model breaks the spec, if it does. `made_up` names the stand-ins."""
        found = breaches(self.cutter, dict(self.nodes), made_up)
        return [Remark(Note.BREAKS_SPEC, found)] if found else []

    def _whole_runs(self, runners: Sequence[Runner]) -> bool:
        if self._whole is None:
            self._whole = _executions(self.cutter.whole, runners)
        return any(map(_has_results, self._whole))

    def _rests_on_seeded_values(self, node: Node, invalid: Invalid) -> bool:
        """Whether made-up values may be all that is wrong. They prove nothing, and may hang a kernel."""
        if invalid.node is node:
            names = [node.inputs[position] for position in invalid.read]
        else:  # it is in a subgraph, whose values may come from any operand
            names = self.cutter.wiring.operands[node] if invalid.read else []
        return not self._seeded_values.isdisjoint(names)

    @cached_property
    def _seeded_values(self) -> set[str]:
        """The seeded inputs, and what follows from their values, and not only from their shapes."""
        wiring = self.cutter.wiring
        reading_values = {node for node in wiring.nodes if not operator(node.op).in_graphs.measures}
        return wiring.downstream(self.inputs.seeded, reading_values)


def _executions(points: Points, runners: Sequence[Runner]) -> list[Execution]:
    """What each runner gives for the first point, with fallback to the CPU provider."""
    return [Trial.on(runner, Calls(default=True)).run(points.first_block()) for runner in runners]


def _has_results(execution: Execution) -> bool:
    return not execution.declined and not execution.failure
