"""Calls a model's default session at another size, and then at its own size again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from ovcheck.engine.default_session import SIZES_TRIED, default_calls, later_calls
from ovcheck.engine.execute import Execution
from ovcheck.localize.subgraph_check import SubgraphCheck
from ovcheck.numerics import Array
from ovcheck.numerics.sources import fixed
from ovcheck.plan.other_size import other_sizes
from ovcheck.plan.points import Points
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.worker.serve import KEPT_POINT_BYTES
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

    def run_ahead(self, runner: Runner, outputs: Sequence[Array]) -> None:
        """Makes the calls at the first other size and back, right after the call that gave `outputs`."""
        for other in self._at_other_sizes[:1]:
            there = other.run_ahead(runner, self._next_calls(runner, self.judged, outputs))
            self.judged.run_ahead(runner, self._next_calls(runner, other, there.outputs_at(0)))

    def _next_calls(self, runner: Runner, last: SubgraphCheck, outputs: Sequence[Array] | None) -> Calls:
        """The calls that follow the runner's last, which is repeated first unless its session was kept."""
        calls = self._calls_after(runner, last)
        if outputs is None:
            return calls
        point_bytes = sum(tensor.nbytes for tensor in (*last.block.tensors.values(), *outputs))
        return calls._replace(earlier=None) if point_bytes <= KEPT_POINT_BYTES else calls

    def fails(self, runner: Runner) -> bool:
        """Whether the model fails at another size, or back at its own, in the default session."""
        for other in self._at_other_sizes:
            if not self._is_costly and not other.has_reference:
                continue
            there = other.execute(runner, self._calls_after(runner, self.judged))
            back = self.judged.run(runner, self._calls_after(runner, other))
            if self._is_costly and not back.fails and self._is_as_in_a_fresh_session(runner, other, there):
                return False
            if other.has_reference:
                return back.fails or other.judge(runner, there).fails
        return False

    def _calls_after(self, runner: Runner, earlier: SubgraphCheck) -> Calls:
        calls = later_calls(runner.target, earlier.block)
        # A large model's calls are slow, and its session has already been called many times.
        return calls._replace(repeats=0) if self.cutter.graph.folder else calls

    def _is_as_in_a_fresh_session(self, runner: Runner, other: SubgraphCheck, there: Execution) -> bool:
        """Whether the other size gave the very outputs that a new session gives."""
        in_used_session = there.outputs_at(0)
        if in_used_session is None or there.later:
            return False
        in_fresh_session = other.execute(runner, default_calls(runner.target)._replace(repeats=0)).outputs_at(
            0
        )
        return in_fresh_session is not None and all(map(same_bits, in_used_session, in_fresh_session))
