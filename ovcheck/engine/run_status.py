"""Gives each run its status. Only judged points can make a run `ok`."""

from msgspec.structs import replace

from ovcheck.engine.counts import RunCounts
from ovcheck.judge.verdict import Verdict
from ovcheck.plan.variant import Variant
from ovcheck.results.kinds import Status
from ovcheck.results.remarks import Note, Reason, Remark
from ovcheck.results.report import GRAPH, Accuracy, Finding, Run
from ovcheck.results.values import plain_share
from ovcheck.runtimes.target import Target


def skipped_run(variant: Variant, target: Target, reason: Remark | None) -> Run:
    return Run(
        case=variant.case,
        op=variant.op,
        opset=variant.opset,
        dtype=variant.dtype,
        provider=target.provider,
        env=target.env,
        status=Status.SKIPPED,
        points=0,
        findings=[],
        reason=reason,
    )


def _status(counts: RunCounts, findings: list[Finding]) -> tuple[Status, Remark | None]:
    """The status, and for a run with no verdict the reason."""
    if findings:
        return Status.DIVERGED, None
    if counts.disputed:
        return Status.UNJUDGED, Remark(Reason.DISPUTED)
    if counts.judged:
        return Status.OK, None
    if not counts.points:
        return Status.SKIPPED, Remark(Reason.NO_PROBE)
    if not counts.ran:
        commonest = max(
            counts.declined, key=lambda reason: counts.declined[reason], default=Remark(Reason.NOT_RUN)
        )
        return Status.DECLINED, commonest
    return Status.UNJUDGED, counts.unjudged_reason or counts.undefined_reason or Remark(Reason.ALL_UNDEFINED)


def _why_unchecked(counts: RunCounts) -> Remark:
    """Why some points of a run have no verdict, although others do."""
    if counts.unjudged_reason:
        return counts.unjudged_reason
    if counts.declined:
        return next(iter(counts.declined))
    if counts.ran < counts.points:
        return Remark(Reason.KEEPS_DYING)
    return Remark(Reason.FAILED_WHERE_UNDEFINED)


def with_default_session(run: Run, counts: RunCounts) -> Run:
    """The run with what its default sessions add to it. `counts` are the default sessions' counts."""
    why = counts.unjudged_reason
    too_wide = run.status is Status.OK and why is not None and why.code is Reason.TOO_WIDE
    if too_wide and not counts.judged:
        return replace(run, status=Status.UNJUDGED, reason=Remark(Reason.IN_DEFAULT_SESSION, why))
    notes = list(run.notes)
    if counts.declined:
        notes.append(Remark(Note.NO_DEFAULT_SESSION, next(iter(counts.declined))))
    notes += [note for note in counts.notes if note.code is Note.UNJUDGED_ERROR and note not in run.notes]
    if too_wide and not run.unchecked:
        notes.append(Remark(Note.UNCHECKED_POINTS, counts.points - counts.judged, why))
    return replace(run, default_session=bool(counts.judged), notes=notes)


def make_run(
    variant: Variant,
    target: Target,
    counts: RunCounts,
    findings: list[Finding],
    swept: str,
    accuracy: Accuracy | None = None,
) -> Run:
    """The record of a run, from the counts of its isolated sessions. `swept` names its swept input."""
    status, reason = _status(counts, findings)
    undefined = counts.verdicts[Verdict.UNDEFINED]
    unchecked = max(0, counts.points - counts.judged - undefined)
    notes = list(variant.notes)
    for note in counts.notes:
        if not (findings and note.code is Note.AGREES):  # beside a finding, it would mislead
            notes.append(note)
    if target.runtime.is_fallback and target.options:
        notes.append(Remark(Note.OPTIONS_IGNORED))
    if status is Status.OK and counts.empty >= counts.judged:
        notes.append(Remark(Note.NO_ELEMENTS))
    if unchecked and not reason:
        notes.append(Remark(Note.UNCHECKED_POINTS, unchecked, _why_unchecked(counts)))
    return replace(
        skipped_run(variant, target, reason),
        status=status,
        points=counts.points,
        findings=findings,
        notes=notes,
        swept=swept,
        unchecked=unchecked,
        imprecise=counts.verdicts[Verdict.IMPRECISE],
        flushed=counts.verdicts[Verdict.FLUSHED],
        undefined=undefined,
        batched=counts.batched,
        accuracy=accuracy if status in (Status.OK, Status.DIVERGED) else None,
        allowance=plain_share(counts.allowance) if variant.op == GRAPH else 0.0,
        identities=sum(counts.attempt.padding),
        nodes_on_provider=[name or op for name, op, taken in counts.placement if taken],
        nodes_on_cpu=[name or op for name, op, taken in counts.placement if not taken],
    )
