"""The one description of a fault."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from ovcheck.ir import schemas
from ovcheck.operators.registry import operator
from ovcheck.render.causes import explain_cause
from ovcheck.render.finding import FindingText
from ovcheck.render.run import at_opsets
from ovcheck.render.trigger import conditions
from ovcheck.results.errors import without_assertion
from ovcheck.results.kinds import NO_RESULT, VAGUE_CAUSES, FindingKind, Severity
from ovcheck.results.report import GRAPH, Fault, Finding, Report, Run
from ovcheck.results.trigger import Trigger
from ovcheck.runtimes.registry import runtime
from ovcheck.text import clipped, counted, listed, printable, show, some_of
from ovcheck.triage.alike import PROVIDER_WIDE, Member
from ovcheck.triage.faults import OneRoot, group_findings

_NAMED = 4  # operators, dtypes or opsets in a title
_VALUE_CHARACTERS = 40  # of an attribute
_MESSAGE_CHARACTERS = 80  # of a runtime's error, so that a title stays about a line long
MEANINGS = {
    Severity.SERIOUS: "wrong on ordinary input, or it crashes, stalls or breaks a valid model",
    Severity.EXTREME: "wrong only at huge or tiny magnitudes, integers beyond 2^24, NaN or infinity",
    Severity.ACCURACY: "slightly over a budget or outside a range, or one quantization step off",
    Severity.CONVENTION: "the spec is silent, contradicts itself, or changed with no new opset",
    Severity.UNSUPPORTED: "the provider says that it does not support this",
}


def with_faults(report: Report) -> Report:
    """The report with its findings grouped into faults, unless it has them already."""
    if report.faults is not None:
        return report
    return replace(report, faults=[_fault_from_group(group) for group in group_findings(report)])


def with_titles(report: Report) -> Report:
    """The report with each fault described anew, after its findings were changed."""
    faults = [
        replace(
            _fault_from_group(OneRoot(fault.id, report.members(fault), fault.other_ids)),
            accepted=fault.accepted,
        )
        for fault in report.faults or ()
    ]
    return replace(report, faults=faults)


def ordered_faults(report: Report) -> list[Fault]:
    """The faults, worst first. In a model, wrong numbers precede failures, which users see anyway."""

    def gives_no_result(fault: Fault) -> bool:
        _, finding = report.members(fault)[0]
        return finding.kind in NO_RESULT

    faults = list(report.faults or ())
    if report.command == "model":
        faults.sort(key=gives_no_result)
    return faults


def _fault_from_group(group: OneRoot) -> Fault:
    ops = sorted({op for run, finding in group.members for op in finding.ops or [run.op]})
    causes = [finding.cause for _, finding in group.members if finding.cause]
    cause = causes[0] if causes else None
    run, finding = group.members[0]
    return Fault(
        id=group.id,
        severity=finding.severity,
        provider=finding.blamed or run.provider,
        env=run.env,
        ops=ops,
        cause=cause,
        title=printable(_title(group.members, ops, cause)),
        example=finding.example,
        findings=[item.id for _, item in group.members],
        other_ids=group.other_ids,
    )


def _title(members: Sequence[Member], ops: Sequence[str], cause: str | None) -> str:
    if cause in PROVIDER_WIDE:
        verb = "gives" if len(ops) == 1 else "give"
        return f"{operators_text(ops)} {verb} wrong results: {explain_cause(str(cause))}"
    run, finding = members[0]
    if finding.trigger:
        head = _head_by_trigger(run, finding, finding.trigger, ops)
    else:
        call = _attributes_text(run, finding) + _variants_text(members)
        head = f"{_subject_text(run, finding)} {_what(finding)}{call}"
    head += _neighbours_text(finding)
    why = _why(finding, cause)
    title = f"{head}: {why}" if why else head
    others = [op for op in ops if op != run.op] if not finding.ops else []
    return f"{title} (also in {operators_text(others)})" if others else title


def _neighbours_text(finding: Finding) -> str:
    """The nodes without which the provider does not take the call. An optimizer would remove an Identity."""
    before, after = finding.identities_before, finding.identities_after
    if not before:
        return ""
    kind = "other" if finding.in_larger_graph else "Identity"
    if after:
        return f", between {kind} nodes"
    return f", behind {counted(before, f'{kind} node')}"


def _head_by_trigger(run: Run, finding: Finding, trigger: Trigger, ops: Sequence[str]) -> str:
    subject = trigger.pattern or trigger.formula or trigger.ops[0]
    if not trigger.formula and subject not in ops:
        subject = f"{subject} inside {run.subject}" if run.op != GRAPH else subject
    what = _what(finding)
    if trigger.ignored:
        what = f"ignores {trigger.ignored}"
    elif trigger.kind:
        what = "gives a wrong shape" if trigger.kind is FindingKind.SHAPE else "gives a wrong value"
    # A cause tells which extreme values it strikes, but not which ordinary ones.
    is_told_by_cause = finding.cause not in VAGUE_CAUSES and finding.severity is not Severity.SERIOUS
    values_are_told = len(finding.ranges) == 1 or is_told_by_cause
    return f"{subject} {what}{conditions(trigger, with_values=not values_are_told)}"


def operators_text(ops: Sequence[str]) -> str:
    """For a title: a few operators by name, and else their number."""
    return listed(ops) if 0 < len(ops) <= _NAMED else counted(len(ops), "operator")


def _subject_text(run: Run, finding: Finding) -> str:
    if finding.graph:
        return FindingText(finding).subject(run)
    return some_of(list(dict.fromkeys(finding.ops)), _NAMED) or run.subject


def _why(finding: Finding, cause: str | None) -> str:
    """The finding's cause, else the fault's, else the start of the runtime's error, else nothing."""
    if finding.rewriter and finding.blamed:
        return f"a fault of {runtime(finding.blamed).title}, met as {finding.rewriter} folds constants"
    if finding.cause:
        return FindingText(finding).cause
    if cause:
        return explain_cause(cause)
    only_follows = finding.trigger and finding.trigger.kind
    if finding.kind is FindingKind.ERROR and finding.message and not only_follows:
        said = without_assertion(finding.message.first_quote)
        return textwrap.shorten(said, _MESSAGE_CHARACTERS, placeholder=" [...]")
    return ""


def _what(finding: Finding) -> str:
    """The verb of a title, with the swept range if that is unbroken."""
    text = FindingText(finding)
    if finding.kind is FindingKind.ERROR:
        return text.what
    if finding.severity is Severity.ACCURACY:
        what = "is slightly off"
    elif finding.kind is FindingKind.MASKED:
        what = "gives a finite number"
    else:
        what = text.what
    return what + text.swept_range if len(finding.ranges) == 1 else what


def _attributes_text(run: Run, finding: Finding) -> str:
    """The attributes of a probe's call whose trigger is not known. A cause says more than they would."""
    if finding.cause or finding.ops or not finding.probe or not finding.example:
        return ""
    if operator(run.op).spec.trained:  # its attributes would fill many lines
        return f" on the probe '{finding.probe}'"
    attributes = [
        f"{name}={clipped(show(value), _VALUE_CHARACTERS)}"
        for name, value in finding.example.attributes.items()
    ]
    inputs = [f"{name} {finding.example.shapes[name]}" for name in finding.example.inputs]
    text = f" with {listed(attributes)}" if attributes else ""
    return f"{text}, on {listed(inputs)}" if inputs else text


def _variants_text(members: Sequence[Member]) -> str:
    """The dtypes and opsets, if the operator's usual ones are not among them."""
    run, finding = members[0]
    if finding.ops or not schemas.schema_history(run.op):
        return ""
    dtypes = sorted({other.dtype for other, _ in members})
    opsets = sorted({other.opset for other, _ in members})
    usual_opset = schemas.default_opset(run.op)
    schema = schemas.schema_at(run.op, usual_opset)
    text = ""
    if schema and schemas.variant_dtypes(schema)[0].name not in dtypes:
        text += f" in {some_of(dtypes, _NAMED)}"
    if usual_opset not in opsets:
        text += at_opsets(opsets, _NAMED)
    return text


def fault_counts(faults: Sequence[Fault]) -> str:
    """Such as "3 faults: 1 serious, 2 extreme"."""
    counts = Counter(fault.severity for fault in faults if fault.severity)
    parts = ", ".join(f"{count:,} {severity}" for severity, count in counts.items())
    total = counted(len(faults), "fault")
    return f"{total}: {parts}" if parts else total
