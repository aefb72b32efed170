"""Gives each run its status. Only judged points can make a run `ok`."""

from typing import Any

from ovcheck.case.variant import NO_PROBE, Variant
from ovcheck.engine.census import Census
from ovcheck.judge.verdict import Verdict
from ovcheck.providers.target import Target
from ovcheck.report.accuracy_model import Accuracy
from ovcheck.report.model import Finding, Run, Status
from ovcheck.report.numbers import counted
from ovcheck.report.wording import CPU_IGNORES_OPTIONS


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


def _status(census: Census, findings: list[Finding]) -> tuple[Status, str]:
    if findings:
        return "diverged", ""
    if census.disputed:
        return "unjudged", "disputed: two runtimes agree with each other and not with onnx.reference"
    if census.judged:
        return "ok", ""
    if not census.points:
        return "skipped", NO_PROBE
    if not census.ran:
        return "declined", max(census.declined, key=census.declined.__getitem__, default="nothing ran")
    return (
        "unjudged",
        census.unjudged_reason or "every result is undefined, or too sensitive to rounding to judge",
    )


def _why_unchecked(census: Census) -> str:
    if census.unjudged_reason or census.declined:
        return census.unjudged_reason or next(iter(census.declined))
    if census.ran < census.points:
        return "not run after a streak of crashes or timeouts"
    return "the call failed, or gave another shape, where the spec leaves part of the result undefined"


def make_run(
    variant: Variant,
    target: Target,
    census: Census,
    findings: list[Finding],
    swept: str,
    accuracy: Accuracy | None = None,
) -> Run:
    status, reason = _status(census, findings)
    undefined = census.counts[Verdict.UNDEFINED]
    unchecked = max(0, census.points - census.judged - undefined)
    notes = [*variant.notes, *census.notes]
    if target.provider == "cpu" and target.options:
        notes.append(CPU_IGNORES_OPTIONS)
    if unchecked and not reason:
        notes.append(f"{counted(unchecked, 'point')} not checked: {_why_unchecked(census)}")
    return _run(
        variant,
        target,
        status,
        census.points,
        findings,
        reason=reason,
        notes=notes,
        swept=swept,
        unchecked=unchecked,
        imprecise=census.counts[Verdict.IMPRECISE],
        flushed=census.counts[Verdict.FLUSHED],
        undefined=undefined,
        batched=census.batched,
        accuracy=accuracy if status in ("ok", "diverged") else None,
        identities=sum(census.route.padding),
        nodes_on_provider=[name or op for name, op, taken in census.placement if taken],
        nodes_on_cpu=[name or op for name, op, taken in census.placement if not taken],
    )
