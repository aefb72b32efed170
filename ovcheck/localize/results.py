"""Makes a model's Report: one run a target, and one more for each thing that was not checked."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ovcheck.engine.run_status import skipped_run
from ovcheck.ir.graph import bodies
from ovcheck.ir.node import Node
from ovcheck.localize.reference_values import ReferenceValues
from ovcheck.localize.search import FaultyNodes
from ovcheck.localize.subgraph_check import SubgraphResult
from ovcheck.plan.variant import Variant
from ovcheck.reference.interpreter import CONTROL_OPS, computing_nodes
from ovcheck.results.report import CaseInfo, Finding, Report, Run, Status
from ovcheck.runtimes.pool import Pool
from ovcheck.runtimes.target import Target
from ovcheck.text import counted, grouped, listed, some_of

_FAULTS = {
    "nan": "NaN",
    "inf": "infinite",
    "masked": "finite where the truth is not",
    "value": "wrong values",
    "shape": "wrong shape or dtype",
}


@dataclass
class TargetFindings:
    """What is known of one target."""

    variant: Variant  # the whole model's
    target: Target
    alone: dict[Node, Run] = field(default_factory=dict)
    faulty_nodes: list[FaultyNodes] = field(default_factory=list)
    whole: SubgraphResult | None = None
    members: Sequence[Node] = ()  # of the whole
    notes: list[str] = field(default_factory=list)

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
    reference_values: ReferenceValues,
    by_target: Sequence[TargetFindings],
    pool: Pool,
    errors: list[str],
    interrupted: bool,
) -> Report:
    runs: list[Run] = []
    for found in by_target:
        target = found.target
        if target in pool.working:
            runs += _runs(found, reference_values)
        else:
            runs.append(skipped_run(found.variant, target, pool.absent.get(target, "the provider is broken")))
    name = by_target[0].variant.case
    return replace(
        report,
        runs=sorted(runs, key=lambda run: run.case != name),
        cases={name: CaseInfo(_description(reference_values))},
        errors=errors,
        complete=not errors and not interrupted,
    )


def _description(reference_values: ReferenceValues) -> str:
    inputs = reference_values.inputs
    described = (
        f"{name} {tensor.dtype.name}{list(tensor.shape)}{' (seeded)' * (name in inputs.seeded)}"
        for name, tensor in inputs.tensors.items()
    )
    text = f"{counted(len(inputs.graph.nodes), 'node')} at opset {inputs.graph.opset}"
    return f"{text}, on {listed(described) or 'no input'}. {reference_values.blame_on_the_model()}".strip()


def _runs(found: TargetFindings, reference_values: ReferenceValues) -> Iterator[Run]:
    cutter, whole = reference_values.cutter, found.whole
    faulty_nodes = sorted(found.faulty_nodes, key=lambda faulty: cutter.position[faulty.nodes[0]])
    findings = [
        _finding(item, faulty, found.target) for faulty in faulty_nodes for item in faulty.run.findings
    ]
    open_nodes = {node: gap for node in cutter.nodes if (gap := _gap(node, found, reference_values))}
    judged = len(cutter.nodes) - len(open_nodes)
    blank = skipped_run(found.variant, found.target, "")
    gaps = []
    if whole is None or whole.unjudged:
        status: Status = "declined" if whole and whole.execution.declined else "unjudged"
        reason = whole.unjudged if whole else "it was not run"
        gaps.append(
            replace(blank, case=f"{blank.case}/whole", status=status, reason=f"the whole model: {reason}")
        )
    for nodes in grouped(open_nodes, lambda node: (node.op, open_nodes[node])):
        status, reason = open_nodes[nodes[0]]
        names = [node.proto.name for node in nodes]
        label = f"{nodes[0].op} ({some_of(names)})"
        gaps.append(
            replace(
                blank,
                case=f"{blank.case}/{nodes[0].op}/{names[0]}",
                op=nodes[0].op,
                status=status,
                points=len(nodes),
                reason=f"{label}: {reason}",
            )
        )
    checked_whole = whole is not None and not whole.unjudged
    status, reason = ("diverged" if findings else "ok"), ""
    # What a provider took of a subgraph may lie in a branch that never ran.
    took_a_node = not {node.proto.name for node in cutter.nodes}.isdisjoint(_placed(found, taken=True))
    only_inside = not took_a_node and any(map(bodies, found.members))
    if not findings and not judged and (only_inside or not checked_whole):
        declined = any(gap[0] == "declined" for gap in open_nodes.values())
        status, reason = (
            ("declined", "it runs none of the nodes") if declined else ("unjudged", "no node was judged")
        )
    elif not findings and whole and whole.fails:
        status, reason = "unjudged", "the whole model is wrong, but no node that it ran can be blamed"
    runs = [run for node, run in found.alone.items() if run.judged and node not in open_nodes]
    yield replace(
        blank,
        status=status,
        reason=reason,
        points=len(cutter.nodes) + 1,
        findings=findings,
        notes=[*_verdicts(found, len(cutter.nodes), judged), *found.notes],
        unchecked=len(open_nodes) + (not checked_whole),
        imprecise=sum(run.imprecise for run in runs),
        flushed=sum(run.flushed for run in runs),
        nodes_on_provider=_placed(found, taken=True),
        nodes_on_cpu=_placed(found, taken=False),
    )
    yield from gaps


def _gap(node: Node, found: TargetFindings, reference_values: ReferenceValues) -> tuple[Status, str] | None:
    """Why the node was not judged alone."""
    run = found.alone.get(node)
    if run and run.findings and any(faulty.run is run for faulty in found.faulty_nodes):
        return None
    if run and run.judged and (handed := _handed_over(node, run)):
        return "declined", f"it leaves {some_of(handed)} to the CPU provider"
    if run and run.findings:
        first = run.findings[0]
        if first.output:
            return None
        return "unjudged", f"it runs within the model, but fails alone ({first.message.rstrip('.')})"
    if node in reference_values.unjudged:
        return "unjudged", reference_values.unjudged[node]
    if run is None:
        if node in reference_values.reached and not any(map(reference_values.cutter.can_feed, node.outputs)):
            return "unjudged", "its result is no numeric tensor"
        return "skipped", "it was not run"
    return None if run.judged else (run.status, run.reason + " alone" * run.reason.endswith("take it"))


def _handed_over(node: Node, run: Run) -> list[str]:
    """What the CPU provider computed of a node that ran with its subgraphs, or with other nodes."""
    inner = (
        item for body in bodies(node).values() for item in computing_nodes(body) if item.op != "Identity"
    )
    names = (item.proto.name or item.proto.op_type for item in (inner if node.op in CONTROL_OPS else [node]))
    return [name for name in dict.fromkeys(names) if name in run.nodes_on_cpu]


def _placed(found: TargetFindings, *, taken: bool) -> list[str]:
    if found.whole is None or found.whole.execution.declined:
        return []
    if placement := found.whole.execution.placement:
        return [name or op for name, op, on_provider in placement if on_provider == taken]
    # A call that fails may not have got as far as sharing the nodes out.
    return [node.proto.name for node in found.members if taken and not found.whole.failure]


def _verdicts(found: TargetFindings, total: int, judged: int) -> Iterator[str]:
    whole = found.whole
    if whole and not whole.unjudged:
        left_out = total - len(found.members)
        subject = f"the model, less {counted(left_out, 'unjudged node')}," if left_out else "the whole model"
        if whole.failure:
            verdict = f"{subject} fails ({whole.failure.message})"
        elif whole.wrong:
            faults = [f"{name} ({_FAULTS[kind]})" for name, kind in whole.wrong.items()]
            verdict = f"{subject} is wrong in {some_of(faults)}"
        else:
            verdict = f"{subject} is right"
        unaided = _placed(found, taken=True) and not _placed(found, taken=False)
        yield verdict + (", and the provider ran every node itself" if unaided else "")
    if whole and whole.unstable:
        yield (
            f"it gives NaN or infinity in {some_of(whole.unstable)} where the reference is finite; "
            "the model is so unstable there that rounding alone can do that"
        )
    guilty = sum(not faulty.together for faulty in found.faulty_nodes)
    if judged:
        yield f"{judged:,} of {counted(total, 'node')} judged alone: {guilty or 'none'} wrong"


def _finding(finding: Finding, faulty: FaultyNodes, target: Target) -> Finding:
    remarks = [finding.message]
    if faulty.together:
        if finding.cause == "optimizer":
            remarks.append("the fault shows only in these nodes together")
        elif target.provider == "cpu":
            remarks.append("the fault shows only in these nodes together, with the optimizer on or off")
        else:
            remarks.append(
                "the fault shows only in these nodes together, as the provider compiles them; "
                "ONNX Runtime's optimizer is off, so it is not the cause"
            )
    if faulty.run.nodes_on_cpu:
        remarks.append(f"the CPU provider ran {some_of(faulty.run.nodes_on_cpu)}")
    if faulty.affects is None:
        remarks.append("whether it affects the model's outputs is not known")
    elif faulty.affects:
        remarks.append(f"it affects the output{'s' * (len(faulty.affects) > 1)} {some_of(faulty.affects)}")
    else:
        remarks.append("it does not affect the model's outputs on these inputs")
    return replace(
        finding,
        probe="",
        message="; ".join(filter(None, remarks)),
        nodes=[node.proto.name for node in faulty.nodes],
        ops=[node.op for node in faulty.nodes],
        affects=faulty.affects,
    )
