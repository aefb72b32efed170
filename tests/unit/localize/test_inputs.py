"""How `ovcheck model` reads a model and its inputs, and what it says when they are wrong."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir.load import load_model
from ovcheck.plan.given_inputs import shape_from_text
from ovcheck.plan.model_inputs import GivenInputs, input_sets
from tests.networks import overflowing

TEXT = """<ir_version: 9, opset_import: ["": 18]>
g (int64[batch, length] ids, float[batch, length, 1] mask) => (float[batch, length, 2] y)
<float[3, 2] table = {1, 2, 3, 4, 5, 6}> { [lookup] rows = Gather(table, ids) y = Mul(rows, mask) }"""
IDS, MASK = np.array([[2, 0]]), np.array([[[0.5], [1]]], np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.parser.parse_model(TEXT), "m.onnx")
    np.savez("named.npz", mask=MASK, ids=IDS, labels=IDS)
    np.savez_compressed("unnamed.npz", IDS.astype(np.int32), MASK.astype(np.float64))
    np.save("ids.npy", IDS), np.save("mask.npy", MASK)
    Path("test_data_set_0").mkdir()
    for number, tensor in enumerate((IDS, MASK)):
        onnx.save_tensor(numpy_helper.from_array(tensor), f"test_data_set_0/input_{number}.pb")


def read(files=(), shapes=(), seed=0):
    given = GivenInputs(files, shapes=[shape_from_text(text) for text in shapes], seed=seed)
    return input_sets(load_model(Path("m.onnx"), SourceLocation("m.onnx")), given)[0].tensors


@pytest.mark.parametrize(
    "given", [["named.npz"], ["unnamed.npz"], ["mask=mask.npy", "ids=ids.npy"], ["test_data_set_0"]]
)
def test_every_way_to_give_inputs_gives_the_same(given):
    tensors = read(given)
    assert [(name, item.dtype, item.tolist()) for name, item in tensors.items()] == [
        ("ids", IDS.dtype, IDS.tolist()),
        ("mask", MASK.dtype, MASK.tolist()),
    ]


@pytest.mark.parametrize("shapes", [["ids=2x50"], ["ids=2,50"], ["batch=2", "length=50"]])
def test_seeded_inputs_share_named_sizes_and_stay_inside_tables(shapes):
    tensors = read(shapes=shapes)
    assert set(tensors["ids"].flat) == {0, 1, 2}
    assert np.array_equal(tensors["mask"], np.ones((2, 50, 1)))
    assert np.array_equal(tensors["ids"], read(shapes=["ids=2x50"])["ids"])
    assert not np.array_equal(tensors["ids"], read(shapes=shapes, seed=1)["ids"])


@pytest.mark.parametrize(
    ("files", "shapes", "message"),
    [
        (["ids=ids.npy"], [], r"no --input gives 'mask'.*needs: ids int64\[batch, length\]; mask float32"),
        (["ids.npy"], [], "say which input it is"),
        (["ids=mask.npy"], [], r"needs the shape \[batch, length\], but this has \[1, 2, 1\]"),
        (["idz=ids.npy"], [], "no input 'idz'"),
        (["named.npz", "ids=ids.npy"], [], "no --input gives 'mask' for input set 2"),
        (["absent.npz"], [], "cannot read absent.npz"),
        (["."], [], "no input_0.pb"),
        ([], ["ids=two"], "write it as NAME=1x128"),
        ([], ["idz=1x2"], "Did you mean ids"),
        ([], ["ids=99999x99999"], "over the limit"),
    ],
)
def test_wrong_inputs_say_what_the_model_needs(files, shapes, message):
    with pytest.raises(InputError, match=message):
        read(files, shapes)


@pytest.mark.parametrize("content", [b"", b"not a model", b"\x08\x07"])
def test_a_file_that_is_no_model_exits_2(ovcheck, content):
    Path("bad.onnx").write_bytes(content)
    result = ovcheck("model", "bad.onnx")
    assert (result.code, "bad.onnx: it is not a usable ONNX model" in result.err) == (2, True)


def test_inputs_that_a_node_refuses_exit_2(ovcheck):
    np.savez("beyond.npz", ids=IDS + 5, mask=MASK)
    result = ovcheck("model", "m.onnx", "--input", "beyond.npz")
    assert (result.code, "its node 'lookup' (Gather) refuses" in result.err) == (2, True), result.err


def test_an_opset_that_the_runtime_cannot_load_exits_2(ovcheck):
    newest = onnx.defs.onnx_opset_version()
    onnx.save(onnx.parser.parse_model(TEXT.replace("18", str(newest))), "m.onnx")
    result = ovcheck("model", "m.onnx", "--input", "named.npz")
    assert (result.code, f"needs opset {newest}, and the runtime loads none above" in result.err) == (2, True)


@pytest.mark.usefixtures("naive_logsumexp")
def test_external_data_and_shuffled_nodes_give_the_same_finding(ovcheck):
    model = overflowing(8, 9).model()
    model.graph.node.reverse()
    Path("folder").mkdir()
    onnx.save(model, "folder/net.onnx", save_as_external_data=True, location="weights", size_threshold=64)
    assert [finding["nodes"] for finding in ovcheck("model", "folder/net.onnx").findings()] == [["lse"]]


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_outside_the_models_folder_is_refused(tmp_path, way):
    model = overflowing(8, 9).model()
    onnx.save(model, "outer.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    Path("folder").mkdir()
    Path("folder/link").symlink_to(tmp_path / "weights")
    location = {"parent": "../weights", "absolute": str(tmp_path / "weights"), "link": "link"}[way]
    for tensor in model.graph.initializer:
        next(entry for entry in tensor.external_data if entry.key == "location").value = location
    Path("folder/net.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="model's own folder"):
        load_model(Path("folder/net.onnx"), SourceLocation("net.onnx"))


def save_fused(text):
    header = '<ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>'
    onnx.save(onnx.parser.parse_model(header + text), "fused.onnx")
    return Path("fused.onnx")


def test_the_ids_of_a_fused_embedding_are_seeded_over_their_own_tables():
    path = save_fused("""g (int32[1, 64] ids, int32[1, 64] segments) => (float[1, 64, 1] y, int32[1] n)
        <float[5, 1] words = {1, 2, 3, 4, 5}, float[1, 1] places = {0}, float[2, 1] kinds = {0, 1},
        float[1] one = {1}> {
        y, n = com.microsoft.EmbedLayerNormalization(ids, segments, words, places, kinds, one, one) }""")
    tensors = input_sets(load_model(path, SourceLocation("")), GivenInputs())[0].tensors
    assert [np.unique(item).tolist() for item in tensors.values()] == [[0, 1, 2, 3, 4], [0, 1]]


def test_the_lengths_of_a_fused_node_are_seeded_within_its_constraints(ovcheck):
    path = save_fused("""g (float[1, 8, 8] q, int32[1] lengths, int32 total) => (float[1, 8, 8] y) {
        y, k, v = com.microsoft.GroupQueryAttention <num_heads = 1, kv_num_heads = 1>
        (q, q, q, , , lengths, total) }""")
    result = ovcheck("model", path, "--provider", "cpu")
    assert result.code == 0, result.out + result.err
