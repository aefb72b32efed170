"""Holds every tensor of a model's reference in bounded memory."""

import math
import os
import tempfile
import threading
from collections.abc import Mapping
from typing import IO

import numpy as np

from ovcheck.ir.schemas import numpy_type
from ovcheck.ir.weights import MAPPED_BYTES, Weights, no_room
from ovcheck.numerics import Array, DType

_MEMORY_BYTES = 64 * 2**20  # a small model never touches the disk, and a large one adds little to its memory
_SMALL_BYTES = 4096  # a tensor within one page, such as a shape, is not worth a read from the file
_ALIGNMENT = 64  # a cache line, so that a mapped tensor is aligned for any dtype


class TensorStore:
    """Tensors by name. What exceeds the memory goes to a temporary file that has no name."""

    def __init__(self, memory: int = _MEMORY_BYTES) -> None:
        self.layouts: dict[str, tuple[DType, tuple[int, ...]]] = {}  # the dtype and shape of each
        self._room = memory  # in bytes
        self._held: dict[str, Array] = {}
        self._weights: Mapping[str, Array] = {}
        self._beneath: TensorStore | None = None
        self._offsets: dict[str, int] = {}
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __contains__(self, name: str) -> bool:
        return name in self.layouts

    def refer(self, weights: Weights) -> None:
        """Adds a graph's weights without reading them, so a weight that is in a file stays there."""
        self._weights = weights
        for name, tensor in weights.protos.items():
            self.layouts[name] = numpy_type(tensor.data_type), tuple(tensor.dims)

    def overlay(self) -> "TensorStore":
        """A new store that reads this one's tensors, except those that are put into it."""
        store = TensorStore()
        store.layouts = dict(self.layouts)
        store._beneath = self
        return store

    def hold(self, name: str, tensor: Array) -> None:
        """Adds a tensor that is in memory anyway, so it is not copied and takes no room."""
        self._held[name] = tensor
        self.layouts[name] = tensor.dtype, tensor.shape

    def put(self, name: str, tensor: Array) -> None:
        """Adds a copy of a tensor: in memory while there is room, and else in the file."""
        if tensor.nbytes <= max(self._room, _SMALL_BYTES) or tensor.dtype.hasobject:
            self._room -= tensor.nbytes
            self.hold(name, np.array(tensor))  # a view would keep all of a larger tensor
            return
        try:
            with self._lock:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                end = self._file.seek(0, os.SEEK_END)
                padding = -end % _ALIGNMENT
                self._offsets[name] = self._file.seek(end + padding)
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
        if self._beneath and name not in self._offsets:
            return self._beneath[name]
        dtype, shape = self.layouts[name]
        with self._lock:
            assert self._file is not None
            size = dtype.itemsize * math.prod(shape)
            offset = self._offsets[name]
            if size >= MAPPED_BYTES:
                return np.asarray(np.memmap(self._file, dtype, "r", offset, shape))
            self._file.seek(offset)
            return np.frombuffer(self._file.read(size), dtype).reshape(shape)

    def close(self) -> None:
        if self._file:
            self._file.close()
