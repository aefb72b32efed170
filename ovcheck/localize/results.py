"""Makes a model's Report: one run a target, and one more for each thing that was not checked."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field

from msgspec.structs import replace

from ovcheck.engine.execute import Execution
from ovcheck.engine.run_status import skipped_run
from ovcheck.ir.graph import bodies
from ovcheck.ir.node import Node
from ovcheck.localize.coverage import counted_nodes, shortfall
from ovcheck.localize.reference_values import ReferenceValues
from ovcheck.localize.search import FaultyNodes
from ovcheck.localize.subgraph_check import SubgraphResult
from ovcheck.operators.registry import operator
from ovcheck.plan.exercise import unexercised_outputs
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Variant
from ovcheck.reference.interpreter import CONTROL_OPS, computing_nodes
from ovcheck.results.kinds import LATER_CALL, OPTIMIZER, THREADS, FindingKind, SessionKind, Severity, Status
from ovcheck.results.remarks import Detail, Note, Reason, Remark, joined
from ovcheck.results.report import CaseInfo, Finding, Report, Run
from ovcheck.results.values import plain_share
from ovcheck.runtimes.pool import Pool
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.adapter import Refusal
from ovcheck.text import grouped


@dataclass
class TargetFindings:
    """What is known of one target."""

    variant: Variant  # the whole model's
    target: Target
    alone: dict[Node, Run] = field(default_factory=dict)
    faulty_nodes: list[FaultyNodes] = field(default_factory=list)
    whole: SubgraphResult | None = None
    members: Sequence[Node] = ()  # of the whole
    deployed: Execution | None = None  # of the model as it is, in a default session
    default: SubgraphResult | None = None  # of the whole, in a default session
    notes: list[Remark] = field(default_factory=list)
    pending: list[tuple[list[Node], Run]] = field(default_factory=list)  # for `add`, once all are in
    finished: bool = False
    stopped: Remark | None = None  # why it is not finished

    @property
    def judged_whole(self) -> bool:
        return self.whole is not None and not self.whole.unjudged

    def so_far(self, stop: Remark) -> "TargetFindings":
        """A copy, as the work may still go on. It has no finding that a later step might have withdrawn."""
        if self.finished:
            return self
        found = copy(self)
        found.faulty_nodes = [copy(faulty) for faulty in list(self.faulty_nodes)]
        found.alone, found.notes, found.stopped = dict(self.alone), list(self.notes), stop
        if found.whole is None:
            known = {tuple(faulty.nodes) for faulty in found.faulty_nodes}
            for nodes, run in list(self.pending):
                if tuple(nodes) not in known:
                    found.add(nodes, run)
        found.faulty_nodes = [faulty for faulty in found.faulty_nodes if found._is_settled(faulty)]
        return found

    def _is_settled(self, faulty: FaultyNodes) -> bool:
        """The whole model decides on a node that only fails alone, or only just leaves its range."""
        findings = faulty.run.findings
        if faulty.together or faulty.affects:
            return True
        if not any(item.output for item in findings):
            return self.whole is not None
        return not all(
            item.severity is Severity.ACCURACY and item.message and item.message.has(Detail.OUT_OF_RANGE)
            for item in findings
        )

    def set_whole(self, members: Sequence[Node], result: SubgraphResult) -> None:
        self.members, self.whole = members, result

    def add(self, nodes: list[Node], run: Run) -> None:
        """The last node is the subject. Any others make a sequence that it reads."""
        for node in nodes[:-1]:
            self.alone.setdefault(node, run)
        self.alone[nodes[-1]] = run
        if run.findings:
            self.faulty_nodes.append(FaultyNodes(nodes, run))

    def drop_cpu_faults(self, wrong_on_cpu: Collection[Node]) -> None:
        """Drops the findings of nodes that it hands, in part, to a CPU provider that is wrong there."""
        for faulty in list(self.faulty_nodes):
            if faulty.nodes[-1] in wrong_on_cpu and _handed_over(faulty.nodes[-1], faulty.run):
                self.faulty_nodes.remove(faulty)


def model_report(
    report: Report,
    values: ReferenceValues,
    by_target: Sequence[TargetFindings],
    pool: Pool,
    errors: list[str],
    interrupted: bool,
    min_coverage: float | None,
) -> Report:
    runs: list[Run] = []
    errors = [*report.errors, *errors]
    for found in by_target:
        reason = pool.unavailable(found.target)
        runs += (
            [skipped_run(found.variant, found.target, reason)]
            if reason
            else _runs(found, values, min_coverage)
        )
    name, graph, inputs = by_target[0].variant.case, values.inputs.graph, values.inputs
    layouts = [(key, item.dtype, item.shape, key in inputs.seeded) for key, item in inputs.tensors.items()]
    about = Remark(
        Note.MODEL,
        nodes=len(graph.nodes),
        opset=graph.opset,
        inputs=layouts,
        overflow=values.own_overflow(),
        narrow=list(values.overflows),
    )
    stopped = any(found.stopped and not pool.unavailable(found.target) for found in by_target)
    return replace(
        report,
        runs=sorted(runs, key=lambda run: run.case != name),
        cases={name: CaseInfo(about)},
        errors=errors,
        complete=not errors and not interrupted and not stopped,
    )


_Gap = tuple[Status, Remark | None]  # why a node was not judged alone


def _runs(found: TargetFindings, values: ReferenceValues, min_coverage: float | None) -> list[Run]:
    """The model's run on one target, and then one for each thing that was not checked."""
    gaps = {node: gap for node in values.cutter.nodes if (gap := _gap(node, found, values))}
    return [_model_run(found, values, gaps, min_coverage), *_unchecked_runs(found, gaps)]


def _model_run(
    found: TargetFindings, values: ReferenceValues, gaps: Mapping[Node, _Gap], min_coverage: float | None
) -> Run:
    cutter = values.cutter
    findings = _findings(found, cutter)
    counted = counted_nodes(values)
    in_whole = set(found.members) if found.judged_whole else set()
    covered = {node for node in counted if node not in gaps or node in in_whole}
    if found.stopped:
        status = Status.UNJUDGED
        reason: Remark | None = found.stopped
    elif not findings and (unjudged := _no_verdict(found, values, gaps)):
        status, reason = unjudged
    else:
        # Beside findings too, as those may be accepted.
        reason = _doubt(found, values) or shortfall(cutter, counted, covered, min_coverage)
        status = Status.UNJUDGED if reason else Status.OK
    notes = list(_verdicts(found, len(cutter.nodes), len(cutter.nodes) - len(gaps)))
    if not gaps.keys().isdisjoint(counted):
        notes.append(Remark(Note.COVERAGE, len(covered), len(counted)))
    if texts := _text_outputs(cutter):
        notes.append(Remark(Note.TEXT_OUTPUTS, texts))
    lone_runs = [run for node, run in found.alone.items() if run.judged and node not in gaps]
    return replace(
        skipped_run(found.variant, found.target, None),
        status=Status.DIVERGED if findings else status,
        reason=reason,
        points=len(cutter.nodes) + 1,
        findings=findings,
        notes=[*notes, *found.notes],
        unchecked=len(gaps) if found.judged_whole else len(gaps) + 1,
        imprecise=sum(run.imprecise for run in lone_runs),
        flushed=sum(run.flushed for run in lone_runs),
        default_session=bool(found.deployed and not found.deployed.declined),
        allowance=plain_share(found.whole.allowance) if found.whole else 0.0,
        coverage=len(covered) / len(counted) if counted else 1.0,
        nodes_on_provider=_placed(found, taken=True),
        nodes_on_cpu=_placed(found, taken=False),
    )


def _findings(found: TargetFindings, cutter: SubgraphCutter) -> list[Finding]:
    """In the graph's order, after those of the model as a whole."""

    def position(faulty: FaultyNodes) -> int:
        return cutter.wiring.position[faulty.nodes[0]] if faulty.nodes else -1

    in_order = sorted(found.faulty_nodes, key=position)
    return [_finding(item, faulty, found) for faulty in in_order for item in faulty.run.findings]


def _no_verdict(found: TargetFindings, values: ReferenceValues, gaps: Mapping[Node, _Gap]) -> _Gap | None:
    """For a model with no finding: that nothing was judged, or that it is wrong with no node to blame."""
    nodes = values.cutter.nodes
    # What a provider took of a subgraph may lie in a branch that never ran.
    took_a_node = not {node.proto.name for node in nodes}.isdisjoint(_placed(found, taken=True))
    only_inside = not took_a_node and any(map(bodies, found.members))
    if len(gaps) == len(nodes) and (only_inside or not found.judged_whole):
        if any(status == Status.DECLINED for status, _ in gaps.values()):
            return Status.DECLINED, Remark(Reason.RUNS_NO_NODE)
        return Status.UNJUDGED, _first_unjudged(found, values)
    if found.whole and found.whole.fails:
        return Status.UNJUDGED, Remark(Reason.NO_NODE_TO_BLAME)
    return None


def _text_outputs(cutter: SubgraphCutter) -> list[str]:
    layouts = cutter.values.layouts
    return [name for name in cutter.graph.outputs if name in layouts and layouts[name][0].kind in "OU"]


def _unchecked_runs(found: TargetFindings, gaps: Mapping[Node, _Gap]) -> Iterator[Run]:
    """One for the whole if it was not judged, and one for each operator's nodes that share a reason."""
    blank = skipped_run(found.variant, found.target, None)
    whole = found.whole
    if not found.judged_whole:
        status = Status.DECLINED if whole and whole.execution.declined else Status.UNJUDGED
        reason = Remark(Reason.IN_WHOLE_MODEL, whole.unjudged if whole else Remark(Reason.NOT_RUN))
        yield replace(blank, case=f"{blank.case}/whole", status=status, reason=reason)
    for nodes in grouped(gaps, lambda node: (node.op, gaps[node])):
        status, why = gaps[nodes[0]]
        op = nodes[0].op
        names = [node.proto.name for node in nodes]
        yield replace(
            blank,
            case=f"{blank.case}/{op}/{names[0]}",
            op=op,
            status=status,
            points=len(nodes),
            reason=Remark(Reason.IN_NODES, op=op, names=names, why=why),
            notes=_agreement(nodes, found),
        )


def _agreement(nodes: Sequence[Node], found: TargetFindings) -> list[Remark]:
    """Which of the nodes agree with another provider, and the values of the first that does."""
    runs = ((node, found.alone[node]) for node in nodes if node in found.alone)
    notes = [(node.proto.name, note) for node, run in runs for note in run.notes if note.code is Note.AGREES]
    return [
        Remark(
            Note.NODES_AGREE, first_node=alike[0][0], compared=len(alike), nodes=len(nodes), note=alike[0][1]
        )
        for alike in grouped(notes, lambda pair: pair[1].named["other"])
    ]


def _doubt(found: TargetFindings, values: ReferenceValues) -> Remark | None:
    """Why the model is not known to be right, other than by its findings."""
    deployed, whole, default = found.deployed, found.whole, found.default
    findings = [item for faulty in found.faulty_nodes for item in faulty.run.findings]
    if deployed is None:
        return Remark(Reason.NOT_RUN)
    if deployed.declined:
        return Remark(Reason.DOES_NOT_LOAD, _with_refused_nodes(deployed.declined, found))
    if deployed.failure:
        return None if any(not item.output for item in findings) else Remark(Reason.FAILS_UNJUDGED)
    if whole is None or default is None:
        return _first_unjudged(found, values)
    if default.fails and not findings:
        return Remark(Reason.IN_DEFAULT_SESSION, Remark(Reason.NO_NODE_TO_BLAME))
    if whole.unjudged and not whole.execution.declined:  # a default session has the CPU provider's help
        return whole.unjudged
    if default.unjudged:
        return Remark(Reason.IN_DEFAULT_SESSION, default.unjudged)
    unjudged = [_unjudged_maker(name, found, values) for name in values.cutter.graph.outputs]
    if all(unjudged):
        return Remark(Reason.NO_OUTPUT_JUDGED, unjudged[0])
    blank = unexercised_outputs(values.cutter, seeded=bool(values.inputs.seeded))
    return next(iter(blank.values()), None)


def _unjudged_maker(output: str, found: TargetFindings, values: ReferenceValues) -> Remark | None:
    """Why the node that computes the output was judged neither alone nor in the whole, if it was not."""
    node = values.cutter.wiring.maker.get(output)
    while node and operator(node.op).in_graphs.keeps_values:
        node = values.cutter.wiring.maker.get(node.inputs[0])
    if node is None or node.op == "Constant" or node in found.members:
        return None
    return _unjudged_node(node, found, values)


def _unjudged_node(node: Node, found: TargetFindings, values: ReferenceValues) -> Remark | None:
    gap = _gap(node, found, values)
    return gap and Remark(Reason.IN_NODES, op=node.op, names=[node.proto.name], why=gap[1])


def _with_refused_nodes(refusal: Remark, found: TargetFindings) -> Remark:
    """Names the nodes that the provider refuses alone for the same reason."""
    nodes = [node for node, run in found.alone.items() if run.reason and run.reason.code is refusal.code]
    if not nodes:
        return refusal
    names = [node.proto.name for node in nodes if node.op == nodes[0].op]
    return Remark(Reason.IN_NODES, op=nodes[0].op, names=names, why=refusal)


def _first_unjudged(found: TargetFindings, values: ReferenceValues) -> Remark:
    """Why no part of the model could be judged together."""
    for node in values.cutter.nodes:
        if reason := _unjudged_node(node, found, values):
            return reason
    return Remark(Reason.NO_NODE_JUDGED)


def _only_disagrees(faulty: FaultyNodes) -> bool:
    """Then nothing says that it is wrong here."""
    return all(item.kind is FindingKind.DISAGREE for item in faulty.run.findings)


def _gap(node: Node, found: TargetFindings, values: ReferenceValues) -> _Gap | None:
    """Why the node was not judged alone."""
    run = found.alone.get(node)
    if run and any(faulty.run is run and not _only_disagrees(faulty) for faulty in found.faulty_nodes):
        return None
    if run and node in values.unjudged and any(faulty.run is run for faulty in found.faulty_nodes):
        return Status.UNJUDGED, values.unjudged[node]
    if run and run.judged and (handed := _handed_over(node, run)):
        return Status.DECLINED, Remark(Reason.LEFT_TO_CPU, handed)
    if run and run.findings:
        first = run.findings[0]
        if found.stopped and (first.output or found.whole is None):
            return Status.UNJUDGED, Remark(Reason.UNSETTLED)
        return None if first.output else (Status.UNJUDGED, Remark(Reason.FAILS_ALONE, first.message))
    if node in values.unjudged:
        return Status.UNJUDGED, values.unjudged[node]
    if run is None:
        if node in values.reached and not any(map(values.cutter.can_feed, node.outputs)):
            return Status.UNJUDGED, Remark(Reason.NOT_NUMERIC)
        return Status.SKIPPED, Remark(Reason.NOT_RUN)
    not_taken = run.reason and run.reason.code is Refusal.NOT_TAKEN
    return None if run.judged else (run.status, Remark(Reason.NOT_TAKEN_ALONE) if not_taken else run.reason)


def _handed_over(node: Node, run: Run) -> list[str]:
    """What the CPU provider computed of a node that ran with its subgraphs, or with other nodes."""
    computing = (item for body in bodies(node).values() for item in computing_nodes(body))
    inner = (item for item in computing if item.op != "Identity")
    names = (item.proto.name or item.proto.op_type for item in (inner if node.op in CONTROL_OPS else [node]))
    return [name for name in dict.fromkeys(names) if name in run.nodes_on_cpu]


def _placed(found: TargetFindings, *, taken: bool) -> list[str]:
    if found.whole is None or found.whole.execution.declined:
        return []
    if placement := found.whole.execution.placement:
        return [name or op for name, op, on_provider in placement if on_provider == taken]
    # A call that fails may not have got as far as sharing the nodes out.
    return [node.proto.name for node in found.members if taken and not found.whole.failure]


def _verdicts(found: TargetFindings, total: int, judged: int) -> Iterator[Remark]:
    whole = found.whole
    if whole and not whole.unjudged:
        unaided = bool(_placed(found, taken=True) and not _placed(found, taken=False))
        unaided &= not found.target.runtime.any_package  # a user's adapter does not tell who ran a node
        yield Remark(
            Note.WHOLE_MODEL,
            left_out=total - len(found.members),
            failure=whole.failure,
            wrong=whole.wrong,
            unaided=unaided,
        )
    if (deployed := found.deployed) and deployed.declined:
        yield Remark(Note.NO_DEFAULT_SESSION, deployed.declined)
    elif deployed:
        wrong = found.default.wrong if found.default and not found.default.unjudged else None
        again = bool(whole and whole.failure and whole.failure == deployed.failure)
        yield Remark(
            Note.DEFAULT_SESSION,
            left_out=total - len(found.members),
            failure=deployed.failure,
            wrong=wrong,
            again=again,
        )
    if any(result and result.step_by_step for result in (whole, found.default)):
        yield Remark(Note.STEP_BY_STEP)
    if whole and whole.unstable:
        yield Remark(Note.UNSTABLE, whole.unstable)
    if judged:
        yield Remark(
            Note.NODES_ALONE,
            judged=judged,
            nodes=total,
            wrong=sum(not item.together for item in found.faulty_nodes if not _only_disagrees(item)),
        )


def _only_in(finding: Finding, faulty: FaultyNodes, found: TargetFindings) -> SessionKind:
    """The whole model decides, as a default session may rewrite the nodes with their neighbours."""
    if finding.only_in is SessionKind.DEFAULT or not faulty.nodes:
        return finding.only_in
    if finding.output:
        default = found.default
        right = bool(faulty.affects and default and not default.unjudged and not default.fails)
    else:
        right = found.deployed is not None and found.deployed.outputs_at(0) is not None
    return SessionKind.ISOLATED if right else SessionKind.ANY


def _finding(finding: Finding, faulty: FaultyNodes, found: TargetFindings) -> Finding:
    otherwise = Detail.TOGETHER_ANYWAY if found.target.runtime.is_fallback else Detail.TOGETHER_COMPILED
    of_session = finding.cause in (OPTIMIZER, THREADS, LATER_CALL) or finding.only_in is SessionKind.DEFAULT
    several = faulty.together and len(faulty.nodes) > (1 if of_session or not finding.output else 0)
    together = Remark(Detail.TOGETHER if of_session else otherwise) if several else None
    on_cpu = Remark(Detail.CPU_RAN, faulty.run.nodes_on_cpu) if faulty.run.nodes_on_cpu else None
    return replace(
        finding,
        probe="",
        message=joined(finding.message, together, on_cpu, Remark(Detail.AFFECTS, faulty.affects)),
        nodes=[node.proto.name for node in faulty.nodes],
        ops=[node.op for node in faulty.nodes],
        also_at=[[node.proto.name for node in nodes] for nodes in faulty.also_at],
        affects=faulty.affects,
        only_in=_only_in(finding, faulty, found),
    )
