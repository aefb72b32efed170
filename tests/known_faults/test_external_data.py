"""Valid files with external data that a provider does not load, though it runs the same model from memory."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import external_data_helper, numpy_helper

from ovcheck.ir import external_data

HEADER = '<ir_version: 9, opset_import: ["": 18]> g (float[1,32] x) => (float[1,32] y)'
MATRIX = np.float32(np.random.default_rng(0).standard_normal((32, 32)))


@pytest.fixture(autouse=True, params=["read", "left in files"])
def any_size(request, monkeypatch):
    if request.param != "read":
        monkeypatch.setattr(external_data, "LARGE_MODEL_BYTES", 1)
        monkeypatch.setattr(external_data, "LARGE_TENSOR_BYTES", 256)


def saved(path, last_op, operand):
    model = onnx.parser.parse_model(f"{HEADER} {{ t = MatMul(x, w)  y = {last_op}(t, k) }}")
    model.graph.initializer.extend(
        [numpy_helper.from_array(MATRIX, "w"), numpy_helper.from_array(operand, "k")]
    )
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    return model


def test_openvino_refuses_tensors_with_no_length_that_share_a_file(ovcheck, tmp_path):
    path = tmp_path / "m.onnx"
    model = saved(path, "Add", MATRIX[0])
    for tensor in model.graph.initializer:
        external_data_helper.remove_external_data_field(tensor, "length")
    path.write_bytes(model.SerializeToString())
    result = ovcheck("model", path)
    assert result.run(provider="cpu")["status"] == "ok"
    (finding,) = result.findings()
    assert "size of the external data file" in finding["message"]
    # The same weights inside the model are read well, so a repro would show nothing.
    result = ovcheck("model", path, "--provider", "openvino", "--real-data", "--repro", "repro")
    assert "only the model's own files" in result.err and "--real-data" not in result.err
    assert not list((tmp_path / "repro").iterdir())


def test_onnx_runtime_refuses_an_external_shape_and_the_report_names_no_folder(ovcheck, tmp_path):
    path = tmp_path / "private-folder" / "m.onnx"
    path.parent.mkdir()
    saved(path, "Reshape", np.int64([1, 32]))
    result = ovcheck("model", path, "--provider", "cpu", "--markdown", tmp_path / "report.md")
    (finding,) = result.findings()
    assert "Cannot parse data from external tensors" in finding["message"]
    assert "private-folder" not in (tmp_path / "report.md").read_text()
