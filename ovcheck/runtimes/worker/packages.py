"""The runtime packages that are installed here."""

from __future__ import annotations

from collections.abc import Iterable

# These write the same import folder.
ONNXRUNTIME_BUILDS = (
    "onnxruntime",
    "onnxruntime-openvino",
    "onnxruntime-gpu",
    "onnxruntime-directml",
    "onnxruntime-qnn",
    "onnxruntime-rocm",
    "onnxruntime-migraphx",
)
PLUGIN_PREFIX = "onnxruntime-ep-"
OPENVINO_PLUGIN = "onnxruntime-ep-openvino"
# These report usage as they are imported. None in sys.modules makes that fail, which openvino expects.
OPENVINO_TELEMETRY = ["openvino.tools.ovc", "openvino_telemetry"]


def installed(names: Iterable[str]) -> dict[str, str]:
    """Versions, by name."""
    from importlib.metadata import distributions  # slow to load, and the main process needs only the names

    return {name: found.version for name in names for found in distributions(name=name)}
