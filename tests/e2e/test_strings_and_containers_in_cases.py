"""Strings, sequences, optionals and maps in a case: as inputs, under `expect`, and in a saved case."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import ovcheck as api
from ovcheck.casefile import literals
from ovcheck.casefile.write import to_yaml
from ovcheck.casefile.yaml_tree import parse_documents

CPU = ("--provider", "cpu")
HEADER = '<ir_version: 9, opset_import: ["": 20, "ai.onnx.ml": 3]>'


def graph(text):
    return f"graph: '{HEADER} g {text}'\n"


SEQUENCE = graph("(seq(float[?]) s, float[1] t) => (seq(float[?]) y) { y = SequenceInsert(s, t) }")
OPTIONAL = graph("(optional(float[2]) o) => (bool y) { y = OptionalHasElement(o) }")
VECTORIZER = graph(
    "(map(string, float) m) => (float[1,2] y) "
    '{ y = ai.onnx.ml.DictVectorizer<string_vocabulary=["a","b"]>(m) }'
)
ZIP_MAP = "op: ZipMap\nattributes: {classlabels_int64s: [7, 3]}\ninputs: [[[0.25, 0.75]]]\n"
# A case, what it gives, and something that it does not give.
CASES = {
    "concat": (
        "op: StringConcat\ninputs: [['a, b', '1'], ['(', '0']]\n",
        "Z: ['a, b(', '10']",
        "Z: [a, '10']",
    ),
    "scalar": ("op: StringConcat\ninputs: ['no', 'ne']\n", "Z: {value: [none], shape: []}", "Z: nine"),
    "equal": ("op: Equal\ndtype: string\ninputs: [['1', '1.0'], ['1']]\n", "C: [1, 0]", "C: [1, 1]"),
    "cast": (
        "op: Cast\ndtype: int64\nattributes: {to: string}\ninputs: [[7]]\n",
        "output: [7]",
        "output: [8]",
    ),
    "split": (
        "op: StringSplit\nattributes: {delimiter: '\u2013'}\ninputs: [['a\u2013b-c']]\n",
        "Y: [[a, b-c]]",
        "Y: [[a, b]]",
    ),
    "sequence": (
        SEQUENCE + "inputs: {s: [[1, 2], {shape: [0]}], t: [3]}\n",
        "y: [[1, 2], [], [3]]",
        "y: [[1], [2], [3]]",
    ),
    "empty sequence": (SEQUENCE + "inputs: {s: [], t: [3]}\n", "y: [[3]]", "y: [[4]]"),
    "optional": (OPTIONAL + "inputs: {o: [1, 2]}\n", "y: true", "y: false"),
    "empty optional": (OPTIONAL + "inputs: {o: null}\n", "y: false", "y: true"),
    "map": (VECTORIZER + "inputs: {m: {value: {b: 2}}}\n", "y: [[0, 2]]", "y: [[2, 0]]"),
    "maps": (ZIP_MAP, "Z: [{3: 0.75, 7: 0.25}]", "Z: [{7: 0.75, 3: 0.25}]"),
}


def test_each_case_passes_with_and_without_its_right_result(run_case):
    texts = [text for case, right, _ in CASES.values() for text in (case, f"{case}expect: {{{right}}}\n")]
    result = run_case("---\n".join(f"name: c{at}\n{text}" for at, text in enumerate(texts)), *CPU)
    assert result.code == 0, result.out + result.err
    assert [run["status"] for run in result.runs()] == ["ok"] * len(texts)


def test_a_wrong_result_is_a_finding_that_the_saved_case_shows_again(run_case, ovcheck):
    texts = [
        f"name: c{at}\n{case}expect: {{{wrong}}}\n" for at, (case, _, wrong) in enumerate(CASES.values())
    ]
    result = run_case("---\n".join(texts), *CPU, "--repro", "repros")
    assert [run["status"] for run in result.runs()] == ["diverged"] * len(texts), result.out + result.err
    again = ovcheck("run", *Path("repros").glob("*/*.yaml"), *CPU)
    assert [run["status"] for run in again.runs()] == ["diverged"] * len(texts), again.out + again.err


def test_a_models_finding_is_saved_with_its_strings_and_maps(ovcheck, plant_in):
    plant_in("cpu", "y = y[..., ::-1]")
    text = """(map(string, float) m, string[3] s) => (float[1,2] y, string[3] z) {
        y = ai.onnx.ml.DictVectorizer<string_vocabulary=["a","b"]>(m)  z = StringConcat(s, s) }"""
    onnx.save(onnx.parser.parse_model(f"{HEADER} g {text}"), "m.onnx")
    result = ovcheck("model", "m.onnx", *CPU, "--save-cases", "saved")
    assert [finding["ops"] for finding in result.findings()] == [
        ["ai.onnx.ml.DictVectorizer"],
        ["StringConcat"],
    ]
    again = ovcheck("run", "saved", *CPU)
    assert [run["status"] for run in again.runs()] == ["diverged"] * 2, again.out + again.err


def test_points_and_files_give_strings_and_sequences(run_case):
    np.save("t.npy", np.float32([1, 2]))
    np.save("s.npy", np.array(["a", "bc"]))
    cases = [
        SEQUENCE + "inputs: {s: {points: [[], [[1]], [{file: t.npy}, [5]]]}, t: [3]}",
        "op: StringConcat\ninputs: [{points: [[a], 'b, c', [d, e]]}, s.npy]",
        OPTIONAL + "inputs: {o: {points: [null, [1, 2], null]}}",
    ]
    result = run_case("\n---\n".join(f"name: c{at}\n{text}" for at, text in enumerate(cases)), *CPU)
    assert (result.code, result.err) == (0, "")
    assert [(run["status"], run["points"]) for run in result.runs()] == [("ok", 3)] * 3


def test_any_string_is_read_back_as_it_was_written():
    strings = [
        "",
        " a ",
        "null",
        "~",
        "None",
        "1,000",
        "1",
        "000",
        "(1, 2)",
        "x.npy",
        "a: b",
        "\n\t\0",
        "#",
        "yes",
    ]
    strings += [
        "\u201cq\u201d",
        "a\u200b",
        "\xa0\u2212\ufeff",
        "日本",
        "\U0001f600",
        "'",
        '"',
        "nan",
        "(a",
        "b)",
    ]
    (document,) = parse_documents(to_yaml({"x": np.array(strings, object)}), "case.yaml")
    assert literals.strings(document.root.mapping()["x"]).tolist() == strings


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("op: StringConcat\ninputs: [{sweep: [1, 2]}, [a, b]]", "the input holds strings. Use 'points'"),
        ("op: StringConcat\ninputs: [[a, null], [b]]", "a string is missing"),
        ("op: Relu\ndtype: string\ninputs: [[1, 2]]", "Relu does not take string"),
        ("op: StringConcat\ninputs: [[a, b], [c, d, e]]\nexpect: {Z: [ac, bd]}", "broadcasts"),
        (SEQUENCE + "inputs: {s: 1, t: [3]}", "'s' is a sequence. List its items"),
        (SEQUENCE + "inputs: {s: [[[1]]], t: [3]}", "'s' needs the shape [?], but this has [1, 1]"),
        (SEQUENCE + "inputs: {s: {random: {}}, t: [3]}", "takes only 'value' or 'points'"),
        (VECTORIZER + "inputs: {m: {value: {a: [1, 2]}}}", "one value for each key"),
        (VECTORIZER, "needs the input 'm'"),
        (ZIP_MAP + "expect: {Z: [{a: 1}]}", "'a' is not a number"),
    ],
)
def test_a_mistake_is_named_with_its_line(run_case, case, words):
    result = run_case(case, *CPU)
    (message,) = [line for line in result.err.splitlines() if "case.yaml:" in line]
    assert (result.code, words in message) == (2, True), message


@pytest.mark.parametrize("sensitive", [0, 1], ids=["missed at loading", "missed in a call"])
def test_a_locale_that_the_host_lacks_is_no_finding(run_case, sensitive):
    attributes = f"{{locale: xx_XX, case_change_action: LOWER, is_case_sensitive: {sensitive}}}"
    result = run_case(f"op: StringNormalizer\nattributes: {attributes}\ninputs: [[A, b]]", *CPU)
    assert (result.code, result.run()["status"]) == (3, "declined")
    assert "locale" in result.prose


def test_a_dict_takes_arrays_of_strings():
    case = {"op": "Equal", "inputs": [np.array(["1", "a, b"]), np.array(["1.0", "a, b"], object)]}
    assert api.run({**case, "expect": {"C": [False, True]}}, providers=["cpu"]).ok
