"""Operators on strings."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ovcheck.operators import EXACT, Array, Budget, Call, InGraphs, Operator, Spec, Truth, dtypes, exactly
from ovcheck.operators.constraints import elementwise
from ovcheck.operators.constraints import text as constraints
from ovcheck.operators.math.regex import regex
from ovcheck.operators.math.strings import each_string, padded
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.operator import Convention, ForFuzzing, NoReference, Reference
from ovcheck.operators.probe import ProbeSource
from ovcheck.operators.standard import text_probes

_CASE_CHANGES: dict[str, Callable[[str], str]] = {"LOWER": str.lower, "UPPER": str.upper, "NONE": str}
_DOTLESS_LOCALES = ("tr", "az")  # there, I is not the capital of i
_DOTTED_AND_DOTLESS = str.maketrans("\u0130\u0131", "ii")  # the letters that go with i and I there
_WEIGHTS_BY_OUTPUT = Convention(
    "tf-idf-weights-by-output",
    "the spec lists the weights in the order of the pool, and onnx.reference in the order of the output",
)


def _in_case(text: str, change: Callable[[str], str]) -> str:
    """The text with each character changed alone, as C does it. One that would become several stays."""
    return "".join(change(character) if len(change(character)) == 1 else character for character in text)


def _is_dotless(call: Call) -> bool:
    return bool(call.get("locale", "").lower().startswith(_DOTLESS_LOCALES))


def _varies_by_locale(letter: str, dotless: bool) -> bool:
    """Whether locales, or platforms, differ on the letter's other case."""
    return not letter.isascii() or (dotless and letter in "iI")


def _depends_on_locale(call: Call, text: str, change: Callable[[str], str]) -> bool:
    """Whether the change of case meets a letter that varies by locale."""
    dotless = _is_dotless(call)
    return any(change(letter) != letter and _varies_by_locale(letter, dotless) for letter in text)


def _is_stop_word(call: Call, text: str) -> bool | None:
    """Whether the string is dropped. None if that depends on the locale."""
    words = call.get("stopwords", [])
    if text in words or call.get("is_case_sensitive"):
        return text in words
    alike = [word for word in words if _may_differ_only_in_case(word, text)]
    for word in alike:
        differing = "".join(one for one, other in zip(text, word, strict=True) if one != other)
        if word.lower() == text.lower() and not _depends_on_locale(call, differing, str.swapcase):
            return True
    return None if alike else False


def _may_differ_only_in_case(word: str, text: str) -> bool:
    def folded(letters: str) -> list[str]:
        return [letter.upper().lower()[0] for letter in letters]

    return len(word) == len(text) and folded(word) == folded(text)


def _normalizer(call: Call) -> list[Truth]:
    x = call.raw(0)
    dropped = [_is_stop_word(call, text) for text in x.flat]
    if not x.size:
        return unspecified(call, "the spec does not say what an input with no strings gives")
    if None in dropped:
        return unspecified(call, "the locale decides whether a string is a stop word")
    kept = [text for text, is_dropped in zip(x.flat, dropped, strict=True) if not is_dropped]
    strings = np.array(kept or [""], dtypes.STRING).reshape(*x.shape[:-1], -1)
    change = _CASE_CHANGES[call.get("case_change_action")]
    value = each_string(lambda text: _in_case(text, change), strings, dtypes.STRING)
    if not any(_depends_on_locale(call, text, change) for text in kept):
        return [exactly(value)]
    return [
        Truth(value, dtypes.STRING, also_right=partial(_is_right_in_some_locale, _is_dotless(call), change))
    ]


def _is_right_in_some_locale(dotless: bool, change: Callable[[str], str], got: str, expected: str) -> bool:
    """Whether the strings differ at most in the case of letters on which locales differ."""

    def folded(text: str) -> str:
        return text.translate(_DOTTED_AND_DOTLESS).casefold()

    is_changed = all(change(letter) == letter or _varies_by_locale(letter, dotless) for letter in got)
    return is_changed and folded(got) == folded(expected)


def _concat(call: Call) -> Truth:
    return exactly(np.asarray(call.raw(0) + call.raw(1), dtypes.STRING))


def _full_match(call: Call) -> Truth:
    return exactly(each_string(regex(call.get("pattern")).matches_all_of, call.raw(0), dtypes.BOOL))


def _split(call: Call) -> list[Truth]:
    x = call.raw(0)
    delimiter = call.get("delimiter") or None
    most = call.get("maxsplit")
    if most is not None and most < 0:
        return unspecified(call, "the spec does not say what a negative maxsplit means")
    if not delimiter and any(character.isspace() and character != " " for character in "".join(x.flat)):
        return unspecified(call, "the spec does not say which characters are whitespace")
    why_empty = "the spec does not say whether an empty string has one substring or none"
    if delimiter and x.size and not any(x.flat):
        return unspecified(call, why_empty)
    rows = [text.split(delimiter, -1 if most is None else most) for text in x.flat]
    parts = padded(rows, x.shape, "")
    counts = np.array([len(row) for row in rows], np.int64).reshape(x.shape)
    if delimiter:
        return [exactly(parts), exactly(counts).undefined_where(np.asarray(x == ""), why_empty)]
    ends_in_space = each_string(lambda text: text.endswith(" "), parts, dtypes.BOOL)
    why_space = "the spec does not say whether the rest after maxsplit keeps its trailing whitespace"
    return [exactly(parts).undefined_where(ends_in_space, why_space), exactly(counts)]


def _pool(call: Call) -> list[tuple[Any, ...]]:
    """The n-grams that are counted, in order."""
    items = call.get("pool_strings") or call.get("pool_int64s")
    sections = pairwise([*call.get("ngram_counts"), len(items)])
    return [
        tuple(items[at : at + length])
        for length, (start, end) in enumerate(sections, 1)
        for at in range(start, end, length)
    ]


def _ngrams(call: Call, tokens: list[Any]) -> Iterator[tuple[Any, ...]]:
    """Yields a row's n-grams. The tokens of one n-gram are evenly spaced."""
    for length in range(call.get("min_gram_length"), call.get("max_gram_length") + 1):
        widest = 1 if length == 1 else min(call.get("max_skip_count") + 1, len(tokens))
        for step in range(1, widest + 1):
            yield from zip(*(tokens[at * step :] for at in range(length)), strict=False)


def _weighted_counts(call: Call, weights: Array) -> Truth:
    """TfIdfVectorizer's result, with these weights in the order of the pool."""
    x = call.raw(0)
    pool = _pool(call)
    columns = call.get("ngram_indexes")
    if len(set(pool)) < len(pool) or len(set(columns)) < len(columns):
        raise NoReference("the spec does not say what a repeated n-gram or a repeated index gives")
    place = {ngram: at for at, ngram in enumerate(pool)}
    rows = np.atleast_2d(x).tolist()
    value = np.zeros((len(rows), max(columns) + 1))
    most = 0
    for row, tokens in enumerate(rows):
        found = Counter(place[ngram] for ngram in _ngrams(call, tokens) if ngram in place)
        for at, count in found.items():
            value[row, columns[at]] = weights[at] * (1 if call.get("mode") == "IDF" else count)
            most = max(most, count)
    # A runtime may add the weight once for each occurrence.
    ulps = float(most) if call.get("mode") == "TFIDF" else 0.0
    return Truth(value.reshape(*x.shape[:-1], value.shape[1]), dtypes.FLOAT32, ulps)


def _weights(call: Call) -> Array:
    if call.get("mode") == "TF" or not call.get("weights"):
        return np.ones(len(call.get("ngram_indexes")))
    return np.array(call.get("weights"))


def _tf_idf(call: Call) -> Truth:
    return _weighted_counts(call, _weights(call))


def _tf_idf_readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    weights = _weights(call)
    columns = call.get("ngram_indexes")
    if max(columns) < len(weights) and not np.array_equal(weights[columns], weights):
        yield _WEIGHTS_BY_OUTPUT, [_weighted_counts(call, weights[columns])]


def _record(
    name: str, reference: Reference, probes: ProbeSource, spec: Spec, budget: Budget = EXACT, **groups: Any
) -> Operator:
    groups.setdefault("fuzzing", ForFuzzing(on_numbers=False))
    return Operator(name, reference, budget, probes, probed_on_strings=True, spec=spec, **groups)


OPERATORS = (
    _record(
        "RegexFullMatch", _full_match, text_probes.full_match, Spec(constraints=constraints.regex_full_match)
    ),
    _record("StringConcat", _concat, text_probes.concat, Spec(constraints=elementwise.broadcasting)),
    _record(
        "StringNormalizer",
        _normalizer,
        text_probes.normalizer,
        Spec(constraints=constraints.string_normalizer, choices={"case_change_action": tuple(_CASE_CHANGES)}),
    ),
    _record(
        "StringSplit",
        _split,
        text_probes.split,
        Spec(constraints=constraints.string_split),
        in_graphs=InGraphs(splits_text=True),
    ),
    _record(
        "TfIdfVectorizer",
        _tf_idf,
        text_probes.tf_idf,
        Spec(
            constraints=constraints.tf_idf,
            choices={"mode": ("TF", "IDF", "TFIDF")},
            trained=("pool_",),
            readings=_tf_idf_readings,
        ),
        Budget("1 ULP for each occurrence in the mode TFIDF, and else 0"),
        in_graphs=InGraphs(vocabulary=("pool_strings", "pool_int64s")),
        fuzzing=ForFuzzing(on_numbers=True),
    ),
)
