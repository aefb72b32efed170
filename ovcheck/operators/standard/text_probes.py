"""Probes of the operators on strings."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.layouts import hazard_of
from ovcheck.operators.probes.strings import WORDS, strings

_PATTERNS = {
    "ordinary": r"[a-z]+",
    "alternatives": r"a|ab|cat|",  # the whole string must match, though a shorter alternative comes first
    "classes": r"\w+\s\w+|\d{2,3}",
    "any-character": r".{1,3}",  # a character may have several bytes, and a line break is none
    "not-ascii": r"[^a-z]+|été",
    "anchors": r"^c.*t$",
    "repeats": r"(ab)*?x*",
}
_SENTENCES = ("a b c", "one", " lead", "two  gaps", "a,b,,c", ",", "a--b---c", "été,日本語 🙂")
# Unigrams, bigrams and trigrams of the tokens from 0 to 3.
_NGRAMS = [0, 1, 3, *(0, 1), *(1, 1), *(2, 0), *(0, 1, 2), *(1, 1, 1)]
_NGRAM_STARTS = [0, 3, 9]
_NGRAM_COUNT = 8


def _words(context: ProbeContext, *shape: int) -> Array:
    return context.pick(strings(*WORDS), *shape)


def concat(context: ProbeContext) -> Iterator[Probe]:
    yield Probe("ordinary", [strings(*WORDS), strings(*reversed(WORDS))])
    for left, right in (((3, 3), (3,)), ((3, 1), (1, 3)), ((), (4,)), ((4,), ()), ((), ())):
        yield Probe("broadcast", [_words(context, *left), _words(context, *right)])
    yield Probe("constant-operand", [strings(*WORDS), strings("é")], constant={1: True})
    yield Probe("empty", [strings(), strings()])


def full_match(context: ProbeContext) -> Iterator[Probe]:
    x = strings(*WORDS, "a", "ab", "abab", "a\nb", "cat\n", "concat", "12", "1234").reshape(4, 4)
    for hazard, pattern in _PATTERNS.items():
        yield Probe(hazard, [x], {"pattern": pattern})
    yield Probe("flags", [strings("Dog", "dog", "a\nb", "cat")], {"pattern": "(?is)dog|a.b"})
    yield Probe("empty", [strings()], {"pattern": "a"})


def normalizer(context: ProbeContext) -> Iterator[Probe]:
    """A host may lack the default locale, and every host has C."""
    x = strings("The", "cat", "the", "AND", "Dog", "", "a b", "and")
    stopwords = ["the", "And"]
    in_c = {"locale": "C"}
    yield Probe("ordinary", [x], {"stopwords": stopwords, **in_c})
    for action, sensitive in product(("NONE", "LOWER", "UPPER"), (0, 1)):
        setting = {"case_change_action": action, "is_case_sensitive": sensitive}
        yield Probe(hazard_of(setting), [x], {**setting, "stopwords": stopwords, **in_c})
    if not context.main_opset:
        return
    upper = {"case_change_action": "UPPER"}
    yield Probe("no-stopwords", [x], upper | in_c)
    yield Probe("one-row", [x[None]], {**upper, "stopwords": stopwords, **in_c})
    for dropped in (strings("the", "the"), strings("the", "the")[None]):
        yield Probe("all-dropped", [dropped], {"stopwords": stopwords, **in_c})
    yield Probe("not-ascii", [strings(*WORDS)], {**upper, "stopwords": ["日本語"], **in_c})
    yield Probe("default-locale", [strings(*WORDS)], {**upper, "stopwords": ["dog"]})


def split(context: ProbeContext) -> Iterator[Probe]:
    x = strings(*_SENTENCES).reshape(2, 4)
    yield Probe("ordinary", [x])
    for delimiter in (",", " ", "--", "本", ""):
        yield Probe("delimiter", [x], {"delimiter": delimiter})
    for delimiter, most in product((",", ""), (0, 1, 5)):
        yield Probe("maxsplit", [x], {"delimiter": delimiter, "maxsplit": most})
    yield Probe("only-spaces", [strings("a b ", "  ", "", " c  ")])
    yield Probe("scalar", [strings("a b").reshape(())])
    yield Probe("empty", [strings()])


def tf_idf(context: ProbeContext) -> Iterator[Probe]:
    is_text = context.dtype == dtypes.STRING
    vocabulary = strings(*WORDS[:5]) if is_text else context.cast([2, 7, -3, 0, 5])
    pool = {"pool_strings" if is_text else "pool_int64s": vocabulary[_NGRAMS].tolist()}

    def probe(hazard: str, shape: tuple[int, ...] = (3, 40), **changes: Any) -> Probe:
        attributes = {
            "mode": "TF",
            "min_gram_length": 1,
            "max_gram_length": 3,
            "max_skip_count": 0,
            "ngram_counts": _NGRAM_STARTS,
            "ngram_indexes": list(range(_NGRAM_COUNT)),
        }
        return Probe(hazard, [context.pick(vocabulary, *shape)], attributes | pool | changes)

    yield probe("ordinary")
    yield probe("vector", (40,))
    if not context.main_opset:
        return
    for shortest, longest, skips in ((1, 1, 2), (2, 2, 0), (2, 3, 1), (1, 3, 3), (3, 3, 50)):
        yield probe("lengths", min_gram_length=shortest, max_gram_length=longest, max_skip_count=skips)
    weights = [0.25 * (number + 1) for number in range(_NGRAM_COUNT)]
    for mode in ("TF", "IDF", "TFIDF"):
        yield probe(f"mode={mode}", mode=mode)
        yield probe(f"mode={mode},weights", mode=mode, weights=weights)
    shuffled = [3, 0, 7, 1, 6, 2, 5, 4]
    yield probe("ngram_indexes", ngram_indexes=[2 * index for index in shuffled])
    if context.main_dtype:
        yield probe("ngram_indexes,weights", mode="TFIDF", ngram_indexes=shuffled, weights=weights)
    yield probe("short-rows", (3, 2), min_gram_length=2)


def tokenizer(context: ProbeContext) -> Iterator[Probe]:
    x = strings(*_SENTENCES)
    plain = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    ways: dict[str, dict[str, Any]] = {
        "ordinary": {"separators": [" "]},
        "several-separators": {"separators": [",", " ", "-+"]},
        "tokenexp": {"tokenexp": "[a-zé]+"},
        "characters": {"separators": [""]},
    }
    for hazard, way in ways.items():
        yield Probe(hazard, [x], plain | way)
        yield Probe(f"{hazard},mark=1", [x.reshape(2, 4)], plain | way | {"mark": 1})
        if hazard != "characters":
            yield Probe(f"{hazard},mincharnum", [x], plain | way | {"mincharnum": 3})
    yield Probe("no-tokens", [strings(" ", "")], plain | ways["ordinary"])
