"""Reduces nodes that fail together to the fewest that still do, in one kind of session."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

from msgspec import structs

from ovcheck.engine.judge_block import Effort
from ovcheck.engine.shrink import shrink_list
from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.localize.beyond_spec import refusal_by_onnx
from ovcheck.localize.confirmer import Confirmer
from ovcheck.localize.lookalikes import lookalikes, with_neighbours
from ovcheck.localize.subgraph_check import SubgraphCheck
from ovcheck.localize.taken_out import MOST_LOOKALIKES, TakenOut
from ovcheck.localize.target_findings import FaultyNodes
from ovcheck.plan.points import Points
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Experiment
from ovcheck.results.errors import are_alike, error_words
from ovcheck.results.kinds import FindingKind, SessionKind
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, Runner

_MOST_NAMED = 16  # nodes; a larger model that cannot be reduced at all is blamed as a whole
MANY_NODES = 256  # halving so many takes slow sessions, so the place that an error names is tried first


@dataclass(frozen=True)
class Reducer:
    cutter: SubgraphCutter
    runner: Runner
    confirmer: Confirmer
    taken_out: TakenOut
    calls: Calls | None = None  # by default, the isolated session
    failure: Failure | None = None  # of the whole model's call; a part counts if it fails in that way too
    repeats_an_error: bool = False  # `failure` stays once some nodes are taken out
    is_further_error: bool = False  # `failure` showed only once some nodes were taken out

    def for_the_rest(self, nodes: Sequence[Node], outputs: list[str]) -> "Reducer | None":
        """The reducer for what is left of the model, or None if that does not fail.

        Its error may be another one, which has hidden behind that of the whole model.
        """
        if self.failure is None or self.failure.kind is not FindingKind.ERROR or not outputs:
            return self if self.fails(nodes, outputs, effort=Effort.UNLESS_FAR_OFF) else None
        points = self._cut(nodes, outputs)
        failure = self._failure_of(points)
        if failure is None:
            return self if self._gives_a_wrong_result(points, nodes, Effort.UNLESS_FAR_OFF) else None
        if failure.kind is not FindingKind.ERROR:
            return None
        is_further = not self._is_the_wholes(failure, nodes)
        return replace(
            self,
            failure=self.failure._replace(message=failure.message),
            is_further_error=is_further,
            repeats_an_error=not is_further,
        )

    @property
    def _failure_kind(self) -> FindingKind | None:
        return self.failure.kind if self.failure else None

    def _cut(self, nodes: Sequence[Node], outputs: list[str] | None = None) -> Points:
        """The nodes as a graph. If the whole model did not load, a part that does not load fails too."""
        return self.cutter.cut(nodes, outputs, must_load=bool(self.failure and self.failure.any_input))

    def _failure_of(self, points: Points) -> Failure | None:
        """Runs a part, and judges nothing."""
        failure = Trial.on(self.runner, self.calls).run(points.first_block()).failure
        return None if failure and self.is_invalid_only_as_a_part(points) else failure

    def is_invalid_only_as_a_part(self, points: Points) -> bool:
        """Whether ONNX refuses the part, for a shape that it cannot see in the whole model."""
        return bool(refusal_by_onnx(points.first_block())) and not self._whole_is_invalid

    @cached_property
    def _whole_is_invalid(self) -> bool:
        return bool(refusal_by_onnx(self.cutter.whole.first_block()))

    def fails(self, nodes: Sequence[Node], outputs: list[str] | None = None, *, effort: Effort) -> bool:
        """Whether the nodes together give a wrong result, or fail as the whole model does.

        A crash or an error that the model itself lacks comes from the cutting, and does not count.
        """
        points = self._cut(nodes, outputs)
        if not points.subject.outputs:
            return False
        if self.failure and (failure := self._failure_of(points)):  # a failed call shows without a reference
            return self._is_the_wholes(failure, nodes)
        return self._gives_a_wrong_result(points, nodes, effort)

    def _gives_a_wrong_result(self, points: Points, nodes: Sequence[Node], effort: Effort) -> bool:
        if self.failure and not self.taken_out.faulty:
            return False  # wrong values are sought only once the failure has its nodes
        check = SubgraphCheck(points, self.confirmer.settings.strict)
        result = check.run(self.runner, self.calls, effort=effort)
        if result.failure:
            return self._is_the_wholes(result.failure, nodes) and not self.is_invalid_only_as_a_part(points)
        return result.fails

    def _is_the_wholes(self, failure: Failure, nodes: Sequence[Node]) -> bool:
        """Whether those nodes' failure is of the whole model's kind, and an error has much the same words."""
        if failure.kind is not self._failure_kind:
            return False
        if failure.kind is not FindingKind.ERROR:
            return True
        return are_alike(_words_without_names(failure.message, nodes), self._words_of_the_whole)

    @cached_property
    def _words_of_the_whole(self) -> list[str]:
        assert self.failure is not None
        return _words_without_names(self.failure.message, self.cutter.nodes)

    def reduce(self, nodes: Sequence[Node], *, effort: Effort) -> FaultyNodes | None:
        """The fewest of the nodes that still fail, with their findings. None if that is not confirmed."""
        fails = partial(self.fails, effort=effort)
        around = self._around_the_error(nodes)
        kept = self.cutter.with_makers(shrink_list(around if around and fails(around) else nodes, fails))
        if len(kept) == len(self.cutter.nodes) and (len(kept) > _MOST_NAMED or self._file_is_at_fault()):
            return None
        if self.is_further_error and not _are_connected(kept):
            return None  # nodes that only the cutting has put side by side
        return self._confirmed(kept)

    def _around_the_error(self, nodes: Sequence[Node]) -> list[Node]:
        """The nodes around the one that the error of many nodes names. Empty if it names none."""
        if self.failure is None or len(nodes) <= MANY_NODES:
            return []
        message = self.failure.message
        named = {name: node for node in reversed(nodes) for name in _names([node]) if name in message}
        if not named:
            return []
        longest = max(sorted(named), key=len)  # as one name may be the start of another
        return with_neighbours(self.cutter.wiring, [named[longest]], nodes)

    def confirmed_if_wrong(self, nodes: Sequence[Node]) -> FaultyNodes | None:
        """The nodes with their findings, if they are wrong once they are cut out."""
        if not self.fails(nodes, effort=Effort.UNLESS_FAR_OFF):
            return None
        return self._confirmed(self.cutter.with_makers(nodes))

    def _confirmed(self, kept: list[Node]) -> FaultyNodes | None:
        """The nodes with the findings of the engine's full check, or None if that finds nothing."""
        run = self.confirmer.cut_out(self.runner, kept, Experiment(self._cut(kept)))
        if not self.calls:  # what else a part does in a default session says nothing of the model
            findings = [item for item in run.findings if item.only_in is not SessionKind.DEFAULT]
            run = structs.replace(run, findings=findings)
        found = any(finding.output or finding.kind == self._failure_kind for finding in run.findings)
        return FaultyNodes(kept, run, together=True) if found else None

    def _file_is_at_fault(self) -> bool:
        """Whether a failing model's nodes run once they are rebuilt into a model of ours.

        If they do, the failure lies in the user's file: in its IR version or in a function.
        """
        return self.failure is not None and self._failure_of(self.cutter.cut(self.cutter.nodes)) is None

    def places_with_same_error(self, faulty: FaultyNodes, rest: Sequence[Node]) -> list[list[Node]]:
        """The other places that look like the faulty nodes, and give the same error.

        One call tries each, where a reduction would take hundreds.
        """
        if self._failure_kind is not FindingKind.ERROR:
            return []
        words = self._error_words_of(faulty.nodes)
        if not words:
            return []
        places = islice(lookalikes(self.cutter, faulty.nodes, rest), MOST_LOOKALIKES)
        return [nodes for nodes in places if self._error_words_of(nodes) == words]

    def _error_words_of(self, nodes: Sequence[Node]) -> list[str] | None:
        """The words of the error that the nodes give together, if they give one."""
        points = self._cut(nodes)
        failure = self._failure_of(points) if points.subject.outputs else None
        if failure is None or failure.kind is not FindingKind.ERROR:
            return None
        return _words_without_names(failure.message, nodes)


def _are_connected(nodes: Sequence[Node]) -> bool:
    """Whether each node shares a tensor with another, so that all form one piece."""
    tensors = {node: set(filter(None, (*node.inputs, *node.outputs))) for node in nodes}
    reached = tensors.pop(nodes[0])
    while joined := [node for node, names in tensors.items() if not reached.isdisjoint(names)]:
        for node in joined:
            reached |= tensors.pop(node)
    return not tensors


def _names(nodes: Sequence[Node]) -> set[str]:
    """The names of the nodes and their tensors. One of letters alone is left out, as it may be a word."""
    names = {name for node in nodes for name in (node.proto.name, *node.inputs, *node.outputs)}
    return {name for name in names if name and not name.isalpha()}


def _words_without_names(message: str, nodes: Sequence[Node]) -> list[str]:
    for name in sorted(_names(nodes), key=len, reverse=True):
        message = message.replace(name, " ")
    return error_words(message)
