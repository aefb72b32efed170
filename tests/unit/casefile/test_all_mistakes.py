"""One run reports every independent mistake of a file, once and in line order."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

import ovcheck
from ovcheck.api.checker import read_suite
from ovcheck.casefile.write import case_files
from ovcheck.ir.node import Node
from ovcheck.judge.truth import exactly

GRAPH = "graph: 'g (float[2] a, float[2] b, float[2] c) => (float[2] y) { y = Sum(a, b, c) }'"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "case.yaml").write_text(text)
        return read_suite([str(tmp_path / "case.yaml")])

    return load


def lines(suite):
    return [error.place.line for error in suite.mistakes]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("op: Elu\nopset: [6, 22]\ndtype: [f16, f32]\nattributes:\n  alhpa: 1\nsweep: [mx, mni]", [5, 6, 6]),
        ("op: Abs\ndtype: [int8, int32]\nsweep: [0.5]", [3]),
        ("op: Rellu\nopset: 99\ndtype: flaot\nsweep: [mx]\ncolour: red", [1, 2, 3, 4, 5]),
        ("op: Where\ninputs:\n  condition: [maybe]", [2, 2, 3]),
        ("op: Add\nauthor: me\ninputs: [[1, 2], [1, 2, 3]]", [2, 3]),
        ("op: Add\ndtype: float16\ninputs:\n  A: [1e9]\n  B: [x]", [5]),
        ("op: Abs\ninputs:\n  X:\n    shape: [-1]\n    random:\n      low: a\n      count: 0", [4, 6, 7]),
        ("op: Abs\nsweep:\n  from: a\n  to: b\n  scale: lg", [3, 4, 5]),
        ("op: Abs\nsweep: 1\nsweep: 2\ndtype: flaot", [3, 4]),
        ("op: Abs\ninputs: [[x]]\nexpect:\n  Z: [1]\n  Y: [y]", [2, 4, 5]),
        ("op: Elu\natributes:\n  alhpa: 1", [2, 3]),
        (f"{GRAPH}\ninputs:\n  a: [1, 2, 3]\n  b: [x, 1]", [2, 3, 4]),
        ("op: Abs\ntiming: {n: [1, 2, 4], growth: liner}\ninputs: [{shape: [n], value: x}]", [2, 3]),
        ("op: Elu\ntiming: {n: [1, 2]}\nattributes: {a: 1}\ninputs: [{shape: [n], value: x}]", [3, 4]),
        ("op: Abs\ntiming: {n: [a]}\ndtype: flaot\ninputs: [{shape: [n], value: x}]", [2, 3, 4]),
        ("op: Abs\ntiming: {sizes: [1]}\ninputs: [{shape: [n], value: 1}]", [2]),
        # None of these has a second error that follows from the first.
        ("op: Add\ninputs:\n  A: [1]\n  C: [1]", [4]),
        ("op: Add\ninputs:\n  A: [1]\nB: [1]", [4]),
        ("op: Add\ninputs:\n  A: {valeus: [1]}\n  B: [1]", [3]),
        ("op: Add\ninputs:\n  A: {value: [1], dtype: bool}\n  B: [1]", [3]),
        ("op: Add\ndtype: int88\ninputs: [{sweep: all}, {sweep: all}]", [2]),
        ("op: Cast\nsweep: 1\nattributes: {too: int64}", [3]),
        ("op: Cast\nsweep: 1\nattributes: {to: int65}", [3]),
        ("op: Cast\nsweep: 1\nparams: {to: int64}", [3]),
        ("op: Cast\nsweep: 1\nto: int64", [3]),
        ("op: Pad\nmode: edge\ninputs: [[1, 2], [1, 1]]", [2]),
        ("operator: Abs\nsweep: 1", [1]),
        ("op: Abs\nargs: [[1]]\nexpect: {Y: [1]}", [2]),
        ("op: Upsample\nopset: seven\nattributes: {scales: [2]}\ninputs: [[1]]", [2]),
        ("op: BatchNormalization\nopset: 0\nattributes: {spatial: 1}", [2]),
        (f"{GRAPH}\ninputs: {{a: 1, b: 1, d: 1}}", [2]),
    ],
)
def test_each_mistake_is_reported_once(load, text, expected):
    suite = load(text)
    assert lines(suite) == expected, suite.errors
    assert not suite.variants


LINES = [
    ("op: Gemm", "op: Gemm"),
    ("description: fine", "descripton: fine"),
    ("opset: [11, 13]", "opset: [11, 13, 99]"),
    ("dtype: [float16, float32]", "dtype: [flaot16, float32]"),
    ("attributes:", "attributes:"),
    ("  alpha: 2", "  alpha: two"),
    ("  transA: 0", "  tranzA: 0"),
    ("inputs:", "inputs:"),
    ("  A: [[1, 2]]", "  A: [[1, 2], [3]]"),
    ("  B: {shape: [2, 1], value: 1}", "  B: {shape: [2, 1], value: 1, constant: perhaps}"),
    ("tolerance: {ulp: 1}", "tolerance: {ulp: -1}"),
    ("expect: {Y: [[6]]}", "expect: {Y: [[six]]}"),
]


@pytest.mark.parametrize("seed", range(30))
def test_any_set_of_planted_mistakes_is_what_is_reported(load, seed):
    rng = random.Random(seed)
    written = [rng.choice(pair) for pair in LINES]
    planted = [number for number, line in enumerate(written, 1) if line != LINES[number - 1][0]]
    assert lines(load("\n".join(written))) == planted


def test_good_documents_run_beside_bad_ones(load):
    documents = [
        "name: a\nop: Abz",
        "name: b\nop: Abs\nsweep: [1",
        "name: c\nop: Abs",
        "name: a\nop: Neg\nx: 1",
    ]
    suite = load("\n---\n".join(documents))
    assert lines(suite) == [2, 6, 11, 13]
    assert list(suite.cases) == ["c"]


def test_the_lines_are_capped(run_case):
    result = run_case("op: Abs\nsweep:\n" + "".join(f"  - x{number}\n" for number in range(40)))
    assert result.code == 2
    assert len(result.err.splitlines()) == 31
    assert "and 10 more" in result.err


def test_the_api_raises_them_all():
    with pytest.raises(ovcheck.InputError) as raised:
        ovcheck.run([{"op": "Abz", "colour": 1}, {"op": "Add", "inputs": {"A": ["x"]}}])
    assert len(raised.value.mistakes) == 4
    assert str(raised.value).splitlines() == [str(mistake) for mistake in raised.value.mistakes]


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ("{shape: [0, 3]}", np.zeros((0, 3))),
        ("{value: [], shape: [0, 3]}", np.zeros((0, 3))),
        ("{value: 2, shape: [1, 2]}", np.array([[2, 2]])),
        ("{value: [1, 2], shape: [2, 1]}", np.array([[1], [2]])),
    ],
)
def test_expect_takes_a_shape(load, stated, expected):
    (variant,) = load(
        f"op: Abs\ninputs: [{{value: 1, shape: {list(expected.shape)}}}]\nexpect: {{Y: {stated}}}"
    ).variants
    (experiment,) = variant.experiments()
    np.testing.assert_array_equal(experiment.expect["Y"], expected.astype(np.float32), strict=True)


def test_a_saved_case_keeps_the_shape_of_an_empty_expected_tensor(load):
    empty, node = np.zeros((0, 3), np.float32), Node.make("Abs", 13, ["X"], ["Y"], {})
    call = SimpleNamespace(
        subject=node,
        inputs={"X": empty},
        constants=(),
        tolerance=None,
        session_options=(),
        stated=True,
        truths={"Y": exactly(empty)},
    )
    (variant,) = load(case_files("saved", "", "float32", call)["saved.yaml"].decode()).variants
    assert variant.experiments()[0].expect["Y"].shape == (0, 3)


def test_only_an_empty_tensor_needs_no_values(load):
    assert "Add 'value'" in load("op: Abs\ninputs: [[1]]\nexpect: {Y: {shape: [1]}}").errors[0]


def test_an_empty_array_in_a_dict_keeps_its_shape():
    empty = np.zeros((0, 3), np.float32)
    report = ovcheck.run({"op": "Abs", "inputs": [empty], "expect": {"Y": empty}}, providers="cpu")
    assert report.ok
