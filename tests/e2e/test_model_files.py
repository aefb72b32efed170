"""Model files as people have them."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper

from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir import external_data
from ovcheck.ir.load import load_model

CPU = ("--provider", "cpu")
TEXT = """<ir_version: 9, opset_import: ["": 18]>
g (float[1,32] x) => (float[1,32] y) {
    t = MatMul(x, w)
    y = Add(t, b)
}"""
RANDOM = np.random.default_rng(0)
WEIGHTS = {"w": np.float32(RANDOM.standard_normal((32, 32))), "b": np.float32(RANDOM.standard_normal(32))}
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 4224\n"


@pytest.fixture(autouse=True)
def in_fresh_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["read", "left in files"])
def any_size(request, monkeypatch):
    if request.param != "read":
        monkeypatch.setattr(external_data, "LARGE_MODEL_BYTES", 1)
        monkeypatch.setattr(external_data, "LARGE_TENSOR_BYTES", 256)


def dense_model():
    model = onnx.parser.parse_model(TEXT)
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in WEIGHTS.items())
    return model


def with_data_file(change=None):
    """Writes real/m.onnx and real/data."""
    model = dense_model()
    Path("real").mkdir()
    onnx.save(model, "real/m.onnx", save_as_external_data=True, location="data", size_threshold=0)
    if change:
        for tensor in model.graph.initializer:
            change(tensor)
        Path("real/m.onnx").write_bytes(model.SerializeToString())
    return Path("real/m.onnx")


def in_hub_cache():
    with_data_file()
    Path("real").rename("blobs")
    Path("snapshots/main/onnx").mkdir(parents=True)
    for name, blob in (("m.onnx", "1f"), ("data", "2e")):
        Path("blobs", name).rename(f"blobs/{blob}")
        Path("snapshots/main/onnx", name).symlink_to(f"../../../blobs/{blob}")
    return Path("snapshots/main/onnx/m.onnx")


def hard_linked():
    path = with_data_file()
    os.link("real/data", "elsewhere")
    return path


def without_lengths():
    return with_data_file(
        lambda tensor: onnx.external_data_helper.remove_external_data_field(tensor, "length")
    )


def load(path):
    return load_model(Path(path), SourceLocation(str(path)))


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("layout", [in_hub_cache, hard_linked, without_lengths])
def test_external_data_is_read_and_the_model_gets_a_verdict(ovcheck, layout):
    path = layout()
    weights = load(path).weights
    assert all(np.array_equal(weights[name], value) for name, value in WEIGHTS.items())
    result = ovcheck("model", path, *CPU)
    assert (result.code, result.run()["default_session"], result.run().get("unchecked", 0)) == (0, True, 0)


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("target", ["private", "blobs/inner/private", "snapshots/private", "blobs/link"])
def test_a_link_may_only_lead_beside_the_models_real_file(target):
    path = in_hub_cache()
    Path("blobs/inner").mkdir()
    for name in ("private", "blobs/inner/private", "snapshots/private"):
        Path(name).write_bytes(bytes(2**13))
    Path("blobs/link").symlink_to("../private")
    path.with_name("data").unlink()
    path.with_name("data").symlink_to(Path(target).absolute())
    with pytest.raises(InputError, match="'data' is a link that leaves the folder"):
        load(path)


@pytest.mark.parametrize(
    "location", ["../real/data", "up/private", "..\\private", "C:/private", "", "pipe", "loop"]
)
def test_a_location_that_leaves_the_folder_or_is_no_file_is_refused(location):
    path = with_data_file(lambda tensor: setattr(tensor.external_data[0], "value", location))
    Path("private").write_bytes(bytes(2**13))
    Path("real/up").symlink_to("..")
    Path("real/loop").symlink_to("loop")
    os.mkfifo("real/pipe")
    with pytest.raises(InputError, match="model's own folder"):
        load(path)


@pytest.mark.parametrize("where", ["sparse weight", "sparse constant", "default attribute"])
def test_a_tensor_in_any_part_of_a_model_is_held_to_the_folder(where):
    model = dense_model()
    outside = numpy_helper.from_array(np.ones(1, np.float32), "s")
    onnx.external_data_helper.set_external_data(outside, "../private")
    sparse = helper.make_sparse_tensor(outside, numpy_helper.from_array(np.zeros(1, np.int64)), [2])
    if where == "sparse weight":
        model.graph.sparse_initializer.append(sparse)
    elif where == "sparse constant":
        model.graph.node.append(helper.make_node("Constant", [], ["s"], sparse_value=sparse))
    else:
        model.functions.add(name="F").attribute_proto.append(helper.make_attribute("a", outside))
    Path("m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="leaves the folder"):
        load("m.onnx")


@pytest.mark.parametrize("suffix", ["onnxtxt", "textproto", "json"])
def test_a_model_in_text_is_read(suffix):
    model = dense_model()
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.eye(32, dtype=np.float32), "w"))
    text = onnx.serialization.registry.get(suffix).serialize_proto if suffix != "onnxtxt" else None
    Path(f"m.{suffix}").write_bytes(text(model) if text else onnx.printer.to_text(model).encode())
    loaded = load(f"m.{suffix}")
    assert [node.op for node in loaded.nodes] == ["MatMul", "Add"]
    assert np.array_equal(loaded.weights["w"], np.eye(32))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.onnxtxt", TEXT.replace("Add(t, b)", "Add(t; b)"), r"m\.onnxtxt:4: it is not valid ONNX text"),
        ("m.onnxtxt", "g () => () {" + "y = If(c) <g = g () => () {" * 50_000, "nested deeper"),
        ("m.textproto", "ir_version: 9\ngraf {}", r"m\.textproto:2: it is not valid protobuf text"),
        ("m.json", '{"irVersion": 9,\n"graf": {}}', "not valid ONNX in JSON"),
        ("m.onnx", POINTER, "Git LFS pointer.*git lfs pull"),
        ("m.ort", "\x14\0\0\0ORTM\0\0", r"\.ort format.*Name the \.onnx file"),
        ("m.onnx", "<!DOCTYPE html>\n<html>", "a web page"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(name, content, message):
    Path(name).write_text(content)
    with pytest.raises(InputError, match=message):
        load(name)


def test_a_pointer_in_place_of_the_data_is_named():
    path = with_data_file()
    Path("real/data").write_text(POINTER)
    with pytest.raises(InputError, match=r"'data' is a Git LFS pointer.*git lfs pull"):
        load(path)


FUNCTIONS = """
    graph: |
      <ir_version: 8, opset_import: ["": 13, "my": 1]>
      g (float[2] x) => (float[2] y) { y = my.Outer<k = 0.25>(x) }
      <domain: "my", opset_import: ["": 13]>
      Inner <a> (p) => (q) { q = LeakyRelu<alpha: float = @a>(p) }
      <domain: "my", opset_import: ["": 13, "my": 1]>
      Outer <k> (p) => (q) { q = my.Inner<a: float = @k>(p) }
    inputs: {x: {value: [-8.0, 2.0]}}
    """


def test_a_cases_functions_are_read_at_each_opset(run_case):
    result = run_case(FUNCTIONS + "opset: [13, 16]\n    expect: {y: [-2.0, 2.0]}", *CPU)
    assert [(run["opset"], run["status"]) for run in result.runs()] == [(13, "ok"), (16, "ok")]


def test_a_cases_function_may_not_mean_something_else_at_its_own_opset(run_case):
    result = run_case(FUNCTIONS.replace('["": 13]', '["": 16]'), *CPU)
    assert (result.code, "LeakyRelu at opset 16 is not the same" in result.err) == (2, True)


def test_a_function_is_no_reference_for_the_runtimes_operator_of_that_name(ovcheck):
    Path("m.onnxtxt").write_text("""
        <ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>
        g (float[3,3] x) => (float[3,3] y) { t = Relu(x) y = com.microsoft.Inverse(t) }
        <domain: "com.microsoft", opset_import: ["": 17]>
        Inverse (a) => (b) { b = Neg(a) }
    """)
    result = ovcheck("model", "m.onnxtxt", *CPU)
    assert (result.code, result.findings()) == (3, [])
    assert "Inverse" in result.prose


def test_a_cases_header_gives_the_opsets_of_other_domains(run_case):
    case = """
        graph: |
          <ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 2]>
          g (float[2] x) => (float[2] y) {
            y = ai.onnx.ml.LabelEncoder<keys_floats = [1.0], values_floats = [5.0], default_float = 3.0>(x) }
        inputs: {x: {value: [1.0, 2.0]}}
        expect: {y: [5.0, 3.0]}
        """
    assert run_case(case, *CPU).code == 0


def test_a_cases_graph_reads_no_file(run_case):
    Path("private").write_bytes(bytes(8))
    text = 'g (float[2] x) => (float[2] y) <float[2] w = ["location": "private"]> { y = Add(x, w) }'
    result = run_case(f"graph: |\n  {text}", *CPU)
    assert (result.code, "cannot be in a file" in result.err) == (2, True)
