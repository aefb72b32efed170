"""Finds where in a model a provider's distance from the reference jumps.

The provider runs all the nodes, and gives some inner tensors as further outputs. Asking for a tensor keeps
its nodes from being fused, so the search asks only for those between stretches of nodes.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ovcheck.engine.execute import Execution
from ovcheck.engine.shrink import shrink_list
from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import outputs_of
from ovcheck.localize.nearness import CLOSE, distances
from ovcheck.numerics import Array
from ovcheck.plan.subgraphs import SubgraphCutter

_MOST_ELEMENTS = 2**25  # in the tensors of one run, which are in memory together
_MOST_RUNS = 24  # each takes a session of the whole model
_MOST_JUMPS = 3  # that are followed, as each takes further sessions
_MOST_LONE_JUMPS = 32  # of single nodes, each of which takes only that node's reference
_LEAST_GROWTH = 8  # rounding seldom takes one stretch so much further off than its inputs are
_LEAST_DISTANCE = 2.0**-24  # one rounding in float32, so that growth from exact inputs is finite
_STRETCHES = 6  # in each split; more would need fewer runs, and break more of the patterns that are fused
_CURED = 2  # outputs that come this many times nearer were changed by asking for inner tensors


class Jump(NamedTuple):
    """Nodes whose results are much further from the reference than their inputs are."""

    nodes: list[Node]
    distance: float  # of their furthest result
    growth: float  # that distance over the distance of their furthest input
    got: Mapping[str, Array]  # the provider's values of what they read and give
    outputs: list[str]  # those of the run that showed it


class _Run(NamedTuple):
    jumps: list[Jump]  # the largest first
    distance: float  # of the furthest of the model's own outputs


@dataclass
class JumpSearch:
    """The runs of one search in `nodes`, in the trial's kind of session."""

    cutter: SubgraphCutter
    nodes: Sequence[Node]
    trial: Trial
    distance: float  # of the furthest output, when no inner tensor is asked for
    _runs_left: int = _MOST_RUNS

    def __post_init__(self) -> None:
        self._made = set(outputs_of(self.nodes))
        self._model_outputs = self.cutter.results(self.nodes)

    def first_jumps(self) -> Iterator[Jump]:
        """Yields the jumps in the shortest stretches whose tensors fit in memory, the largest first.

        If asking for those tensors cures the outputs, a jump in a long stretch follows.
        """
        length = 1
        while length < len(self.nodes) and not self._fit(_split(self.nodes, length)):
            length *= 2
        run = self._run(_split(self.nodes, length))
        if run:
            yield from run.jumps[: _MOST_LONE_JUMPS if length == 1 else _MOST_JUMPS]
        may_be_fused = run is None or run.distance <= self.distance / _CURED
        if may_be_fused and (jump := self.narrowed(self.nodes)):
            yield jump

    def narrowed(self, nodes: Sequence[Node]) -> Jump | None:
        """The largest jump in a shorter stretch of the nodes, or None if none has one."""
        if len(nodes) == 1:
            return None
        length = math.ceil(len(nodes) / _STRETCHES)
        # A pattern that one split breaks lies inside a stretch of the other.
        for first_length in dict.fromkeys((length, math.ceil(length / 2))):
            stretches = [list(nodes[:first_length]), *_split(nodes[first_length:], length)]
            run = self._run(stretches) if self._fit(stretches) else None
            if run and run.jumps:
                return run.jumps[0]
        return None

    def smallest(self, jump: Jump) -> Jump:
        """The jump with each node dropped that it does not need, as far as the runs go."""
        best = jump

        def still_jumps(nodes: list[Node]) -> bool:
            nonlocal best
            run = self._run([nodes])
            if run and run.jumps:
                best = run.jumps[0]
            return bool(run and run.jumps)

        shrink_list(jump.nodes, still_jumps, most_attempts=self._runs_left)
        return best

    def _edges(self, stretch: Sequence[Node]) -> tuple[list[str], list[str]]:
        """What the stretch reads from the other nodes, and what it gives."""
        wiring = self.cutter.wiring
        made = set(outputs_of(stretch))
        read = dict.fromkeys(name for node in stretch for name in wiring.operands[node] if name not in made)
        inputs = [name for name in read if name in self._made and self.cutter.can_feed(name)]
        return inputs, self.cutter.results(stretch)

    def _outputs(self, stretches: Sequence[Sequence[Node]]) -> list[str]:
        """The model's outputs, and the tensors at the edges of the stretches."""
        names = list(self._model_outputs)
        for inputs, results in map(self._edges, stretches):
            names += [*inputs, *results]
        return list(dict.fromkeys(names))

    def _fit(self, stretches: Sequence[Sequence[Node]]) -> bool:
        inner = self._outputs(stretches)[len(self._model_outputs) :]
        return self.cutter.elements(inner) <= _MOST_ELEMENTS

    def _run(self, stretches: Sequence[list[Node]]) -> _Run | None:
        """Runs the nodes with the edges of those stretches as outputs. None if that gives no result."""
        if self._runs_left <= 0:
            return None
        self._runs_left -= 1
        outputs = self._outputs(stretches)
        execution = self.trial.run(self.cutter.cut(self.nodes, outputs).first_block())
        got = results_by_name(execution, outputs)
        if got is None:
            if execution.hangs:
                self._runs_left = 0
            return None
        distance_of = distances(self.cutter, got)
        jumps = []
        for stretch in stretches:
            inputs, results = self._edges(stretch)
            before = max((distance_of[name] for name in inputs), default=0.0)
            after = max((distance_of[name] for name in results), default=0.0)
            if after > CLOSE and after > _LEAST_GROWTH * before:
                values = {name: got[name] for name in (*inputs, *results)}
                jumps.append(Jump(stretch, after, after / max(before, _LEAST_DISTANCE), values, outputs))
        jumps.sort(key=lambda jump: -jump.growth)
        return _Run(jumps, max(distance_of[name] for name in self._model_outputs))


def results_by_name(execution: Execution, names: Sequence[str]) -> dict[str, Array] | None:
    """The outputs of a single call, or None if it gave none."""
    outputs = execution.outputs_at(0)
    return None if outputs is None else dict(zip(names, outputs, strict=True))


def _split(nodes: Sequence[Node], length: int) -> list[list[Node]]:
    return [list(nodes[start : start + length]) for start in range(0, len(nodes), length)]
