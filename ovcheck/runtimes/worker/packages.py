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
# onnxsim skips each of these by a keyword of its own, and its other passes by a list.
ONNXSIM_STEPS = ("shape_inference", "constant_folding")


def installed(names: Iterable[str]) -> dict[str, str]:
    """The version of each of these packages that is installed, by name."""
    from importlib.metadata import distributions  # slow to load, and the main process needs only the names

    return {name: found.version for name in names for found in distributions(name=name)}


def without_plugins(versions: dict[str, str]) -> dict[str, str]:
    """The versions, without those of plugins that have the name of a build of ONNX Runtime."""
    builds = [name for name in versions if name in ONNXRUNTIME_BUILDS]
    if len(builds) < 2:
        return dict(versions)
    plugins = [name for name in builds if _is_plugin(name)]
    return {name: version for name, version in versions.items() if name not in plugins}


def _is_plugin(package: str) -> bool:
    from importlib.metadata import files

    folders = {path.parts[0] for path in files(package) or ()}
    return "onnxruntime" not in folders and any(
        name.startswith(PLUGIN_MODULE_PREFIX) and name.isidentifier() for name in folders
    )
