"""Gives each run its status. Only judged points can make a run `ok`."""

from typing import Any

from ovcheck.engine.counts import RunCounts
from ovcheck.judge.verdict import Verdict
from ovcheck.plan.variant import NO_PROBE, Variant
from ovcheck.render.run import CPU_IGNORES_OPTIONS
from ovcheck.results.accuracy import Accuracy
from ovcheck.results.report import Finding, Run, Status
from ovcheck.runtimes.target import Target
from ovcheck.text import counted


def _run(
    variant: Variant, target: Target, status: Status, points: int, findings: list[Finding], **more: Any
) -> Run:
    return Run(
        variant.case,
        variant.op,
        variant.opset,
        variant.dtype,
        target.provider,
        target.env,
        status,
        points,
        findings,
        **more,
    )


def skipped_run(variant: Variant, target: Target, reason: str) -> Run:
    return _run(variant, target, "skipped", 0, [], reason=reason)


def _status(counts: RunCounts, findings: list[Finding]) -> tuple[Status, str]:
    if findings:
        return "diverged", ""
    if counts.disputed:
        return "unjudged", "disputed: two runtimes agree with each other and not with onnx.reference"
    if counts.judged:
        return "ok", ""
    if not counts.points:
        return "skipped", NO_PROBE
    if not counts.ran:
        return "declined", max(counts.declined, key=counts.declined.__getitem__, default="nothing ran")
    return (
        "unjudged",
        counts.unjudged_reason or "every result is undefined, or too sensitive to rounding to judge",
    )


def _why_unchecked(counts: RunCounts) -> str:
    if counts.unjudged_reason or counts.declined:
        return counts.unjudged_reason or next(iter(counts.declined))
    if counts.ran < counts.points:
        return "not run after a streak of crashes or timeouts"
    return "the call failed, or gave another shape, where the spec leaves part of the result undefined"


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
    notes = [*variant.notes, *counts.notes]
    if target.provider == "cpu" and target.options:
        notes.append(CPU_IGNORES_OPTIONS)
    if unchecked and not reason:
        notes.append(f"{counted(unchecked, 'point')} not checked: {_why_unchecked(counts)}")
    return _run(
        variant,
        target,
        status,
        counts.points,
        findings,
        reason=reason,
        notes=notes,
        swept=swept,
        unchecked=unchecked,
        imprecise=counts.verdicts[Verdict.IMPRECISE],
        flushed=counts.verdicts[Verdict.FLUSHED],
        undefined=undefined,
        batched=counts.batched,
        accuracy=accuracy if status in ("ok", "diverged") else None,
        identities=sum(counts.attempt.padding),
        nodes_on_provider=[name or op for name, op, taken in counts.placement if taken],
        nodes_on_cpu=[name or op for name, op, taken in counts.placement if not taken],
    )
