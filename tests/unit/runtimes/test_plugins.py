import sys
from types import SimpleNamespace

import pytest

from ovcheck.runtimes.worker.adapter import Absent
from ovcheck.runtimes.worker.ort_plugins import load_plugin
from ovcheck.runtimes.worker.packages import without_plugins


def test_a_plugin_is_found_by_the_name_of_its_provider(tmp_path, monkeypatch):
    for name, source in {
        "broken": "raise OSError",
        "toy": "get_ep_name = lambda: 'ToyExecutionProvider'\nget_library_path = lambda: 'toy.so'",
    }.items():
        (tmp_path / f"onnxruntime_ep_{name}.py").write_text(source)
        (info := tmp_path / f"onnxruntime_ep_{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: onnxruntime_ep_{name}\nVersion: 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    libraries = {}
    devices = [SimpleNamespace(ep_name=name) for name in ("CPUExecutionProvider", "ToyExecutionProvider")]
    ort = SimpleNamespace(
        register_execution_provider_library=libraries.__setitem__, get_ep_devices=devices.copy
    )

    assert load_plugin(ort, "OtherExecutionProvider") is None and not libraries
    assert load_plugin(ort, "ToyExecutionProvider") == ("onnxruntime-ep-toy", devices.pop())
    assert libraries == {"onnxruntime-ep-toy": "toy.so"}
    with pytest.raises(Absent, match="offers no device"):
        load_plugin(ort, "ToyExecutionProvider")
    del sys.modules["onnxruntime_ep_toy"]


def test_a_plugin_with_the_name_of_a_build_is_no_second_build(tmp_path, monkeypatch):
    """As onnxruntime-qnn is from its release 2 on."""
    (info := tmp_path / "onnxruntime_qnn-2.7.dist-info").mkdir()
    (info / "METADATA").write_text("Name: onnxruntime-qnn\nVersion: 2.7\n")
    monkeypatch.syspath_prepend(tmp_path)
    for folder, is_build in (("onnxruntime_qnn", False), ("onnxruntime", True)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "__init__.py").touch()
        (info / "RECORD").write_text(f"{folder}/__init__.py,,\n")
        versions = {"onnxruntime-openvino": "1.24", "onnxruntime-qnn": "2.7"}
        assert ("onnxruntime-qnn" in without_plugins(versions)) == is_build
