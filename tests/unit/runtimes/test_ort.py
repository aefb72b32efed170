"""The route to OpenVINO through ONNX Runtime's plugin."""

import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from ovcheck.runtimes.worker import ort
from ovcheck.runtimes.worker.adapter import Absent, Broken
from ovcheck.runtimes.worker.session_settings import SessionSettings


@pytest.fixture
def plugin(monkeypatch, tmp_path):
    """A stand-in, as the real plugin needs another environment and an Intel CPU."""
    (tmp_path / "libopenvino.so.2641").touch()
    runtime = mock.MagicMock(__file__="onnxruntime/__init__.py", __version__="1.32.0")
    runtime.get_available_providers.return_value = [ort.CPU]
    runtime.InferenceSession().get_providers.return_value = [ort.OPENVINO, ort.CPU]
    library = SimpleNamespace(get_library_path=lambda: str(tmp_path / "plugin.so"))
    monkeypatch.setitem(sys.modules, "onnxruntime", runtime)
    monkeypatch.setitem(sys.modules, "onnxruntime_ep_openvino", library)
    versions = {"onnxruntime": "1.32.0", "onnxruntime-ep-openvino": "1.8.1"}
    monkeypatch.setattr(ort, "installed", lambda names: {n: versions[n] for n in names if n in versions})
    return runtime


def test_the_plugin_is_chosen_by_device_and_never_by_name(plugin):
    plugin.get_ep_devices.return_value = devices = [
        SimpleNamespace(ep_name=name, ep_metadata={"ov_device": device})
        for name, device in ((f"{ort.OPENVINO}.AUTO", "CPU"), (ort.OPENVINO, "GPU"), (ort.OPENVINO, "CPU"))
    ]
    adapter = ort.OrtAdapter(ort.OPENVINO, {})
    adapter.open(b"", mixed=False, settings=SessionSettings())
    chosen, options = plugin.SessionOptions().add_provider_for_devices.call_args.args
    assert chosen == devices[2:]
    assert '"INFERENCE_PRECISION_HINT": "f32"' in options["load_config"]
    assert plugin.InferenceSession.call_args.kwargs["providers"] is None
    assert adapter.versions()["openvino"] == "2026.4.1"
    with pytest.raises(Broken, match="no device NPU"):
        ort.OrtAdapter(ort.OPENVINO, {"device_type": "NPU"})


def test_a_plugin_that_offers_no_cpu_is_absent(plugin):
    plugin.get_ep_devices.return_value = []
    with pytest.raises(Absent, match="does not offer this CPU"):
        ort.OrtAdapter(ort.OPENVINO, {})


def test_a_model_that_the_plugin_takes_and_cannot_compile_is_a_fault(plugin):
    plugin.get_ep_devices.return_value = [
        SimpleNamespace(ep_name=ort.OPENVINO, ep_metadata={"ov_device": "CPU"})
    ]
    # The start and the end of what plugin 1.8.1 says of cases/known/pad-wrap.yaml.
    plugin.InferenceSession.side_effect = RuntimeError(
        "[ONNXRuntimeError] : 11 : EP_FAIL : Check 'false' failed\n-- Conversion is failed for: Pad-19\n"
    )
    with pytest.raises(RuntimeError, match="Pad-19"):
        ort.OrtAdapter(ort.OPENVINO, {}).open(b"", mixed=False, settings=SessionSettings())
