"""What a bug report says about a finding and about a run, for Markdown, HTML and JUnit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ovcheck.numerics.dtypes import TYPES, float_info, is_float
from ovcheck.render.overview import severity
from ovcheck.render.run import (
    explain_cause,
    options_text,
    statuses,
    variants_text,
    versions_text,
    what_happens,
    where,
)
from ovcheck.results.report import Example, Finding, Report, Run
from ovcheck.results.values import plain
from ovcheck.text import clipped, counted, listed, show, ulp_text

_TENSOR_CHARACTERS = 200
# A fault that lasts to the end of its dtype has no onset there.
_LARGEST = {float(plain(np.asarray(float_info(dtype).max, dtype))) for dtype in TYPES if is_float(dtype)}
_PROVIDERS = {
    "cpu": "ONNX Runtime's CPU provider",
    "openvino": "ONNX Runtime's OpenVINO provider",
    "python": "the case's own Python code",
    "openvino-native": "OpenVINO itself, with no ONNX Runtime",
}


def rank(run: Run, finding: Finding) -> tuple[object, ...]:
    """The worst kind first, and then the plainest example of it."""
    return severity(finding.kind), run.dtype != "float32", finding.region != "positive"


def subject(run: Run, finding: Finding) -> str:
    return listed(finding.ops) or (run.case if run.op == "graph" else run.op)


def headline(runs: Sequence[Run], finding: Finding) -> str:
    run = runs[0]
    nodes = f" at {listed(finding.nodes)}" if finding.nodes else ""
    place = f" {where(finding)}" if finding.first is not None else ""
    nodes += f" of {run.case}" if finding.ops else ""
    return f"{subject(run, finding)} on {run.target} {what_happens(finding)}{nodes}{place}"


def _tensors(example: Example, tensors: Mapping[str, Any], *, shaped: bool = True) -> str:
    def text(name: str, values: Any) -> str:
        if values is not None and len(whole := show(values)) <= _TENSOR_CHARACTERS:
            return f"{name} = {whole}"
        return f"{name} of shape {example.shapes.get(name, [])}" if shaped else name

    return ", ".join(text(name, values) for name, values in tensors.items())


def _expected_and_seen(finding: Finding, example: Example) -> tuple[str, str]:
    name = finding.output
    if name not in example.got:
        return _tensors(example, example.expected) or "a result", finding.message
    expected = _tensors(example, {name: example.expected.get(name)})
    seen = _tensors(example, {name: example.got[name]}, shaped=False)
    if example.index is None:
        return expected, seen if "=" in seen else finding.message
    if "=" not in expected or "=" not in seen or any(size > 4 for size in example.shapes.get(name, [])):
        element = f"{name}{example.index}"
        expected, seen = (
            f"{element} = {show(example.expected_value)}",
            f"{element} = {show(example.got_value)}",
        )
    inexact = finding.kind == "value" and "float" in example.dtypes.get(name, "float")
    return expected, seen + (f" ({ulp_text(float(example.ulp or 0))} ULP off)" if inexact else "")


def _ends(finding: Finding) -> dict[str, Any]:
    """The end nearest zero, and the far one if bisection found where the fault stops."""
    if finding.first is None or finding.last is None or finding.region == "nan":
        return {}
    ends = [("from", finding.first), ("to", finding.last)]
    near, (name, far) = ends[::-1] if finding.region == "negative" else ends
    stops = name in finding.refined and far != near[1] and abs(float(far)) not in _LARGEST
    return dict([near, *[(name, far)] * stops])


def onsets(finding: Finding) -> list[Any]:
    return list(_ends(finding).values())


def _onset(finding: Finding) -> str:
    return ", ending at ".join(
        f"{show(value)} ({'exact, by bisection' if name in finding.refined else 'a swept value'})"
        for name, value in _ends(finding).items()
    )


def ran_on(run: Run) -> str:
    provider = _PROVIDERS.get(run.provider, run.provider)
    if run.nodes_on_cpu:
        on_cpu = clipped(listed(run.nodes_on_cpu), 200)
        return f"{provider}, except that the CPU provider ran {on_cpu}"
    proof = (
        ""
        if run.provider in ("cpu", "openvino-native", "python")
        else ", with fallback to the CPU provider disabled"
    )
    padding = f", behind {counted(run.identities, 'Identity node')}" if run.identities else ""
    return f"{provider}{proof}{padding}"


def finding_facts(runs: Sequence[Run], finding: Finding) -> list[tuple[str, str]]:
    """Labelled facts. `runs` are those that have this same finding."""
    example = finding.example
    facts = [("Variants", variants_text(runs)), ("Probe", finding.probe)]
    seen = ""
    if example:
        expected, seen = _expected_and_seen(finding, example)
        attributes = ", ".join(f"{name} = {show(value)}" for name, value in example.attributes.items())
        facts += [("Input", _tensors(example, example.inputs)), ("Attributes", attributes)]
        facts += [("Other provider" if finding.kind == "disagree" else "Expected", expected), ("Seen", seen)]
        facts += [("Failing", f"{finding.count:,} of {counted(runs[0].points, 'point')}")]
    cause = f"{explain_cause(finding.cause)} ({finding.cause})" if finding.cause else "not identified"
    facts += [
        ("Onset", _onset(finding)),
        ("Budget", finding.budget if finding.kind == "value" else ""),
        ("Cause", cause if example else ""),
        ("Note", "" if finding.message == seen else finding.message),
        ("Wrong model outputs", "" if finding.affects is None else listed(finding.affects) or "none"),
        ("Ran on", ran_on(runs[0])),
    ]
    return [(label, text) for label, text in facts if text]


def status_lines(runs: Sequence[Run]) -> list[str]:
    return [text for _, text in statuses(runs)]


def environment_facts(report: Report) -> list[tuple[str, str]]:
    several = list(report.environments) != ["default"]
    facts = [
        (f"Versions ({label})" if several else "Versions", versions_text(versions))
        for label, versions in report.environments.items()
    ]
    facts += [
        ("Provider options", options_text(report)),
        ("OS", report.host.os),
        ("CPU", report.host.cpu),
        ("Instruction sets", report.host.isa),
        ("Checked by", f"ovcheck {report.ovcheck}{' with --strict' * report.strict}"),
    ]
    return [(label, text) for label, text in facts if text]


def web_link(link: str) -> str:
    """A case's link if it is safe to follow, else nothing."""
    safe = link.isascii() and link.isprintable() and not set(link) & set(" <>\"'`\\") and len(link) <= 500
    return link if safe and link.startswith(("https://", "http://")) else ""
