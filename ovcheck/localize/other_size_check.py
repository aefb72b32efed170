"""Calls a model's default session at another size, and then at its own size again."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from ovcheck.engine.default_session import SIZES_TRIED, default_calls, later_calls
from ovcheck.engine.trial import Trial
from ovcheck.localize.subgraph_check import SubgraphCheck
from ovcheck.numerics import Array
from ovcheck.numerics.sources import fixed
from ovcheck.plan.other_size import other_sizes
from ovcheck.plan.points import Points
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.worker.wire import same_bits

# Elements in all weights and results. Above this, a reference at another size doubles the check's time.
COSTLY_ELEMENTS = 2**25


@dataclass
class OtherSizeCheck:
    """Looks for a fault that comes from what a session keeps between calls of different sizes."""

    cutter: SubgraphCutter
    judged: SubgraphCheck  # at the model's own size

    @cached_property
    def _at_other_sizes(self) -> list[SubgraphCheck]:
        """The model at a few other sizes, of which the first with a reference is used."""
        checks = []
        for block in islice(other_sizes(self.judged.block), SIZES_TRIED):
            sources = {name: fixed(tensor) for name, tensor in block.tensors.items()}
            checks.append(SubgraphCheck(Points(block.subject, sources), self.judged.strict))
        return checks

    @cached_property
    def _is_costly(self) -> bool:
        return self.cutter.elements(self.cutter.values.layouts) > COSTLY_ELEMENTS

    def fails(self, runner: Runner) -> bool:
        """Whether the model fails at another size, or back at its own.

        The runner's last session must be the default one, at the model's own size.
        """
        for other in self._at_other_sizes:
            if self._is_costly and self._session_keeps_nothing(runner, other):
                return False
            if other.has_reference:
                there = other.run(runner, later_calls(runner.target, self.judged.block))
                return there.fails or self.judged.run(runner, later_calls(runner.target, other.block)).fails
        return False

    def _session_keeps_nothing(self, runner: Runner, other: SubgraphCheck) -> bool:
        """Whether the other size gives what a fresh session does, and the model's own size is still right."""
        target = runner.target

        def outputs(calls: Calls) -> list[Array] | None:
            return Trial.on(runner, calls._replace(repeats=0)).run(other.block).outputs_at(0)

        in_used_session = outputs(later_calls(target, self.judged.block))
        if in_used_session is None:
            return False
        if self.judged.run(runner, later_calls(target, other.block)._replace(repeats=0)).fails:
            return False
        in_fresh_session = outputs(default_calls(target))
        if in_fresh_session is not None and all(map(same_bits, in_used_session, in_fresh_session)):
            return True
        self.judged.run(runner, default_calls(target))  # so that the last session is as it was
        return False
