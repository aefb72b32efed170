"""The `openvino` package, with no ONNX Runtime in between."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .adapter import Absent, Broken, Declined, ExternalModel, Refusal, Session
from .openvino_config import native_settings
from .packages import OPENVINO_TELEMETRY, installed
from .ports import read_ports
from .session_settings import SessionSettings
from .wire import PACKED_TYPES, Array, bits_type, onnx_type_of, packed, unpacked

_ONNX_TYPES = {"bf16": 16, "f8e4m3": 17, "f8e5m2": 19, "u4": 21, "i4": 22}  # those that numpy lacks
# It lacks the operator altogether, which is when ONNX Runtime's provider would not take the node.
NO_RULE = "No conversion rule found"


class NativeAdapter:
    def __init__(self, provider: str, options: dict[str, str]) -> None:
        sys.modules.update(dict.fromkeys(OPENVINO_TELEMETRY))  # type: ignore[arg-type]
        try:
            import openvino

            self._core = openvino.Core()
        except Exception as error:
            if not installed(["openvino"]):
                raise Absent("the openvino package is not installed; add --env openvino") from error
            raise Broken(f"openvino cannot be imported ({error}). Reinstall it.") from error
        self._openvino = openvino
        self._options = options

    def versions(self) -> dict[str, str]:
        return {"openvino": str(self._openvino.get_version()).split("-")[0]}

    def open(
        self, model: bytes | str, *, mixed: bool, settings: SessionSettings, profile: bool = False
    ) -> NativeSession:
        inputs, outputs = read_ports(model)
        if not all(port.holds_numbers for port in (*inputs, *outputs)):
            raise Declined(Refusal.NO_SUCH_VALUES)
        try:
            converted = self._read(model)
        except Exception as error:
            if NO_RULE in str(error):
                raise Declined(Refusal.CANNOT_CONVERT) from error
            raise
        compiled = self._core.compile_model(converted, *native_settings(self._options, settings.threads))
        return NativeSession(self._openvino, compiled)

    def _read(self, model: bytes | str) -> Any:
        if not isinstance(model, ExternalModel):
            return self._core.read_model(model)
        before = Path.cwd()
        os.chdir(model.folder)  # it looks there for the data of a model in memory
        try:
            return self._core.read_model(bytes(model))
        finally:
            os.chdir(before)


def _feed_for(feeds: dict[str, Array], names: set[str], position: int) -> Array:
    """The tensor for an input of a compiled model: by one of its names, or else by its position.

    An input that nothing reads is dropped, and one that feeds an output directly may be renamed.
    """
    for name, tensor in feeds.items():
        if name in names:
            return tensor
    return list(feeds.values())[position]


class NativeSession(Session):
    def __init__(self, openvino: Any, compiled: Any) -> None:
        self._openvino = openvino
        self._request = compiled.create_infer_request()
        self._inputs = [(port.get_names(), port.get_element_type()) for port in compiled.inputs]

    def run(self, feeds: dict[str, Array]) -> list[Array]:
        for position, (names, kind) in enumerate(self._inputs):
            tensor = _feed_for(feeds, names, position)
            port = self._openvino.Tensor(kind, list(tensor.shape))
            if tensor.size:
                held = packed(tensor) if onnx_type_of(tensor) in PACKED_TYPES else np.ravel(tensor)
                port.data.reshape(-1).view(np.uint8)[:] = held.view(np.uint8)
            self._request.set_input_tensor(position, port)
        self._request.infer(share_outputs=True)
        return [self._to_array(tensor) for tensor in self._request.output_tensors]

    def _to_array(self, tensor: Any) -> Array:
        array = np.array(tensor.data)
        code = _ONNX_TYPES.get(tensor.element_type.get_type_name())
        if code in PACKED_TYPES:
            return unpacked(array.reshape(-1).view(np.uint8), code, list(tensor.shape))
        return array.view(bits_type(code, array.itemsize)) if code else array
