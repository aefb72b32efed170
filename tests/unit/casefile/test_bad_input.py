"""A wrong case file names its line, its key and the fix, and stops nothing else."""

import os
import pickle

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovcheck import limits
from ovcheck.casefile.discover import load_suite

BOMB = "op: Relu\nsweep:\n - &a0 [1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f" - &a{level} [{', '.join([f'*a{level - 1}'] * 8)}]\n" for level in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("op: ReduceLogSumExpp", "1: op", "Did you mean ReduceLogSumExp"),
        ("op: Relu\nopsets: 13", "2: opsets", "Did you mean opset"),
        ("op: Relu\ndtype: flaot32", "2: dtype", "Did you mean float32"),
        ("op: Gelu\nopset: 13", "2: opset", "Use 20 or later"),
        ("op: Relu\nopset: 99", "2: opset", "The latest is"),
        ("op: Exp\ndtype: int32", "2: dtype", "Choose from: float32"),
        (
            "op: ArgMax\nopset: 11\nattributes:\n  select_last_index: 1",
            "4: attributes.select_last_index",
            "Opset 12",
        ),
        ("op: Elu\nattributes: {alhpa: 1}", "2: attributes.alhpa", "Did you mean alpha"),
        ("op: Gelu\nattributes: {approximate: tahn}", "2: attributes.approximate", "Did you mean tanh"),
        ("op: Cast\nsweep: 1", "2: sweep", "needs the attribute 'to'"),
        ("op: Relu\nsweep: 1\nsweep: 2", "3: sweep", "already on line 2"),
        ("op: Abs\ndtype: uint8\nsweep:\n - 1\n - 256", "5: sweep", "from 0 to 255"),
        ("op: Abs\ndtype: int32\nsweep: [0.5]", "3: sweep", "whole number"),
        ("op: Abs\nsweep: [min]", "2: sweep", "lowest"),
        ("op: Abs\nsweep: [mx]", "2: sweep", "Did you mean max"),
        ("op: Abs\nsweep: [[1, 2]]", "2: sweep", "points"),
        ("op: Abs\nsweep: {from: 1}", "2: sweep", "both ends"),
        ("op: Abs\nsweep: {from: 0, to: 1, scale: log}", "2: sweep", "scale: bits"),
        ("op: Abs\nsweep: {from: 0, to: 1, step: 0}", "2: sweep.step", "zero"),
        ("op: Abs\nsweep: 1\npattern: [1, 2]", "3: pattern", "no x"),
        ("op: Abs\ninputs:\n  Z: [1]", "3: inputs.Z", "Choose from: X"),
        ("op: Abs\ninputs:\n  X: [[1, 2], [3]]", "3: inputs.X", "rows differ"),
        ("op: Abs\ninputs:\n  X: {value: [1], points: [[1]]}", "3: inputs.X", "one source"),
        ("op: Abs\ninputs:\n  X: {file: gone.npy}", "3: inputs.X.file", "cannot read"),
        ("op: Add\ninputs: [[1]]", "2: inputs", "needs the input 'B'"),
        ("op: Add\ninputs: [[1, 2], [1, 2, 3]]", "2: inputs", "broadcasts with that of A"),
        (
            "op: Add\ncombine: zip\ninputs: [{sweep: [1, 2]}, {sweep: [1, 2, 3]}]",
            "3: inputs",
            "A has 2, B has 3",
        ),
        ("op: Abs\nsweep: [1, 2]\nexpect: {Y: [1]}", "3: expect", "one point"),
        ("op: Abs\nsweep: 1\ntolerance: {ulp: -1}", "3: tolerance", "from 0 up"),
        ("op: Sum\ninputs: [[1], null, [2]]", "2: inputs", "cannot skip 'data_1'"),
        ("op: Split\ninputs: [[1, 2]]\noutputs: [a, '']", "3: outputs", "to name from 1"),
        (
            "op: Cast\nattributes: {to: 24}\nopset: 24",
            "2: attributes",
            "a type that ovcheck does not support",
        ),
        ("op: Abs\n---\nname: b\nop: Neg\ntiming: {}\ninputs: [[1]]", "1", "needs a name"),
        (
            "graph: |\n  g (float[1] x) => (float[1] y) {\n    y = Relu(x\n  }",
            "4: graph",
            "not valid ONNX text",
        ),
        ("graph: 'g (float[1] x) => (float[1] y) { y = Rellu(x) }'", "1: graph", "Did you mean Relu"),
        ("model: case.yaml", "1: model", "not a usable ONNX model"),
        ("op: Relu\nsweep: [1, 2", "2", "not valid YAML"),
        ("op: Relu\n\x07", "2", "control character"),
        ("- op: Relu", "1", "key: value"),
        ("# nothing", "1", "ovcheck new"),
        ("op: !!python/object/apply:os.system [exit]", "1: op", "not supported"),
        # Limits
        ("op: Abs\ndtype: float64\nsweep: all", "3: sweep", "18,446,744,073,709,551,616 points"),
        ("op: Add\ninputs: [{sweep: all}, {sweep: all}]", "2: inputs", "18,446,744,073,709,551,616 points"),
        ("op: Abs\nsweep: {from: 0, to: 1, step: 1e-30}", "2: sweep.step", "over the limit"),
        ("op: Abs\nshape: [100000, 100000]\nsweep: 1", "2: shape", "over the limit"),
        ("op: Expand\ninputs: [[1], [100000, 100000]]", "2: inputs", "over the limit"),
        (
            "graph: 'g (float[99999999,99999999] x) => (float[?,?] y) { y = Abs(x) }'",
            "1: graph",
            "over the limit",
        ),
        pytest.param(BOMB, "9: sweep", "aliases expanded", id="alias bomb"),
        pytest.param("op: Relu\nsweep: " + "[" * 5000 + "]" * 5000, "2", "nested deeper", id="nesting"),
    ],
)
def test_the_error_names_the_line_the_key_and_the_fix(tmp_path, text, place, words):
    path = tmp_path / "case.yaml"
    path.write_text(text)
    suite = load_suite([str(path)])
    assert suite.variants == []
    (error,) = suite.errors
    assert error.startswith(f"{path}:{place}: ")
    assert words in error


def test_an_oversized_file_is_refused(tmp_path):
    (tmp_path / "big.yaml").write_bytes(b" " * (limits.FILE_BYTES + 1))
    assert "16 MiB" in load_suite([str(tmp_path)]).errors[0]


def test_a_pickle_is_never_loaded(run_case, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    np.save(tmp_path / "objects.npy", np.array([Trap()]), allow_pickle=True)
    (tmp_path / "bare.npy").write_bytes(pickle.dumps(Trap()))
    for name in ("objects", "bare"):
        assert run_case(f"op: Abs\ninputs: [{{file: {name}.npy}}]").code == 2
    assert not (tmp_path / "sprung").exists()


KEYS = [
    "opset",
    "dtype",
    "shape",
    "sweep",
    "pattern",
    "inputs",
    "attributes",
    "outputs",
    "expect",
    "tolerance",
]
WORDS = st.sampled_from(
    [
        "0",
        "1",
        "-1",
        "2.5",
        "13",
        "1e400",
        "x",
        "nan",
        "max",
        "all",
        "edges",
        "int8",
        "X",
        "Y",
        "null",
        "''",
        "float16",
    ]
)
INNER_KEYS = st.sampled_from(
    [
        "X",
        "value",
        "sweep",
        "points",
        "random",
        "shape",
        "from",
        "to",
        "step",
        "count",
        "at",
        "low",
        "std",
        "ulp",
        "axes",
        "axis",
    ]
)
VALUES = st.recursive(
    WORDS,
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(INNER_KEYS, inner, max_size=3).map(
            lambda pairs: "{" + ", ".join(f"{key}: {value}" for key, value in pairs.items()) + "}"
        )
    ),
    max_leaves=6,
)


@given(
    st.sampled_from(["Relu", "ReduceSum", "Clip", "Split"]),
    st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3),
)
def test_any_mix_of_keys_loads_or_gets_a_message(tmp_path_factory, op, fields):
    path = tmp_path_factory.mktemp("mix") / "case.yaml"
    path.write_text("\n".join(f"{key}: {value}" for key, value in {"op": op, **fields}.items()))
    suite = load_suite([str(path)])
    assert suite.variants or suite.errors[0].startswith(f"{path}:")


def test_a_folder_that_cannot_be_listed_is_no_pass(tmp_path, monkeypatch):
    (tmp_path / "a.yaml").write_text("op: Relu\nsweep: [1]")
    (tmp_path / "locked").mkdir()
    scandir = os.scandir

    def refusing(path):  # permissions do not bind root
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    suite = load_suite([str(tmp_path)])
    assert list(suite.cases) == ["a"]
    assert "locked: cannot read it" in suite.errors[0]


def test_a_damaged_weight_is_bad_input(run_case, tmp_path):
    text = '<ir_version: 8, opset_import: ["": 18]> g (float[1] x) => (float[1] y) { y = Add(x, w) }'
    model = onnx.parser.parse_model(text)
    model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[1], raw_data=bytes(8))
    onnx.save(model, tmp_path / "m.onnx")
    result = run_case("model: m.onnx")
    assert result.code == 2
    assert "case.yaml:1: model: a stored tensor is damaged" in result.err


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("op: Exp\ndtype: float64\nsweep: all", 2**64),
        ("op: Add\ninputs: {A: {sweep: all}, B: {sweep: all}}", 2**64),
    ],
)
def test_too_many_points_are_refused_with_their_count(run_case, text, count):
    result = run_case(text)
    assert result.code == 2
    assert f"{count:,} points" in result.err
