"""An open session of ONNX Runtime."""

from __future__ import annotations

import ctypes
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from .adapter import Declined, Refusal
from .wire import Array, bits_type, onnx_type_of

_BITS = re.compile(r"tensor\((?:bfloat(16)|float(8)\w+)\)")  # the types that numpy lacks, and their widths
_PACKED = re.compile(r"tensor\((?:u?int[24]\)|float4)")  # several values share a byte


class OrtSession:
    def __init__(self, ort: Any, session: Any, provider: str) -> None:
        self._ort = ort
        self._session = session
        self._provider = provider
        self._outputs = [output.name for output in session.get_outputs()]
        ports = [*session.get_inputs(), *session.get_overridable_initializers(), *session.get_outputs()]
        self._has_bits = any(_BITS.fullmatch(port.type) or _PACKED.match(port.type) for port in ports)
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
    if not value.is_tensor() or _PACKED.match(value.data_type()):
        return np.empty(0, object)
    if not (match := _BITS.fullmatch(value.data_type())):
        return np.array(value.numpy())
    dtype = bits_type(value.element_type(), int(match[1] or match[2]) // 8)
    size = dtype.itemsize * int(np.prod(value.shape()))
    raw = ctypes.string_at(value.data_ptr(), size) if size else b""
    return np.frombuffer(raw, dtype).reshape(value.shape())
