"""What is known of one target while a model is checked."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, field

from ovcheck.engine.execute import Execution
from ovcheck.ir.graph import bodies
from ovcheck.ir.node import Node
from ovcheck.localize.subgraph_check import SubgraphResult
from ovcheck.plan.variant import Variant
from ovcheck.reference.interpreter import CONTROL_OPS, computing_nodes
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.results.remarks import Detail, Remark
from ovcheck.results.report import Finding, Run
from ovcheck.runtimes.target import Target


@dataclass(eq=False)
class FaultyNodes:
    """A node or a subgraph that a target gets wrong."""

    nodes: list[Node]  # empty if the model is blamed as a whole
    run: Run  # of these nodes alone, with their findings
    together: bool = False  # found by reducing the model
    only_in_whole: bool = False  # they are right once they are cut out
    affects: list[str] | None = None  # the model's outputs that they spoil; None if that is not known
    also_at: list[list[Node]] = field(default_factory=list)  # other such nodes, which give the same error

    @property
    def every_node(self) -> list[Node]:
        return [node for nodes in (self.nodes, *self.also_at) for node in nodes]

    @property
    def has_wrong_result(self) -> bool:
        """Whether a finding is of an output, and not of a call that failed."""
        return any(finding.output for finding in self.run.findings)

    @property
    def only_overshoots(self) -> bool:
        """Whether their results are within budget, and only just leave the operator's range."""
        return all(_is_overshoot(finding) for finding in self.run.findings)

    @property
    def only_disagrees(self) -> bool:
        """Whether they only differ from another provider, so that nothing says which is wrong."""
        return all(finding.kind is FindingKind.DISAGREE for finding in self.run.findings)


@dataclass
class TargetFindings:
    """What is known of one target so far. Each step adds its results at once, so a stop loses none."""

    variant: Variant  # the whole model's
    target: Target
    alone: dict[Node, Run] = field(default_factory=dict)  # each node's run on its own
    faulty_nodes: list[FaultyNodes] = field(default_factory=list)
    whole: SubgraphResult | None = None  # of all the nodes that can be judged together
    members: Sequence[Node] = ()  # those nodes
    deployed: Execution | None = None  # of the model as it is, in a default session
    default: SubgraphResult | None = None  # of the whole, in a default session
    first_answer: Remark | None = None  # what is known of the model before it is judged
    notes: list[Remark] = field(default_factory=list)
    pending: list[tuple[list[Node], Run]] = field(default_factory=list)  # for `add`, once all are in
    finished: bool = False
    stopped: Remark | None = None  # why it is not finished

    @property
    def judged_whole(self) -> bool:
        return self.whole is not None and not self.whole.unjudged

    @property
    def findings(self) -> list[Finding]:
        return [finding for faulty in self.faulty_nodes for finding in faulty.run.findings]

    def so_far(self, stop: Remark) -> "TargetFindings":
        """What can be reported of stopped work: no finding that a later step might have withdrawn.

        It is a copy, because the work may still go on in its thread.
        """
        if self.finished:
            return self
        found = copy(self)
        found.faulty_nodes = [copy(faulty) for faulty in list(self.faulty_nodes)]
        found.alone = dict(self.alone)
        found.notes = list(self.notes)
        found.stopped = stop
        if found.whole is None:
            known = {tuple(faulty.nodes) for faulty in found.faulty_nodes}
            for nodes, run in list(self.pending):
                if tuple(nodes) not in known:
                    found.add(nodes, run)
        found.faulty_nodes = [faulty for faulty in found.faulty_nodes if found._is_settled(faulty)]
        return found

    def _is_settled(self, faulty: FaultyNodes) -> bool:
        """Whether no later step can withdraw these findings.

        The whole model decides on a node that only fails alone, or only just leaves its range.
        """
        if faulty.together or faulty.affects:
            return True
        if not faulty.has_wrong_result:
            return self.whole is not None
        return not faulty.only_overshoots

    def set_whole(self, members: Sequence[Node], result: SubgraphResult) -> None:
        self.members = members
        self.whole = result

    def add(self, nodes: list[Node], run: Run) -> None:
        """Records the run of the last node alone. Any other nodes make a sequence that it reads."""
        for node in nodes[:-1]:
            self.alone.setdefault(node, run)
        self.alone[nodes[-1]] = run
        if run.findings:
            self.faulty_nodes.append(FaultyNodes(nodes, run))

    def drop_cpu_faults(self, wrong_on_cpu: Collection[Node]) -> None:
        """Drops the findings of nodes that the target leaves, in part, to a CPU provider that is wrong."""
        for faulty in list(self.faulty_nodes):
            if faulty.nodes[-1] in wrong_on_cpu and handed_over(faulty.nodes[-1], faulty.run):
                self.faulty_nodes.remove(faulty)


def _is_overshoot(finding: Finding) -> bool:
    if finding.severity is not Severity.ACCURACY or not finding.message:
        return False
    return finding.message.has(Detail.OUT_OF_RANGE)


def handed_over(node: Node, run: Run) -> list[str]:
    """The names of what the CPU provider computed in that run: the node, or nodes of its subgraphs."""
    parts = [node]
    if node.op in CONTROL_OPS:
        inner = [item for body in bodies(node).values() for item in computing_nodes(body)]
        parts = [item for item in inner if item.op != "Identity"]
    names = dict.fromkeys(item.proto.name or item.proto.op_type for item in parts)
    return [name for name in names if name in run.nodes_on_cpu]
