"""A module or class with the interface of onnx.backend. The option `module` names it."""

from __future__ import annotations

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import numpy as np
import onnx


def load(path: str, options: dict[str, str]) -> Callable[[dict[str, Any]], list[Any]]:
    others = dict(options)
    backend = resolve_name(others.pop("module"))
    device = others.pop("device", "CPU")
    model = onnx.load(path)
    if hasattr(backend, "is_compatible") and not backend.is_compatible(model):
        raise NotImplementedError("the backend says that it is not compatible")
    prepared = backend.prepare(model, device, **others)

    def run(feeds: dict[str, Any]) -> list[Any]:
        outputs = prepared.run([feeds[port.name].copy() for port in model.graph.input if port.name in feeds])
        if isinstance(outputs, dict):
            return [outputs[port.name] for port in model.graph.output]
        return [outputs] if isinstance(outputs, (np.ndarray, np.generic)) else list(outputs)

    return run
