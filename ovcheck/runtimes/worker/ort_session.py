"""An open session of ONNX Runtime."""

from __future__ import annotations

import ctypes
import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from .adapter import Declined, Refusal
from .ort_containers import as_feed, as_output, can_be_fed, is_container
from .wire import PACKED_TYPES, Array, bits_type, onnx_type_of, packed, unpacked

_BITS = re.compile(r"tensor\((?:bfloat(16)|float(8)\w+)\)")  # the types that numpy lacks, and their widths
_PACKED = re.compile(r"tensor\((?:u?int[24]\)|float4)")  # several values share a byte
_FATAL = 4  # ONNX Runtime's number for the highest severity in its log


class OrtSession:
    def __init__(self, ort: Any, session: Any, provider: str) -> None:
        self._ort = ort
        self._session = session
        self._provider = provider
        self._quiet = ort.RunOptions()
        self._quiet.log_severity_level = _FATAL  # a call's error is raised, and a sweep may have millions
        self._outputs = [output.name for output in session.get_outputs()]
        ports = [*session.get_inputs(), *session.get_overridable_initializers(), *session.get_outputs()]
        self._has_bits = any(_is_bits(port.type) for port in ports)
        if self._has_bits and not hasattr(ort.OrtValue, "ortvalue_from_numpy_with_onnx_type"):
            raise Declined(Refusal.NO_BITS)
        self._output_types = [output.type for output in session.get_outputs()]
        self._has_containers = any(is_container(port.type) for port in ports)
        if not _can_pass([port.type for port in session.get_inputs()], self._output_types):
            raise Declined(Refusal.NO_SUCH_VALUES)

    def run(self, feeds: dict[str, Array]) -> list[Array]:
        if not self._has_bits and not self._has_containers:
            outputs: list[Array] = self._session.run(self._outputs, feeds, self._quiet)
            # A kernel may leave an optional output unwritten.
            return [np.empty(0, np.float32) if item is None else item for item in outputs]
        if not any(map(_is_bits, self._output_types)):
            return self._run_to_python(self._outputs, self._output_types, feeds)
        values = {name: self._to_value(tensor) for name, tensor in feeds.items()}
        results = self._session.run_with_ort_values(self._outputs, values)
        outputs = [_from_value(value) for value in results]
        for position, port_type in enumerate(self._output_types):
            if is_container(port_type):  # Python cannot read it from an OrtValue
                (outputs[position],) = self._run_to_python([self._outputs[position]], [port_type], feeds)
        return outputs

    def _run_to_python(self, names: list[str], types: list[str], feeds: dict[str, Array]) -> list[Array]:
        """A call whose inputs may be of any kind, and whose outputs have dtypes that numpy has."""
        given = {
            name: self._to_value(array) if onnx_type_of(array) else as_feed(array)
            for name, array in feeds.items()
        }
        return list(map(as_output, self._session.run(names, given, self._quiet), types))

    def _to_value(self, tensor: Array) -> Any:
        """The tensor as an OrtValue, which can also hold the dtypes that numpy lacks."""
        code = onnx_type_of(tensor)
        if not code:
            return self._ort.OrtValue.ortvalue_from_numpy(tensor)
        if code in PACKED_TYPES:
            value = self._ort.OrtValue.ortvalue_from_shape_and_type(tensor.shape, code)
            pairs = packed(tensor)
            if pairs.size:
                ctypes.memmove(value.data_ptr(), pairs.ctypes.data, pairs.size)
            return value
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


def _is_bits(port_type: str) -> bool:
    """Whether it is a tensor of a dtype that numpy lacks, or a container of such tensors."""
    return bool(_BITS.search(port_type) or _PACKED.search(port_type))


def _can_pass(inputs: list[str], outputs: list[str]) -> bool:
    """Whether the Python API takes inputs and gives outputs of these types in one call."""
    if any(is_container(port_type) and _is_bits(port_type) for port_type in (*inputs, *outputs)):
        return False
    if any(map(_is_bits, outputs)):  # then each input must be an OrtValue, which Python makes only of numbers
        return not any(is_container(port_type) or port_type == "tensor(string)" for port_type in inputs)
    return all(map(can_be_fed, inputs))


def _from_value(value: Any) -> Array:
    """An OrtValue as an array. What cannot be judged, such as float4, is an array that holds None."""
    if value.is_tensor() and value.element_type() in PACKED_TYPES:
        pairs = _raw(value, (math.prod(value.shape()) + 1) // 2)
        return unpacked(np.frombuffer(pairs, np.uint8), value.element_type(), value.shape())
    if not value.is_tensor() or _PACKED.match(value.data_type()):
        return np.array(None)
    match = _BITS.fullmatch(value.data_type())
    if not match:
        return np.array(value.numpy())
    dtype = bits_type(value.element_type(), int(match[1] or match[2]) // 8)
    return np.frombuffer(_raw(value, dtype.itemsize * math.prod(value.shape())), dtype).reshape(value.shape())


def _raw(value: Any, size: int) -> bytes:
    return ctypes.string_at(value.data_ptr(), size) if size else b""
