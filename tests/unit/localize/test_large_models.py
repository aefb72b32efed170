"""Models whose weights stay in files. The sizes at which that starts are lowered here."""

import os
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import ovcheck as api
from ovcheck import limits
from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir import external_data
from ovcheck.ir.load import load_model
from ovcheck.ir.weights import Folder, origin
from ovcheck.runtimes.client import Runner
from tests.networks import Network, overflowing
from tests.support import run_script

PLACE = SourceLocation("net.onnx")


@pytest.fixture(autouse=True)
def all_are_large(monkeypatch, tmp_path):
    monkeypatch.setattr(external_data, "LARGE_MODEL_BYTES", 1)
    monkeypatch.setattr(external_data, "LARGE_TENSOR_BYTES", 256)
    monkeypatch.chdir(tmp_path)


def saved(model, form):
    """onnx reads external data only from a folder whose name is text."""
    Path("made").mkdir()
    options = {"size_threshold": 128, "all_tensors_to_one_file": form == "one file", "location": "weights"}
    onnx.save(model, "made/net.onnx", save_as_external_data=form != "inline", **options)
    return Path("made").rename(os.fsdecode(b"mod\xe8les") if form == "inline" else "my modèles") / "net.onnx"


def with_entry(path, key, value):
    model = onnx.load(path, load_external_data=False)
    next(item for item in model.graph.initializer[0].external_data if item.key == key).value = str(value)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("form", ["inline", "one file", "a file each"])
@pytest.mark.parametrize("least", [1, 2**20])
def test_mapped_weights_have_their_values_in_every_dtype(monkeypatch, form, least):
    monkeypatch.setattr("ovcheck.ir.weights.MAPPED_BYTES", least)
    network, random = Network([1]), np.random.default_rng(0)
    types = (np.float32, np.int8, np.float64, ml_dtypes.bfloat16, ml_dtypes.int4, bool)
    values = {
        network.weight(v, v.dtype): v for v in (random.integers(0, 7, (33, 37)).astype(t) for t in types)
    }
    network.add("Relu")
    weights = load_model(saved(network.model(), form), PLACE).weights
    for name, value in values.items():
        assert (weights[name].dtype, weights[name].tobytes()) == (value.dtype, value.tobytes())
    assert origin(weights["w0"][None][0, ...])
    assert not any(origin(part) for part in (weights["w0"][1:], weights["w0"].T, weights["w0"] + 0))


@pytest.mark.parametrize("form", ["inline", "one file"])
@pytest.mark.usefixtures("naive_logsumexp")
def test_a_fault_is_named_and_no_request_holds_the_weights(ovcheck, monkeypatch, form):
    requests, real = [], Runner.run
    monkeypatch.setattr(Runner, "run", lambda self, item: requests.append(item) or real(self, item))
    path = saved(overflowing(128, 9).model(), form)
    result = ovcheck("model", path)
    assert [(run["status"], run.get("unchecked", 0)) for run in result.runs()] == [("ok", 0), ("diverged", 0)]
    assert [finding["nodes"] for finding in result.findings()] == [["lse"]]
    assert max(len(request.model) for request in requests) < 128 * 128 * 4
    by_path = [request for request in requests if request.files and request.files.path]
    assert bool(by_path) == (form != "inline")  # whose folder has a name that runtimes do not take
    assert all(item.calls.default and item.files.path == str(path.absolute()) for item in by_path)


@pytest.mark.parametrize("form", ["inline", "one file"])
def test_a_repro_and_a_saved_case_hold_their_own_weights(ovcheck, plant_in_graphs, form):
    def negate(graph, request):
        products = {node.output[0] for node in graph.node if node.op_type == "MatMul"}
        for node in graph.node:
            if node.op_type == "Add" and node.input[0] in products:
                node.op_type = "Sub"

    plant_in_graphs("cpu", negate)
    network = Network([4, 64])
    network.dense(3)
    path = saved(network.model(), form)
    result = ovcheck("model", path, "--provider", "cpu", "--repro", "repro", "--save-cases", "cases")
    assert [finding["ops"] for finding in result.findings()] == [["MatMul", "Add"]]
    path.with_name("weights").unlink(missing_ok=True)
    assert ovcheck("run", "cases", "--provider", "cpu").code == 1
    (script,) = Path("repro").absolute().rglob("repro.py")
    assert run_script(script).returncode == 0  # the real provider has no such fault


def test_float16_weights_that_the_optimizer_widens_are_read_from_their_file(ovcheck, monkeypatch):
    requests, real = [], Runner.run
    monkeypatch.setattr(Runner, "run", lambda self, item: requests.append(item) or real(self, item))
    network = Network([4, 128], np.float16)
    network.dense(5)
    assert ovcheck("model", saved(network.model(), "inline"), "--provider", "cpu").code == 0
    assert max(len(request.model) for request in requests) < 128 * 128 * 2


def test_a_provider_is_not_blamed_for_the_files_that_ovcheck_made(ovcheck, plant_in):
    plant_in("cpu", opening="assert type(model).__name__ != 'ExternalModel'")
    network = Network([4, 64])
    network.dense(3)
    result = ovcheck("model", saved(network.model(), "inline"), "--provider", "cpu")
    assert (result.code, result.run().get("unchecked", 0)) == (0, 0)


@pytest.mark.parametrize(
    ("key", "value"),
    [("location", "../outside"), ("location", "absent"), ("offset", 2**20), ("offset", -4), ("length", 8)],
)
def test_a_wrong_entry_is_refused(key, value):
    Path("outside").write_bytes(bytes(2**20))
    with pytest.raises(InputError, match=r"cannot read the external data of net\.onnx"):
        load_model(with_entry(saved(overflowing(16, 9).model(), "one file"), key, value), PLACE)


def test_only_a_mapped_model_may_pass_the_size_of_one_file(monkeypatch):
    path = saved(overflowing(128, 9).model(), "one file")
    monkeypatch.setattr(limits, "MODEL_FILE_BYTES", 2**15)
    assert load_model(path, PLACE).folder
    with pytest.raises(InputError, match="Use 'ovcheck model'"):
        load_model(path, PLACE, mapped=False)
    monkeypatch.setattr(limits, "MODEL_BYTES", 2**16)
    with pytest.raises(InputError, match="Check it in parts"):
        load_model(path, PLACE)


@pytest.mark.usefixtures("naive_logsumexp")
def test_the_copy_of_inline_weights_is_gone_after_the_check(monkeypatch, tmp_path):
    (tmp_path / "temporary").mkdir()
    made, real = [], Folder.__init__
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(Folder, "__init__", lambda self, *path: made.append(self) or real(self, *path))
    assert not api.check_model(saved(overflowing(16, 9).model(), "inline")).ok
    assert made[0].temporary and not list((tmp_path / "temporary").iterdir())
