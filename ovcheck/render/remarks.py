"""The sentence of each remark: a format string for its details, or a function of them."""

import string
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from itertools import groupby
from typing import Any

from ovcheck.results.comparison import OutputPart
from ovcheck.results.kinds import FindingKind, GrowthVerdict
from ovcheck.results.remarks import Detail, Note, Reason, Remark, Text
from ovcheck.results.stored_remarks import StoredRemark
from ovcheck.runtimes.worker.adapter import Refusal
from ovcheck.text import clipped, counted, listed, percent, relative, show, some_of

_FAULTS = {
    FindingKind.NAN: "NaN",
    FindingKind.INF: "infinite",
    FindingKind.MASKED: "finite where the truth is not",
    FindingKind.VALUE: "wrong values",
    FindingKind.SHAPE: "a wrong kind of tensor",
}
_MOST_BREACHES = 3  # in one note, as an exporter repeats its mistake in each layer
_TOO_FAST = "the time rises faster than promised, but"
_GROWTH = {
    GrowthVerdict.TOO_SMALL: "the sizes are too small or too close to tell how the time grows; "
    "add larger ones",
    GrowthVerdict.UNCLEAR: f"{_TOO_FAST} not steadily enough for a finding; add larger sizes",
    GrowthVerdict.CACHES: f"{_TOO_FAST} by no more than outgrowing a cache explains",
}
# How many are named before the rest is only counted, so that a remark stays one sentence.
_NAMED_NODES = 3
_NAMED_OPERATORS = 6  # their names are shorter
_KEY_CHARACTERS = 72  # of a map's key or a label, which may be a whole text
_NAMED_INPUTS = 4  # of one dtype and shape; a decoder has two such inputs for each layer
WITHOUT_ROUND_TRIPS = (
    "call OnnxModel's topological_sort, remove_cascaded_cast_nodes and remove_useless_cast_nodes"
)
_TOGETHER = "the fault shows only in these nodes together"
Forms = Mapping[Enum, str | Callable[..., str]]


class _Formatter(string.Formatter):
    """In a format, `{:s point}` counts points, a list shows a few of its names, and a tuple is a shape."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("s "):
            return counted(value, format_spec[2:])
        if format_spec == "%":
            return percent(value)
        if isinstance(value, list):
            return some_of(value)
        if isinstance(value, tuple):
            return str(list(value))
        return sentence(value) if isinstance(value, Remark | None) else format(value, format_spec)


def sentence(remark: Remark | None, more: Forms | None = None) -> str:
    """The remark in words, or "" for None. The forms in `more` go before the usual ones."""
    if remark is None:
        return ""
    if isinstance(remark, StoredRemark):
        return remark.text
    form = more[remark.code] if more and remark.code in more else SENTENCES[remark.code]
    if callable(form):
        return form(*remark.details, **remark.named)
    return _Formatter().format(form, *remark.details, **remark.named)


def as_sentence(text: str) -> str:
    """The text with a capital letter and a full stop, unless it ends in a question."""
    stop = "" if text.endswith("?") else "."
    return f"{text[:1].upper()}{text[1:]}{stop}"


def _all_undefined(why: Any = None) -> str:
    if why is None:
        return "every result is undefined, or too sensitive to rounding to judge"
    text = f"every result is undefined. For {why.op} at opset {why.opset}, {'; also, '.join(why.reasons)}"
    if why.settled_in:
        text += f"; opset {why.settled_in} settles it"
    inputs = listed(f"{name} {'is' if whole else 'holds'} {values}" for name, values, whole in why.inputs)
    return f"{text}. Here {inputs}" if inputs else text


def _output_open(output: str, blocking: Any = None) -> str:
    if blocking is None:
        return f"the spec or rounding leaves most of the output {output} open"
    node = f"the node {blocking.node} ({blocking.op})"
    if blocking.undefined:
        return f"the output {output} rests on {node}, whose result is undefined: {blocking.undefined}"
    return f"the output {output} rests on {node}, whose result rounding alone can change"


def _round_trips(tensors: list[str]) -> str:
    text = f"the model casts {some_of(tensors, 3)} to 16 bits and straight back, "
    return text + f"so a float32 node does not help there. To remove such casts, {WITHOUT_ROUND_TRIPS}"


def _key(key: int | str) -> str:
    return clipped(repr(key), _KEY_CHARACTERS)


def in_part(part: OutputPart | None) -> str:
    """Where in an output its error lies, after a space, or "" for the whole output."""
    if part is None:
        return ""
    if part.label is not None:
        return f" where the original has {clipped(str(part.label), _KEY_CHARACTERS)}"
    if part.axis is None:
        return f" in its values below {part.below:.3g}"
    axis = f"axis {part.axis} in the shape {part.shape}" if part.shape else f"axis {part.axis}"
    if part.stop == part.start + 1:
        return f" at index {part.start:,} of {axis}"
    return f" at the indices {part.start:,} to {part.stop - 1:,} of {axis}"


def _model_inputs(inputs: list[Any]) -> str:
    """A model's inputs in words. Each comes as its name, its dtype, its shape and whether it is seeded."""
    texts = []
    for (dtype, shape, seeded), alike in groupby(inputs, lambda item: item[1:]):
        names = [item[0] for item in alike]
        if len(names) > _NAMED_INPUTS:
            names = [f"{names[0]} and {len(names) - 1} more inputs, each"]
        source = " (seeded)" if seeded else ""
        texts += [f"{name} {dtype}{list(shape)}{source}" for name in names]
    return listed(texts) or "no input"


def input_sets_text(numbers: Sequence[int]) -> str:
    """Such as "input sets 1, 3"."""
    noun = "input set" if len(numbers) == 1 else "input sets"
    return f"{noun} {some_of([str(number) for number in numbers])}"


def _in_input_sets(numbers: Sequence[int], remark: Remark) -> str:
    return f"{input_sets_text(numbers)}: {sentence(remark)}"


def _model_description(
    nodes: int,
    opset: int,
    inputs: list[Any],
    overflow: tuple[str, str, str] | None,
    narrow: list[Any],
    chosen: Sequence[tuple[str, int]] = (),
) -> str:
    """Describes a model and its inputs.

    `overflow` is where the reference stops being finite, and `narrow` the results too large for their dtype.
    `chosen` has the sizes that ovcheck gave to named dimensions.
    """
    text = f"{counted(nodes, 'node')} at opset {opset}, on {_model_inputs(inputs)}."
    if chosen:
        sizes = listed(f"{name}={size}" for name, size in chosen)
        text += f" ovcheck chose {sizes}; --shape sets other sizes."
    if overflow:
        output, name, op = overflow
        text += f" The reference itself has NaN or infinity in {output}, starting at the "
        text += f"node {name} ({op})" if op else f"tensor {name}"
        text += ": that comes from the model and its inputs, not from a provider."
    if narrow:
        name, op, dtype, magnitude = narrow[0]
        text += f" The result of {name} ({op}) reaches {magnitude:,.6g}, which overflows {dtype}"
        if len(narrow) > 1:
            text += f", and so do those of {counted(len(narrow) - 1, 'later node')}"
        text += ". A provider may hide that by computing in float32; 'ovcheck compare' shows what it does."
    return text


def _whole_model_sentence(
    left_out: int, failure: Any, wrong: Mapping[str, FindingKind], unaided: bool = False
) -> str:
    text = "the whole model"
    if left_out:
        text = f"the model, without {counted(left_out, 'node')} whose results cannot be predicted,"
    if failure:
        text += f" fails ({failure.point})"
    elif wrong:
        outputs = [f"{name} ({_FAULTS[kind]})" for name, kind in wrong.items()]
        text += f" is wrong in {some_of(outputs)}"
    else:
        text += " is right"
    if unaided:
        text += ", and the provider ran every node itself"
    return text


def _default_session_sentence(
    left_out: int, failure: Any, wrong: Mapping[str, FindingKind] | None, again: bool
) -> str:
    """How the model does in a default session.

    A `failure` is that of the model as it is, with all its nodes. `wrong` is None if no value was judged.
    """
    if failure:
        how = "in the same way" if again else f"({failure.point})"
        return f"in a default session, the model fails {how}"
    parts = []
    if left_out or wrong is None:
        parts.append("the model loads and runs")
    if wrong is not None:
        parts.append(_whole_model_sentence(left_out, failure=None, wrong=wrong))
    return f"in a default session, {'; '.join(parts)}"


def _without_passes(passes: tuple[str, ...], runs: bool, right: bool | None) -> str:
    if not runs:
        verdict = "still fails"
    elif right is None:
        verdict = "loads and runs"
    elif right:
        verdict = "is right"
    else:
        verdict = "is still wrong"
    return f"with {listed(passes)} switched off, the model {verdict}"


def _in_many_nodes(counts: list[tuple[str, int]], why: Remark) -> str:
    ops = listed(f"{count:,} {op}" for op, count in counts[:_NAMED_OPERATORS])
    if others := sum(count for _, count in counts[_NAMED_OPERATORS:]):
        ops += f" and {counted(others, 'other')}"
    total = sum(count for _, count in counts)
    return f"{counted(total, 'node')} ({ops}). For each, {sentence(why)}"


def _agrees(other: str, output: str = "", index: Any = None, here: Any = None, there: Any = None) -> str:
    text = f"it agrees with {other}"
    if not output:
        return text
    if here == there:
        return f"{text}: both give the same {output}, which starts with {show(here)}"
    return f"{text}: they differ most at {output}{index or ''}, with {show(here)} and {show(there)}"


def _breaks_spec(breaches: list[str]) -> str:
    shown = breaches[:_MOST_BREACHES]
    if len(breaches) > len(shown):
        shown.append(f"and {len(breaches) - len(shown):,} more")
    return f"the model breaks the ONNX spec, so a runtime may refuse it: {'; '.join(shown)}"


def _nodes_agree(first_node: str, compared: int, nodes: int, note: Remark) -> str:
    if nodes <= 1:
        return sentence(note)
    count = f"{compared:,} of {counted(nodes, 'node')}"
    return f"{count} compared, with no disagreement; at {first_node}, {sentence(note)}"


def _out_of_time(seconds: float, failure: Remark | None = None) -> str:
    text = f"the check was not finished when the time ran out (--time {seconds:g})"
    return f"{text}, but {sentence(failure)}" if failure else text


def _body(node: str, attribute: str, turn: int | None = None) -> str:
    """A body of an If, Loop or Scan in words. Turns count from 0, as a Loop counts them."""
    text = f"the {attribute} of {node}"
    return text if turn is None else f"{text} (turn {turn:,})"


def _body_not_reached(
    body: tuple[str, str], nodes: int, values: list[str], sizes: list[str], wanted: bool | None
) -> str:
    """Says how to reach a body: by the `values` or `sizes` of some inputs, or by one flag as `wanted`."""
    text = f"the inputs do not reach {_body(*body)}, which has {counted(nodes, 'node')}"
    if wanted is not None:
        return f"{text}; to reach it, give {values[0]} as {str(wanted).lower()} with --input"
    if values:
        return f"{text}; to reach it, give other values of {some_of(values)} with --input"
    if sizes:
        return f"{text}; to reach it, give {some_of(sizes)} other sizes with --shape or --input"
    return f"{text}; no input decides that"


def _affects(outputs: list[str] | None) -> str:
    if outputs is None:
        return "whether it affects the model's outputs is not known"
    if not outputs:
        return "it does not affect the model's outputs on these inputs"
    noun = "outputs" if len(outputs) > 1 else "output"
    return f"it affects the {noun} {some_of(outputs)}"


def _alternative_differs(name: str, other: str, op: str, how: Remark) -> str:
    standard = f"'{other}'" if other else f"the case's own {op}"
    return f"the alternative '{name}' differs from {standard}: {sentence(how)}"


def _output_name(number: int) -> str:
    """Such as "output 2". Outputs count from 1, and 0 stands for a call's only output."""
    return f"output {number}" if number else "the result"


def _other_value(number: int, index: list[int], here: Any, there: Any) -> str:
    place = f" at {index}" if index else ""
    return f"{_output_name(number)} holds {show(here)}{place}, not {show(there)}"


def _not_timed(n: int) -> str:
    size = f" at n = {n:,}" if n else ""
    return f"it fails{size}, so it was not timed"


def _growth_sentence(**details: Any) -> str:
    from ovcheck.render.timing import growth_text  # late, as only a timing case needs it

    return growth_text(**details)


def _slowdown_sentence(**details: Any) -> str:
    from ovcheck.render.timing import slowdown_text  # late, as only a timing case needs it

    return slowdown_text(**details)


SENTENCES: Forms = {
    Text.QUOTED: "{}",
    Text.JOINED: lambda *remarks: "; ".join(filter(None, map(sentence, remarks))),
    Refusal.NOT_TAKEN: "the provider does not take it",
    Refusal.NO_KERNEL: "the runtime has no kernel for it",
    Refusal.UNKNOWN_OPERATOR: "the runtime does not know one of its operators "
    "(a custom one needs --custom-ops)",
    Refusal.OPSET: "the runtime cannot load this opset",
    Refusal.IR_VERSION: "the runtime cannot load this opset",  # a model of our own has its opset's IR version
    Refusal.CANNOT_LOAD: lambda said: f"the runtime cannot load it: {said.rstrip('.')}",
    Refusal.CANNOT_CONVERT: "OpenVINO cannot convert it",
    Refusal.NOT_LOADED: "the provider did not load",
    Refusal.NO_LOCALE: "this host lacks the locale that a StringNormalizer needs, by default en_US.UTF-8. "
    "Install it, or set the node's locale to C.UTF-8",
    Refusal.NO_BITS: "this version of the runtime takes no bfloat16 from Python",
    Refusal.NO_SUCH_VALUES: "ovcheck cannot pass such strings, sequences, optionals or maps to or from it",
    Refusal.UNTRACEABLE: "it fails, and this runtime cannot tell which provider ran the failing node",
    Refusal.ONLY_CONSTANTS: "the model has no node that a provider would run",
    Refusal.NO_COMPUTING_NODE: "the provider takes none of its computing nodes",
    Refusal.QUANTIZES_ACTIVATIONS: "this release quantizes the activations of a product with compressed "
    "weights, and has no setting that stops it",
    Refusal.NOT_REWRITTEN: lambda said: f"the tool does not take it: {said.rstrip('.')}",
    Refusal.REWRITE_UNJUDGED: "the reference cannot evaluate the rewritten model: {}",
    Reason.NO_PROBE: "no built-in probe fits this variant",
    Reason.NO_SUCH_DTYPE: "{} does not take {} at this opset",
    Reason.CASE_DOES_NOT_FIT: "the case does not fit this opset: {}",
    Reason.BROKEN: "the provider is broken",
    Reason.OVCHECK_FAILED: "ovcheck failed",
    Reason.DISPUTED: "disputed: two runtimes agree with each other and not with onnx.reference",
    Reason.NOT_RUN: "it was not run",
    Reason.CHECKED_LESS: "not all that shows the fault was checked",
    Reason.NO_GRAPH_PASSED: "no graph was judged to be right on it",
    Reason.NO_GRAPH_TAKEN: "it declined every graph",
    Reason.ALL_UNDEFINED: _all_undefined,
    Reason.TOO_WIDE: "the allowance for rounding is at least {share:%} of the output {output}, "
    "and above {widest:%} a pass says too little",
    Reason.IN_INPUT_SETS: _in_input_sets,
    Reason.IN_DEFAULT_SESSION: "in a default session, {}",
    Reason.LOW_COVERAGE: "{:%} of the nodes were judged, and --min-coverage asks for {:%}",
    Reason.MAIN_NODES_UNJUDGED: "its main nodes were not judged, and {:%} of all nodes were; "
    "--min-coverage accepts less",
    Reason.FAILS_UNJUDGED: "the model fails, and no reference says that its inputs are valid",
    Reason.KEEPS_DYING: "not run after a streak of crashes or timeouts",
    Reason.FAILED_WHERE_UNDEFINED: "the call failed, or gave another shape, "
    "where part of the result is undefined",
    Reason.IN_WHOLE_MODEL: "the whole model: {}",
    Reason.IN_NODES: lambda op, names, why: f"{op} ({some_of(names, _NAMED_NODES)}): {sentence(why)}",
    Reason.IN_MANY_NODES: _in_many_nodes,
    Reason.RUNS_NO_NODE: "it runs none of the nodes",
    Reason.NO_NODE_JUDGED: "no node was judged",
    Reason.NO_PART_TO_JUDGE: "no part of it has results that can be judged",
    Reason.NO_NODE_TO_BLAME: "the whole model is wrong, but no node that it ran can be blamed",
    Reason.LEFT_TO_CPU: "it leaves {} to the CPU provider",
    Reason.BODY_NOT_REACHED: _body_not_reached,
    Reason.BODY_NOT_FOLLOWED: lambda body, nodes: (
        f"the reference cannot enter {_body(*body)}, which has {counted(nodes, 'node')}"
    ),
    Reason.NOT_TAKEN_ALONE: "the provider does not take it alone",
    Reason.FAILS_ALONE: lambda r: f"it runs within the model, but fails alone ({sentence(r).rstrip('.')})",
    Reason.NOT_NUMERIC: "its result has an unsupported type, or is a container that no judged node reads",
    Reason.OUTPUT_OPEN: _output_open,
    Reason.TENSOR_EMPTY: "the tensor {} has no elements; give other inputs with --input or --shape",
    Reason.TENSOR_NAN: "the tensor {} is nearly all NaN; give other inputs with --input",
    Reason.TENSOR_INFINITE: "the tensor {} has no finite number; give other inputs with --input",
    Reason.TENSOR_ZERO: "the tensor {} is all zeros on seeded inputs; give real ones with --input",
    Reason.NO_OUTPUT_JUDGED: "none of its outputs was judged: {}",
    Reason.DOES_NOT_LOAD: "it does not take the model as a whole: {}",
    Reason.FEW_GRAPHS_JUDGED: "only {judged:,} of {tried:s graph} got a verdict, "
    "and --min-coverage asks for {least:%}",
    Reason.ONLY_REFUSED: "it gives an error in place of a result, which --fail-on does not make a pass",
    Reason.FED_BY_PROVIDER: "{}; later nodes are fed what {} gives",
    Reason.FED_SEEDED: "{}; later nodes are fed seeded values",
    Reason.RUN_BY_NONE: "{}; no provider runs it, so later nodes are fed seeded values",
    Reason.NEEDS_CODE: "it runs {}, which needs --allow-code",
    Reason.MISSING_PACKAGE: "a package is missing ({}); install it, or name an --env that has it",
    Reason.UNCONFIRMED: "no other way confirms its result",
    Reason.TIMED_OUT: "{} (--timeout)",
    Reason.OUT_OF_TIME: _out_of_time,
    Reason.NOT_PUBLISHED: "the reason may name parts of a model, so only the terminal shows it",
    Reason.INTERRUPTED: "the check was interrupted",
    Reason.UNSETTLED: "it fails or leaves its range alone, and the check ended before the whole model "
    "could show whether that matters",
    Note.SKIPPED_VALUES: "skipped {:s swept value} beyond {}",
    Note.UNJUDGED_ERROR: "it gave an error: {}",
    Note.FAILS_WHERE_UNDEFINED: "{} on an input whose result is undefined: {}",
    Note.DIFFERS_WHERE_UNDEFINED: "it differs from {} where the result is undefined",
    Note.AGREES: _agrees,
    Note.RAN_UNBATCHED: "it failed in batches but not as declared, so each point ran alone",
    Note.OPTIONS_IGNORED: "ONNX Runtime's CPU provider takes no options, "
    "so those given to it were not tested",
    Note.UNCHECKED_POINTS: "{:s point} not checked: {}",
    Note.NO_ELEMENTS: "the outputs have zero elements, so only their shape and dtype were checked",
    Note.NO_DEFAULT_SESSION: "it was not checked in a default session: {}",
    Note.MODEL: _model_description,
    Note.INPUT_SETS: lambda *descriptions: " ".join(
        as_sentence(sentence(item).rstrip(".")) for item in descriptions
    ),
    Note.IN_INPUT_SETS: _in_input_sets,
    Note.SET_LEFT_OUT: "the seeded input set {} was left out: {}",
    Note.WHOLE_MODEL: _whole_model_sentence,
    Note.DEFAULT_SESSION: _default_session_sentence,
    Note.DISTANCE: lambda distance: f"in a default session, the outputs are off by {relative(distance)}",
    Note.FAULTY_NODES: lambda names, kind: f"{some_of(names)}: {_FAULTS.get(kind, 'the call fails')}",
    Note.CARRIED_ON: "the model makes so much of the rounding at {} that the outputs lie far from the "
    "reference, so the reference carried on from the provider's own results there",
    Note.STEP_BY_STEP: "rounding takes the outputs far from the reference, so each node was also judged "
    "on the inputs that the provider itself gave it",
    Note.SEEDED_INPUTS: "the inputs {} are seeded, and real data may reach other magnitudes: "
    "give it with --input",
    Note.ROUND_TRIPS: _round_trips,
    Note.UNNAMED_NODES: "the file does not have the names {}, so inline its functions and name its nodes "
    "before you convert it",
    Note.NO_KEEP_SET: "found no nodes to keep in float32, as it does not try those inside If, Loop and Scan",
    Reason.NOT_COMPARED: lambda names: f"there are no values to compare in {some_of(names, 3)}",
    Note.WITHOUT_PASSES: _without_passes,
    Note.COVERAGE: lambda n, of: (
        f"{n:,} of {counted(of, 'node')} ({percent(n / of)}) judged, alone or in the whole"
    ),
    Note.UNSTABLE: "it gives NaN or infinity in {} where the reference is finite; "
    "the model is so unstable there that rounding alone can do that",
    Note.BREAKS_SPEC: _breaks_spec,
    Note.NODES_AGREE: _nodes_agree,
    Note.NODES_ALONE: lambda judged, nodes, wrong: (
        f"{judged:,} of {counted(nodes, 'node')} judged alone: {wrong or 'none'} wrong"
    ),
    Note.CPU_IS_WRONG: "it leaves {} to the CPU provider, which is wrong there",
    Note.SOME_TURNS: lambda node, judged, turns: (
        f"the nodes inside {node} were judged alone in {judged:,} of its {turns:,} turns"
    ),
    Note.SEARCH_STOPPED: "the search stopped after {:s subgraph}, and there may be more",
    Note.OVERSHOOT: "it leaves the operator's range at {}, but within budget and with no effect on the "
    "outputs (a finding under --strict)",
    Note.NOT_TIMED: _not_timed,
    Note.ENDS_BEFORE: "timing ends before n = {:,}: {}",
    Note.TOO_FEW_SIZES: "growth was not judged: it takes three sizes, and {:s size} finished",
    Note.GROWTH_UNDECIDED: lambda verdict: _GROWTH[verdict],
    Note.TIMES_UNJUDGED: "its outputs were not judged, so its times give no finding",
    Detail.OTHER_LAYOUT: "it gives {dtype}{shape} instead of {true_dtype}{true_shape}",
    Detail.OTHER_KIND: "it gives a value of the kind '{}' instead of '{}'",
    Detail.OTHER_LENGTH: "it gives a sequence of {:s item} instead of {:,}",
    Detail.EMPTY_OPTIONAL: "it gives an empty optional instead of one that holds a value",
    Detail.FILLED_OPTIONAL: "it gives an optional that holds a value instead of an empty one",
    Detail.MISSING_KEY: lambda key: f"it gives a map without the key {_key(key)}",
    Detail.EXTRA_KEY: lambda key: f"it gives a map with the extra key {_key(key)}",
    Detail.IN_ITEM: "in item {} of the sequence, {}",
    Detail.IN_CONTAINER: lambda path: (
        f"the example's element is at [{', '.join(map(_key, path))}] in the output"
    ),
    Detail.DIFFERS_FROM: "it differs from {}, and no reference says which is right",
    Detail.NOT_REPEATABLE: "it did not recur when the example was run again, "
    "so the provider is not repeatable",
    Detail.ONLY_IN_BATCH: "it shows only in a batch of points, not in the declared shape",
    Detail.BATCH_NOT_REPEATABLE: "it did not recur when the batch was run again",
    Detail.AT_OTHER_SIZE: "the example has another size than the given inputs, in a dynamic dimension",
    Detail.IN_SAMPLE: "the default session ran only a sample of the points, so more may fail",
    Detail.DOES_NOT_LOAD: "",  # the finding's verb says it
    Detail.BROKEN_MODEL: "",  # likewise
    Detail.GAPS: "not every value in between fails",
    Detail.CHECK_EXPECT: "ovcheck's own reference agrees with the provider, so check 'expect'",
    Detail.ALSO_ORDINARY: "it also fails with ordinary values in place of the extreme ones",
    Detail.BLAME_UNSETTLED: "the blame is not settled: the runtime with which the tool folds constants may "
    "be at fault, and could not be checked on them",
    Detail.UNVERIFIED: "the truth comes from onnx.reference, and ovcheck has not verified it",
    Detail.OUT_OF_RANGE: "it is outside the operator's range of {:g} to {:g}",
    Detail.TOGETHER: _TOGETHER,
    Detail.TOGETHER_ANYWAY: f"{_TOGETHER}, with the optimizer on or off",
    Detail.TOGETHER_COMPILED: f"{_TOGETHER}, as the provider compiles them; "
    "ONNX Runtime's optimizer is off, so it is not the cause",
    Detail.ONLY_IN_WHOLE: "the fault shows only inside the model, and not once the nodes are cut out",
    Detail.CPU_RAN: "the CPU provider ran {}",
    Detail.INSIDE: lambda bodies: "it lies in " + ", in ".join(_body(*body) for body in bodies),
    Detail.AFFECTS: _affects,
    Detail.NEEDS_REAL_DATA: "no made-up values were found that show this, so it has no example here; "
    "ovcheck writes the model's real weights and inputs only with --real-data",
    Detail.ONLY_IN_FILES: "it shows only when the runtime reads the model's external data itself, "
    "and not with the same weights inside the model, so it has no example here",
    Detail.OUTPUT_ERROR: lambda output, error, tolerance, part: (
        f"the output {output} is off by {relative(error)}{in_part(part)}, "
        f"and the tolerance is {percent(tolerance)}"
    ),
    Detail.OUTPUT_SHAPE: lambda output, original, other: (
        f"the output {output} has the shape {original} in the original, and {other} in the other model"
    ),
    Detail.OUTPUT_OUTLINE: "the other model differs in the output {}: {}",
    Detail.BROKEN: "the second model is broken: {}",
    Detail.CONVERTER_BREAKS: "ONNX Runtime's converter breaks the model: {}",
    Detail.GROWTH: _growth_sentence,
    Detail.SLOWDOWN: _slowdown_sentence,
    Detail.ALTERNATIVE_DIFFERS: _alternative_differs,
    Detail.OTHER_COUNT: "it gives {:s output}, not {:,}",
    Detail.OTHER_SHAPE: lambda number, got, other: (
        f"{_output_name(number)} has the shape {list(got)}, not {list(other)}"
    ),
    Detail.OTHER_VALUE: _other_value,
}
