"""The one description of a fault."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from ovcheck.ir import schemas
from ovcheck.render.causes import explain_cause
from ovcheck.render.finding import FindingText
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.results.remarks import Detail
from ovcheck.results.report import Fault, Finding, Report
from ovcheck.runtimes.messages import without_assertion
from ovcheck.text import counted, listed, printable, some_of
from ovcheck.triage.faults import PROVIDER_WIDE, Group, Member, feature_names, features, group_findings

_NAMED = 4  # operators, dtypes or opsets in a title
_EXTREME_HAZARDS = {"nan", "infinity", "overflow", "underflow", "extremes", "large-integers"}
_MESSAGE_CHARACTERS = 80
MEANINGS = {
    Severity.SERIOUS: "wrong on ordinary input, or it crashes, stalls or breaks a valid model",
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


def with_titles(report: Report) -> Report:
    """With each fault described anew, after its findings were changed."""
    faults = [
        replace(_fault(Group(fault.id, report.members(fault))), accepted=fault.accepted)
        for fault in report.faults or ()
    ]
    return replace(report, faults=faults)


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
        where = listed(ops) if len(ops) <= _NAMED else counted(len(ops), "operator")
        return f"{where} give{'s' * (len(ops) == 1)} wrong results: {explain_cause(str(cause))}"
    subject = some_of(list(dict.fromkeys(finding.ops)), _NAMED) or run.subject
    subject = text.subject(run) if finding.graph else subject
    head = f"{subject} {_what(finding)}{_features_text(members)}{_variants_text(members)}"
    if cause:
        return f"{head}: {text.cause if finding.cause else explain_cause(cause)}"
    said = finding.message.first_quote if finding.message and finding.kind is FindingKind.ERROR else ""
    brief = textwrap.shorten(without_assertion(said), _MESSAGE_CHARACTERS, placeholder=" [...]")
    return f"{head}: {brief}" if brief else head


def _what(finding: Finding) -> str:
    text = FindingText(finding)
    if finding.kind is FindingKind.ERROR:
        return text.what if finding.message and finding.message.has(Detail.DOES_NOT_LOAD) else "fails"
    what = "gives a finite number" if finding.kind is FindingKind.MASKED else text.what
    what = "is slightly off" if finding.severity is Severity.ACCURACY else what
    return what + text.swept_range * (len(finding.ranges) == 1)


def _features_text(members: Sequence[Member]) -> str:
    """The features that all the findings have: with its value, where they share that too."""
    finding, every = members[0][1], [features(item) for _, item in members]
    if finding.cause and finding.severity is not Severity.SERIOUS:
        return ""  # the cause says it
    names = frozenset.intersection(*map(feature_names, every))
    if finding.severity is Severity.SERIOUS:
        names -= _EXTREME_HAZARDS  # its example was made ordinary
    parts = (part for part in finding.probe.split(",") if part.partition("=")[0] in names)
    shown = [part if all(part in own for own in every) else part.partition("=")[0] for part in parts]
    return f" with {listed(shown)}" * bool(shown)


def _variants_text(members: Sequence[Member]) -> str:
    """The dtypes and opsets, if the operator's usual ones are not among them."""
    run, finding = members[0]
    if finding.ops or not schemas.schema_history(run.op):
        return ""
    usual, text = schemas.default_opset(run.op), ""
    dtypes, opsets = {run.dtype for run, _ in members}, sorted({run.opset for run, _ in members})
    if (schema := schemas.schema_at(run.op, usual)) and schemas.variant_dtypes(schema)[0].name not in dtypes:
        text += f" in {some_of(sorted(dtypes), _NAMED)}"
    if usual not in opsets:
        text += f" at opset{'s' * (len(opsets) > 1)} {some_of(list(map(str, opsets)), _NAMED)}"
    return text


def fault_counts(faults: Sequence[Fault]) -> str:
    """Such as "3 faults: 1 serious, 2 extreme"."""
    counts = Counter(fault.severity for fault in faults if fault.severity)
    parts = ", ".join(f"{count:,} {severity}" for severity, count in counts.items())
    return counted(len(faults), "fault") + f": {parts}" * bool(parts)
