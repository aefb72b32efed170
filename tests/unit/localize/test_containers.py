"""`ovcheck model` and `ovcheck compare` judge strings, sequences, optionals and maps."""

import contextlib
import io
import runpy
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from tests.bug_reports import script_in

ML = "ai.onnx.ml"
MODELS = {
    "strings": f"""g (int64[3] x0) => (string[3] y) {{
        y = {ML}.LabelEncoder <keys_int64s = [0, 1], values_strings = ["secret-a", "secret-b"],
                               default_string = "secret-c"> (x0) }}""",
    "sequence": "g (float[2, 3] x0) => (seq(float[]) y) { a = Exp(x0) y = SplitToSequence <axis = 1> (a) }",
    "optional": "g (float[2] x0) => (optional(float[2]) y) { a = Exp(x0) y = Optional(a) }",
    "map": f"""g (float[2, 2] x0) => (seq(map(string, float)) y) {{
        a = Softmax(x0) y = {ML}.ZipMap <classlabels_strings = ["secret-b", "secret-a"]> (a) }}""",
}
MAP_INPUT = """g (map(string, {values}) x0) => ({values}[1, 2] y) {{
    y = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b"]> (x0) }}"""
# The model, what a fault makes of the Python value `y` of its output, and the finding's kind and words.
FAULTS = {
    "string": ("strings", "np.where([False, True, False], y + ' ', y)", "value", 'not "secret-'),
    "element": ("sequence", "[y[0], y[1], y[2] * np.float32([[1], [1.01]])]", "value", "at [2, 1, 0] in"),
    "length": ("sequence", "y[:2]", "shape", "a sequence of 2 items instead of 3"),
    "item's shape": (
        "sequence",
        "[y[0], y[1].T, y[2]]",
        "shape",
        "item 1 of the sequence, it gives float32[1, 2]",
    ),
    "item's dtype": (
        "sequence",
        "[item.astype(float) for item in y]",
        "shape",
        "float64[6] instead of float32[6]",
    ),
    "missing optional": ("optional", "None", "shape", "an empty optional instead of"),
    "key": (
        "map",
        "[{key + 'z': row[key] for key in row} for row in y]",
        "shape",
        "without the key 'secret-a'",
    ),
    "map's value": ("map", "[y[0], dict.fromkeys(y[1], 7.0)]", "value", "at [1, 'secret-"),
}
# Changes ONNX Runtime itself, so that a repro script meets the same fault as a runner.
FAULTY_RUN = """
import numpy as np, onnxruntime
real = onnxruntime.InferenceSession.__mro__[1].run
def run(self, *arguments):
    results = real(self, *arguments)
    types = [port.type for port in self.get_outputs()]
    return [y if kind == "tensor(float)" else {fault} for y, kind in zip(results, types)]
"""


def save(text):
    header = f'<ir_version: 9, opset_import: ["": 20, "{ML}": 3]>'
    onnx.save(onnx.parser.parse_model(f"{header} {text}"), "m.onnx")
    return "m.onnx"


def printed_by(bug_report):
    """What its script prints as expected and as seen, each on one line."""
    with contextlib.redirect_stdout(io.StringIO()) as out:
        exec(script_in(bug_report), {})
    return " ".join(out.getvalue().split()).removeprefix("expected ").split(" seen ")


def exit_code(script):
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(str(script))
    return stop.value.code


@pytest.mark.parametrize(
    "text",
    [
        *MODELS.values(),
        """g (seq(float[2]) x0, float[2] b) => (seq(float[2]) y, seq(int64[]) none) {
            y = SequenceMap <body = f (float[2] i, float[2] j) => (float[2] o) {
                e = Exp(i) o = Mul(e, j) }> (x0, b)
            none = SequenceEmpty <dtype = 7> () }""",
        "g (optional(float[2]) x0) => (float[2] y) { t = OptionalGetElement(x0) y = Exp(t) }",
        MAP_INPUT.format(values="float"),
    ],
    ids=[*MODELS, "fed sequence", "fed optional", "fed map"],
)
def test_right_values_count_as_judged(ovcheck, text):
    result = ovcheck("model", save(text), "--provider", "cpu")
    assert (result.code, result.run(case="m").get("unchecked", 0)) == (0, 0), result.out
    assert "The whole model is right" in result.prose


@pytest.mark.parametrize(("model", "fault", "kind", "words"), FAULTS.values(), ids=FAULTS)
def test_a_wrong_value_is_a_finding_with_a_repro(ovcheck, plant_in, monkeypatch, model, fault, kind, words):
    source = FAULTY_RUN.format(fault=fault)
    plant_in("cpu", opening=f"exec({source!r} + 'onnxruntime.InferenceSession.run = run', {{}})")
    published = "--repro", "repro", "--markdown", "r.md", "--html", "r.html", "--junit", "r.xml"
    result = ovcheck("model", save(MODELS[model]), "--provider", "cpu", *published)
    (finding,) = result.findings()
    assert (result.code, finding["kind"], len(finding["nodes"]), finding["affects"]) == (1, kind, 1, ["y"])
    assert words in result.prose

    (folder,) = Path("repro").iterdir()
    for file in (*folder.iterdir(), Path("r.md")):
        assert b"secret" not in file.read_bytes(), file
    ovcheck("model", "m.onnx", "--provider", "cpu", "--markdown", "bug.md", "--fault", finding["id"])
    bug_report = Path("bug.md").read_text()
    assert "secret" not in bug_report
    expected, seen = printed_by(bug_report)
    assert exit_code(folder / "repro.py") == 0
    faulty = {}
    exec(source, faulty)
    monkeypatch.setattr("onnxruntime.InferenceSession.run", faulty["run"])
    assert exit_code(folder / "repro.py") == 1
    assert printed_by(bug_report)[1] != seen == expected


def test_a_repro_holds_none_of_the_strings_that_were_fed(ovcheck, plant_in):
    plant_in("cpu", "y = y + 1 if y.dtype == np.int64 else y")
    text = f"""g (string[2] x0) => (int64[2] y) {{
        y = {ML}.LabelEncoder <keys_strings = ["secret"], values_int64s = [5]> (x0) }}"""
    np.savez("in.npz", x0=["secret", "a secret sentence"])
    command = "model", save(text), "--input", "in.npz", "--provider", "cpu"
    result = ovcheck(*command, "--repro", "repro", "--markdown", "r.md", "--html", "r.html")
    assert '["secret", "a secret sentence"] gives' in result.prose
    (folder,) = Path("repro").iterdir()
    assert np.load(folder / "inputs.npz")["X"].tolist() == ["word1", "word2 word1 word3"]
    for file in (*folder.iterdir(), Path("r.md"), Path("r.html")):
        assert b"secret" not in file.read_bytes(), file
    assert exit_code(folder / "repro.py") == 0


def test_a_string_that_an_error_quotes_is_not_published(ovcheck, plant_in):
    plant_in("cpu", before="if 'Secret' in str(feeds): raise ValueError(f'{feeds}, near Secret')")
    np.savez("in.npz", x0=["Dr Qi has a Secret"])
    model = save("g (string[1] x0) => (string[1] y) { y = Identity(x0) }")
    result = ovcheck("model", model, "--input", "in.npz", "--provider", "cpu", "--markdown", "r.md")
    assert "near Secret" in result.prose
    published = Path("r.md").read_text()
    assert ("near word" in published, "Secret" in published, "Qi" in published) == (True, False, False)


def test_long_strings_are_shown_where_they_differ(ovcheck, plant_in):
    plant_in("cpu", "y = np.array([text.replace('right', 'wrong') for text in y], object)")
    np.savez("in.npz", x0=["a" * 5000 + "right" + "z" * 5000])
    model = save("g (string[1] x0) => (string[1] y) { y = Identity(x0) }")
    result = ovcheck("model", model, "--input", "in.npz", "--provider", "cpu")
    assert all(words in result.prose for words in ("aawrongzz", "aarightzz", "a budget of 0 ("))
    assert len(result.out) < 2000


def test_a_pattern_that_does_not_load_is_not_laid_on_the_inputs(ovcheck):
    text = 'g (string[N] x0) => (bool[N] y) { y = RegexFullMatch <pattern = "(?u)a"> (x0) }'
    result = ovcheck("model", save(text), "--provider", "cpu")
    assert (result.code, "does not load on any inputs" in result.err) == (2, True), result.err


def test_no_provider_is_held_to_the_undefined_integers_that_a_loop_gives(ovcheck):
    text = """g (float[1] x0, float[4] z) => (float[4] y) <int64[1] k = {16}, int64 n = {1}, bool go = {1}> {
        l = Log(x0)
        i = Loop(n, go, k) <body = b (int64 t, bool c, int64[1] p) => (bool d, int64[1] q) {
            d = Identity(c) q = Cast <to = 7> (l) }>
        large = Add(i, k) w = Cast <to = 7> (x0) small = Less(w, k)
        bucket = Where(small, k, large) f = Cast <to = 1> (bucket) y = Mul(z, f) }"""
    np.savez("in.npz", x0=[0], z=[1, 2, 3, 4])
    result = ovcheck("model", save(text), "--input", "in.npz")
    assert (result.code, result.findings()) == (0, []), result.out


@pytest.mark.parametrize(
    ("provider", "text"),
    [
        ("reference", MODELS["sequence"]),
        ("reference", MODELS["strings"]),
        ("cpu", MAP_INPUT.format(values="double")),
    ],
    ids=["sequence", "strings", "map of doubles"],
)
def test_a_runtime_that_cannot_pass_the_values_is_not_blamed(ovcheck, provider, text):
    result = ovcheck("model", save(text), "--provider", provider)
    assert (result.code, result.findings()) == (3, []), result.out
    assert "ovcheck failed" not in result.err


@pytest.mark.parametrize("model", ["sequence", "map"])
def test_a_small_error_of_the_whole_alone_shows_in_a_container(ovcheck, plant_in_graphs, model):
    """The planted provider makes `a` 0.1% too large, but only where another node reads it."""

    def scale(graph, request):
        first = graph.node[0]
        if len(graph.node) > 1 and (first.input[:], first.output[:]) == (["x0"], ["a"]):
            first.output[0] = "planted"
            graph.initializer.append(onnx.numpy_helper.from_array(np.float32(1.001), "factor"))
            graph.node.insert(1, onnx.helper.make_node("Mul", ["planted", "factor"], ["a"], "planted"))

    plant_in_graphs("cpu", scale)
    result = ovcheck("model", save(MODELS[model]), "--provider", "cpu")
    assert (result.code, [item["affects"] for item in result.findings()]) == (1, [["y"]]), result.out


@pytest.mark.parametrize(("factor", "code"), [(2, 0), (3, 1)])
def test_models_that_take_a_sequence_are_compared(ovcheck, factor, code):
    text = """g (seq(float[2]) x0) => (float[N] y) <float k = {%d}> {
        a = ConcatFromSequence <axis = 0> (x0) y = Mul(a, k) }"""
    original = Path(save(text % 2)).rename("original.onnx")
    assert ovcheck("compare", original, save(text % factor)).code == code
    assert ovcheck("compare", original, "--as", "float16").code == 0


@pytest.mark.parametrize(
    ("model", "old", "new", "kind", "words"),
    [
        ("strings", '"secret-', '"other-', "value", "the output y is off by 100%"),
        ("map", "secret-b", "secret-z", "shape", "a map without the key 'secret-b'"),
        ("sequence", "axis = 1", "axis = 1, keepdims = 0", "shape", "float32[2] instead of float32[2, 1]"),
    ],
    ids=["strings", "keys", "items"],
)
def test_strings_and_outlines_are_compared(ovcheck, model, old, new, kind, words):
    original = Path(save(MODELS[model])).rename("original.onnx")
    assert ovcheck("compare", original, original).code == 0
    (finding,) = ovcheck("compare", original, save(MODELS[model].replace(old, new))).findings()
    assert (finding["kind"], words in finding["message"]) == (kind, True), finding["message"]


def test_a_comparison_names_a_rare_label_that_is_lost(ovcheck):
    text = MODELS["strings"].replace("[3]", "[N]")
    np.savez("in.npz", x0=([0, 2] * 62 + [1]) * 8)
    original = Path(save(text)).rename("original.onnx")
    (finding,) = ovcheck("compare", original, save(text.replace("-b", "-c")), "--input", "in.npz").findings()
    assert 'off by 100% where the original has "secret-b"' in finding["message"]
    assert finding["example"]["got_value"] == '"secret-c"'
