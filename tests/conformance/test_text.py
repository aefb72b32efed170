"""The references of operators on strings and maps, against ONNX Runtime's CPU provider."""

import random

import numpy as np
import onnx
import onnx.parser
import pytest

from ovcheck.engine.expected import expected_blocks
from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.judge.verdict import Verdict, judge
from ovcheck.numerics import containers
from ovcheck.numerics.sources import fixed
from ovcheck.operators.math.regex import Regex
from ovcheck.operators.operator import NoReference
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment
from ovcheck.reference.node import node_truths

ML = "ai.onnx.ml."
TOKENIZER = "com.microsoft.Tokenizer"
FLOAT, INT8, INT64, STRING, HALF, DOUBLE = 1, 3, 7, 8, 10, 11


def text(*values):
    return np.array(values, object)


def ints(*values):
    return np.array(values, np.int64)


def mapping(values):
    return containers.wrap({key: np.float32(value) for key, value in values.items()})


def call(op, *inputs, opset=21, outputs=1, **attributes):
    tensors = {f"in{at}": tensor for at, tensor in enumerate(inputs)}
    results = [f"out{at}" for at in range(outputs)]
    return Node.make(
        op, 1 if "." in op and opset == 21 else opset, list(tensors), results, attributes
    ), tensors


def tokenizer(x, **attributes):
    return call(TOKENIZER, x, **{"mark": 0, "mincharnum": 1, "pad_value": "#", **attributes})


def truths(node, tensors):
    return list(node_truths(node, {name: tensor[None] for name, tensor in tensors.items()}).values())


def on_cpu(runner, node, tensors):
    points = Points(node, {name: fixed(tensor) for name, tensor in tensors.items()})
    (expected,) = expected_blocks(Experiment(points), points.first_block())
    return Trial.on(runner).check(expected)


GRID = text(["a", "bé", ""], ["c c", "日本", "a"])
LINES = text("The cat, the Hat", "", "  x1  yé_z ", "a,b,,c,")
LOCALE = {"locale": "C"}
BIGRAMS = {
    "min_gram_length": 1,
    "max_gram_length": 2,
    "max_skip_count": 1,
    "ngram_counts": [0, 2],
    "ngram_indexes": [0, 1, 2, 3],
    "weights": [0.1, 0.7, 1.3, 2.0],
}
WORDS = text(["a", "b", "a", "c", "a", "b", "a"], ["c", "c", "b", "b", "x", "a", "a"])
CALLS = [
    call("StringConcat", GRID, text("-", "é", "")),
    call("StringConcat", text("a").reshape(()), text("b").reshape(())),
    call("StringNormalizer", LINES[[0, 1, 3]], case_change_action="UPPER", **LOCALE),
    call("StringNormalizer", text("Éa", "straße", "ΟΔΟΣ"), case_change_action="LOWER", **LOCALE),
    call("StringNormalizer", text(["The", "cat", "THE"]), stopwords=["the"], **LOCALE),
    call("StringNormalizer", text("The", "the"), stopwords=["the"], is_case_sensitive=1, **LOCALE),
    call("StringNormalizer", text(["a", "A"]), stopwords=["a"], case_change_action="LOWER", **LOCALE),
    call("StringSplit", LINES, outputs=2),
    call("StringSplit", LINES, outputs=2, delimiter=","),
    call("StringSplit", LINES, outputs=2, delimiter=", ", maxsplit=1),
    call("StringSplit", LINES, outputs=2, maxsplit=1),
    call("StringSplit", LINES[:1], outputs=2, maxsplit=0),
    call("StringSplit", text(), outputs=2),
    call("RegexFullMatch", GRID, pattern=r"\pL{1,2}"),
    call("RegexFullMatch", LINES, pattern=r"[[:upper:]].*\bHat$|[^\d]*"),
    call("RegexFullMatch", text("AB", "ab", "a\n"), pattern=r"(?is)[^c]."),
    tokenizer(LINES, tokenexp="[a-zA-Z0-9_]+"),
    tokenizer(LINES, tokenexp=r"\b\w\w+\b", mark=1),
    tokenizer(LINES, tokenexp="c|ca|cat|.", mincharnum=2),
    tokenizer(GRID, tokenexp="."),
    tokenizer(GRID, separators=[""], mark=1),
    tokenizer(LINES, separators=[" +", ","], mincharnum=2),
    tokenizer(text(" ", ""), separators=[" "], mark=1),
    tokenizer(text(), tokenexp="a"),
    *(
        call("TfIdfVectorizer", WORDS, mode=mode, pool_strings=[*"ababaa"], **BIGRAMS)
        for mode in ("TF", "IDF", "TFIDF")
    ),
    call("TfIdfVectorizer", ints(1, 2, 2, 1, 2), mode="TFIDF", pool_int64s=[1, 2, 1, 2, 2, 2], **BIGRAMS),
    call("TfIdfVectorizer", WORDS[:, :0], mode="TF", pool_strings=[*"ababaa"], **BIGRAMS),
    call("Cast", np.float32([0.1, -1e20, 3, np.nan, -np.inf, 1e-9]), to=STRING),
    call("Cast", np.float16([0.1, 65504]), to=STRING),
    call("Cast", np.array(1 / 3), to=STRING),
    call("Cast", ints(-(2**63), 7), to=STRING),
    call("Cast", np.int8([-128, 65]), to=STRING),
    *(call("Cast", text("0.1", "-1E3", "+INF", "nan", "0", ".5"), to=to) for to in (FLOAT, HALF, DOUBLE)),
    call("Cast", text("-9223372036854775807", "+12", "2.5"), to=INT64),
    call("Cast", text("-128", "300"), to=INT8),
    call("CastLike", ints(1, 2), text("a")),
    call("Equal", GRID, text("a", "b", "a")),
    call("Where", np.array([True, False, True]), GRID, text("z")),
    call("Identity", GRID),
    call("Shape", GRID),
    call("Size", GRID),
    call("Reshape", GRID, ints(3, -1)),
    call("Flatten", GRID, axis=0),
    call("Squeeze", GRID[:1]),
    call("Unsqueeze", GRID, ints(0)),
    call("Transpose", GRID),
    call("Concat", GRID, GRID[:1], axis=0),
    call("Split", GRID, ints(1, 2), axis=1, outputs=2),
    call("Expand", GRID, ints(2, 1, 1)),
    call("Tile", GRID, ints(2, 1)),
    call("Slice", GRID, ints(1), ints(3), ints(1)),
    call("Gather", GRID, ints(2, 0), axis=1),
    call("Gather", GRID[0], np.array(1)),
    call("GatherElements", GRID, ints([1, 0, 1])),
    call("GatherND", GRID, ints([1, 1], [0, 2])),
    call("ScatterElements", GRID, ints([1, 0, 1]), text(["x", "y", "z"])),
    call("ScatterND", GRID, ints([1, 1]), text("x")),
    call("Compress", GRID, np.array([False, True]), axis=0),
    call("ReverseSequence", GRID, ints(2, 1, 2)),
    call("OneHot", ints(0, 2), ints(3), text("off", "on")),
    call("Unique", GRID, outputs=4),
    call("Unique", GRID, outputs=4, sorted=0),
    call(ML + "ArrayFeatureExtractor", GRID, ints(2, 0)),
    call(ML + "OneHotEncoder", GRID, cats_strings=["a", "日本"]),
    call(ML + "LabelEncoder", GRID, classes_strings=["bé", "a"]),
    call(ML + "LabelEncoder", ints(1, 5), classes_strings=["bé", "a"], default_string="?"),
    call(ML + "LabelEncoder", GRID, opset=2, keys_strings=["a", ""], values_floats=[0.5, 2]),
    call(ML + "LabelEncoder", GRID, opset=4, keys_strings=["a", ""], values_strings=["x", "y"]),
    call(ML + "CategoryMapper", GRID, cats_strings=["a", "c c"], cats_int64s=[4, 9]),
    call(ML + "CategoryMapper", ints(9, 1), cats_strings=["a", "c c"], cats_int64s=[4, 9]),
    call(ML + "ZipMap", np.float32([[1, 2], [3, 4]]), classlabels_strings=["z", "a"]),
    call(ML + "ZipMap", np.float32([1, 2]), classlabels_int64s=[7, 3]),
    call(ML + "DictVectorizer", mapping({"a": 4, "c": 8, "?": 1}), string_vocabulary=["c", "b", "a"]),
    call(ML + "DictVectorizer", mapping({3: 0.5}), int64_vocabulary=[1, 3]),
    *(
        call(ML + "CastMap", mapping({3: 1.5, 1: -2.25}), cast_to=to, map_form=form, max_map=5)
        for to in ("TO_FLOAT", "TO_INT64", "TO_STRING")
        for form in ("DENSE", "SPARSE")
    ),
]


@pytest.mark.parametrize("made", CALLS, ids=lambda made: made[0].proto.op_type)
def test_the_cpu_provider_gives_the_references_result(cpu_runner, made):
    outcome = on_cpu(cpu_runner, *made)
    assert outcome.passes, (outcome.expected.reason, outcome.execution, outcome.expected.truths)


def random_pattern(rng, depth=0):
    atoms = ["a", "b", "é", ".", r"\w", r"\W", r"\s", r"\d", "[ab]", "[^a]", "[]a-c-]", r"\pL", r"\.", "{"]
    options = []
    for _ in range(rng.randint(1, 2)):
        parts = []
        for _ in range(rng.randint(1, 3)):
            atom = (
                f"({random_pattern(rng, depth + 1)})"
                if depth < 2 and rng.random() < 0.2
                else rng.choice(atoms)
            )
            parts.append(atom + rng.choice(["", "", "*", "+", "?", "{2}", "{0,2}", "{1,}", "+?"]))
            parts.append(rng.choice(["^", "$", r"\b"]) if rng.random() < 0.1 else "")
        options.append("".join(parts))
    return "|".join(options)


def test_random_patterns_match_as_in_re2(cpu_runner):
    rng = random.Random(0)
    strings = text(*("".join(rng.choices("aab é1.\n{", k=rng.randint(0, 6))) for _ in range(40)))
    for _ in range(60):
        pattern = random_pattern(rng)
        for made in (call("RegexFullMatch", strings, pattern=pattern), tokenizer(strings, tokenexp=pattern)):
            assert on_cpu(cpu_runner, *made).passes, pattern


@pytest.mark.parametrize(
    "pattern", [r"(a)\1", "(?=a)", r"\p{Greek}", "a**", "(a", "a)", "[a", "a{2,1}", "(?m)^a"]
)
def test_a_pattern_of_unknown_syntax_has_no_reference(pattern):
    with pytest.raises(NoReference):
        Regex(pattern)


def test_nested_repeats_do_not_take_exponential_time():
    assert not Regex("(a*)*b").matches_all_of("a" * 200)


@pytest.mark.parametrize(
    ("pattern", "why"),
    [
        ("(((a?){1000}){1000}){1000}", "RE2 refuses"),
        ("(a{2}|(b{11})c){100}", "RE2 refuses"),
        ("(" * 400 + "a" + ")" * 400, "groups"),
        ("(" * 40 + "a?" + ")+" * 40, "too long"),
        ("a+@", "too long"),
    ],
    ids=["counts", "counts in an alternative", "deep", "exponential", "quadratic"],
)
def test_no_pattern_hangs_the_reference(pattern, why):
    with pytest.raises(NoReference, match=why):
        list(Regex(pattern).longest_matches("a" * 1000))


def test_counts_side_by_side_and_long_texts_are_matched():
    assert Regex("(a{10}b{10}){100}c{1000}").matches_all_of(("a" * 10 + "b" * 10) * 100 + "c" * 1000)
    assert len(list(Regex(r"\b\w\w+\b").longest_matches("some words " * 2000))) == 4000


@pytest.mark.parametrize(
    ("made", "is_open"),
    [
        (call("StringNormalizer", text("É", "a"), stopwords=["é"]), True),
        (call("StringSplit", text("a\tb"), outputs=2), True),
        (call("Cast", text("1e99", "one", "1"), to=FLOAT), [True, True, False]),
    ],
)
def test_what_the_spec_leaves_open_is_undefined(made, is_open):
    assert np.squeeze(truths(*made)[0].undefined).tolist() == is_open


@pytest.mark.parametrize(
    ("locale", "right", "wrong"),
    [("C.UTF-8", ["éia", "Éia"], ["éIa", "éiA", "eia", "éi"]), ("tr_TR", ["é\u0131a", "éIa"], ["éiA"])],
)
def test_only_letters_on_which_locales_differ_may_keep_their_case(locale, right, wrong):
    x = text(*["ÉIA"] * len(right + wrong))
    (truth,) = truths(*call("StringNormalizer", x, case_change_action="LOWER", locale=locale))
    expected = [Verdict.OK] * len(right) + [Verdict.VALUE] * len(wrong)
    assert judge(text(right + wrong), truth).tolist() == [expected]


def test_a_float_may_be_written_with_any_digits_but_not_as_another_number():
    (truth,) = truths(*call("Cast", np.full(6, 0.1, np.float32), to=STRING))
    verdicts = judge(text(["0.1", "0.100000", "1e-01", "0.1001", "", "nan"]), truth)
    assert verdicts.tolist() == [[Verdict.OK] * 3 + [Verdict.VALUE] * 3]


@pytest.mark.parametrize("rows", [[[0, 0]], [[0, 0], [1, 0]]])
def test_either_of_two_tied_string_labels_may_win(rows):
    weights = {"coefficients": [1, 0, 0, 1, 0, 0], "intercepts": [0, 0, -1], "classlabels_strings": [*"abc"]}
    label, _ = truths(*call(ML + "LinearClassifier", np.float32(rows), outputs=2, **weights))
    for winner in "ab":
        assert judge(text([winner, "a"][: len(rows)]), label).max() < Verdict.VALUE
    assert judge(text(["c"] * len(rows)), label).max() == Verdict.VALUE


def test_a_text_pipeline_is_judged_in_full_on_seeded_and_on_accented_text(ovcheck):
    """As skl2onnx writes a CountVectorizer of word pairs and a classifier."""
    model = """<ir_version: 9, opset_import: ["": 18, "com.microsoft": 1, "ai.onnx.ml": 1]>
    g (string[n] lines) => (string[n] label, seq(map(string, float)) shares) {
        lower = StringNormalizer<case_change_action="LOWER", locale="C">(lines)
        words = com.microsoft.Tokenizer<mark=0, mincharnum=1, pad_value="#", tokenexp="[a-z]+">(lower)
        counts = TfIdfVectorizer<mode="TF", min_gram_length=2, max_gram_length=2, max_skip_count=0,
            ngram_counts=[0,0], ngram_indexes=[1,0], pool_strings=["red","rose","night","train"]>(words)
        label, scores = ai.onnx.ml.LinearClassifier<classlabels_strings=["travel","garden"],
            coefficients=[1.0,-0.5,-1.0,0.75], intercepts=[0.1,0.0], post_transform="SOFTMAX">(counts)
        shares = ai.onnx.ml.ZipMap<classlabels_strings=["travel","garden"]>(scores) }"""
    onnx.save(onnx.parser.parse_model(model), "m.onnx")
    np.savez("in.npz", lines=["A RED rose", "Élise takes the night train", ""])
    for options in ([], ["--input", "in.npz"]):
        result = ovcheck("model", "m.onnx", "--provider", "cpu", *options)
        assert (result.code, [run["coverage"] for run in result.runs()]) == (0, [1]), result.out
