"""The one description of a fault."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from ovcheck.ir import schemas
from ovcheck.render.causes import explain_cause
from ovcheck.render.finding import FindingText
from ovcheck.render.remarks import sentence
from ovcheck.results.faults import PROVIDER_WIDE, Group, Member, features, group_findings
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.results.remarks import Detail
from ovcheck.results.report import Fault, Finding, Report
from ovcheck.text import counted, listed, printable, some_of

_NAMED_OPERATORS = 3
_MESSAGE_CHARACTERS = 80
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
    ops = sorted({op for run, item in group.members for op in item.ops or [run.op]})
    cause = next((item.cause for _, item in group.members if item.cause), None)
    return Fault(
        id=group.id,
        severity=finding.severity,
        provider=run.provider,
        env=run.env,
        ops=ops,
        cause=cause,
        title=printable(_title(group.members, ops, cause)),
        example=finding.example,
        findings=[item.id for _, item in group.members],
    )


def _title(members: Sequence[Member], ops: Sequence[str], cause: str | None) -> str:
    run, finding = members[0]
    text = FindingText(finding)
    if cause in PROVIDER_WIDE:
        where = listed(ops) if len(ops) <= _NAMED_OPERATORS else counted(len(ops), "operator")
        return f"{where} give{'s' * (len(ops) == 1)} wrong results: {explain_cause(str(cause))}"
    failed = finding.kind is FindingKind.ERROR
    what = (
        "fails"
        if failed and not (finding.message and finding.message.has(Detail.DOES_NOT_LOAD))
        else text.what
    )
    subject = some_of(list(dict.fromkeys(finding.ops)), _NAMED_OPERATORS) or run.subject
    head = (
        f"{subject} {what}{text.swept_range if _is_one_range(finding) else ''}{_conditions(members, cause)}"
    )
    if cause:
        return f"{head}: {text.cause if finding.cause else explain_cause(cause)}"
    said = sentence(finding.message) if failed else ""
    return f"{head}: {textwrap.shorten(said, _MESSAGE_CHARACTERS, placeholder=' [...]')}" if said else head


def _is_one_range(finding: Finding) -> bool:
    return len(finding.ranges) == 1 and finding.kind is not FindingKind.ERROR


def _conditions(members: Sequence[Member], cause: str | None) -> str:
    """What all the findings share, and the operator's plainest variant and probe do not."""
    run, finding = members[0]
    shared = frozenset.intersection(*(features(item) for _, item in members))
    named = [part for part in finding.probe.split(",") if part in shared and not cause]
    text = f" with {listed(named)}" * bool(named)
    if not (history := schemas.schema_history(run.op)) or finding.ops:
        return text
    dtypes, opsets = {run.dtype for run, _ in members}, sorted({run.opset for run, _ in members})
    if schemas.variant_dtypes(history[-1])[0].name not in dtypes:
        text += f" in {some_of(sorted(dtypes), _NAMED_OPERATORS)}"
    if schemas.default_opset(run.op) not in opsets:
        text += f" at opset{'s' * (len(opsets) > 1)} {some_of(list(map(str, opsets)), _NAMED_OPERATORS)}"
    return text


def fault_counts(faults: Sequence[Fault]) -> str:
    """Such as "3 faults: 1 serious, 2 extreme"."""
    counts = Counter(fault.severity for fault in faults if fault.severity)
    parts = ", ".join(f"{count:,} {severity}" for severity, count in counts.items())
    return counted(len(faults), "fault") + f": {parts}" * bool(parts)
