"""Holds every tensor of a model's reference in bounded memory."""

import math
import tempfile
import threading
from collections.abc import Mapping
from typing import IO

import numpy as np

from ovcheck.ir.schemas import numpy_type
from ovcheck.ir.weights import MAPPED_BYTES, Weights, no_room
from ovcheck.numerics import Array, DType

_MEMORY_BYTES = 64 * 2**20
_SMALL_BYTES = 4096
_ALIGNMENT = 64


class TensorStore:
    """What exceeds the memory goes to a temporary file that has no name."""

    def __init__(self, memory: int = _MEMORY_BYTES) -> None:
        self.layouts: dict[str, tuple[DType, tuple[int, ...]]] = {}
        self._room = memory
        self._held: dict[str, Array] = {}
        self._weights: Mapping[str, Array] = {}
        self._offsets: dict[str, int] = {}
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __contains__(self, name: str) -> bool:
        return name in self.layouts

    def refer(self, weights: Weights) -> None:
        """A weight that is in a file stays there."""
        self._weights = weights
        for name, tensor in weights.protos.items():
            self.layouts[name] = numpy_type(tensor.data_type), tuple(tensor.dims)

    def hold(self, name: str, tensor: Array) -> None:
        """For a tensor that is in memory anyway."""
        self._held[name] = tensor
        self.layouts[name] = tensor.dtype, tensor.shape

    def put(self, name: str, tensor: Array) -> None:
        if tensor.nbytes <= max(self._room, _SMALL_BYTES) or tensor.dtype.hasobject:
            self._room -= tensor.nbytes
            self.hold(name, np.array(tensor))  # a view would keep all of a larger tensor
            return
        try:
            with self._lock:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                end = self._file.seek(0, 2)
                self._offsets[name] = self._file.seek(end + -end % _ALIGNMENT)
                self._file.write(np.ascontiguousarray(tensor).reshape(-1).view(np.uint8).data)
                self._file.flush()
        except OSError as error:
            raise no_room(error) from error
        self.layouts[name] = tensor.dtype, tensor.shape  # last, so that Ctrl-C leaves no half entry

    def __getitem__(self, name: str) -> Array:
        if name in self._held:
            return self._held[name]
        if name in self._weights:
            return self._weights[name]
        dtype, shape = self.layouts[name]
        with self._lock:
            assert self._file is not None
            size, offset = dtype.itemsize * math.prod(shape), self._offsets[name]
            if size >= MAPPED_BYTES:
                return np.asarray(np.memmap(self._file, dtype, "r", offset, shape))
            self._file.seek(offset)
            return np.frombuffer(self._file.read(size), dtype).reshape(shape)

    def close(self) -> None:
        if self._file:
            self._file.close()
