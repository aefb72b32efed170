"""The one description of a fault."""

from msgspec.structs import replace

from ovcheck.render.finding import FindingText
from ovcheck.results.faults import Group, group_findings
from ovcheck.results.kinds import DEFAULT_ENV, Severity
from ovcheck.results.report import Fault, Report

MEANINGS = {
    Severity.SERIOUS: "wrong on ordinary input, or it crashes or breaks a valid model",
    Severity.EXTREME: "wrong only at huge or tiny magnitudes, integers beyond 2^24, NaN or infinity",
    Severity.ACCURACY: "slightly over a budget or outside a range",
    Severity.CONVENTION: "the spec is silent, contradicts itself, or changed with no new opset",
    Severity.UNSUPPORTED: "the provider says that it does not support this",
}


def with_faults(report: Report) -> Report:
    """A report from an earlier release gets them too, with no severity."""
    if report.faults is not None:
        return report
    return replace(report, faults=[_fault(group) for group in group_findings(report)])


def _fault(group: Group) -> Fault:
    run, finding = group.members[0]
    ops = dict.fromkeys(op for run, item in group.members for op in item.ops or [run.op])
    return Fault(
        id=group.id,
        severity=finding.severity,
        provider=run.provider,
        env=run.env or DEFAULT_ENV,
        ops=sorted(ops),
        cause=next((item.cause for _, item in group.members if item.cause), None),
        title=f"{FindingText(finding).subject(run)} {FindingText(finding).what}",
        example=finding.example,
        findings=[item.id for _, item in group.members],
    )
