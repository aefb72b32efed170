"""The runtime packages that are installed here."""

from __future__ import annotations

from collections.abc import Iterable

# These write the same import folder, unless they have become plugins, as onnxruntime-qnn did.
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
PLUGIN_MODULE_PREFIX = "onnxruntime_"  # a plugin's module need not be named after its package
OPENVINO_PLUGIN = "onnxruntime-ep-openvino"
# These report usage as they are imported. None in sys.modules makes that fail, which openvino expects.
OPENVINO_TELEMETRY = ["openvino.tools.ovc", "openvino_telemetry"]


def installed(names: Iterable[str]) -> dict[str, str]:
    """Versions, by name."""
    from importlib.metadata import distributions  # slow to load, and the main process needs only the names

    return {name: found.version for name in names for found in distributions(name=name)}


def without_plugins(versions: dict[str, str]) -> dict[str, str]:
    """Of several packages with the names of ONNX Runtime's builds, only those that are builds stay."""
    builds = [name for name in versions if name in ONNXRUNTIME_BUILDS]
    plugins = list(filter(_is_plugin, builds)) if len(builds) > 1 else []
    return {name: version for name, version in versions.items() if name not in plugins}


def _is_plugin(package: str) -> bool:
    from importlib.metadata import files

    folders = {path.parts[0] for path in files(package) or ()}
    return "onnxruntime" not in folders and any(
        name.startswith(PLUGIN_MODULE_PREFIX) and name.isidentifier() for name in folders
    )
