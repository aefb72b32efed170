"""Tokenizer, which scikit-learn's text pipelines are converted to.

Its documentation calls the patterns basic POSIX. The kernel's source is followed instead, as converters do:
it reads them with RE2, and takes the longest match.
"""

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.operators import EXACT, Budget, Call, InGraphs, Operator, Spec, Truth, exactly
from ovcheck.operators.constraints import text as constraints
from ovcheck.operators.math.regex import regex
from ovcheck.operators.math.strings import padded
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.operator import ForFuzzing, NoReference
from ovcheck.operators.standard import text_probes

_START_OF_TEXT = "\x02"
_END_OF_TEXT = "\x03"


def _between(separator: str, text: str) -> list[str]:
    """The pieces of the text between the matches of a separator."""
    pieces = []
    after_last = 0
    for start, end in regex(separator).longest_matches(text):
        if start == end:
            raise NoReference("the documentation does not say how a separator of no characters divides")
        pieces.append(text[after_last:start])
        after_last = end
    return [*pieces, text[after_last:]]


def _tokens(call: Call, text: str) -> list[str]:
    shortest = call.get("mincharnum")
    pattern = call.get("tokenexp")
    separators = call.get("separators")
    if pattern == "." or separators == [""]:
        return list(text)
    if pattern:
        return [text[start:end] for start, end in regex(pattern).longest_matches(text, shortest)]
    tokens = [text]
    for separator in separators:
        tokens = [piece for token in tokens for piece in _between(separator, token) if len(piece) >= shortest]
    return tokens


def _tokenizer(call: Call) -> list[Truth]:
    x = call.raw(0)
    if not x.shape[-1]:
        return [exactly(x)]
    if not x.size:
        return unspecified(call, "the documentation does not say what an input with no rows gives")
    rows = [_tokens(call, text) for text in x.flat]
    if call.get("mark") and any(rows):
        rows = [[_START_OF_TEXT, *row, _END_OF_TEXT] for row in rows]
    return [exactly(padded(rows, x.shape, call.get("pad_value")))]


OPERATORS = (
    Operator(
        "Tokenizer",
        _tokenizer,
        Budget(EXACT.text),
        text_probes.tokenizer,
        domain=DOMAIN,
        probed_on_strings=True,
        spec=Spec(
            constraints=constraints.tokenizer, from_source="that its patterns are in the syntax of RE2"
        ),
        in_graphs=InGraphs(splits_text=True),
        fuzzing=ForFuzzing(on_numbers=False),
    ),
)
