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
from ovcheck.render.remarks import as_sentence, input_sets_text, sentence
from ovcheck.render.run import ran_on, variants_text
from ovcheck.results.kinds import FindingKind, Region, SessionKind
from ovcheck.results.remarks import Detail, Remark, Text
from ovcheck.results.report import Example, Finding, Number, Run, Span
from ovcheck.results.values import is_quoted, leading_values, plain
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.session_options import spelled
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
_OF_ONNXRUNTIME = "the fault lies in ONNX Runtime itself, and not in this provider"
_SESSIONS = {
    SessionKind.DEFAULT: "only a default session has this fault, and the isolated run does not",
    SessionKind.ISOLATED: "only the isolated run fails: a default session does not have this fault",
}

# A fault that lasts to the end of its dtype has no onset there.
_LARGEST = {float(plain(np.asarray(float_info(dtype).max, dtype))) for dtype in TYPES if is_float(dtype)}
# How much a sentence spells out. More would spare a look at the JSON report, but bury the point.
_NAMED_NODES = 4  # of a fuzzed graph
_NAMED_PLACES = 3  # of a model that have the same finding
_NAMED_SPANS = 4  # of failing points
_INLINE_CHARACTERS = 72  # of a tensor inside a sentence
_TENSOR_CHARACTERS = 200  # of a tensor that has a line to itself
_ALIKE_CHARACTERS = 20  # of two long strings, before their first difference
_BRIEF_CHARACTERS = 90  # of a message in a list of faults
_LONGEST_AXIS = 4  # of an output that is shown whole; a longer axis hides the wrong element


def edges(finding: Finding) -> list[tuple[str, Number]]:
    """The "onset", nearest zero, and the "end" of one unbroken range, where bisection found them."""
    scattered = len(finding.ranges) > 1 or _has_detail(finding, Detail.GAPS)
    if finding.first is None or finding.last is None or finding.first == finding.last or scattered:
        return []
    values = {"from": finding.first, "to": finding.last}
    onset, end = ("to", "from") if finding.region is Region.NEGATIVE else ("from", "to")
    found = []
    if onset in finding.refined:
        found.append(("onset", values[onset]))
    if end in finding.refined and abs(float(values[end])) not in _LARGEST:
        found.append(("end", values[end]))
    return found


def _has_detail(finding: Finding, detail: Detail) -> bool:
    return finding.message is not None and finding.message.has(detail)


def _seen_and_true_layout(message: Remark | None) -> tuple[Any, ...]:
    """The dtype and shape that were seen, and those expected. Empty for a stored report's message."""
    if message is None:
        return ()
    if message.code is Detail.OTHER_LAYOUT:
        return tuple(message.named[key] for key in ("dtype", "shape", "true_dtype", "true_shape"))
    if message.code is Detail.IN_ITEM:
        return _seen_and_true_layout(message.details[1])
    if message.code is Text.JOINED:
        for part in message.details:
            if layout := _seen_and_true_layout(part):
                return layout
    return ()


@dataclass(frozen=True)
class FindingText:
    """The phrases that describe one finding."""

    finding: Finding

    def subject(self, run: Run) -> str:
        """What is at fault: an operator, a case, a model's nodes or a fuzzed graph."""
        ops = self.finding.ops
        if not self.finding.graph:
            return listed(ops) or run.subject
        if len(ops) > _NAMED_NODES:
            return f"A graph of {len(ops)} nodes ({some_of(list(dict.fromkeys(ops)))})"
        return f"{ops[0]} alone" if len(ops) == 1 else " + ".join(ops)

    @property
    def what(self) -> str:
        """What the provider does, such as "gives NaN"."""
        kind, example = self.finding.kind, self.finding.example
        if kind is FindingKind.INF and example and example.got_value == "-inf":
            return "gives -inf"
        if kind is FindingKind.ERROR and _has_detail(self.finding, Detail.BROKEN_MODEL):
            return "is rewritten to a broken model"
        if kind is FindingKind.ERROR and _has_detail(self.finding, Detail.DOES_NOT_LOAD):
            return "fails" if self.finding.rewriter else "does not load the model"
        if kind is FindingKind.SHAPE:
            return f"gives a wrong {self._wrong_part}"
        return _VERBS.get(kind, f"has a '{kind}' finding")

    @property
    def _wrong_part(self) -> str:
        """Which of the output's shape and dtype is wrong."""
        if layout := _seen_and_true_layout(self.finding.message):
            dtype, shape, true_dtype, true_shape = layout
            differs = {"shape": shape != true_shape, "dtype": dtype != true_dtype}
            return " and ".join(part for part, is_wrong in differs.items() if is_wrong)
        example, name = self.finding.example, self.finding.output
        if example is None or example.got.get(name) is None or name not in example.shapes:
            return "kind of tensor"
        got, true_shape = example.got[name], example.shapes[name]
        if np.size(got):
            return "dtype" if np.shape(got) == tuple(true_shape) else "shape"
        # Nested lists lose the shape of an empty tensor, so only a truth with elements settles it.
        return "shape" if all(true_shape) else "kind of tensor"

    @property
    def what_at_nodes(self) -> str:
        return f"{self.what} at {listed(self.finding.nodes)}" if self.finding.nodes else self.what

    @property
    def elsewhere(self) -> str:
        """The other places in a model that have this finding, each by its last node."""
        places = self.finding.also_at
        if not places:
            return ""
        noun = "more node" if len(self.finding.nodes) == 1 else "more such subgraph"
        link = ", ending in" if len(self.finding.nodes) > 1 else ":"
        names = some_of([nodes[-1] for nodes in places], _NAMED_PLACES)
        return f"{counted(len(places), noun)}{link} {names}"

    @property
    def where(self) -> str:
        """The failing inputs, read from the onset outward."""
        finding = self.finding
        if finding.graph:
            return f"in {counted(finding.count, 'graph')}"
        if finding.region is Region.NAN:
            return "for NaN"
        if finding.first is None:
            return f"at {counted(finding.count, 'point')}"
        if finding.first == finding.last:
            return f"at {show(finding.first)}"
        scattered = f" ({counted(finding.count, 'point')}, scattered)" if len(finding.ranges) > 1 else ""
        if finding.region is Region.NEGATIVE:
            return f"from {show(finding.last)} down to {show(finding.first)}{scattered}"
        return f"from {show(finding.first)} up to {show(finding.last)}{scattered}"

    @property
    def swept_range(self) -> str:
        """The failing inputs after a space, or "" if nothing was swept."""
        return "" if self.finding.first is None else f" {self.where}"

    @property
    def extent(self) -> str:
        """Where it fails, and at how many points or at which."""
        finding = self.finding
        if finding.failing_points:
            if finding.count == 1 and not finding.probe and finding.example and finding.example.inputs:
                return f"at {_tensors_text(finding.example, finding.example.inputs, _INLINE_CHARACTERS)}"
            return f"{self.where} (numbered {_point_numbers(finding.failing_points)})"
        scattered = finding.first != finding.last and len(finding.ranges) > 1
        where_has_count = finding.region is not Region.NAN and (finding.first is None or scattered)
        return self.where if where_has_count else f"{self.where} ({counted(finding.count, 'point')})"

    @property
    def is_timing(self) -> bool:
        """Whether it is about time. Then it has no inputs, and its message holds all the facts."""
        return self.finding.kind in (FindingKind.GROWTH, FindingKind.SLOW)

    @property
    def example(self) -> str:
        """Such as "x = 89 gives inf, not 89", or only the inputs if no element was compared."""
        if (example := self.finding.example) is None:
            return ""
        inputs = _tensors_text(example, example.inputs, _INLINE_CHARACTERS)
        if self.finding.probe and example.attributes:
            inputs += f" with {_attributes_text(example)}"
        if self.padding and not self.finding.graph:
            inputs += f" ({self.padding})"
        if example.index is None:
            return inputs
        got, expected = _got_and_expected(example)
        gives = f"{inputs} gives {got}{self._element_text(example)}"
        if self.finding.kind is FindingKind.DISAGREE:
            return f"{gives}, where the other provider gives {expected}"
        return f"{gives}, not {expected}{self._error_text(example)}"

    @property
    def padding(self) -> str:
        """The Identity nodes with which the example ran, or "" if it ran bare."""
        before, after = self.finding.identities_before, self.finding.identities_after
        if not before:
            return ""
        text = f"behind {counted(before, 'Identity node')} on each input"
        return f"{text}, and with {after} on each output" if after else text

    def _element_text(self, example: Example) -> str:
        """Which element is wrong, if there are several, and its operands, if the inputs are cut short."""
        output = self.finding.output
        text = ""
        if len(example.expected) > 1 or any(size > 1 for size in example.shapes.get(output, [])):
            text += f" at {output}{example.index or ''}"
        inputs = example.inputs.values()
        if example.operands and not all(_fits(values, _INLINE_CHARACTERS) for values in inputs):
            text += f" (from {_tensors_text(example, example.operands)})"
        return text

    def _error_text(self, example: Example) -> str:
        """Such as " (3 ULP off)", or "" where no unit describes the error."""
        if example.steps is not None:
            unit = "step" if example.steps == 1 else "steps"
            return f" ({ulp_text(float(example.steps))} {unit} off)"
        if self.finding.kind is not FindingKind.VALUE or example.ulp is None:
            return ""
        if not counts_in_ulp(example.got_value, example.expected_value):
            return ""
        return f" ({ulp_text(float(example.ulp))} ULP off)"

    @property
    def budget(self) -> str:
        """The budget, without its unit for integers and strings, which have no ULP."""
        expected = self.finding.example.expected_value if self.finding.example else None
        if isinstance(expected, int) or is_quoted(expected):
            return self.finding.budget.replace(" ULP", "")
        return self.finding.budget

    @property
    def brief(self) -> str:
        """The wrong value and the right one, or else the start of the message."""
        if (example := self.finding.example) and example.index is not None:
            got, expected = _got_and_expected(example)
            return f"it gives {got}, not {expected}"
        message = textwrap.shorten(sentence(self.finding.message), _BRIEF_CHARACTERS, placeholder=" [...]")
        return f"it fails: {message}" if self.finding.kind is FindingKind.ERROR else message

    def why(self, *, with_cause: bool = True) -> str:
        """The cause and whatever else is known, as whole sentences."""
        finding, message = self.finding, self.finding.message
        sentences = []
        # A result outside the operator's range may be within budget. A stored message is only text, so it
        # may be about such a result too.
        may_be_in_budget = message and (message.has(Detail.OUT_OF_RANGE) or message.code is Text.QUOTED)
        if finding.kind is FindingKind.VALUE and finding.budget and not may_be_in_budget:
            sentences.append(f"That is over a budget of {self.budget}.")
        if text := sentence(message):
            if finding.kind is FindingKind.ERROR:
                text = f"{self._speaker}: {text}"
            sentences.append(as_sentence(text.rstrip(".")))
        if finding.convention:
            sentences.append(as_sentence(finding.convention))
        if self.session:
            sentences.append(as_sentence(self.session))
        if finding.blamed:
            sentences.append(as_sentence(self.blame))
        if finding.input_sets:
            sentences.append(f"It shows on {input_sets_text(finding.input_sets)}.")
        if finding.also_at:
            sentences.append(f"The same happens at {self.elsewhere}.")
        if finding.cause and with_cause:
            sentences.append(f"Cause: {self.cause} [{finding.cause}].")
        return " ".join(sentences)

    @property
    def blame(self) -> str:
        if not self.finding.rewriter:
            return _OF_ONNXRUNTIME
        title = runtime(self.finding.blamed).title
        return f"{self.finding.rewriter} only folds constants with a runtime that has this fault: {title}"

    @property
    def _speaker(self) -> str:
        """The words that lead to an error's message."""
        if _has_detail(self.finding, Detail.BROKEN_MODEL):
            return "the rewritten model is refused"
        return "the tool says" if self.finding.rewriter else "the runtime says"

    @property
    def session(self) -> str:
        if self.finding.in_larger_graph:
            return "a default session has this fault only in a larger graph, which the provider takes"
        text = _SESSIONS.get(self.finding.only_in, "")
        is_untried = self.finding.in_larger_graph is None
        if self.finding.only_in is SessionKind.ISOLATED and self.padding and is_untried:
            text += ", though it may in a larger graph"
        return text

    @property
    def cause(self) -> str:
        if self.finding.only_exposed:
            passes = self.finding.optimizer_pass
            exposer = f"the graph optimizer's {passes}" if passes else "the graph optimizer"
            return f"the provider; {exposer} only exposes it, as the rewritten graph is valid and right"
        if passes := self.finding.optimizer_pass:
            owner = self.finding.rewriter or "the graph optimizer"
            return f"{owner}'s {passes}, as the fault is gone without that"
        if options := spelled(self.finding.session_options):
            noun = "options" if len(options) > 1 else "option"
            return f"the session {noun} {' and '.join(options)}, as the fault is gone without that"
        return explain_cause(self.finding.cause or "")

    @property
    def workaround(self) -> str:
        """One line of Python, for a fault of the optimizer."""
        if self.finding.rewriter:
            tool = runtime(self.finding.rewriter).rewriter
            return tool.workaround(list(self.finding.passes)) if tool and self.finding.passes else ""
        if passes := self.finding.optimizer_pass:
            return f"ort.InferenceSession(model, disabled_optimizers={json.dumps(passes.split(', '))})"
        level = OPTIMIZER_LEVELS.get(self.finding.safe_optimizer)
        return f"options.graph_optimization_level = ort.GraphOptimizationLevel.{level}" if level else ""

    def sentence(self, runs: Sequence[Run], *, with_example: bool = True, with_cause: bool = True) -> str:
        """Who is wrong, from which input, and why. `runs` are those that have this same finding."""
        finding = self.finding
        who = runs[0].label
        variants = variants_text(runs)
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
        """All that is known, as labels and texts. `runs` are those that have this same finding."""
        finding, example = self.finding, self.finding.example
        facts = {"Variants": variants_text(runs), "Probe": finding.probe}
        if example:
            facts |= self._example_facts(example, runs[0])
        for word, value in edges(finding):
            facts[word.title()] = f"{show(value)} (exact, by bisection)"
        if finding.input_sets:
            facts["Shows on"] = input_sets_text(finding.input_sets)
        if finding.kind is FindingKind.VALUE:
            facts["Budget"] = self.budget
        if example:
            facts["Cause"] = f"{self.cause} ({finding.cause})" if finding.cause else "not identified"
        facts["Blame"] = self.blame if finding.blamed else ""
        facts["Convention"] = finding.convention
        facts["Workaround"] = self.workaround
        facts["Session"] = self.session
        message = sentence(finding.message)
        if message != facts.get("Seen"):
            facts["Note"] = message
        facts["Also at"] = self.elsewhere
        if finding.affects is not None:
            facts["Wrong model outputs"] = listed(finding.affects) or "none"
        facts["Ran on"] = ran_on(runs[0], finding.only_in, self.padding)
        return [(label, text) for label, text in facts.items() if text]

    def _example_facts(self, example: Example, run: Run) -> dict[str, str]:
        expected, seen = self._expected_and_seen(example)
        expected_label = "Other provider" if self.finding.kind is FindingKind.DISAGREE else "Expected"
        return {
            "Input": _tensors_text(example, example.inputs),
            "Attributes": _attributes_text(example),
            "Operands of the wrong element": _tensors_text(example, example.operands),
            expected_label: expected,
            "Seen": seen,
            "Failing": self._failing_text(run),
        }

    def _failing_text(self, run: Run) -> str:
        """How many of the run's points fail, and where they lie."""
        count = self.finding.count
        if self.finding.graph:
            failing = f"{counted(count, 'graph')} shrank to this"
        else:
            failing = f"{count:,} of {counted(run.points, 'point')}"
        where = self.swept_range.replace(f"{counted(count, 'point')}, ", "")  # `failing` has the count
        return f"{failing},{where}" if where else failing

    def _expected_and_seen(self, example: Example) -> tuple[str, str]:
        """Both as whole tensors if they are small, and else as the wrong element or the message."""
        name = self.finding.output
        message = sentence(self.finding.message)
        if name not in example.got:
            return _tensors_text(example, example.expected) or "a result", message
        expected = _tensors_text(example, {name: example.expected.get(name)})
        seen = _tensors_text(example, {name: example.got[name]})
        if example.index is None:
            return expected, seen if _fits(example.got[name]) else message
        printable = _fits(example.got[name]) and _fits(example.expected.get(name))
        if not printable or any(size > _LONGEST_AXIS for size in example.shapes.get(name, [])):
            seen, expected = (f"{name}{example.index} = {text}" for text in _got_and_expected(example))
        return expected, seen + self._error_text(example)


def _got_and_expected(example: Example) -> tuple[str, str]:
    """The wrong element and the right one. Long strings are cut to the place where they begin to differ."""
    got, expected = show(example.got_value), show(example.expected_value)
    if max(len(got), len(expected)) > _INLINE_CHARACTERS:
        alike = next(
            (at for at, pair in enumerate(zip(got, expected, strict=False)) if pair[0] != pair[1]), 0
        )
        if alike > _INLINE_CHARACTERS // 2:
            start = alike - _ALIKE_CHARACTERS
            got, expected = f"...{got[start:]}", f"...{expected[start:]}"
    return clipped(got, _INLINE_CHARACTERS), clipped(expected, _INLINE_CHARACTERS)


def _point_numbers(spans: Sequence[Span]) -> str:
    """Such as "0, 4 to 7, ..."."""
    texts = []
    for span in spans[:_NAMED_SPANS]:
        texts.append(f"{span.first}" if span.count == 1 else f"{span.first} to {span.last}")
    if len(spans) > _NAMED_SPANS:
        texts.append("...")
    return ", ".join(texts)


def _fits(values: Any, most: int = _TENSOR_CHARACTERS) -> bool:
    return values is not None and len(show(values)) <= most


def _tensors_text(example: Example, tensors: Mapping[str, Any], most: int = _TENSOR_CHARACTERS) -> str:
    """Such as "x = [1, 2], y = 3". A tensor of over `most` characters shows its first values and shape."""

    def text(name: str, values: Any) -> str:
        if _fits(values, most):
            return show(values)
        if values is None and name in example.leading:
            values = [*example.leading[name], "..."]
        start = "a tensor" if values is None else leading_values(np.array(values, object).flat, most // 2)
        return f"{start} of shape {example.shapes.get(name, [])}"

    return ", ".join(f"{name} = {text(name, values)}" for name, values in tensors.items())


def _attributes_text(example: Example) -> str:
    return ", ".join(
        f"{name} = {clipped(show(value), _TENSOR_CHARACTERS)}" for name, value in example.attributes.items()
    )
