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
    where = variant.case, variant.op, variant.opset, variant.dtype, target.provider, target.env
    return Run(*where, Status.SKIPPED, 0, [], reason)


def _status(counts: RunCounts, findings: list[Finding]) -> tuple[Status, Remark | None]:
    if findings:
        return Status.DIVERGED, None
    if counts.disputed:
        return Status.UNJUDGED, Remark(Reason.DISPUTED)
    if counts.judged:
        return Status.OK, None
    if not counts.points:
        return Status.SKIPPED, Remark(Reason.NO_PROBE)
    if not counts.ran:
        commonest = max(counts.declined, key=counts.declined.__getitem__, default=Remark(Reason.NOT_RUN))
        return Status.DECLINED, commonest
    return Status.UNJUDGED, counts.unjudged_reason or counts.undefined_reason or Remark(Reason.ALL_UNDEFINED)


def _why_unchecked(counts: RunCounts) -> Remark:
    if counts.unjudged_reason or counts.declined:
        return counts.unjudged_reason or next(iter(counts.declined))
    return Remark(Reason.KEEPS_DYING if counts.ran < counts.points else Reason.FAILED_WHERE_UNDEFINED)


def with_default_session(run: Run, counts: RunCounts) -> Run:
    """`counts` are those of the run's default sessions."""
    notes = [Remark(Note.NO_DEFAULT_SESSION, reason) for reason in list(counts.declined)[:1]]
    notes += [note for note in counts.notes if note.code is Note.UNJUDGED_ERROR and note not in run.notes]
    if run.status is Status.OK and (why := counts.unjudged_reason) and why.code is Reason.TOO_WIDE:
        if not counts.judged:
            return replace(run, status=Status.UNJUDGED, reason=Remark(Reason.IN_DEFAULT_SESSION, why))
        notes += [] if run.unchecked else [Remark(Note.UNCHECKED_POINTS, counts.points - counts.judged, why)]
    return replace(run, default_session=bool(counts.judged), notes=[*run.notes, *notes])


def make_run(
    variant: Variant,
    target: Target,
    counts: RunCounts,
    findings: list[Finding],
    swept: str,
    accuracy: Accuracy | None = None,
) -> Run:
    status, reason = _status(counts, findings)
    undefined = counts.verdicts[Verdict.UNDEFINED]
    unchecked = max(0, counts.points - counts.judged - undefined)
    notes = [*variant.notes, *(note for note in counts.notes if not (findings and note.code is Note.AGREES))]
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
