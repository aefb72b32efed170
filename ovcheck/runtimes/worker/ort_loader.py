"""What ONNX Runtime does to a model before any provider gets it."""

from __future__ import annotations

import contextlib
import tempfile
from pathlib import Path
from typing import Any

_CPU = "CPUExecutionProvider"
# With this, a session of the CPU provider is refused after the passes, and before any kernel is made.
_STOP = ("session.disable_cpu_ep_fallback", "1")
_STOPPED = "fallback to the CPU EP"


def is_loaded(ort: Any, model: bytes, options: Any) -> bool:
    """Whether the model gets through the loader and the optimizer. It changes `options`."""
    options.add_session_config_entry(*_STOP)
    try:
        ort.InferenceSession(model, options, providers=[_CPU], enable_fallback=0)
    except Exception as error:
        return _STOPPED in str(error)
    return True


def rewritten_model(ort: Any, model: bytes, options: Any) -> bytes:
    """The model after the passes that `options` switch on, or b"" if they fail. It changes `options`."""
    with tempfile.TemporaryDirectory(prefix="ovcheck-") as folder:
        path = Path(folder, "rewritten.onnx")
        # The compiler writes its file before it looks for kernels, which the CPU provider may lack.
        with contextlib.suppress(Exception):
            level = options.graph_optimization_level
            ort.ModelCompiler(options, model, graph_optimization_level=level).compile_to_file(str(path))
        if not path.exists():  # older releases have no such compiler
            options.optimized_model_filepath = str(path)
            with contextlib.suppress(Exception):
                ort.InferenceSession(model, options, providers=[_CPU], enable_fallback=0)
        return path.read_bytes() if path.exists() else b""
