"""Where one input's tensors come from: a list, a sweep or a seed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ovcheck.numerics import Array, DType, dtypes, seeded
from ovcheck.numerics.slices import each_element, is_large
from ovcheck.numerics.sweeps import Sweep
from ovcheck.numerics.ulp import round_to

# numpy broadcasts slowly along a short last axis, so a template of up to this size is filled by columns.
_SHORT_TEMPLATE = 8
_IN_USE: WeakValueDictionary[tuple[str, int], Array] = WeakValueDictionary()  # by source and point


@dataclass(frozen=True)
class Listed:
    """A tensor for each point, or a single tensor that serves every point."""

    tensors: Array | Sequence[Array]  # a stack, or a list when the shapes differ

    @property
    def count(self) -> int:
        return len(self.tensors)

    @cached_property
    def size(self) -> int:
        """The elements in the largest tensor."""
        if isinstance(self.tensors, np.ndarray):
            return int(self.tensors[0, ...].size)
        return max(tensor.size for tensor in self.tensors)

    def take(self, indices: Array) -> Array:
        if isinstance(self.tensors, np.ndarray):
            return self.tensors if self.count == 1 else np.asarray(self.tensors[indices])
        return np.stack([self.tensors[index] for index in indices])


def fixed(tensor: Array) -> Listed:
    """The source that gives every point this tensor."""
    return Listed(np.asarray(tensor)[None])


@dataclass(frozen=True)
class Swept:
    """The swept value stands in `template` wherever `slots` is true."""

    sweep: Sweep
    template: Array
    slots: Array

    @classmethod
    def of(cls, sweep: Sweep, pattern: Sequence[Any] = ("x",)) -> "Swept":
        """A source whose tensor is the pattern, with the swept value in place of each "x"."""
        entries = np.array(pattern, object)
        slots = entries == "x"
        return cls(sweep, round_to(np.where(slots, 0, entries).astype(np.float64), sweep.dtype), slots)

    @property
    def count(self) -> int:
        return self.sweep.count

    @property
    def size(self) -> int:
        return self.template.size

    def take(self, indices: Array) -> Array:
        return self.fill(self.sweep.take(indices))

    def fill(self, values: Array) -> Array:
        """A stack with one copy of the template for each value."""
        if self.size == 1:
            return values.reshape(-1, *self.template.shape)
        if self.size > _SHORT_TEMPLATE:
            return np.where(self.slots, values.reshape(-1, *[1] * self.template.ndim), self.template)
        columns = zip(self.slots.flat, self.template.flat, strict=True)
        stack = np.empty((len(values), self.size), values.dtype)
        for position, (swept, constant) in enumerate(columns):
            stack[:, position] = values if swept else constant
        return stack.reshape(len(values), *self.template.shape)


@dataclass(frozen=True)
class Seeded:
    """Seeded tensors: uniform between two ends, or normal with a mean and a deviation."""

    normal: bool
    parameters: tuple[float, float]
    count: int
    seed: int
    position: int
    shape: tuple[int, ...]
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def take(self, indices: Array) -> Array:
        if len(indices) == 1 and is_large(self.size):
            return self._shared_large_point(int(indices[0]))
        wanted, order = np.unique(indices, return_inverse=True)
        runs = np.split(wanted, np.flatnonzero(np.diff(wanted) != 1) + 1)
        flat = np.concatenate([self._draw_points(int(run[0]), len(run)) for run in runs])
        return np.asarray(flat.reshape(len(wanted), *self.shape)[order])

    def _shared_large_point(self, index: int) -> Array:
        """The stack of one large point. It is not drawn again while it is still in use."""
        key = (repr(self), index)
        stack = _IN_USE.get(key)
        if stack is None:
            stack = self._draw_points(index, 1).reshape(1, *self.shape)
            _IN_USE[key] = stack
        return stack

    def _draw_points(self, first: int, count: int) -> Array:
        """The elements of `count` consecutive points, flat."""
        raw_per_element = seeded.RAW_PER_NORMAL if self.normal else 1
        stream = seeded.stream(self.seed, self.position, skip=first * self.size * raw_per_element)
        placeholder = np.broadcast_to(0, count * self.size)
        # Slices come in order, so they continue one stream.
        return each_element(lambda piece: self._draw(stream, piece.size), placeholder)

    def _draw(self, stream: "np.random.PCG64", size: int) -> Array:
        if self.normal:
            mean, deviation = self.parameters
            return self._rounded(mean + deviation * seeded.normal(stream, size))
        low, high = self.parameters
        if dtypes.is_float(self.dtype):
            share = seeded.uniform(stream, size)
            return self._rounded(low * (1 - share) + high * share)
        raw = np.asarray(stream.random_raw(size))
        span = int(high) - int(low) + 1
        offsets = raw if span == 2**64 else raw % np.uint64(span)
        return (offsets + np.uint64(int(low) % 2**64)).astype(self.dtype)

    def _rounded(self, values: Array) -> Array:
        """The values in the dtype. Integers and float8 saturate."""
        if dtypes.is_float8(self.dtype):  # the tail of a normal distribution must not become NaN
            largest = dtypes.float_info(self.dtype).max
            values = np.clip(values, -largest, largest)
        if dtypes.is_float(self.dtype):
            return round_to(values, self.dtype)
        low, high = dtypes.integer_range(self.dtype)
        return np.asarray(np.clip(np.rint(values), low, np.nextafter(high + 1.0, 0))).astype(self.dtype)


Source = Listed | Swept | Seeded
