"""The one description of a finding. Every format puts its own lines together from these parts."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ovcheck.numerics.dtypes import TYPES, float_info, is_float
from ovcheck.render.causes import explain_cause
from ovcheck.render.error_size import counts_in_ulp
from ovcheck.render.remarks import sentence
from ovcheck.render.run import ran_on, variants_text
from ovcheck.results.kinds import FindingKind, Region, SessionKind
from ovcheck.results.remarks import Detail, Remark, Text
from ovcheck.results.report import Example, Finding, Number, Run
from ovcheck.results.values import leading_values, plain
from ovcheck.runtimes.worker.session_settings import OPTIMIZER_LEVELS
from ovcheck.text import clipped, counted, listed, show, some_of, ulp_text

_VERBS = {
    FindingKind.MASKED: "gives a finite number where the truth is NaN or infinite",
    FindingKind.VALUE: "gives a wrong value",
    FindingKind.DISAGREE: "disagrees with another provider",
    FindingKind.ERROR: "fails",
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
_NAMED_NODES = 4
_NAMED_PLACES = 3
_INLINE_CHARACTERS = 72
_TENSOR_CHARACTERS = 200


def edges(finding: Finding) -> list[tuple[str, Number]]:
    """The "onset", nearest zero, and the "end" of one unbroken range, where bisection found them."""
    scattered = len(finding.ranges) > 1 or (finding.message and finding.message.has(Detail.GAPS))
    if finding.first is None or finding.last is None or finding.first == finding.last or scattered:
        return []
    ends = [("from", finding.first), ("to", finding.last)]
    outward = zip(("onset", "end"), ends[::-1] if finding.region is Region.NEGATIVE else ends, strict=True)
    exact = [(word, value) for word, (name, value) in outward if name in finding.refined]
    return [(word, value) for word, value in exact if word == "onset" or abs(float(value)) not in _LARGEST]


def _layout(message: Remark | None) -> tuple[Any, ...]:
    """The dtype and shape that were seen, and those expected. A stored report has only their sentence."""
    if message and message.code is Text.JOINED:
        return next(filter(None, map(_layout, message.details)), ())
    return message.details if message and message.code is Detail.OTHER_LAYOUT else ()


@dataclass(frozen=True)
class FindingText:
    finding: Finding

    def subject(self, run: Run) -> str:
        ops = self.finding.ops
        if not self.finding.graph:
            return listed(ops) or run.subject
        if len(ops) > _NAMED_NODES:
            return f"A graph of {len(ops)} nodes ({some_of(list(dict.fromkeys(ops)))})"
        return " + ".join(ops) + " alone" * (len(ops) == 1)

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
        if kind is FindingKind.SHAPE:
            return f"gives a wrong {self._wrong_part}"
        return _VERBS.get(kind, f"has a '{kind}' finding")

    @property
    def _wrong_part(self) -> str:
        example, name = self.finding.example, self.finding.output
        if layout := _layout(self.finding.message):
            dtype, shape, true_dtype, true_shape = layout
            return " and ".join(["shape"] * (shape != true_shape) + ["dtype"] * (dtype != true_dtype))
        if example and (got := example.got.get(name)) is not None and name in example.shapes:
            if np.shape(got) != tuple(example.shapes[name]) and (np.size(got) or all(example.shapes[name])):
                return "shape"
            if np.size(got):
                return "dtype"
        return "kind of tensor"

    @property
    def what_at_nodes(self) -> str:
        return self.what + f" at {listed(self.finding.nodes)}" * bool(self.finding.nodes)

    @property
    def elsewhere(self) -> str:
        """The other places in a model, each by its last node."""
        places = self.finding.also_at
        noun = "more node" if len(self.finding.nodes) == 1 else "more such subgraph"
        names = some_of([nodes[-1] for nodes in places], _NAMED_PLACES)
        return (
            f"{counted(len(places), noun)}{', ending in' if len(self.finding.nodes) > 1 else ':'} {names}"
            * bool(places)
        )

    @property
    def where(self) -> str:
        """The failing inputs, read from the onset outward."""
        finding = self.finding
        if finding.graph:
            return f"in {counted(finding.count, 'graph')}"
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
            if finding.count == 1 and not finding.probe and finding.example and finding.example.inputs:
                return f"at {_tensors(finding.example, finding.example.inputs, _INLINE_CHARACTERS)}"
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
        inputs = _tensors(example, example.inputs, _INLINE_CHARACTERS)
        inputs += f" with {_attributes(example)}" if self.finding.probe and example.attributes else ""
        if example.index is None:
            return inputs
        output = self.finding.output
        several = len(example.expected) > 1 or any(size > 1 for size in example.shapes.get(output, []))
        element = f" at {output}{example.index or ''}" if several else ""
        got, expected = show(example.got_value), show(example.expected_value)
        if example.operands and not all(
            _fits(values, _INLINE_CHARACTERS) for values in example.inputs.values()
        ):
            element += f" (from {_tensors(example, example.operands)})"
        if self.finding.kind is FindingKind.DISAGREE:
            return f"{inputs} gives {got}{element}, where the other provider gives {expected}"
        return f"{inputs} gives {got}{element}, not {expected}{self._error(example)}"

    def _error(self, example: Example) -> str:
        if example.steps is not None:
            return f" ({ulp_text(float(example.steps))} step{'s' * (example.steps != 1)} off)"
        inexact = self.finding.kind is FindingKind.VALUE and example.ulp is not None
        inexact = inexact and counts_in_ulp(example.got_value, example.expected_value)
        return f" ({ulp_text(float(example.ulp or 0))} ULP off)" if inexact else ""

    @property
    def budget(self) -> str:
        """Integers have no ULP."""
        example = self.finding.example
        whole = example and isinstance(example.expected_value, int)
        return self.finding.budget.replace(" ULP", "") if whole else self.finding.budget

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
            sentences.append(f"That is over a budget of {self.budget}.")
        if text := sentence(message):
            text = f"the runtime says: {text}" if finding.kind is FindingKind.ERROR else text
            sentences.append(text[0].upper() + text[1:].rstrip(".") + ".")
        sentences += [f"{text[0].upper()}{text[1:]}." for text in (finding.convention, self.session) if text]
        sentences += [f"The same happens at {self.elsewhere}."] * bool(finding.also_at)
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

    def sentence(self, runs: Sequence[Run], *, with_example: bool = True, with_cause: bool = True) -> str:
        """Who is wrong, from which input, and why. `runs` are those that have this same finding."""
        finding, who, variants = self.finding, runs[0].label, variants_text(runs)
        if self.is_timing:
            return f"{who} {self.what}, in {variants}. {self.why()}"
        probe = f" of the probe '{finding.probe}'" if finding.probe else ""
        example = f": {self.example}" if with_example and finding.example and finding.example.inputs else ""
        why = self.why(with_cause=with_cause)
        return f"{who} {self.what_at_nodes} {self.where}{probe}, in {variants}{example}. {why}".strip()

    def headline(self, run: Run) -> str:
        model = f" of {run.case}" if self.finding.ops and not self.finding.graph else ""
        return f"{self.subject(run)} on {run.target} {self.what_at_nodes}{model}{self.swept_range}"

    def facts(self, runs: Sequence[Run]) -> list[tuple[str, str]]:
        finding, example, message = self.finding, self.finding.example, sentence(self.finding.message)
        facts, seen = [("Variants", variants_text(runs)), ("Probe", finding.probe)], ""
        if example:
            expected, seen = self._expected_and_seen(example)
            facts += [("Input", _tensors(example, example.inputs)), ("Attributes", _attributes(example))]
            facts += [("Operands of the wrong element", _tensors(example, example.operands))]
            facts += [("Other provider" if finding.kind is FindingKind.DISAGREE else "Expected", expected)]
            failing = f"{finding.count:,} of {counted(runs[0].points, 'point')}"
            failing = f"{counted(finding.count, 'graph')} shrank to this" if finding.graph else failing
            where = self.swept_range.replace(f"{counted(finding.count, 'point')}, ", "")
            facts += [("Seen", seen), ("Failing", failing + f",{where}" * bool(where))]
        cause = f"{self.cause} ({finding.cause})" if finding.cause else "not identified"
        facts += [(word.title(), f"{show(value)} (exact, by bisection)") for word, value in edges(finding)]
        facts += [
            ("Budget", self.budget if finding.kind is FindingKind.VALUE else ""),
            ("Cause", cause if example else ""),
            ("Convention", finding.convention),
            ("Workaround", self.workaround),
            ("Session", self.session),
            ("Note", "" if message == seen else message),
            ("Also at", self.elsewhere),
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


def _tensors(example: Example, tensors: Mapping[str, Any], most: int = _TENSOR_CHARACTERS) -> str:
    def text(name: str, values: Any) -> str:
        if _fits(values, most):
            return f"{name} = {show(values)}"
        known = [*example.leading[name], "..."] if values is None and name in example.leading else values
        start = "a tensor" if known is None else leading_values(np.array(known, object).flat, most // 2)
        return f"{name} = {start} of shape {example.shapes.get(name, [])}"

    return ", ".join(text(name, values) for name, values in tensors.items())


def _attributes(example: Example) -> str:
    return ", ".join(
        f"{name} = {clipped(show(value), _TENSOR_CHARACTERS)}" for name, value in example.attributes.items()
    )
