"""Makes a model's Report: one run a target, and one more for each thing that was not checked."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ovcheck.engine.run_status import skipped_run
from ovcheck.ir.node import Node
from ovcheck.localize.body_checks import BodyChecks
from ovcheck.localize.coverage import shortfall
from ovcheck.localize.reach import Reach
from ovcheck.localize.reference_values import ReferenceValues
from ovcheck.localize.target_findings import FaultyNodes, TargetFindings, handed_over
from ovcheck.numerics.containers import layout_of
from ovcheck.operators.registry import operator
from ovcheck.plan.exercise import unexercised_outputs
from ovcheck.results.kinds import SESSION_CAUSES, SessionKind, Status
from ovcheck.results.remarks import Detail, Note, Reason, Remark, joined
from ovcheck.results.report import CaseInfo, Finding, Report, Run
from ovcheck.results.values import plain_share
from ovcheck.runtimes.pool import Pool
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.adapter import Refusal
from ovcheck.text import grouped


def model_report(
    report: Report,
    checks: BodyChecks,
    by_target: Sequence[TargetFindings],
    pool: Pool,
    errors: list[str],
    interrupted: bool,
    min_coverage: float | None,
    reach: Reach,
) -> Report:
    """Fills an empty report with what is known of each target, of the nodes that these inputs reach.

    It tells `reach` which those are.
    """
    reach.add(checks)
    runs: list[Run] = []
    stopped = False
    for found in by_target:
        if reason := pool.unavailable(found.target):
            runs.append(skipped_run(found.variant, found.target, reason))
            continue
        nodes = _node_verdicts(found, checks)
        reach.count(found.target.label, nodes.reached, nodes.covered)
        runs += [_model_run(found, checks, nodes, min_coverage), *_unchecked_runs(found, nodes.unjudged)]
        if found.stopped:
            stopped = True
    name = by_target[0].variant.case
    errors = [*report.errors, *errors]
    return replace(
        report,
        runs=sorted(runs, key=lambda run: run.case != name),  # the model's own runs come first
        cases={name: CaseInfo(_about_the_model(checks))},
        errors=errors,
        complete=not errors and not interrupted and not stopped,
    )


def _about_the_model(checks: BodyChecks) -> Remark:
    values = checks.model.values
    overflows = [item for checked in (checks.model, *checks.inner) for item in checked.values.overflows]
    inputs = values.inputs
    layouts = [(name, *layout_of(item), name in inputs.seeded) for name, item in inputs.tensors.items()]
    return Remark(
        Note.MODEL,
        nodes=len(checks.around),
        opset=inputs.graph.opset,
        inputs=layouts,
        overflow=values.nonfinite_output(),
        narrow=overflows,
        chosen=list(inputs.chosen.items()),
    )


class _NoVerdict(NamedTuple):
    """Why a node, or the model, was not judged."""

    status: Status
    reason: Remark | None


class _NodeVerdicts(NamedTuple):
    """What one target made of the nodes that the inputs reach, at every depth."""

    reached: list[Node]
    unjudged: dict[Node, _NoVerdict]  # those that were not judged alone
    covered: set[Node]  # those that were judged, alone or in the whole


def _node_verdicts(found: TargetFindings, checks: BodyChecks) -> _NodeVerdicts:
    """Goes through the model's nodes and those of its turns. A node is judged if it was in any turn."""
    graphs = [(checks.model.values, found)]
    graphs += [(inner.values, inner.by_target[found.target]) for inner in list(checks.inner)]
    first: dict[str, Node] = {}  # by name, as each turn has its own copy of a node
    unjudged = {}
    # A node that failed alone has its verdict, also where the blame has gone to a node inside.
    around_faults = checks.around_faults(found)
    for values, known in graphs:
        for node in values.cutter.nodes:
            if node.proto.name in checks.links:
                continue
            why = _why_not_judged(node, known, values)
            if (
                why
                and why.reason
                and why.reason.code is Reason.FAILS_ALONE
                and node.proto.name in around_faults
            ):
                why = None
            if first.setdefault(node.proto.name, node) is node and why:
                unjudged[node] = why
            elif not why:
                unjudged.pop(first[node.proto.name], None)
    in_whole = {node.proto.name for node in found.members} if found.judged_whole else set()
    covered = set()
    for name, node in first.items():
        with_holders = [name, *(body.node for body in checks.around[name])]
        if node not in unjudged or not in_whole.isdisjoint(with_holders):
            covered.add(node)
    return _NodeVerdicts(list(first.values()), unjudged, covered)


def _model_run(
    found: TargetFindings, checks: BodyChecks, nodes: _NodeVerdicts, min_coverage: float | None
) -> Run:
    """The run that holds the verdict on the model, and all its findings."""
    values = checks.model.values
    cutter = values.cutter
    findings = _findings(found, checks)
    reached, unjudged_nodes, covered = nodes
    if found.stopped:
        status = Status.UNJUDGED
        reason: Remark | None = _why_stopped(found)
    elif not findings and (unjudged := _why_model_has_no_verdict(found, checks, nodes)):
        status, reason = unjudged
    else:
        # A run with findings needs its reason too, because the user may have accepted those findings.
        reason = _reason_for_doubt(found, values) or shortfall(cutter, reached, covered, min_coverage)
        status = Status.UNJUDGED if reason else Status.OK
        if (
            reason
            and reason.code is Reason.MAIN_NODES_UNJUDGED
            and not findings
            and _takes_no_body(found, checks)
        ):
            status, reason = Status.DECLINED, Remark(Reason.RUNS_NO_NODE)
    notes = list(_notes_on_checks(found, len(cutter.nodes) - len(found.members), nodes))
    if unjudged_nodes:
        notes.append(Remark(Note.COVERAGE, len(covered), len(reached)))
    # In a model's run, each node alone counts as one point, and the whole model as one more.
    points = len(reached) + 1
    unjudged_checks = len(unjudged_nodes)
    if not found.judged_whole:
        unjudged_checks += 1
    lone_runs = [run for node, run in found.alone.items() if run.judged and node not in unjudged_nodes]
    return replace(
        skipped_run(found.variant, found.target, reason=None),
        status=Status.DIVERGED if findings else status,
        reason=reason,
        points=points,
        findings=findings,
        notes=[*notes, *found.notes, *values.notes()],
        unchecked=unjudged_checks,
        imprecise=sum(run.imprecise for run in lone_runs),
        flushed=sum(run.flushed for run in lone_runs),
        default_session=bool(found.deployed and not found.deployed.declined),
        allowance=plain_share(found.whole.allowance) if found.whole else 0.0,
        coverage=len(covered) / len(reached) if reached else 1.0,
        nodes_on_provider=[name for name in _placed_nodes(found, taken=True) if name not in checks.links],
        nodes_on_cpu=[name for name in _placed_nodes(found, taken=False) if name not in checks.links],
    )


def _takes_no_body(found: TargetFindings, checks: BodyChecks) -> bool:
    """Whether the provider leaves all of a model with bodies to the CPU, whatever it takes alone."""
    declined = found.whole and found.whole.execution.declined
    return bool(
        checks.has_bodies and declined and declined.code in (Refusal.NOT_TAKEN, Refusal.NO_COMPUTING_NODE)
    )


def _why_stopped(found: TargetFindings) -> Remark | None:
    """Why the work stopped. When the time ran out, it also tells a failure of the model that is known."""
    stop = found.stopped
    if stop and stop.code is Reason.OUT_OF_TIME and found.deployed and found.deployed.failure:
        return Remark(stop.code, *stop.details, found.first_answer)
    return stop


def _findings(found: TargetFindings, checks: BodyChecks) -> list[Finding]:
    """The findings of the model as a whole, and then those of nodes in the graph's order."""

    def position(faulty: FaultyNodes) -> int:
        return checks.position(faulty.nodes[0].proto.name) if faulty.nodes else -1

    return [
        _as_model_finding(finding, faulty, found, checks)
        for faulty in sorted(found.faulty_nodes, key=position)
        for finding in faulty.run.findings
    ]


def _why_model_has_no_verdict(
    found: TargetFindings, checks: BodyChecks, verdicts: _NodeVerdicts
) -> _NoVerdict | None:
    """Why a model with no finding has no verdict: nothing was judged, or no node can be blamed."""
    values = checks.model.values
    nodes = verdicts.reached
    unjudged_nodes = verdicts.unjudged
    # What a provider took of a subgraph may lie in a branch that never ran.
    took_a_node = not {node.proto.name for node in nodes}.isdisjoint(_placed_nodes(found, taken=True))
    only_inside = not took_a_node and checks.has_bodies
    no_node_judged = len(unjudged_nodes) == len(nodes)
    if no_node_judged and (only_inside or not found.judged_whole):
        if any(why.status == Status.DECLINED for why in unjudged_nodes.values()):
            return _NoVerdict(Status.DECLINED, Remark(Reason.RUNS_NO_NODE))
        return _NoVerdict(Status.UNJUDGED, _first_unjudged(found, values))
    if found.whole and found.whole.fails:
        return _NoVerdict(Status.UNJUDGED, Remark(Reason.NO_NODE_TO_BLAME))
    return None


def _unchecked_runs(found: TargetFindings, unjudged_nodes: Mapping[Node, _NoVerdict]) -> Iterator[Run]:
    """Yields a run for the whole if it was not judged, and a run for each group of unjudged nodes.

    A group has one operator and one reason. Its run's `points` counts the group's nodes.
    """
    blank = skipped_run(found.variant, found.target, reason=None)
    whole = found.whole
    if not found.judged_whole:
        status = Status.DECLINED if whole and whole.execution.declined else Status.UNJUDGED
        so_far = found.first_answer or Remark(Reason.NOT_RUN)
        if found.finished:
            so_far = Remark(Reason.NO_PART_TO_JUDGE)
        reason = Remark(Reason.IN_WHOLE_MODEL, whole.unjudged if whole else so_far)
        yield replace(blank, case=f"{blank.case}/whole", status=status, reason=reason)
    for nodes in grouped(unjudged_nodes, lambda node: (node.op, unjudged_nodes[node])):
        status, why = unjudged_nodes[nodes[0]]
        op = nodes[0].op
        names = [node.proto.name for node in nodes]
        yield replace(
            blank,
            case=f"{blank.case}/{op}/{names[0]}",
            op=op,
            status=status,
            points=len(nodes),
            reason=Remark(Reason.IN_NODES, op=op, names=names, why=why),
            notes=_agreement_notes(nodes, found),
        )


def _agreement_notes(nodes: Sequence[Node], found: TargetFindings) -> list[Remark]:
    """A note for each other provider: how many of the nodes agree with it, and the first one's values."""
    agreeing: list[tuple[Node, Remark]] = []
    for node in nodes:
        if run := found.alone.get(node):
            agreeing += [(node, note) for note in run.notes if note.code is Note.AGREES]
    notes = []
    for alike in grouped(agreeing, lambda pair: pair[1].named["other"]):
        first, note = alike[0]
        notes.append(
            Remark(
                Note.NODES_AGREE,
                first_node=first.proto.name,
                compared=len(alike),
                nodes=len(nodes),
                note=note,
            )
        )
    return notes


def _reason_for_doubt(found: TargetFindings, values: ReferenceValues) -> Remark | None:
    """Why the model is not known to be right, other than by its findings."""
    deployed = found.deployed
    whole = found.whole
    default = found.default
    findings = found.findings
    if deployed is None:
        return Remark(Reason.NOT_RUN)
    if deployed.declined:
        return Remark(Reason.DOES_NOT_LOAD, _with_refused_nodes(deployed.declined, found))
    if deployed.failure:
        is_reported = any(not finding.output for finding in findings)
        return None if is_reported else Remark(Reason.FAILS_UNJUDGED)
    if whole is None or default is None:
        return _first_unjudged(found, values)
    if default.fails and not findings:
        return Remark(Reason.IN_DEFAULT_SESSION, Remark(Reason.NO_NODE_TO_BLAME))
    if whole.unjudged and not whole.execution.declined:  # a default session has the CPU provider's help
        return whole.unjudged
    if default.unjudged:
        return Remark(Reason.IN_DEFAULT_SESSION, default.unjudged)
    return _doubt_of_outputs(found, values)


def _doubt_of_outputs(found: TargetFindings, values: ReferenceValues) -> Remark | None:
    """Why the outputs prove nothing: none comes from a judged node, or one is not exercised."""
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
    """A remark that names the node and why it was not judged alone, or None if it was."""
    why = _why_not_judged(node, found, values)
    if why is None:
        return None
    return Remark(Reason.IN_NODES, op=node.op, names=[node.proto.name], why=why.reason)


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


def _why_not_judged(node: Node, found: TargetFindings, values: ReferenceValues) -> _NoVerdict | None:
    """Why the node was not judged alone, or None if it was."""
    run = found.alone.get(node)
    if run is None:
        return _why_not_run(node, values)
    blamed = [faulty for faulty in found.faulty_nodes if faulty.run is run]
    if any(not faulty.only_disagrees for faulty in blamed):
        return None
    if blamed and node in values.unjudged:
        return _NoVerdict(Status.UNJUDGED, values.unjudged[node])
    if run.judged and (on_cpu := handed_over(node, run)):
        return _NoVerdict(Status.DECLINED, Remark(Reason.LEFT_TO_CPU, on_cpu))
    if run.findings:
        return _why_not_blamed(run.findings[0], found)
    if node in values.unjudged:
        return _NoVerdict(Status.UNJUDGED, values.unjudged[node])
    if run.judged:
        return None
    if run.reason and run.reason.code is Refusal.NOT_TAKEN:
        return _NoVerdict(run.status, Remark(Reason.NOT_TAKEN_ALONE))
    return _NoVerdict(run.status, run.reason)


def _why_not_run(node: Node, values: ReferenceValues) -> _NoVerdict:
    if node in values.unjudged:
        return _NoVerdict(Status.UNJUDGED, values.unjudged[node])
    if node in values.reached and not any(map(values.cutter.can_feed, node.outputs)):
        return _NoVerdict(Status.UNJUDGED, Remark(Reason.NOT_NUMERIC))
    return _NoVerdict(Status.SKIPPED, Remark(Reason.NOT_RUN))


def _why_not_blamed(finding: Finding, found: TargetFindings) -> _NoVerdict | None:
    """Why a node whose finding was withdrawn has no verdict. None if it was a harmless wrong value."""
    if found.stopped and (finding.output or found.whole is None):
        return _NoVerdict(Status.UNJUDGED, Remark(Reason.UNSETTLED))
    if finding.output:
        return None
    is_declined = found.whole is not None and found.whole.execution.declined is not None
    status = Status.DECLINED if is_declined else Status.UNJUDGED
    return _NoVerdict(status, Remark(Reason.FAILS_ALONE, finding.message))


def _placed_nodes(found: TargetFindings, *, taken: bool) -> list[str]:
    """The names of the whole's nodes that the provider took, or of those that it left to the CPU."""
    if found.whole is None or found.whole.execution.declined:
        return []
    if placement := found.whole.execution.placement:
        return [name or op for name, op, on_provider in placement if on_provider == taken]
    if not taken or found.whole.failure:  # a call that fails may not have shared the nodes out
        return []
    return [node.proto.name for node in found.members]


def _notes_on_checks(found: TargetFindings, left_out: int, nodes: _NodeVerdicts) -> Iterator[Remark]:
    """Yields the notes that tell how each check went: the whole, a default session, and each node."""
    whole = found.whole
    if whole and not whole.unjudged:
        took_all = bool(_placed_nodes(found, taken=True)) and not _placed_nodes(found, taken=False)
        # A user's adapter does not tell who ran a node.
        unaided = took_all and not found.target.runtime.any_package
        yield Remark(
            Note.WHOLE_MODEL,
            left_out=left_out,
            failure=whole.failure,
            wrong=whole.wrong,
            unaided=unaided,
        )
    deployed = found.deployed
    if deployed and deployed.declined:
        yield Remark(Note.NO_DEFAULT_SESSION, deployed.declined)
    elif deployed:
        wrong = found.default.wrong if found.default and not found.default.unjudged else None
        again = bool(whole and whole.failure and whole.failure == deployed.failure)
        yield Remark(
            Note.DEFAULT_SESSION,
            left_out=left_out,
            failure=deployed.failure,
            wrong=wrong,
            again=again,
        )
    if any(result and result.step_by_step for result in (whole, found.default)):
        yield Remark(Note.STEP_BY_STEP)
    if whole and whole.unstable:
        yield Remark(Note.UNSTABLE, whole.unstable)
    if judged := len(nodes.reached) - len(nodes.unjudged):
        yield Remark(
            Note.NODES_ALONE,
            judged=judged,
            nodes=len(nodes.reached),
            wrong=sum(not item.together for item in found.faulty_nodes if not item.only_disagrees),
        )


def _only_in(finding: Finding, faulty: FaultyNodes, found: TargetFindings) -> SessionKind:
    """The kind of session in which the finding shows.

    The whole model decides, because a default session may rewrite the nodes with their neighbours.
    """
    if finding.only_in is SessionKind.DEFAULT or not faulty.nodes:
        return finding.only_in
    if finding.output:
        default = found.default
        right = bool(faulty.affects and default and not default.unjudged and not default.fails)
    else:
        right = found.deployed is not None and found.deployed.outputs_at(0) is not None
    return SessionKind.ISOLATED if right else SessionKind.ANY


def _why_together(finding: Finding, faulty: FaultyNodes, target: Target) -> Remark | None:
    """The remark that these nodes fail only together, with the likely reason. None if they do not."""
    if not faulty.together or not faulty.nodes or faulty.only_in_whole:
        return None
    of_session = finding.cause in SESSION_CAUSES or finding.only_in is SessionKind.DEFAULT
    if len(faulty.nodes) == 1 and (of_session or not finding.output):
        return None
    if of_session or finding.blamed or finding.rewriter:
        return Remark(Detail.TOGETHER)
    return Remark(Detail.TOGETHER_ANYWAY if target.runtime.is_fallback else Detail.TOGETHER_COMPILED)


def _as_model_finding(
    finding: Finding, faulty: FaultyNodes, found: TargetFindings, checks: BodyChecks
) -> Finding:
    """A finding of some nodes alone, made into one of the model: with their names, and their effect."""
    together = _why_together(finding, faulty, found.target)
    on_cpu = Remark(Detail.CPU_RAN, faulty.run.nodes_on_cpu) if faulty.run.nodes_on_cpu else None
    place = checks.place(faulty.nodes)
    if place and len(faulty.nodes) == 1:  # it may need no other node, but only the body around it
        together = None
    return replace(
        finding,
        probe="",
        message=joined(finding.message, place, together, on_cpu, Remark(Detail.AFFECTS, faulty.affects)),
        nodes=checks.names_in_file(faulty.nodes),
        ops=[node.op for node in faulty.nodes],
        also_at=[checks.names_in_file(nodes) for nodes in faulty.also_at],
        affects=faulty.affects,
        only_in=_only_in(finding, faulty, found),
        in_larger_graph=None,  # only this model counts
    )
