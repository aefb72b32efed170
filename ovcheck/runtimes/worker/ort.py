"""ONNX Runtime's execution providers."""

from __future__ import annotations

import ctypes
import json
import re
import tempfile
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from .adapter import Absent, Broken, Declined, Refusal
from .openvino_config import bridge_options
from .packages import ONNXRUNTIME_BUILDS, OPENVINO_PLUGIN, installed
from .wire import Array, bits_type, onnx_type_of

CPU = "CPUExecutionProvider"
OPENVINO = "OpenVINOExecutionProvider"
_BITS = re.compile(r"tensor\((?:bfloat(16)|float(8)\w+)\)")  # the types that numpy lacks, and their widths
REFUSALS = {
    "fallback to CPU EP has been explicitly disabled": Refusal.NOT_TAKEN,
    "Could not find an implementation": Refusal.NO_KERNEL,
    "Failed to find kernel": Refusal.NO_KERNEL,
    "is under development": Refusal.OPSET,
    "Unsupported model IR version": Refusal.OPSET,
}
# A built-in provider throws as it compiles the nodes that it took, and a plugin returns EP_FAIL.
_COMPILE_FAILURES = ("Exception during initialization", "-EP]", " : EP_FAIL : ")


class OrtAdapter:
    def __init__(self, provider: str, options: dict[str, str]) -> None:
        self._provider = provider
        self._installed = list(installed(ONNXRUNTIME_BUILDS))
        self._ort = self._import_runtime()
        self._options = bridge_options(options) if self._provider == OPENVINO else options
        self._plugin_devices: list[Any] = []
        self._libraries = Path(self._ort.__file__).parent / "capi"
        if self._provider not in self._ort.get_available_providers():
            if self._provider == OPENVINO and "onnxruntime-openvino" in self._installed:
                raise Broken(f"onnxruntime-openvino is installed but lacks its provider. {self._fix()}")
            if self._provider != OPENVINO or not installed([OPENVINO_PLUGIN]):
                name = self._installed[0] if self._installed else "onnxruntime"
                raise Absent(f"{name} {self._ort.__version__} has no {self._provider}")
            self._load_plugin()

    def _load_plugin(self) -> None:
        """Merely naming a plugin in `providers` would silently run the CPU provider."""
        try:
            import onnxruntime_ep_openvino

            library = onnxruntime_ep_openvino.get_library_path()
            self._ort.register_execution_provider_library("openvino", library)
        except Exception as error:
            raise Broken(f"{OPENVINO_PLUGIN} does not load ({error}). It needs onnxruntime>=1.23.") from error
        self._libraries = Path(library).parent
        wanted = self._options.pop("device_type")
        devices = [device for device in self._ort.get_ep_devices() if device.ep_name == OPENVINO]
        names = [device.ep_metadata.get("ov_device", "") for device in devices]
        if wanted == "CPU" and wanted not in names:
            raise Absent(
                f"{OPENVINO_PLUGIN} does not offer this CPU, as it takes only Intel's; "
                "the provider openvino-native has no such limit"
            )
        if wanted not in names:
            raise Broken(f"the plugin has no device {wanted}. It has: {', '.join(names) or 'none'}.")
        self._plugin_devices = [devices[names.index(wanted)]]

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
            versions.update(installed([OPENVINO_PLUGIN]) if self._plugin_devices else {})
            versions.update(_openvino_version(self._libraries))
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
            if self._plugin_devices:
                settings.add_provider_for_devices(self._plugin_devices, self._options)
            providers = None if self._plugin_devices else [(self._provider, self._options)]
            session = self._ort.InferenceSession(model, settings, providers=providers, enable_fallback=0)
            session.disable_fallback()  # older versions ignore that argument
        except Exception as error:
            text = str(error)
            for sign, refusal in REFUSALS.items():
                if sign in text:
                    raise Declined(refusal) from error
            if any(sign in text for sign in _COMPILE_FAILURES):
                raise  # the model was taken and then failed, which is a fault
            raise Declined(Refusal.CANNOT_LOAD, text.split(" : ", 3)[-1].strip()) from error
        if self._provider not in session.get_providers():
            raise Declined(Refusal.NOT_LOADED)
        return OrtSession(self._ort, session, self._provider)


class OrtSession:
    def __init__(self, ort: Any, session: Any, provider: str) -> None:
        self._ort = ort
        self._session = session
        self._provider = provider
        self._outputs = [output.name for output in session.get_outputs()]
        ports = [*session.get_inputs(), *session.get_outputs()]
        self._has_bits = any(_BITS.fullmatch(port.type) for port in ports)
        if self._has_bits and not hasattr(ort.OrtValue, "ortvalue_from_numpy_with_onnx_type"):
            raise Declined(Refusal.NO_BITS)

    def run(self, feeds: dict[str, Array]) -> list[Array]:
        if not self._has_bits:
            outputs: list[Array] = self._session.run(self._outputs, feeds)
            return outputs
        values = {name: self._to_value(tensor) for name, tensor in feeds.items()}
        return [_from_value(value) for value in self._session.run_with_ort_values(self._outputs, values)]

    def _to_value(self, tensor: Array) -> Any:
        if not (code := onnx_type_of(tensor)):
            return self._ort.OrtValue.ortvalue_from_numpy(tensor)
        return self._ort.OrtValue.ortvalue_from_numpy_with_onnx_type(tensor[str(code)], code)

    def placement(self) -> list[tuple[str, str, bool]] | None:
        if not hasattr(self._session, "get_provider_graph_assignment_info"):
            return None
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
    if not (match := _BITS.fullmatch(value.data_type())):
        return np.array(value.numpy())
    dtype = bits_type(value.element_type(), int(match[1] or match[2]) // 8)
    size = dtype.itemsize * int(np.prod(value.shape()))
    raw = ctypes.string_at(value.data_ptr(), size) if size else b""
    return np.frombuffer(raw, dtype).reshape(value.shape())


def _openvino_version(folder: Path) -> dict[str, str]:
    """From the name of the bundled library: libopenvino.so.2025.4.1, or only libopenvino.so.2641."""
    for path in sorted(folder.glob("libopenvino.so.*"), key=lambda path: -len(path.name))[:1]:
        version = path.name.removeprefix("libopenvino.so.")
        if len(version) == 4 and version.isdecimal():
            version = f"20{version[:2]}.{version[2]}.{version[3]}"
        return {"openvino": version}
    return installed(["openvino"])  # where none is bundled, the provider uses that package's
