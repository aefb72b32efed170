"""Checks the nodes inside If, Loop and Scan, and tells their faults from those of the node around them.

The branch of most Ifs is unfolded before the model is checked. The other bodies follow once it has been:
chosen turns of them make a model of their own, which takes the same steps.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from ovcheck.errors import InputError
from ovcheck.ir.graph import Graph, bodies
from ovcheck.ir.node import Node
from ovcheck.ir.scopes import Body, NamedModel
from ovcheck.localize.reference_values import ReferenceValues
from ovcheck.localize.target_findings import FaultyNodes, TargetFindings
from ovcheck.plan.model_inputs import ModelInputs
from ovcheck.plan.turns import Excerpt, Turn, Turns, nodes_as_model, turns_as_model, turns_of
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
        self._check = check
        self._strict = strict
        super().__init__(inputs.graph)
        self._inputs = inputs
        self.entered: set[Body] = set()  # the bodies whose nodes were checked
        self.settled: set[str] = set()  # the nodes of which it is known which bodies the inputs reach
        self.links: set[str] = set()  # nodes that unfolding has added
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

    @property
    def graphs(self) -> list[Graph]:
        """Graphs that hold every name which a finding may have."""
        return list(dict.fromkeys([self.model.cutter.graph, self.graph]))

    def so_far(self, found: TargetFindings, stop: Remark) -> TargetFindings:
        """What can be reported of stopped work. No target is finished before the bodies are."""
        found = replace(found, finished=found.finished and self.finished).so_far(stop)
        self._drop_links(found)
        return found

    def run(self, by_target: ByTarget) -> None:
        """Checks the bodies after the model itself, and adds what it finds to the model's `by_target`."""
        if self.finished:
            return
        self.model.by_target = by_target
        self._look_inside(self.model)
        self.finished = True

    def _prepared(self, excerpt: Excerpt, store: TensorStore, *, unfold: bool = True) -> CheckedGraph:
        graph, tensors = excerpt
        unfolding = unfolded(graph, tensors) if unfold else Unfolded(graph)
        cutter = UnfoldedCutter(unfolding.graph, tensors, store, folded=graph, unfolding=unfolding)
        return CheckedGraph(cutter, ReferenceValues(cutter, self._inputs))

    def _note_unfolded(self, unfolding: Unfolded) -> None:
        self.entered.update(unfolding.taken)
        self.settled.update(body.node for body in unfolding.taken)
        self.links.update(unfolding.links)

    def _drop_links(self, found: TargetFindings) -> None:
        """Takes the added nodes out of the findings, as the user's model has no such node."""
        for faulty in list(found.faulty_nodes):
            real = [node for node in faulty.nodes if node.proto.name not in self.links]
            if faulty.nodes and not real:
                found.faulty_nodes.remove(faulty)
            faulty.nodes = real

    def _look_inside(self, outer: CheckedGraph) -> None:
        """Checks the bodies of a graph that has been checked, and moves the blame to where it belongs."""
        for found in outer.by_target.values():
            self._drop_links(found)
        holders = [node for node in outer.cutter.nodes if bodies(node)]
        turns = {node: turns_of(outer.cutter, node) for node in holders}
        for node, seen in turns.items():
            if seen.complete and (seen.chosen or not seen.count):
                self.settled.add(node.proto.name)
        for side_by_side in zip_longest(*(seen.chosen for seen in turns.values())):
            self._check_turns(outer, [turn for turn in side_by_side if turn])
        for node, seen in turns.items():
            self._check_further_turns(outer, node, seen)
            if outer is self.model and 0 < len(seen.chosen) < seen.count:
                note = Remark(
                    Note.SOME_TURNS, node=node.proto.name, judged=len(seen.chosen), turns=seen.count
                )
                for found in outer.by_target.values():
                    found.notes.append(note)
        self._check_unfolded_ifs(outer)

    def _check_further_turns(self, outer: CheckedGraph, node: Node, seen: Turns) -> None:
        """Checks more turns of a loop for as long as it is wrong, and no node inside can be blamed."""

        def is_blamed() -> bool:
            faults = (
                item for found in outer.by_target.values() for item in _faults_of(found, node.proto.name)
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
                self._take_over(outer.by_target[target], turn.body.node, inside)

    def _lies_in(self, faulty: FaultyNodes, body: Body) -> bool:
        return bool(faulty.nodes) and body in self.around[faulty.nodes[0].proto.name]

    def _take_over(self, found: TargetFindings, holder: str, inside: Sequence[FaultyNodes]) -> None:
        """Adds the faults of one turn. Those that spoil it take the place of the node around them."""
        around = _faults_of(found, holder)
        for faulty in inside:
            alike = [item for item in around if item.has_wrong_result == faulty.has_wrong_result]
            if alike and faulty.affects != []:
                earlier = [item for item in found.faulty_nodes if _names(item) == _names(faulty)]
                found.faulty_nodes[:] = [item for item in found.faulty_nodes if item not in alike + earlier]
                found.faulty_nodes.append(replace(next(iter(earlier), faulty), affects=alike[0].affects))
            elif not faulty.together and faulty.has_wrong_result:
                self._add_lone_fault(found, holder, faulty)
            # Anything else shows only when it is cut out of its body, and so says nothing of the model.

    def _add_lone_fault(self, found: TargetFindings, holder: str, faulty: FaultyNodes) -> None:
        """Adds a node that is wrong alone, though no fault of the node around it is left to explain."""
        if any(_names(item) == _names(faulty) for item in found.faulty_nodes):
            return
        in_whole = found.judged_whole and any(node.proto.name == holder for node in found.members)
        is_harmless = in_whole and not any(result and result.fails for result in (found.whole, found.default))
        if is_harmless and faulty.only_overshoots and not self._strict:
            note = Remark(Note.OVERSHOOT, _names(faulty))
            if note not in found.notes:
                found.notes.append(note)
            return
        found.faulty_nodes.append(replace(faulty, affects=[] if is_harmless else None))

    def _check_unfolded_ifs(self, outer: CheckedGraph) -> None:
        """Checks each unfolded If as one node, where the whole is wrong and no node can be blamed."""
        for nodes in self._unfolded_ifs_by_depth(outer):
            unexplained = [found for found in outer.by_target.values() if _is_unexplained(found)]
            if not unexplained:
                return
            with contextlib.closing(TensorStore()) as store, contextlib.suppress(InputError):
                alone = self._prepared(nodes_as_model(outer.cutter, nodes), store, unfold=False)
                by_target = self._check(alone.values)
                for found in unexplained:
                    _blame_instead_of_whole(outer, found, by_target[found.target].faulty_nodes)

    def _unfolded_ifs_by_depth(self, outer: CheckedGraph) -> Iterator[list[Node]]:
        """Yields the innermost first, because a fault in an If shows in those around it too."""

        def depth(node: Node) -> int:
            return len(self.around[node.proto.name])

        yield from grouped(sorted(outer.cutter.unfolding.taken.values(), key=depth, reverse=True), depth)


def _names(faulty: FaultyNodes) -> list[str]:
    return [node.proto.name for node in faulty.nodes]


def _faults_of(found: TargetFindings, name: str) -> list[FaultyNodes]:
    """The faults that are laid on the node of that name, alone or with the makers of its sequences."""
    return [
        faulty
        for faulty in found.faulty_nodes
        if _names(faulty) == [name] or (not faulty.together and _names(faulty)[-1:] == [name])
    ]


def _failed_outputs(outer: CheckedGraph, found: TargetFindings) -> list[str]:
    """The outputs that are wrong in either kind of session, or all if a call failed."""
    results = [result for result in (found.whole, found.default) if result]
    if any(result.failure for result in results) or (found.deployed and found.deployed.failure):
        return list(outer.cutter.graph.outputs)
    return list(dict.fromkeys(name for result in results for name in result.wrong))


def _is_unexplained(found: TargetFindings) -> bool:
    """Whether the whole is blamed, or has an output wrong that no faulty node accounts for."""
    if any(not faulty.nodes for faulty in found.faulty_nodes):
        return True
    explained = {name for faulty in found.faulty_nodes for name in faulty.affects or ()}
    results = [result for result in (found.whole, found.default) if result and result.fails]
    return any(not explained or not explained.issuperset(result.wrong) for result in results)


def _blame_instead_of_whole(
    outer: CheckedGraph, found: TargetFindings, faults: Sequence[FaultyNodes]
) -> None:
    """Adds the faults of Ifs that lead to a failed output, in place of the findings of the whole."""
    failed = _failed_outputs(outer, found)
    for faulty in faults:
        reached = outer.cutter.reached_by(faulty.nodes, set(outer.cutter.nodes))
        if affects := [name for name in failed if name in reached]:
            found.faulty_nodes.append(replace(faulty, affects=affects))
    explained = {name for faulty in found.faulty_nodes if faulty.nodes for name in faulty.affects or ()}
    for faulty in list(found.faulty_nodes):
        if not faulty.nodes and faulty.affects and explained.issuperset(faulty.affects):
            found.faulty_nodes.remove(faulty)
