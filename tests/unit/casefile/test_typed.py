"""What people type is read as it is meant, or refused with its real cause."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ovcheck
from ovcheck.api.checker import read_suite

EINSUM = "op: Einsum\ninputs: [[[1, 2]], [[3], [4]]]\nattributes: "
ABS = "g (float[2] x) => (float[2] y, float[2] z) { y = Abs(x) z = Neg(x) }"


def load(folder, text):
    (folder / "case.yaml").write_text(text, encoding="utf-8")
    return read_suite([str(folder / "case.yaml")])


def meaning(suite):
    assert (suite.errors, suite.warnings) == ([], [])
    experiments = [experiment for variant in suite.variants for experiment in variant.experiments()]
    experiments += [one for plan in suite.timed for step in plan.steps for one in step.experiments.values()]
    assert experiments
    return [
        (block.infer_shapes(), repr(block.stacks), repr(experiment.expect))
        for experiment in experiments
        for block in experiment.points.blocks(np.arange(experiment.points.count))
    ]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    np.save(tmp_path / "x.npy", np.float32([1, -2]))
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> {ABS}'), tmp_path / "m.onnx")
    return tmp_path


@pytest.mark.parametrize(
    ("case", "typed", "meant"),
    [
        ("op: Clip\ninputs: [[1, 5], %s, 3]", "None", "null"),
        ("op: Clip\ninputs: {input: [1, 5], min: %s}", "None", "null"),
        ("op: Clip\ninputs: %s", "([1, 5], None, 3)", "[[1, 5], null, 3]"),
        ("op: Abs\nsweep: 1\ntolerance: %s", "None", ""),
        ("op: Abs\nsweep: 1\nshape: %s", "(2, 3)", "[2, 3]"),
        ("op: Abs\nsweep: 1\nshape: %s", "2,3", "[2, 3]"),
        ("op: Abs\nsweep: 1\nshape: %s", "3, 128", "[3, 128]"),
        ("op: Abs\nsweep: 1\nshape: %s", "()", "[]"),
        ("op: Abs\ninputs: [{shape: %s, random: {}}]", "(3, 3, 3, 3)", "[3, 3, 3, 3]"),
        ("op: Abs\ninputs: [%s]", "((1, 2), (3, 4))", "[[1, 2], [3, 4]]"),
        ("op: Abs\ninputs: [[1, 2]]\nexpect: {Y: %s}", "(1,2)", "[1, 2]"),
        ("op: Abs\nsweep: %s", "1, 2.5, max", "[1, 2.5, max]"),
        ("op: Abs\nsweep: 1\nopset: %s", "13, 18", "[13, 18]"),
        ("op: Abs\nsweep: 1\ndtype: %s", "float16, tensor(float)", "[float16, float32]"),
        ("op: Abs\nsweep: 1\ndtype: %s", "('f16', 'f32')", "[float16, float32]"),
        ("op: ReduceSum\nsweep: 1\nopset: [11, 18]\nattributes: {axes: %s, keepdims: 0}", "(0,)", "[0]"),
        ("op: Transpose\ninputs: [[[1, 2]]]\nattributes: {perm: %s}", "1, 0", "[1, 0]"),
        ("op: TopK\ninputs: [[1, 2], [1]]\noutputs: %s", "Values, Indices", "[Values, Indices]"),
        ("model: m.onnx\noutputs: %s", "z, y", "[z, y]"),
        ("op: Abs\ntiming: {n: [2, 4]}\ninputs: [{value: 1, shape: %s}]", "(n, 2)", "[n, 2]"),
        ("op: Abs\ntiming: {n: %s}\ninputs: [{value: 1, shape: [n]}]", "2, 4", "[2, 4]"),
        ("op: Abs\ninputs: {X: %s}", "x.npy", "{file: x.npy}"),
        ("op: Abs\ninputs: [%s]", "~/x.npy", "{file: x.npy}"),
        ("op: Abs\ninputs: [{file: %s}]", "~/x.npy", "x.npy"),
        ("model: %s", "~/m.onnx", "m.onnx"),
        (EINSUM + "{equation: %s}", "ij,jk->ik", "'ij,jk->ik'"),
        (EINSUM + "{equation: %s}", "ij,jk", "'ij,jk'"),
        (EINSUM + "{equation: %s}", "\u201cij,jk\u2192ik\u201d", "'ij,jk->ik'"),
        ("%s\nsweep: 1", "\u2018op\u2019: \u201eAbs\u201c", "op: Abs"),
        ("%s\nsweep: 1", "\u200bop: A\u200bbs\u200b", "op: Abs"),
        ("op: Abs\nsweep: %s", "[\u20131, 2\u2060]", "[-1, 2]"),
        ("op: Abs\nsweep: %s", "[01, 007, 0.001, 00.5, 1e03]", "[1, 7, 0.001, 0.5, 1000]"),
        ("op: Clip\ninputs: %s", "{input: 1, min, max: 3}", "{input: 1, max: 3}"),
        ("op: ScatterND\ninputs: [[1], [[0]], [2]]\nattributes: {reduction: %s}", "None", "'none'"),
    ],
)
def test_it_is_read_as_meant(folder, case, typed, meant):
    assert meaning(load(folder, case % typed)) == meaning(load(folder, case % meant))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("shape: [1,000]\nsweep: 1", ["Write 1000."]),
        ("shape: 1,024\nsweep: 1", ["Write 1024"]),
        ("sweep: [10, 1,000, 2,000,000]", ["Write 1000.", "Write 2000000."]),
        ("sweep: [1, 000]", ["Write 1000."]),
        ("sweep: (1,000, 5)", ["Write 1000."]),
        ("sweep: 000", ["1,000"]),
        ("sweep: [0,05]", ["Write 0.05."]),
        ("sweep: 0,5", ["Write 0.5."]),
        ("sweep:\n - 0,5", ["Write 0.5."]),
        ("sweep: {from: 0,5, to: 1,5, count: 1,000}", ["Write 0.5.", "Write 1.5.", "Write 1000."]),
        ("inputs: [[[1,000], [2]]]", ["Write 1000."]),
        ("tolerance: {rtol: 0,01}", ["Write 0.01."]),
        ("timing: {n: [1,000, 2]}\ninputs: [{value: 1, shape: [n]}]", ["Write 1000."]),
        ("sweep: {from: 0, to:1}", ["space after the colon"]),
        ("sweep: [1 2 3]", ["Write a list as"]),
        ("sweep: 1\nshape: 2x3", ["Write a list as"]),
        ("sweep: 1\nshape: [None, 3]", ["Give a number"]),
        ("inputs: [{value: x.npy}]", ["{file: x.npy}"]),
        ("sweep: [1]\u200b", ["zero width space"]),
        ("inputs:\n\u200b  X: [1]", ["zero width space"]),
        ("sweep: [1\uff0c2]", ["fullwidth comma"]),
    ],
)
def test_it_is_refused_with_its_cause(folder, text, words):
    errors = load(folder, f"op: Abs\n{text}").errors
    assert len(errors) == len(words), errors
    assert all(word in error for word, error in zip(words, errors, strict=True)), errors


def test_smart_quotes_in_a_graph_are_named(folder):
    graph = (
        "graph: |\n  g (float[1] x) => (float[1] y) {\n    y = Gelu <approximate = \u201ctanh\u201d> (x)\n  }"
    )
    (error,) = load(folder, graph).errors
    assert "case.yaml:3: graph" in error
    assert "quotation mark" in error


@pytest.mark.parametrize("text", ["None", "\u201cslow\u201d", "a\u200bb", "(2, 3)", "1,000", "~/x.npy"])
def test_names_and_descriptions_stay_as_written(folder, text):
    (case,) = load(folder, f"name: {text}\ndescription: {text}\nop: Abs\nsweep: 1").cases.values()
    assert (case.name, case.description) == (text, text)


@pytest.mark.parametrize(
    ("tensor", "warned"),
    [
        *((text, True) for text in ("[0,5, 1,5]", "[-1, 2,5]", "[10, 1,500]", "[[0,5, 1], [1, 2, 3]]")),
        *((text, False) for text in ("[1,2,3]", "[[1,2], [3,4]]", "[1,2,3, 4,5,6]", "[1,2,\n  3,4]")),
        *(
            (text, False)
            for text in ("[0.5,1, 2,3]", "[1,-2, 3]", "[1,500]", "{shape: [1,1, 2,2], value: 1}")
        ),
    ],
)
def test_only_a_doubtful_list_gets_a_warning(folder, tensor, warned):
    suite = load(folder, f"op: Abs\ninputs: [{tensor}]")
    assert suite.variants
    assert len(suite.warnings) == warned


@given(st.lists(st.integers(-2000, 2000), min_size=1, max_size=6), st.sampled_from([",", ", "]))
def test_evenly_spaced_lists_keep_their_values(tmp_path_factory, values, comma):
    suite = load(tmp_path_factory.mktemp("list"), f"op: Abs\ninputs: [[{comma.join(map(str, values))}]]")
    assert not suite.warnings
    (experiment,) = suite.variants[0].experiments()
    assert experiment.points.first_block().tensors["X"].tolist() == values


def test_the_warning_reaches_a_quiet_run_and_the_api(run_case, tmp_path):
    result = run_case("op: Abs\nsweep: [0,5, 1,5]", "--quiet")
    assert result.code == 0
    assert result.err.startswith("warning: case.yaml:2: sweep: '0,5' is read as")
    with pytest.warns(UserWarning, match="Write 0.5"):
        ovcheck.run(tmp_path / "case.yaml", providers="cpu")
