"""Checks the nodes inside If, Loop and Scan, and tells their faults from those of the node around them.

The branch of most Ifs is unfolded before the model is checked. The other bodies follow once it has been:
chosen turns of them make a model of their own, which takes the same steps.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from ovcheck.errors import InputError
from ovcheck.ir.graph import Graph, bodies
from ovcheck.ir.node import Node
from ovcheck.ir.scopes import Body, NamedModel
from ovcheck.localize.inner_blame import (
    blame_inside,
    blame_instead_of_whole,
    drop_nodes,
    faults_of,
    is_open,
    is_unexplained,
)
from ovcheck.localize.reference_values import ReferenceValues
from ovcheck.localize.target_findings import FaultyNodes, TargetFindings
from ovcheck.plan.as_branch import BranchCutter
from ovcheck.plan.model_inputs import ModelInputs
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.turns import Excerpt, Turn, Turns, nodes_as_model, passing_on, turns_as_model, turns_of
from ovcheck.plan.unfolding import Unfolded, UnfoldedCutter, unfolded
from ovcheck.reference.tensor_store import TensorStore
from ovcheck.results.remarks import Detail, Note, Remark
from ovcheck.runtimes.target import Target
from ovcheck.text import grouped

ByTarget = dict[Target, TargetFindings]
# Where a loop is wrong and its chosen turns are right, so many more are tried, spread evenly.
_FURTHER_TURNS = 32


@dataclass
class CheckedGraph:
    """The model, or some turns of its bodies, with what is known of each target."""

    cutter: UnfoldedCutter
    values: ReferenceValues
    by_target: ByTarget = field(default_factory=dict)
    turns: Mapping[str, int] = field(default_factory=dict)  # by each Loop or Scan around it, the turn


class BodyChecks(NamedModel):
    """What is known of the bodies of one model, on one set of inputs. All nodes are known by name."""

    def __init__(
        self,
        inputs: ModelInputs,
        store: TensorStore,
        check: Callable[[ReferenceValues], ByTarget],
        strict: bool,
    ) -> None:
        """`check` takes the steps of a model's check on another graph."""
        super().__init__(inputs.graph)
        self._check = check
        self._strict = strict
        self._inputs = inputs
        self.entered: set[Body] = set()  # the bodies whose nodes were checked
        self.settled: set[str] = set()  # the nodes of which it is known which bodies the inputs reach
        self.links: set[str] = set()  # nodes that unfolding has added, and no finding may name
        self.inner: list[CheckedGraph] = []
        self.finished = not self.has_bodies
        self._turns_of: dict[Node, Mapping[str, int]] = {}  # where each faulty inner node was found
        self.model = self._prepared(Excerpt(self.graph, inputs.tensors), store)
        self._note_unfolded(self.model.cutter.unfolding)

    def place(self, nodes: Sequence[Node]) -> Remark | None:
        """The remark that says in which bodies the deepest of some faulty nodes lies, if in any."""
        around = max((self.around[node.proto.name] for node in nodes), key=len, default=())
        if not around:
            return None
        turns = self._turns_of.get(nodes[0], {})
        return Remark(Detail.INSIDE, [(*body, turns.get(body.node)) for body in around])

    def around_faults(self, found: TargetFindings) -> set[str]:
        """The names of the nodes that hold a node which the target gets wrong, unless to no effect."""
        faulty = [node for item in found.faulty_nodes if item.affects != [] for node in item.nodes]
        return {body.node for node in faulty for body in self.around[node.proto.name]}

    @property
    def graphs(self) -> list[Graph]:
        """Graphs that hold every name which a finding may have."""
        return list(dict.fromkeys([self.model.cutter.graph, self.graph]))

    def so_far(self, found: TargetFindings, stop: Remark) -> TargetFindings:
        """What can be reported of stopped work. No target is finished before the bodies are."""
        found = replace(found, finished=found.finished and self.finished).so_far(stop)
        drop_nodes(found, self.links)
        return found

    def run(self, by_target: ByTarget) -> None:
        """Checks the bodies after the model itself, and adds what it finds to the model's `by_target`."""
        if self.finished:
            return
        self.model.by_target = by_target
        self._look_inside(self.model)
        self.finished = True

    def _prepared(self, excerpt: Excerpt, store: TensorStore) -> CheckedGraph:
        graph, tensors = excerpt
        unfolding = unfolded(graph, tensors)
        cutter = UnfoldedCutter(unfolding.graph, tensors, store, folded=graph, unfolding=unfolding)
        return CheckedGraph(cutter, ReferenceValues(cutter, self._inputs))

    def _note_unfolded(self, unfolding: Unfolded) -> None:
        self.entered.update(unfolding.taken)
        self.settled.update(body.node for body in unfolding.taken)
        self.links.update(unfolding.links)

    def _look_inside(self, outer: CheckedGraph) -> None:
        """Checks the bodies of a graph that has been checked, and moves the blame to where it belongs."""
        for found in outer.by_target.values():
            drop_nodes(found, self.links)
        holders = [node for node in outer.cutter.nodes if bodies(node)]
        turns = {node: turns_of(outer.cutter, node) for node in holders}
        for node, seen in turns.items():
            if seen.complete and (seen.chosen or not seen.count):
                self.settled.add(node.proto.name)
        for side_by_side in zip_longest(*(seen.chosen for seen in turns.values())):
            self._check_turns(outer, [turn for turn in side_by_side if turn])
        for node, seen in turns.items():
            usual = list(seen.chosen)
            self._check_further_turns(outer, node, seen)
            for turn in usual:
                if _blamed_by(outer, node.proto.name):
                    self._check_as_branch(outer, turn.body, turns_as_model(outer.cutter, [turn]))
            if outer is self.model and seen.complete and 0 < len(seen.chosen) < seen.count:
                note = Remark(
                    Note.SOME_TURNS, node=node.proto.name, judged=len(seen.chosen), turns=seen.count
                )
                for found in outer.by_target.values():
                    found.notes.append(note)
        self._check_unfolded_ifs(outer)
        self._check_open_outputs(outer)

    def _check_further_turns(self, outer: CheckedGraph, node: Node, seen: Turns) -> None:
        """Checks more turns of a loop for as long as it is wrong, and no node inside can be blamed."""

        def is_blamed() -> bool:
            faults = (
                item for found in outer.by_target.values() for item in faults_of(found, node.proto.name)
            )
            return any(faulty.has_wrong_result for faulty in faults)

        if len(seen.chosen) == seen.count or not is_blamed():
            return
        known = {turn.number for turn in seen.chosen}
        wanted = {step * seen.count // _FURTHER_TURNS for step in range(_FURTHER_TURNS)}
        for turn in turns_of(outer.cutter, node, wanted).chosen:
            if turn.number not in known and is_blamed():
                self._check_turns(outer, [turn])
                seen.chosen.append(turn)

    def _check_turns(self, outer: CheckedGraph, turns: Sequence[Turn]) -> None:
        """Checks one turn each of some of a graph's nodes, and adds what is found to the graph's findings."""
        excerpt = turns_as_model(outer.cutter, turns)
        if not excerpt.graph.outputs:
            return
        with contextlib.closing(TensorStore()) as store:
            inner = self._prepared(excerpt, store)
            numbers = {turn.body.node: turn.number for turn in turns if turn.body.attribute == "body"}
            inner.turns = {**outer.turns, **numbers}
            try:
                inner.by_target = self._check(inner.values)
            except InputError:  # the model's own check took these inputs, so the fault lies in the excerpt
                self.settled.difference_update(turn.body.node for turn in turns)
                return
            self.inner.append(inner)
            self.entered.update(turn.body for turn in turns)
            self._note_unfolded(inner.cutter.unfolding)
            self._look_inside(inner)
        for target, found in inner.by_target.items():
            for turn in turns:
                inside = [item for item in found.faulty_nodes if self._lies_in(item, turn.body)]
                for faulty in inside:
                    self._turns_of.setdefault(faulty.nodes[0], inner.turns)
                blame_inside(outer.by_target[target], turn.body.node, inside, strict=self._strict)

    def _lies_in(self, faulty: FaultyNodes, body: Body) -> bool:
        return bool(faulty.nodes) and body in self.around.get(faulty.nodes[0].proto.name, ())

    def _check_unfolded_ifs(self, outer: CheckedGraph) -> None:
        """Checks each unfolded If as one node, where the whole is wrong and no node can be blamed."""

        def depth(body: Body) -> int:
            return len(self.around[body.node])

        taken = outer.cutter.unfolding.taken
        # The innermost come first, because a fault in an If shows in those around it too.
        for branches in grouped(sorted(taken, key=depth, reverse=True), depth):
            # An If around a faulty node is wrong for that reason.
            cleared = {
                target: self.around_faults(found)
                for target, found in outer.by_target.items()
                if is_unexplained(found)
            }
            suspects = [
                body for body in branches if any(body.node not in names for names in cleared.values())
            ]
            if not suspects:
                continue
            faults = self._faults_in(nodes_as_model(outer.cutter, [taken[body] for body in suspects]))
            for target, names in cleared.items():
                new = [
                    item
                    for item in faults.get(target, ())
                    if not any(node.proto.name in names for node in item.nodes)
                ]
                blame_instead_of_whole(outer.cutter, outer.by_target[target], new)
            for body in suspects:
                if _blamed_by(outer, body.node):
                    self._check_as_branch(outer, body, self._branch_as_model(outer, body))

    def _check_open_outputs(self, outer: CheckedGraph) -> None:
        """Looks for faults inside the unfolded Ifs of a whole whose outputs are too open to be judged."""
        for body in reversed(outer.cutter.unfolding.taken):  # the inner before the outer
            in_doubt = [found for found in outer.by_target.values() if is_open(found)]
            if not in_doubt:
                return
            faults = self._faults_as_branch(body, self._branch_as_model(outer, body))
            for found in in_doubt:
                found.faulty_nodes += [replace(item, affects=None) for item in faults.get(found.target, ())]

    def _branch_as_model(self, outer: CheckedGraph, body: Body) -> Excerpt:
        inside = [node for node in outer.cutter.nodes if body in self.around.get(node.proto.name, ())]
        block = outer.cutter.cut(inside).first_block()
        assert isinstance(block.subject, Graph)
        return Excerpt(block.subject, block.tensors)

    def _check_as_branch(self, outer: CheckedGraph, body: Body, excerpt: Excerpt) -> None:
        """Moves the blame for a wrong body to nodes that fail only where they are not in the main graph."""
        faults = self._faults_as_branch(body, excerpt)
        for found in _blamed_by(outer, body.node):
            blame_inside(found, body.node, faults.get(found.target, ()), strict=self._strict)

    def _faults_as_branch(self, body: Body, excerpt: Excerpt) -> dict[Target, list[FaultyNodes]]:
        """The nodes of a body that each target gets wrong only when they are the branch of an If."""
        faults = self._faults_in(excerpt, BranchCutter) if excerpt.graph.outputs else {}
        if not any(faults.values()):
            return {}
        # Where a branch that only passes values on is wrong too, any node would seem so.
        idle_faults = self._faults_in(passing_on(excerpt), BranchCutter)
        return {
            target: [item for item in found if item.together and self._lies_in(item, body)]
            for target, found in faults.items()
            if not idle_faults.get(target)
        }

    def _faults_in(
        self, excerpt: Excerpt, cutter_type: type[SubgraphCutter] = SubgraphCutter
    ) -> dict[Target, list[FaultyNodes]]:
        """What each target gets wrong in an excerpt. No If is unfolded, and no node counts as judged."""
        with contextlib.closing(TensorStore()) as store, contextlib.suppress(InputError):
            values = ReferenceValues(cutter_type(excerpt.graph, excerpt.inputs, store), self._inputs)
            return {target: found.faulty_nodes for target, found in self._check(values).items()}
        return {}


def _blamed_by(outer: CheckedGraph, name: str) -> list[TargetFindings]:
    """The targets on which a fault is laid on the node of that name."""
    return [found for found in outer.by_target.values() if faults_of(found, name)]
