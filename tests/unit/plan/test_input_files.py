"""Strings, containers and Polygraphy's JSON as a model's inputs."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

from ovcheck.errors import InputError
from ovcheck.ir.graph import Graph
from ovcheck.numerics import containers
from ovcheck.plan.given_inputs import GivenInputs
from ovcheck.plan.model_inputs import input_sets

HEADER = '<ir_version: 9, opset_import: ["": 18]>'
WORDS = np.array(["één", "two words", ""])
ROW = np.float32([1, 2])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(declared, *sources):
    """The value of x in each set."""
    text = f"{HEADER} g ({declared} x) => ({declared} y) {{ y = Identity(x) }}"
    sets = input_sets(Graph(onnx.parser.parse_model(text)), GivenInputs(sources))
    return [containers.unwrap(inputs.tensors["x"]) for inputs in sets]


def saved(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


def encoded(array):
    return {"array": base64.b64encode(saved(array)).decode(), "polygraphy_class": "ndarray"}


def test_every_file_of_strings_gives_the_same():
    np.savez("text.npz", x=WORDS)
    np.save("bytes.npy", np.char.encode(WORDS, "utf-8"))
    onnx.save_tensor(numpy_helper.from_array(WORDS.astype(object)), "text.pb")
    sets = read("string[3]", "text.npz", "bytes.npy", "text.pb", {"x": WORDS.tolist()})
    assert [(x.dtype, x.tolist()) for x in sets] == [(object, WORDS.tolist())] * 4
    assert {type(word) for x in sets for word in x} == {str}


@pytest.mark.parametrize(
    ("declared", "proto", "given", "expected"),
    [
        ("seq(float[n])", numpy_helper.from_list([ROW, ROW[:1]]), [[1, 2], [1]], [ROW, ROW[:1]]),
        ("optional(float[2])", numpy_helper.from_optional(ROW), [1, 2], (ROW,)),
        ("optional(float[2])", numpy_helper.from_optional(None), None, ()),
        ("optional(seq(float[2]))", numpy_helper.from_optional([ROW]), [[1, 2]], ([ROW],)),
        ("map(int64, float)", numpy_helper.from_dict({3: np.array(ROW[0])}), {3: 1}, {3: ROW[0]}),
    ],
)
def test_a_container_comes_from_a_data_set_or_from_python(declared, proto, given, expected):
    Path("input_0.pb").write_bytes(proto.SerializeToString())
    sets = read(declared, ".", "x=input_0.pb", {"x": given})
    assert list(map(repr, sets)) == [repr(expected)] * 3


def test_each_iteration_of_polygraphy_is_a_set():
    early = {"array": saved(3 * ROW, np.savez).decode("latin-1")}
    Path("in.json").write_text(json.dumps([{"x": encoded(ROW)}, {"x": encoded(2 * ROW)}, {"x": early}]))
    assert [x.tolist() for x in read("float[2]", "in.json")] == [[1, 2], [2, 4], [3, 6]]


def test_polygraphy_may_write_a_folder_with_a_file_for_each_iteration():
    Path("saved").mkdir()
    for number in (1, 0, 10):
        Path(f"saved/{number:010}.json").write_text(json.dumps({"x": encoded(number * ROW)}))
    assert [x.tolist() for x in read("float[2]", "saved")] == [[0, 0], [1, 2], [10, 20]]


def test_files_and_dicts_give_their_sets_in_the_order_given():
    np.save("x.npy", ROW)
    sets = read("float[2]", "x.npy", {"x": 2 * ROW}, "x.npy", {"x": 3 * ROW})
    assert [x[0] for x in sets] == [1, 2, 1, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[\n{", "line 2 is not valid JSON"),
        ("[]", "not a list of inputs"),
        (json.dumps([{"x": {"tensor": "", "polygraphy_class": "Tensor"}}]), "never unpickles"),
        (json.dumps([{"x": encoded(np.array([{}, {}]))}]), "never unpickles"),
        (json.dumps([{"x": {"array": "AAAA"}}]), "not a valid tensor file"),
        (json.dumps([{"x": encoded(ROW)}, {"x": encoded(ROW[:1])}]), "iteration 2: 'x' needs the shape"),
    ],
)
def test_a_wrong_json_file_says_what_is_wrong(content, message):
    Path("in.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read("float[2]", "in.json")


@pytest.mark.parametrize(
    ("declared", "given", "message"),
    [
        ("string[2]", [1, 2], "expected an array of string"),
        ("string[2]", ["a", 2], "expected an array of floats"),
        ("float[2]", ["1", "2"], "expected an array of float32"),
        ("seq(float[2])", 1.0, "Give a list"),
        ("seq(float[2])", [[1, 2, 3]], "needs the shape"),
        ("map(string, float)", [1], "Give a dict"),
        ("map(string, float)", {"a": [1, 2]}, "one value for each key"),
    ],
)
def test_values_of_another_kind_are_refused(declared, given, message):
    with pytest.raises(InputError, match=message):
        read(declared, {"x": given})


def test_a_tensor_file_is_not_taken_for_an_empty_sequence():
    onnx.save_tensor(numpy_helper.from_array(ROW), "x.pb")
    with pytest.raises(InputError, match="holds no SequenceProto"):
        read("seq(float[2])", "x.pb")


def test_a_tensor_in_a_sequence_may_not_point_to_another_file():
    proto = numpy_helper.from_list([ROW])
    onnx.external_data_helper.set_external_data(proto.tensor_values[0], "other")
    Path("x.pb").write_bytes(proto.SerializeToString())
    with pytest.raises(InputError, match="points to external data"):
        read("seq(float[2])", "x.pb")


def test_an_empty_input_may_break_a_named_size_only_if_a_branch_alone_reads_it():
    def sizes(body):
        text = f"{HEADER} g (bool c, float[n] x, float[n] past) => (float[] y) {body}"
        given = GivenInputs([{"c": False, "x": ROW, "past": ROW[:0]}])
        return input_sets(Graph(onnx.parser.parse_model(text)), given)[0].sizes

    branches = """{ y = If(c) <then_branch = a () => (float[] p) { p = Neg(past) },
        else_branch = b () => (float[] q) { q = Neg(x) }> }"""
    assert sizes(branches) == {"n": 2}
    with pytest.raises(InputError, match="cannot be both 2"):
        sizes("{ y = Concat<axis=0>(x, past) }")
