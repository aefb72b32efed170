"""Judges a whole model node by node, on the provider's own results, where its allowance says too little.

If each node's result is right for the inputs that the provider itself gave it, then rounding alone led to the
outputs, however far from the reference they are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ovcheck.engine.trial import Trial
from ovcheck.ir.graph import bodies
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import outputs_of
from ovcheck.localize.jumps import results_by_name
from ovcheck.localize.own_inputs import judge_on_own_inputs
from ovcheck.numerics import Array
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.wire import same_bits

_MOST_ELEMENTS = 2**26  # in all the results, which are in memory together


@dataclass
class StepByStep:
    cutter: SubgraphCutter
    nodes: Sequence[Node]
    strict: bool
    outputs: Sequence[str]
    _right: dict[Target, Mapping[str, Array]] = field(default_factory=dict)  # as `_run` returns them

    def explains(self, runner: Runner, outputs: Mapping[str, Array]) -> bool:
        """Whether a run in which every node is right gives these very outputs."""
        if runner.target not in self._right:
            self._right[runner.target] = self._run(runner)
        right = self._right[runner.target]
        return bool(right) and all(same_bits(right[name], tensor) for name, tensor in outputs.items())

    def _run(self, runner: Runner) -> Mapping[str, Array]:
        """Runs the model with every result as an output. Returns its outputs if each node is right."""
        cutter = self.cutter
        names = outputs_of(self.nodes)
        if not all(map(cutter.can_feed, names)) or not set(names).issuperset(self.outputs):
            return {}
        if cutter.elements(names) > _MOST_ELEMENTS:
            return {}
        got = results_by_name(Trial.on(runner).run(cutter.cut(self.nodes, names).first_block()), names)
        if not got:
            return {}
        if not all(self._is_right(node, got) for node in self.nodes):
            return {}
        return {name: got[name] for name in self.outputs}

    def _is_right(self, node: Node, got: Mapping[str, Array]) -> bool:
        """Whether the node's results in `got` are right for its inputs there."""
        judged = judge_on_own_inputs(self.cutter, [node], got, strict=self.strict)
        return judged is not None and not bodies(node) and judged.outcome.passes
