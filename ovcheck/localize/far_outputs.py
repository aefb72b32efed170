"""Judges a whole model's call, and first follows outputs that are far off back to where that begins.

That finds errors far inside the whole's allowance, and spares a wrong model its noise trials.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from ovcheck.engine.execute import Execution
from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.localize.carry_on import is_right_when_carried_on
from ovcheck.localize.jump_faults import JumpFaults
from ovcheck.localize.jumps import results_by_name
from ovcheck.localize.lookalikes import lookalikes
from ovcheck.localize.nearness import CLOSE, FAR, distances, furthest, rounds_coarsely
from ovcheck.localize.reducer import Reducer
from ovcheck.localize.subgraph_check import SubgraphCheck, SubgraphResult
from ovcheck.localize.taken_out import MOST_LOOKALIKES, MOST_SUBGRAPHS
from ovcheck.localize.target_findings import FaultyNodes
from ovcheck.numerics import Array
from ovcheck.results.kinds import FindingKind

# A search that finds no fault shows what rounding does. Up to this many times as much is not searched.
_LIKE_ROUNDING = 3
_FAULTS_SHARE = 8  # an output is wrong if taking the faulty nodes out brings all this many times nearer
_MOST_SENSITIVE = 8  # nodes; each may take a search, and a model with more is chaotic throughout


@dataclass
class Rounding:
    """What searches that found no fault have shown of a model. All its targets and sessions share it."""

    distances: dict[str, float] = field(default_factory=dict)  # by output
    sensitive: list[Node] = field(default_factory=list)  # later nodes make much of their rounding
    # The latest allowance of the model without some nodes, by those that are left.
    checks_of_rest: dict[tuple[Node, ...], SubgraphCheck] = field(default_factory=dict)

    def close(self, output: str) -> float:
        """The distance up to which this output is not searched."""
        return max(CLOSE, _LIKE_ROUNDING * self.distances.get(output, 0))


@dataclass
class FarOutputs:
    """The verdict on one call of the whole. The faults that it finds go to the reducer's `taken_out`."""

    whole: SubgraphCheck
    reducer: Reducer  # in the call's kind of session
    rounding: Rounding
    rest_is_right: bool = False  # the model passed once its faulty nodes were taken out

    def __post_init__(self) -> None:
        self._cutter = self.reducer.cutter
        self._taken_out = self.reducer.taken_out

    @cached_property
    def _trial(self) -> Trial:
        calls = self.reducer.calls
        if calls:
            calls = calls._replace(repeats=0)
        return Trial.on(self.reducer.runner, calls, strict=self.whole.strict)

    def judge(self, execution: Execution) -> SubgraphResult:
        runner = self.reducer.runner
        got = results_by_name(execution, self.whole.block.subject.outputs)
        if got is None or rounds_coarsely(self._cutter) or self.whole.has_passed(execution):
            return self.whole.judge(runner, execution)
        distance_of = distances(self._cutter, got)
        far = {
            name: distance for name, distance in distance_of.items() if distance > self.rounding.close(name)
        }
        if not far:
            return self.whole.judge(runner, execution)
        of_rest = self._take_out_faults(max(far.values()))
        if self._passes_carried_on(execution, got, of_rest):
            return self.whole.keep_pass(SubgraphResult(execution, sensitive=list(self.rounding.sensitive)))
        moved = self._moved_by_faults()
        if spoiled := [name for name in far if name in moved and far[name] > _FAULTS_SHARE * of_rest]:
            return SubgraphResult(execution, self._wrong_outputs(got, spoiled))
        result = self.whole.judge(runner, execution)
        if not result.fails:
            self.rounding.distances |= {
                name: far[name] for name in far if name not in moved and far[name] < FAR
            }
        return result

    def _moved_by_faults(self) -> set[str]:
        """The tensors whose distance only wrong nodes can have raised, as no sensitive node feeds them."""
        taken_out = self._taken_out
        faults = [item for item in taken_out.faulty if item.has_wrong_result and not item.only_overshoots]
        wrong = [node for faulty in faults for node in faulty.nodes]
        if not wrong:
            return set()
        moved = self._cutter.reached_by([*wrong, *taken_out.left_to_cpu], taken_out.nodes)
        return moved - self._cutter.reached_by(self.rounding.sensitive, taken_out.nodes)

    def _wrong_outputs(self, got: Mapping[str, Array], spoiled: Sequence[str]) -> dict[str, FindingKind]:
        """How each output is wrong: the `spoiled` ones, and any other that the judge rejects."""
        wrong = self.whole.differences({name: got[name] for name in spoiled})
        if others := {name: tensor for name, tensor in got.items() if name not in spoiled}:
            wrong |= self.whole.wrong(others)
        return {name: wrong[name] for name in got if name in wrong}

    def _passes_carried_on(self, execution: Execution, got: Mapping[str, Array], of_rest: float) -> bool:
        """Whether the sensitive nodes alone explain the outputs. `of_rest` is the distance without them."""
        if not self.rounding.sensitive or not self.rest_is_right or execution.later:
            return False
        nodes = self._taken_out.nodes
        within = max(CLOSE, _LIKE_ROUNDING * of_rest)
        return is_right_when_carried_on(
            self._cutter, nodes, self.rounding.sensitive, self._trial, got, within
        )

    def _take_out_faults(self, distance: float) -> float:
        """Takes faulty and sensitive nodes out while jumps show any, and returns the rest's distance.

        `distance` is that of the whole's furthest output.
        """
        close = max(map(self.rounding.close, self.whole.block.subject.outputs))
        for _ in range(MOST_SUBGRAPHS):
            rest = [node for node in self._taken_out.rest() if node not in self.rounding.sensitive]
            got = None
            if len(rest) < len(self._taken_out.nodes):
                got = self._results(rest)
                if got is None:
                    return math.inf
                distance = furthest(self._cutter, got)
            if distance <= close or not self._take_out_next(rest, distance):
                self.rest_is_right = (
                    got is not None and distance < FAR and not self._has_wrong_output(rest, got)
                )
                break
        return distance

    def _results(self, nodes: Sequence[Node]) -> dict[str, Array] | None:
        block = self._cutter.cut(nodes).first_block()
        if not block.subject.outputs:
            return {}
        return results_by_name(self._trial.run(block), block.subject.outputs)

    def _take_out_next(self, rest: Sequence[Node], distance: float) -> bool:
        """Takes out the nodes at one jump, if they are faulty or sensitive, and says whether any were."""
        found = JumpFaults(rest, self._trial, self.reducer).first(distance)
        if isinstance(found, FaultyNodes):
            self._taken_out.add(found)
            self._add_wrong_lookalikes(found)
            return True
        if not found or len(self.rounding.sensitive) + len(found) > _MOST_SENSITIVE:
            return False
        self.rounding.sensitive += found
        return True

    def _add_wrong_lookalikes(self, faulty: FaultyNodes) -> None:
        """Adds the other places that look like the faulty nodes and are wrong too, as each layer may be."""
        if faulty.only_in_whole:
            return
        for nodes in islice(lookalikes(self._cutter, faulty.nodes, self._taken_out.rest()), MOST_LOOKALIKES):
            is_free = set(self._taken_out.rest()).issuperset(nodes)
            if is_free and (other := self.reducer.confirmed_if_wrong(self._cutter.with_makers(nodes))):
                self._taken_out.add(other)

    def _has_wrong_output(self, rest: Sequence[Node], got: Mapping[str, Array]) -> bool:
        """Whether some element is wrong in those of the model's outputs that these nodes gave."""
        outputs = {name: got[name] for name in self.whole.block.subject.outputs if name in got}
        if not outputs:
            return False
        checks = self.rounding.checks_of_rest
        if tuple(rest) not in checks:
            checks.clear()  # each holds its outputs' truths
            checks[tuple(rest)] = SubgraphCheck(self._cutter.cut(rest, list(outputs)), self.whole.strict)
        return bool(checks[tuple(rest)].wrong(outputs))
