"""ONNX Runtime's plugin providers: packages that name a library for it to load."""

from __future__ import annotations

import importlib
import pkgutil
from typing import Any, NamedTuple

from .adapter import Absent, Broken
from .packages import PLUGIN_MODULE_PREFIX


class Plugin(NamedTuple):
    package: str
    device: Any


def load_plugin(ort: Any, provider: str) -> Plugin | None:
    """Registers the installed plugin that has the provider, and takes its first device. None if none has."""
    from importlib.metadata import packages_distributions

    names = sorted(item.name for item in pkgutil.iter_modules() if item.name.startswith(PLUGIN_MODULE_PREFIX))
    for name in names:
        try:
            module = importlib.import_module(name)
            offered = module.get_ep_names() if hasattr(module, "get_ep_names") else [module.get_ep_name()]
        except Exception:
            continue  # a broken plugin of another provider must not stop this one
        if provider not in offered:
            continue
        package = packages_distributions().get(name, [name])[0].lower().replace("_", "-")
        try:
            ort.register_execution_provider_library(package, module.get_library_path())
        except Exception as error:
            raise Broken(f"{package} does not load ({error}). It may need a newer onnxruntime.") from error
        devices = [device for device in ort.get_ep_devices() if device.ep_name == provider]
        if not devices:
            raise Absent(f"{package} offers no device on this machine")
        return Plugin(package, devices[0])
    return None
