"""The one description of a finding. Every format puts its own lines together from these parts."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ovcheck.numerics.dtypes import TYPES, float_info, is_float
from ovcheck.render.causes import explain_cause
from ovcheck.render.remarks import sentence
from ovcheck.render.run import ran_on, variants_text
from ovcheck.results.kinds import FindingKind, Region, SessionKind
from ovcheck.results.remarks import Detail, Text
from ovcheck.results.report import Example, Finding, Run
from ovcheck.results.values import plain
from ovcheck.runtimes.worker.session_settings import OPTIMIZER_LEVELS
from ovcheck.text import counted, listed, show, ulp_text

_VERBS = {
    FindingKind.MASKED: "gives a finite number where the truth is NaN or infinite",
    FindingKind.VALUE: "gives a wrong value",
    FindingKind.SHAPE: "gives a wrong shape or dtype",
    FindingKind.DISAGREE: "disagrees with another provider",
    FindingKind.ERROR: "takes the model and then fails",
    FindingKind.CRASH: "crashes",
    FindingKind.TIMEOUT: "hangs",
    FindingKind.NAN: "gives NaN",
    FindingKind.INF: "gives inf",
    FindingKind.GROWTH: "takes time that grows faster than promised",
    FindingKind.SLOW: "is slower than elsewhere",
}
_SESSIONS = {
    SessionKind.DEFAULT: "only a default session has this fault, and the isolated run does not",
    SessionKind.ISOLATED: "a default session does not have this fault",
}

# A fault that lasts to the end of its dtype has no onset there.
_LARGEST = {float(plain(np.asarray(float_info(dtype).max, dtype))) for dtype in TYPES if is_float(dtype)}
_INLINE_CHARACTERS = 72
_TENSOR_CHARACTERS = 200


def onsets(finding: Finding) -> dict[str, Any]:
    """The end nearest zero, and the far one if bisection found where the fault stops."""
    if finding.first is None or finding.last is None or finding.region is Region.NAN:
        return {}
    ends = [("from", finding.first), ("to", finding.last)]
    near, (name, far) = ends[::-1] if finding.region is Region.NEGATIVE else ends
    stops = name in finding.refined and far != near[1] and abs(float(far)) not in _LARGEST
    return dict([near, *[(name, far)] * stops])


@dataclass(frozen=True)
class FindingText:
    finding: Finding

    def subject(self, run: Run) -> str:
        return listed(self.finding.ops) or run.subject

    @property
    def what(self) -> str:
        kind, example = self.finding.kind, self.finding.example
        if kind is FindingKind.INF and example and example.got_value == "-inf":
            return "gives -inf"
        if (
            kind is FindingKind.ERROR
            and self.finding.message
            and self.finding.message.has(Detail.DOES_NOT_LOAD)
        ):
            return "does not load the model"
        return _VERBS.get(kind, f"has a '{kind}' finding")

    @property
    def what_at_nodes(self) -> str:
        return self.what + f" at {listed(self.finding.nodes)}" * bool(self.finding.nodes)

    @property
    def where(self) -> str:
        """The failing inputs, read from the onset outward."""
        finding = self.finding
        if finding.first is None or finding.region is Region.NAN:
            return "for NaN" if finding.region is Region.NAN else f"at {counted(finding.count, 'point')}"
        if finding.first == finding.last:
            return f"at {show(finding.first)}"
        scattered = f" ({counted(finding.count, 'point')}, scattered)" if len(finding.ranges) > 1 else ""
        if finding.region is Region.NEGATIVE:
            return f"from {show(finding.last)} down to {show(finding.first)}{scattered}"
        return f"from {show(finding.first)} up to {show(finding.last)}{scattered}"

    @property
    def swept_range(self) -> str:
        return "" if self.finding.first is None else f" {self.where}"

    @property
    def extent(self) -> str:
        """Where, and at how many points or at which."""
        finding = self.finding
        if spans := [f"{s.first}" + f" to {s.last}" * (s.count != 1) for s in finding.failing_points]:
            return f"{self.where} (numbered {', '.join(spans[:4])}{', ...' * (len(spans) > 4)})"
        scattered = finding.first != finding.last and len(finding.ranges) > 1
        has_count = finding.region is not Region.NAN and (finding.first is None or scattered)
        return self.where if has_count else f"{self.where} ({counted(finding.count, 'point')})"

    @property
    def is_timing(self) -> bool:
        """Then it has no inputs, and its message says it all."""
        return self.finding.kind in (FindingKind.GROWTH, FindingKind.SLOW)

    @property
    def example(self) -> str:
        if (example := self.finding.example) is None:
            return ""
        inputs = _tensors(example, example.inputs, _INLINE_CHARACTERS, "{} = a tensor of shape {}")
        inputs += f" with {_attributes(example)}" if self.finding.probe and example.attributes else ""
        if example.index is None:
            return inputs
        output = self.finding.output
        several = len(example.expected) > 1 or any(size > 1 for size in example.shapes.get(output, []))
        element = f" at {output}{example.index or ''}" if several else ""
        got, expected = show(example.got_value), show(example.expected_value)
        return f"{inputs} gives {got}{element}, not {expected}{self._error(example)}"

    def _error(self, example: Example) -> str:
        if example.steps is not None:
            return f" ({ulp_text(float(example.steps))} step{'s' * (example.steps != 1)} off)"
        floating = "float" in example.dtypes.get(self.finding.output, "float")
        inexact = self.finding.kind is FindingKind.VALUE and floating
        return f" ({ulp_text(float(example.ulp or 0))} ULP off)" if inexact else ""

    @property
    def brief(self) -> str:
        if (example := self.finding.example) and example.index is not None:
            return f"it gives {show(example.got_value)}, not {show(example.expected_value)}"
        message = textwrap.shorten(sentence(self.finding.message), 90, placeholder=" [...]")
        return "it fails: " * (self.finding.kind is FindingKind.ERROR) + message

    def why(self, *, with_cause: bool = True) -> str:
        """The cause and whatever else is known, as whole sentences."""
        finding, message, sentences = self.finding, self.finding.message, []
        # A result outside the operator's range may be within budget, and a stored message may say so.
        in_doubt = message and (message.has(Detail.OUT_OF_RANGE) or message.code is Text.QUOTED)
        if finding.kind is FindingKind.VALUE and finding.budget and not in_doubt:
            sentences.append(f"That is over a budget of {finding.budget}.")
        if text := sentence(message):
            text = f"the runtime says: {text}" if finding.kind is FindingKind.ERROR else text
            sentences.append(text[0].upper() + text[1:].rstrip(".") + ".")
        sentences += [f"{text[0].upper()}{text[1:]}." for text in (finding.convention, self.session) if text]
        if finding.cause and with_cause:
            sentences.append(f"Cause: {self.cause} [{finding.cause}].")
        return " ".join(sentences)

    @property
    def session(self) -> str:
        return _SESSIONS.get(self.finding.only_in, "")

    @property
    def cause(self) -> str:
        if passes := self.finding.optimizer_pass:
            return f"the graph optimizer's {passes}, as the fault is gone without that"
        return explain_cause(self.finding.cause or "")

    @property
    def workaround(self) -> str:
        """One line of Python, for a fault of the optimizer."""
        if passes := self.finding.optimizer_pass:
            return f"ort.InferenceSession(model, disabled_optimizers={json.dumps(passes.split(', '))})"
        level = OPTIMIZER_LEVELS.get(self.finding.safe_optimizer)
        return f"options.graph_optimization_level = ort.GraphOptimizationLevel.{level}" if level else ""

    def sentence(self, runs: Sequence[Run], *, with_example: bool = True) -> str:
        """Who is wrong, from which input, and why. `runs` are those that have this same finding."""
        finding, who, variants = self.finding, runs[0].label, variants_text(runs)
        if self.is_timing:
            return f"{who} {self.what}, in {variants}. {self.why()}"
        probe = f" of the probe '{finding.probe}'" if finding.probe else ""
        example = f": {self.example}" if with_example and finding.example and finding.example.inputs else ""
        return f"{who} {self.what_at_nodes} {self.where}{probe}, in {variants}{example}. {self.why()}".strip()

    def headline(self, run: Run) -> str:
        model = f" of {run.case}" if self.finding.ops else ""
        return f"{self.subject(run)} on {run.target} {self.what_at_nodes}{model}{self.swept_range}"

    def facts(self, runs: Sequence[Run]) -> list[tuple[str, str]]:
        finding, example, message = self.finding, self.finding.example, sentence(self.finding.message)
        facts, seen = [("Variants", variants_text(runs)), ("Probe", finding.probe)], ""
        if example:
            expected, seen = self._expected_and_seen(example)
            facts += [("Input", _tensors(example, example.inputs)), ("Attributes", _attributes(example))]
            facts += [("Other provider" if finding.kind is FindingKind.DISAGREE else "Expected", expected)]
            facts += [("Seen", seen), ("Failing", f"{finding.count:,} of {counted(runs[0].points, 'point')}")]
        cause = f"{self.cause} ({finding.cause})" if finding.cause else "not identified"
        ends = (
            f"{show(value)} ({'exact, by bisection' if name in finding.refined else 'a swept value'})"
            for name, value in onsets(finding).items()
        )
        facts += [
            ("Onset", ", ending at ".join(ends)),
            ("Budget", finding.budget if finding.kind is FindingKind.VALUE else ""),
            ("Cause", cause if example else ""),
            ("Convention", finding.convention),
            ("Workaround", self.workaround),
            ("Session", self.session),
            ("Note", "" if message == seen else message),
            ("Wrong model outputs", "" if finding.affects is None else listed(finding.affects) or "none"),
            ("Ran on", ran_on(runs[0], finding.only_in)),
        ]
        return [(label, text) for label, text in facts if text]

    def _expected_and_seen(self, example: Example) -> tuple[str, str]:
        name, message = self.finding.output, sentence(self.finding.message)
        if name not in example.got:
            return _tensors(example, example.expected) or "a result", message
        expected = _tensors(example, {name: example.expected.get(name)})
        seen = _tensors(example, {name: example.got[name]})
        if example.index is None:
            return expected, seen if _fits(example.got[name]) else message
        printable = _fits(example.got[name]) and _fits(example.expected.get(name))
        if not printable or any(size > 4 for size in example.shapes.get(name, [])):
            values = example.expected_value, example.got_value
            expected, seen = (f"{name}{example.index} = {show(value)}" for value in values)
        return expected, seen + self._error(example)


def _fits(values: Any, most: int = _TENSOR_CHARACTERS) -> bool:
    return values is not None and len(show(values)) <= most


def _tensors(
    example: Example, tensors: Mapping[str, Any], most: int = _TENSOR_CHARACTERS, long: str = "{} of shape {}"
) -> str:
    return ", ".join(
        f"{name} = {show(values)}" if _fits(values, most) else long.format(name, example.shapes.get(name, []))
        for name, values in tensors.items()
    )


def _attributes(example: Example) -> str:
    return ", ".join(f"{name} = {show(value)}" for name, value in example.attributes.items())
