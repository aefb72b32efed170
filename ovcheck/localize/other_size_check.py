"""Calls a model's default session at another size, and then at its own size again."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from ovcheck.engine.default_session import SIZES_TRIED, default_calls, later_calls
from ovcheck.engine.execute import Executor
from ovcheck.localize.subgraph_check import SubgraphCheck
from ovcheck.localize.subgraphs import SubgraphCutter
from ovcheck.numerics.sources import fixed
from ovcheck.plan.other_size import other_sizes
from ovcheck.plan.points import Points
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.worker.wire import same_bits

# In all weights and results. The reference at a further size would double the time of such a model's check.
COSTLY_ELEMENTS = 2**25


@dataclass
class OtherSizeCheck:
    cutter: SubgraphCutter
    judged: SubgraphCheck  # at the model's own size

    @cached_property
    def _others(self) -> list[SubgraphCheck]:
        blocks = islice(other_sizes(self.judged.block), SIZES_TRIED)
        points = (Points(item.subject, {k: fixed(v) for k, v in item.tensors.items()}) for item in blocks)
        return [SubgraphCheck(item, self.judged.strict) for item in points]

    @cached_property
    def _is_costly(self) -> bool:
        return sum(math.prod(shape) for _, shape in self.cutter.values.layouts.values()) > COSTLY_ELEMENTS

    def fails(self, runner: Runner) -> bool:
        """The runner's last session must be the default one, at the model's own size."""
        return any(self._steps(runner))

    def _steps(self, runner: Runner) -> Iterator[bool]:
        there = later_calls(runner.target, self.judged.block)
        for other in self._others:
            back = later_calls(runner.target, other.block)
            if self._is_costly:
                used = Executor(runner).execute(other.block, None, there._replace(repeats=0)).outputs_at(0)
                if used is not None:
                    yield self.judged.run(runner, back._replace(repeats=0)).fails
                    fresh = default_calls(runner.target)._replace(repeats=0)
                    new = Executor(runner).execute(other.block, None, fresh).outputs_at(0)
                    if new is not None and all(map(same_bits, used, new)):
                        return
                    self.judged.run(runner, fresh)
            if other.has_reference:
                yield other.run(runner, there).fails
                yield self.judged.run(runner, back).fails
                return
