"""The sentences that every format shares."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ovcheck.results.report import Example, Finding, Host, Report, Run
from ovcheck.text import counted, grouped, listed, show, some_of, ulp_text

_CAUSES = {
    "unwritten-output": "it never writes the output, so the result is whatever the memory held",
    "one-pass-variance": "it takes the variance as E[x^2] - E[x]^2, which cancels",
    "negated-comparison": "it negates the opposite comparison, so a NaN operand gives true",
    "dropped-nan": "a NaN input is treated as a number",
    "early-exp-overflow": "its exp overflows half a binade early, where x / ln 2 rounds up to 128",
    "clamped-infinity": "infinity is clamped to the largest finite value",
    "saturation": "it saturates where it should wrap",
    "int32-narrowing": "wider integers are narrowed to int32",
    "integer-in-float32": "integers are computed in float32",
    "integer-in-float64": "integers are computed in float64",
    "float64-in-float32": "float64 is computed in float32",
    "optimizer": "the graph optimizer, as the fault is gone when that is off",
}
_VERBS = {
    "masked": "gives a finite number where the truth is NaN or infinite",
    "value": "gives a wrong value",
    "shape": "gives a wrong shape or dtype",
    "disagree": "disagrees with another provider",
    "error": "takes the model and then fails",
    "crash": "crashes",
    "timeout": "hangs",
    "nan": "gives NaN",
    "inf": "gives inf",
    "growth": "takes time that grows faster than promised",
    "slow": "is slower than elsewhere",
}
CPU_IGNORES_OPTIONS = "ONNX Runtime's CPU provider takes no options, so those given to it were not tested"
_TIMING_KINDS = ("growth", "slow")  # their message says it all
_INLINE_CHARACTERS = 72


def explain_cause(cause: str) -> str:
    if cause.startswith("naive-"):
        flushed = ", with subnormals flushed to zero" if cause.endswith("-ftz") else ""
        return f"it computes the naive formula in {cause.split('-')[1]}{flushed}"
    return _CAUSES.get(cause, cause)


def variants_text(runs: Sequence[Any]) -> str:
    """Such as 'float16, float32 at opsets 12, 18', for runs or tables."""
    by_dtype = {
        group[0].dtype: tuple(sorted({run.opset for run in group}))
        for group in grouped(runs, lambda run: run.dtype)
    }
    parts = []
    for names in grouped(by_dtype, by_dtype.__getitem__):
        opsets = by_dtype[names[0]]
        # Python functions have no opset.
        at = f" at opset{'s' * (len(opsets) > 1)} {listed(opsets)}" if any(opsets) else ""
        parts.append(listed(names) + at)
    return "; ".join(parts)


def what_happens(finding: Finding) -> str:
    example = finding.example
    if finding.kind == "inf" and example and example.got_value == "-inf":
        return "gives -inf"
    return _VERBS.get(finding.kind, f"has a '{finding.kind}' finding")


def where(finding: Finding) -> str:
    """The failing inputs, read from the onset outward."""
    if finding.first is None or finding.region == "nan":
        return "for NaN" if finding.region == "nan" else f"at {counted(finding.count, 'point')}"
    if finding.first == finding.last:
        return f"at {show(finding.first)}"
    scattered = f" ({counted(finding.count, 'point')}, scattered)" if len(finding.ranges) > 1 else ""
    if finding.region == "negative":
        return f"from {show(finding.last)} down to {show(finding.first)}{scattered}"
    return f"from {show(finding.first)} up to {show(finding.last)}{scattered}"


def _tensor_text(example: Example, name: str, values: Any) -> str:
    text = show(values)
    if values is None or len(text) > _INLINE_CHARACTERS:
        return f"a tensor of shape {example.shapes.get(name, [])}"
    return text


def example_text(finding: Finding) -> str:
    example = finding.example
    if example is None:
        return ""
    inputs = ", ".join(
        f"{name} = {_tensor_text(example, name, values)}" for name, values in example.inputs.items()
    )
    if finding.probe and example.attributes:
        inputs += " with " + ", ".join(
            f"{name} = {show(value)}" for name, value in example.attributes.items()
        )
    if example.index is None:
        return inputs
    several = len(example.expected) > 1 or any(size > 1 for size in example.shapes.get(finding.output, []))
    element = f" at {finding.output}{example.index or ''}" if several else ""
    inexact = finding.kind == "value" and "float" in example.dtypes.get(finding.output, "float")
    error = f" ({ulp_text(float(example.ulp or 0))} ULP off)" if inexact else ""
    return f"{inputs} gives {show(example.got_value)}{element}, not {show(example.expected_value)}{error}"


def why(finding: Finding, *, with_cause: bool = True) -> str:
    """The cause and whatever else is known, as whole sentences."""
    sentences = []
    if finding.kind == "value" and finding.budget and "operator's range" not in finding.message:
        sentences.append(f"That is over a budget of {finding.budget}.")
    if finding.message:
        text = f"the runtime says: {finding.message}" if finding.kind == "error" else finding.message
        sentences.append(text[0].upper() + text[1:].rstrip(".") + ".")
    if finding.cause and with_cause:
        sentences.append(f"Cause: {explain_cause(finding.cause)} [{finding.cause}].")
    return " ".join(sentences)


def finding_sentence(runs: Sequence[Run], finding: Finding, *, with_example: bool = True) -> str:
    """Who is wrong, from which input, and why. `runs` are those that have this same finding."""
    if finding.kind in _TIMING_KINDS:
        return f"{runs[0].label} {what_happens(finding)}, in {variants_text(runs)}. {why(finding)}"
    probe = f" of the probe '{finding.probe}'" if finding.probe else ""
    nodes = f" at {listed(finding.nodes)}" if finding.nodes else ""
    example = (
        f" {example_text(finding)}." if with_example and finding.example and finding.example.inputs else ""
    )
    head = f"{runs[0].label} {what_happens(finding)}{nodes} {where(finding)}{probe}, in {variants_text(runs)}"
    return f"{head}{':' + example if example else '.'} {why(finding)}".strip()


def versions_text(versions: dict[str, str]) -> str:
    names = {"python": "Python", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
    ordered = sorted(versions.items(), key=lambda item: item[0] == "python")
    return ", ".join(f"{names.get(name, name)} {version}" for name, version in ordered)


def host_text(host: Host) -> str:
    return f"{host.cpu} ({host.isa}), {host.os}"


def options_text(report: Report) -> str:
    return " ".join(
        f"{name}:{key}={value}" + " (no effect)" * (name == "cpu")
        for name, items in report.provider_options.items()
        for key, value in items.items()
    )


def header_lines(report: Report) -> list[str]:
    environments = [
        (label, versions_text(versions)) for label, versions in report.environments.items() if versions
    ]
    lines = [f"ovcheck {report.ovcheck}", *(f"{label}: {text}" for label, text in environments)]
    if [label for label, _ in environments] == ["default"]:
        lines = [f"ovcheck {report.ovcheck}, {environments[0][1]}"]
    lines += [f"Provider options: {options_text(report)}"] if report.provider_options else []
    return [*lines, host_text(report.host)]


def run_notes(run: Run) -> list[str]:
    notes = list(run.notes)
    if run.identities:
        notes.append(
            f"it declined the bare model, and ran it behind {counted(run.identities, 'Identity node')}"
        )
    if run.nodes_on_cpu:
        own, others = some_of(run.nodes_on_provider), some_of(run.nodes_on_cpu)
        notes.append(f"it ran {own}; the CPU provider ran {others}")
    if run.batched and run.swept:
        notes.append(
            f"{counted(run.points, 'point')} ran in batches, and a sample also in the declared shape"
        )
    elif run.batched:
        notes.append("points ran in batches, and a sample also in the declared shape")
    return notes


def statuses(runs: Sequence[Run]) -> Iterator[tuple[str, str]]:
    """What is `ok`, what is `unchecked` and why, and each `note`."""
    for group in grouped((run for run in runs if run.status == "ok"), lambda run: run.label):
        yield "ok", f"{group[0].label} is ok in {variants_text(group)}."
    unchecked = (run for run in runs if not run.judged)
    for group in grouped(unchecked, lambda run: (run.label, run.status, run.reason)):
        run, variants = group[0], variants_text(group)
        yield "unchecked", f"{run.label} was not checked in {variants} ({run.status}): {run.reason}."
    for pairs in grouped(((run, note) for run in runs for note in run_notes(run)), lambda pair: pair[1]):
        having = [run for run, _ in pairs]
        yield (
            "note",
            f"Note on {listed(run.label for run in having)} in {variants_text(having)}: {pairs[0][1]}.",
        )


def summary_lines(report: Report) -> list[str]:
    lines = []
    for runs in grouped(report.runs, lambda run: run.target):
        tally = Counter(run.status for run in runs)
        parts = [f"{tally[status]:,} {status}" for status in ("ok", "diverged") if tally[status]]
        unchecked = [f"{tally[s]:,} {s}" for s in ("declined", "unjudged", "skipped") if tally[s]]
        parts += (
            [f"{sum(not run.judged for run in runs):,} not checked ({', '.join(unchecked)})"]
            if unchecked
            else []
        )
        lines.append(f"{runs[0].target}: {', '.join(parts)}")
    findings = len(report.findings())
    verdict = counted(findings, "finding") if findings else "No finding"
    if not any(run.judged for run in report.runs):
        verdict = "Nothing was judged"
    lines = [f"{verdict} in {counted(len(report.runs), 'run')}. " + "; ".join(lines) + "." * bool(lines)]
    tolerated = {
        "imprecise (findings under --strict)": sum(run.imprecise for run in report.runs),
        "with a subnormal flushed to zero": sum(run.flushed for run in report.runs),
        "undefined by the spec": sum(run.undefined for run in report.runs if run.op != "graph"),
        "undefined, or too sensitive to rounding to judge": sum(
            run.undefined for run in report.runs if run.op == "graph"
        ),
    }
    if counts := [f"{count:,} {text}" for text, count in tolerated.items() if count]:
        lines.append(f"Points that are no finding: {', '.join(counts)}.")
    return lines if report.complete else [*lines, "This report is incomplete."]
