"""A model on several input sets, given as a ModelProto, and with its answers as they come."""

import numpy as np
import onnx
import pytest

import ovcheck as api
from ovcheck.localize.steps import Localizer
from ovcheck.results.remarks import quoted

CPU = ("--provider", "cpu")
MODEL = onnx.parser.parse_model(
    """<ir_version: 9, opset_import: ["" : 18]>
    g (float[N] data) => (float[N] y) { a = Neg(data) y = Tanh(a) }"""
)
SMALL = np.array([0.25, -0.5, 1], np.float32)
LARGE = np.array([0.25, 50], np.float32)


@pytest.fixture
def check(ovcheck):
    """Runs `ovcheck model` with one --input for each tensor."""

    def call(*tensors, options=()):
        onnx.save(MODEL, "net.onnx")
        inputs = []
        for number, tensor in enumerate(tensors):
            np.savez(f"{number}.npz", data=tensor)
            inputs += ["--input", f"{number}.npz"]
        return ovcheck("model", "net.onnx", *CPU, *inputs, *options)

    return call


def test_a_finding_comes_once_with_the_sets_that_show_it(check, plant_in_cpu):
    plant_in_cpu("y[np.abs(y) > 40] = 7")
    result = check(SMALL, LARGE, 2 * LARGE)
    (finding,) = result.findings()
    assert (result.code, finding["ops"], finding["input_sets"]) == (1, ["Neg"], [2, 3])
    assert "It shows on input sets 2, 3." in result.prose


def test_a_pass_needs_a_verdict_on_every_set(check):
    assert check(SMALL, LARGE).code == 0
    result = check(SMALL, SMALL * np.nan)
    assert result.code == 3
    assert result.run(case="net")["reason"].startswith("input set 2: ")


def test_an_answer_is_one_line_that_comes_before_the_check_ends(check, monkeypatch, capfd):
    real = Localizer.run
    early = []

    def run(self):
        self.tell(self.pool.targets[0], quoted("an\nanswer"))
        early.append(capfd.readouterr().err.splitlines()[-1:])
        return real(self)

    monkeypatch.setattr(Localizer, "run", run)
    check(SMALL, LARGE)
    assert early == [["cpu, input set 1: an answer"], ["cpu, input set 2: an answer"]]
    assert check(SMALL, options=["--quiet"]).err == ""
    assert early[-1] == []
    heard = []
    api.check_model(MODEL, providers="cpu", on_answer=heard.append)
    assert heard[0] == "cpu: an answer"
    assert early[-1] == []


def test_weights_in_a_temporary_folder_last_for_every_set():
    model = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["" : 18]>
        g (int64[2] rows) => (float[2,1024] y) { a = Gather(table, rows) y = Neg(a) }"""
    )
    table = np.arange(2**22 + 1024, dtype=np.float32).reshape(-1, 1024)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    assert api.check_model(model, [{"rows": [1, 2]}, {"rows": [7, 4096]}], providers="cpu").ok
    with pytest.raises(api.InputError, match=r"^input set 2: "):
        api.check_model(model, [{"rows": [1, 2]}, {"rows": [1, 5000]}], providers="cpu")


def test_the_api_takes_a_model_proto_wherever_it_takes_a_path():
    before = MODEL.SerializeToString()
    other = onnx.parser.parse_model(onnx.printer.to_text(MODEL).replace("Tanh", "Sin"))
    assert api.check_model(MODEL, {"data": SMALL}, providers="cpu").ok
    assert api.run({"model": MODEL, "inputs": {"data": SMALL}}, providers="cpu").ok
    assert api.compare(MODEL, MODEL, {"data": SMALL}).ok
    assert api.compare(MODEL, inputs={"data": SMALL}, as_dtype="float16").ok
    assert not api.compare(MODEL, other, {"data": SMALL}).ok
    assert MODEL.SerializeToString() == before
    with pytest.raises(api.InputError, match=r"a path or an onnx\.ModelProto, not bytes"):
        api.check_model(before)
