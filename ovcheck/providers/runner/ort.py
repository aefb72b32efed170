"""ONNX Runtime's execution providers."""

from __future__ import annotations

import ctypes
import importlib.metadata
import json
import tempfile
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from .adapter import Absent, Broken, Declined
from .wire import BFLOAT16_BITS, Array

CPU = "CPUExecutionProvider"
OPENVINO = "OpenVINOExecutionProvider"
_SHORT_NAMES = {"cpu": CPU, "openvino": OPENVINO}
_DISTRIBUTIONS = ("onnxruntime", "onnxruntime-openvino", "onnxruntime-gpu", "onnxruntime-directml")
_ONNX_BFLOAT16 = 16
# Without the hint, OpenVINO computes in bfloat16 on hosts that have it.
_OPENVINO_CPU = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": "1", "ENABLE_CPU_PINNING": "NO"}


class OrtAdapter:
    def __init__(self, provider: str, options: dict[str, str]) -> None:
        self._provider = _SHORT_NAMES.get(provider, provider)
        self._installed = _installed_distributions()
        self._ort = self._import_runtime()
        self._options = _openvino_options(options) if self._provider == OPENVINO else options
        if self._provider not in self._ort.get_available_providers():
            if self._provider == OPENVINO and "onnxruntime-openvino" in self._installed:
                raise Broken(f"onnxruntime-openvino is installed but lacks its provider. {self._fix()}")
            raise Absent(f"{' '.join(self._installed)} {self._ort.__version__} has no {self._provider}")

    def _import_runtime(self) -> Any:
        if len(self._installed) > 1:
            names = " and ".join(self._installed)
            raise Broken(f"{names} are both installed, and overwrite each other's files. {self._fix()}")
        try:
            import onnxruntime

            onnxruntime.get_available_providers()
        except Exception as error:
            if not self._installed:
                raise Absent("ONNX Runtime is not installed") from error
            raise Broken(f"ONNX Runtime cannot be imported ({error}). {self._fix()}") from error
        return onnxruntime

    def _fix(self) -> str:
        keep = self._installed[-1]
        return f"Fix: pip uninstall -y {' '.join(self._installed)} && pip install {keep}"

    def versions(self) -> dict[str, str]:
        versions = {"onnxruntime": str(self._ort.__version__)}
        if self._provider == OPENVINO:
            versions.update(_openvino_version(Path(self._ort.__file__).parent / "capi"))
        return versions

    def open(self, model: bytes, *, mixed: bool, optimize: bool, profile: bool = False) -> OrtSession:
        settings = self._ort.SessionOptions()
        settings.intra_op_num_threads = 1  # more threads spin between calls
        settings.log_severity_level = 3
        if self._provider != CPU or not optimize:
            # The optimizer would fold or rewrite nodes on the CPU provider's behalf.
            settings.graph_optimization_level = self._ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        if profile:
            settings.enable_profiling = True
            settings.profile_file_prefix = str(Path(tempfile.gettempdir(), f"ovcheck-{uuid.uuid4().hex}"))
        if mixed:
            settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        elif self._provider != CPU:
            settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        try:
            session = self._ort.InferenceSession(
                model, settings, providers=[(self._provider, self._options)], enable_fallback=0
            )
        except Exception as error:
            reason = _why_declined(error)
            if reason is None:
                raise
            raise Declined(reason) from error
        if self._provider not in session.get_providers():
            raise Declined("the provider did not load")
        return OrtSession(self._ort, session, self._provider)


class OrtSession:
    def __init__(self, ort: Any, session: Any, provider: str) -> None:
        self._ort = ort
        self._session = session
        self._provider = provider
        self._outputs = [output.name for output in session.get_outputs()]
        ports = [*session.get_inputs(), *session.get_outputs()]
        self._has_bfloat16 = any(port.type == "tensor(bfloat16)" for port in ports)

    def run(self, feeds: dict[str, Array]) -> list[Array]:
        if not self._has_bfloat16:
            outputs: list[Array] = self._session.run(self._outputs, feeds)
            return outputs
        values = {name: self._to_value(tensor) for name, tensor in feeds.items()}
        return [_from_value(value) for value in self._session.run_with_ort_values(self._outputs, values)]

    def _to_value(self, tensor: Array) -> Any:
        if tensor.dtype != BFLOAT16_BITS:
            return self._ort.OrtValue.ortvalue_from_numpy(tensor)
        return self._ort.OrtValue.ortvalue_from_numpy_with_onnx_type(tensor.view(np.uint16), _ONNX_BFLOAT16)

    def placement(self) -> list[tuple[str, str, bool]]:
        return [
            (node.name, node.op_type, part.ep_name == self._provider)
            for part in self._session.get_provider_graph_assignment_info()
            for node in part.get_nodes()
        ]

    def end_profile(self) -> list[dict[str, Any]]:
        trace = Path(self._session.end_profiling())
        try:
            events: list[dict[str, Any]] = json.loads(trace.read_text(encoding="utf-8"))
        finally:
            trace.unlink()
        return events


def _from_value(value: Any) -> Array:
    if value.data_type() != "tensor(bfloat16)":
        return np.array(value.numpy())
    size = 2 * int(np.prod(value.shape()))
    raw = ctypes.string_at(value.data_ptr(), size) if size else b""
    return np.frombuffer(raw, BFLOAT16_BITS).reshape(value.shape())


def _why_declined(error: Exception) -> str | None:
    """None when the model was taken and then failed, which is a fault."""
    text = str(error)
    if "fallback to CPU EP has been explicitly disabled" in text:
        return "the provider does not take it"
    if "Could not find an implementation" in text or "Failed to find kernel" in text:
        return "the runtime has no kernel for it"
    if "Exception during initialization" in text or "-EP]" in text:
        return None
    if "is under development" in text or "Unsupported model IR version" in text:
        return "the runtime cannot load this opset"
    return "the runtime cannot load it: " + text.split(" : ", 3)[-1].strip()


def _installed_distributions() -> list[str]:
    def is_installed(name: str) -> bool:
        return any(True for _ in importlib.metadata.distributions(name=name))

    return [name for name in _DISTRIBUTIONS if is_installed(name)]


def _openvino_options(options: dict[str, str]) -> dict[str, str]:
    try:
        config = json.loads(options.get("load_config", "{}"))
        config["CPU"] = {**_OPENVINO_CPU, **config.get("CPU", {})}
    except (ValueError, TypeError, AttributeError) as error:
        raise Broken('load_config must be JSON such as {"CPU": {"KEY": "VALUE"}}') from error
    return {"device_type": "CPU", **options, "load_config": json.dumps(config)}


def _openvino_version(folder: Path) -> dict[str, str]:
    for path in sorted(folder.glob("libopenvino.so.*"), key=lambda path: -len(path.name))[:1]:
        return {"openvino": path.name.removeprefix("libopenvino.so.")}
    return {}
