"""ONNX Runtime's execution providers. What a plain run does not need is imported late, for a quick start."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .adapter import Absent, Broken, Declined, ExternalModel, Refusal, Uptake
from .openvino_config import bridge_options, lacks_load_config, old_bridge_options
from .ort_custom_ops import CustomOps
from .ort_session import OrtSession
from .packages import ONNXRUNTIME_BUILDS, OPENVINO_PLUGIN, installed, without_plugins
from .refusal_words import MISSING_LOCALE, says_unsupported
from .session_settings import OPTIMIZER_LEVELS, SessionSettings

CPU = "CPUExecutionProvider"
OPENVINO = "OpenVINOExecutionProvider"
REFUSALS = {
    "fallback to CPU EP has been explicitly disabled": Refusal.NOT_TAKEN,
    "Could not find an implementation": Refusal.NO_KERNEL,
    "Failed to find kernel": Refusal.NO_KERNEL,
    "is not a registered function/op": Refusal.UNKNOWN_OPERATOR,
    "No Op registered for": Refusal.UNKNOWN_OPERATOR,
    "is under development": Refusal.OPSET,
    "Unsupported model IR version": Refusal.IR_VERSION,
    MISSING_LOCALE: Refusal.NO_LOCALE,
}
# What a provider with memory of its own says when neither it nor the CPU provider has a kernel.
_UNASSIGNED = re.compile(r"Provider type for \w+ node with name .* is not set")
_FULL_PRECISION = {"CUDAExecutionProvider": {"use_tf32": "0"}}
# A built-in provider throws as it compiles the nodes that it took, and a plugin returns EP_FAIL.
_COMPILE_FAILURES = ("Exception during initialization", "-EP]", " : EP_FAIL : ")
# OpenVINO makes its cache folder before it reads a model. A folder inside a file cannot be made, so a
# session ends right after the provider has chosen its nodes.
_STOP = "ovcheck-stop"
_STOPPING_OPTIONS = {"load_config": json.dumps({"CPU": {"CACHE_DIR": str(Path(__file__, _STOP))}})}
# ONNX Runtime's numbers for the severities in its log.
_INFO = 1
_WARNING = 2
_ERROR = 3


def provider_options(provider: str, given: dict[str, str], threads: int = 1) -> dict[str, str]:
    """The user's options, over those that pin full precision."""
    if provider == OPENVINO:
        return bridge_options(given, threads)
    return {**_FULL_PRECISION.get(provider, {}), **given}


class OrtAdapter:
    def __init__(self, provider: str, options: dict[str, str]) -> None:
        self._provider = provider
        self._installed = list(without_plugins(installed(ONNXRUNTIME_BUILDS)))
        self._ort = self._import_runtime()
        self._given = options
        self._device = provider_options(provider, options).get("device_type")
        self._plugin_devices: list[Any] = []
        self._plugin = ""
        self._custom_ops: CustomOps | None = None
        self._log_severity = _ERROR
        self._libraries = Path(self._ort.__file__).parent / "capi"
        if provider not in self._ort.get_available_providers():
            self._load_plugin()

    def _load_plugin(self) -> None:
        """Loads a provider that is not built in from its plugin. Raises Absent or Broken."""
        from .ort_plugins import load_plugin

        if self._provider == OPENVINO:
            if "onnxruntime-openvino" in self._installed:
                raise Broken(f"onnxruntime-openvino is installed but lacks its provider. {self._fix()}")
            if installed([OPENVINO_PLUGIN]):
                self._load_openvino_plugin()
                return
        elif plugin := load_plugin(self._ort, self._provider):
            self._plugin = plugin.package
            self._plugin_devices = [plugin.device]
            return
        name = self._installed[0] if self._installed else "onnxruntime"
        raise Absent(f"{name} {self._ort.__version__} has no {self._provider}")

    def _load_openvino_plugin(self) -> None:
        """Registers the plugin and chooses its device. Only naming it would silently run the CPU provider."""
        try:
            import onnxruntime_ep_openvino

            library = onnxruntime_ep_openvino.get_library_path()
            self._ort.register_execution_provider_library("openvino", library)
        except Exception as error:
            raise Broken(f"{OPENVINO_PLUGIN} does not load ({error}). It needs onnxruntime>=1.23.") from error
        self._libraries = Path(library).parent
        wanted = self._device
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
            if self._plugin_devices:
                versions.update(installed([OPENVINO_PLUGIN]))
            versions.update(_openvino_version(self._libraries))
        return versions | self.packages()

    def packages(self) -> dict[str, str]:
        return installed([self._plugin]) if self._plugin else {}

    def use_custom_ops(self, libraries: list[str]) -> None:
        self._custom_ops = CustomOps(self._ort, libraries)

    def passes(self, model: bytes) -> list[str]:
        from .ort_passes import optimizer_passes

        return optimizer_passes(self._ort, model)

    @contextlib.contextmanager
    def watching_passes(self, passes: dict[str, bool]) -> Iterator[None]:
        from .ort_log import native_log
        from .ort_passes import fired_passes

        self._log_severity = _INFO
        try:
            with native_log() as log:
                yield
        finally:
            self._log_severity = _ERROR
            passes.update(fired_passes(log.getvalue()))

    def rewrites(self, model: bytes, settings: SessionSettings) -> bool:
        """Whether the optimizer changes the model before this provider gets it."""
        from .ort_passes import is_rewritten

        level = settings.optimizer
        if self._provider != CPU and level != "off":
            level = "basic"  # another provider takes its nodes after the basic passes
        return is_rewritten(self._ort, model, level)

    def loads(self, model: bytes, settings: SessionSettings) -> bool:
        from .ort_loader import is_loaded

        return is_loaded(self._ort, model, self._session_options(model, settings, mixed=False, profile=False))

    def rewritten(self, model: bytes, settings: SessionSettings) -> bytes:
        from .ort_loader import rewritten_model

        options = self._session_options(model, settings, mixed=False, profile=False)
        return rewritten_model(self._ort, model, options)

    def _session_options(
        self, model: bytes | str, settings: SessionSettings, mixed: bool, profile: bool
    ) -> Any:
        options = self._ort.SessionOptions()
        options.intra_op_num_threads = settings.threads
        options.log_severity_level = self._log_severity
        level = OPTIMIZER_LEVELS[settings.optimizer]
        options.graph_optimization_level = getattr(self._ort.GraphOptimizationLevel, level)
        # Threads spin during a call, as they do by default, but leave the cores to others after it.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        for key, value in settings.options:  # before the entries that make a session a proof, which prevail
            options.add_session_config_entry(key, value)
        if self._custom_ops:
            self._custom_ops.register(options)
        if profile:
            import tempfile
            import uuid

            options.enable_profiling = True
            options.profile_file_prefix = str(Path(tempfile.gettempdir(), f"ovcheck-{uuid.uuid4().hex}"))
        if mixed:
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        elif self._provider != CPU:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        if isinstance(model, ExternalModel):
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", model.folder
            )
        return options

    def open(
        self, model: bytes | str, *, mixed: bool, settings: SessionSettings, profile: bool = False
    ) -> OrtSession:
        for_provider = provider_options(self._provider, self._given, settings.threads)
        if self._provider == OPENVINO and lacks_load_config(self._ort.__version__):
            for_provider = old_bridge_options(self._given, settings.threads)
        options = self._session_options(model, settings, mixed, profile)
        try:
            return self._open(model, options, for_provider, settings)
        except Declined as declined:
            unexplained = declined.refusal is Refusal.CANNOT_LOAD and not says_unsupported(str(declined))
            if unexplained and self._provider != CPU and self._loads_on_cpu(model, settings):
                raise RuntimeError(str(declined)) from declined  # so it is the provider that fails
            raise

    def _loads_on_cpu(self, model: bytes | str, settings: SessionSettings) -> bool:
        """Whether ONNX Runtime's own loader and optimizer take the model, even if a kernel is missing."""
        options = self._session_options(model, settings, mixed=True, profile=False)
        disabled = list(settings.disabled_passes)
        try:
            self._ort.InferenceSession(
                model, options, providers=[CPU], enable_fallback=0, disabled_optimizers=disabled
            )
        except Exception as error:
            return any(sign in str(error) for sign, code in REFUSALS.items() if code is Refusal.NO_KERNEL)
        return True

    def uptake(self, model: bytes, settings: SessionSettings) -> Uptake:
        """Reads OpenVINO's choice of nodes from the log of a session that is made to fail right after it."""
        from .ort_log import native_log

        options = self._session_options(model, settings, mixed=False, profile=False)
        stopped = False
        with native_log() as log:
            self._ort.set_default_logger_severity(_INFO)
            try:
                self._open(model, options, bridge_options(_STOPPING_OPTIONS), settings)
            except Declined:
                raise
            except Exception as error:
                stopped = _STOP in str(error)
            finally:
                self._ort.set_default_logger_severity(_WARNING)
        # The provider is asked again after each expansion of functions, and logs each answer.
        whole = "Model is fully supported" in log.getvalue()
        parts = "Supported subgraphs on OpenVINO" in log.getvalue()
        if parts and not whole:
            return Uptake.PART
        if not (whole and stopped):
            return Uptake.UNKNOWN
        return Uptake.EXPANDED if parts else Uptake.WHOLE

    def _open(
        self, model: bytes | str, options: Any, for_provider: dict[str, str], settings: SessionSettings
    ) -> OrtSession:
        """Makes the session. Raises Declined, or the runtime's own error where that is a fault."""
        try:
            providers = None
            if self._plugin_devices:
                if self._provider == OPENVINO:
                    del for_provider["device_type"]
                options.add_provider_for_devices(self._plugin_devices, for_provider)
            else:
                providers = [(self._provider, for_provider)]
            disabled = list(settings.disabled_passes)
            session = self._ort.InferenceSession(
                model, options, providers=providers, enable_fallback=0, disabled_optimizers=disabled
            )
            session.disable_fallback()  # older versions ignore that argument
        except Exception as error:
            if declined := self._as_declined(str(error)):
                raise declined from error
            raise
        if self._provider not in session.get_providers():
            raise Declined(Refusal.NOT_LOADED)
        return OrtSession(self._ort, session, self._provider)

    def _as_declined(self, text: str) -> Declined | None:
        """The refusal that an error in making a session stands for. None if it is a fault."""
        for sign, refusal in REFUSALS.items():
            if sign in text:
                sentence = re.split(r"\. |\n", text[text.index(sign) :])[0]
                return Declined(refusal, sentence)
        if self._provider not in (CPU, OPENVINO) and _UNASSIGNED.search(text):
            return Declined(Refusal.NOT_TAKEN)
        if any(sign in text for sign in _COMPILE_FAILURES):
            return None  # the model was taken and then failed
        return Declined(Refusal.CANNOT_LOAD, text.split(" : ", 3)[-1].strip())


def _openvino_version(folder: Path) -> dict[str, str]:
    """OpenVINO's version, from the name of its library: libopenvino.so.2025.4.1, or libopenvino.so.2641."""
    names = [path.name for path in folder.glob("libopenvino.so.*")]
    if not names:
        return installed(["openvino"])  # where none is bundled, the provider uses that package's
    version = max(names, key=len).removeprefix("libopenvino.so.")
    if len(version) == 4 and version.isdecimal():
        version = f"20{version[:2]}.{version[2]}.{version[3]}"
    return {"openvino": version}
