"""Splits an output into parts that are judged apart, so that its large values do not hide small ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ovcheck.numerics import Array
from ovcheck.results.comparison import OutputPart
from ovcheck.results.values import example_values

FEWEST_VALUES = 8  # fewer may all be small by chance
_FEW_CHANNELS = 32  # up to this many channels may each be in a different unit, like a regression's targets
_GAP = 3  # powers of two in which no value lies, such as between logits and their mask


class Parts(Protocol):
    """One way to split an output. The parts are numbered from 0."""

    def sums(self, tensor: Array) -> Array:
        """The sum over each part, of a tensor that has the output's shape."""

    def describe(self, index: int) -> OutputPart: ...

    def elements(self, index: int) -> Array:
        """A mask of one part's elements, which the caller reshapes to the output's shape."""


@dataclass(frozen=True)
class _Channels:
    """The slices along one axis. Where they are many and short, neighbours count together."""

    shape: tuple[int, ...]
    axis: int
    width: int  # the neighbours in one part
    reshaped: bool  # the output itself has another shape

    def sums(self, tensor: Array) -> Array:
        others = tuple(axis for axis in range(len(self.shape)) if axis != self.axis)
        by_channel = tensor.reshape(self.shape).sum(others, np.float64)
        return np.add.reduceat(by_channel, np.arange(0, len(by_channel), self.width))

    def describe(self, index: int) -> OutputPart:
        start = index * self.width
        stop = min(start + self.width, self.shape[self.axis])
        return OutputPart(self.axis, start, stop, list(self.shape) if self.reshaped else [])

    def elements(self, index: int) -> Array:
        where = np.zeros(self.shape, bool)
        start = index * self.width
        np.moveaxis(where, self.axis, 0)[start : start + self.width] = True
        return where


@dataclass(frozen=True)
class _SmallValues:
    """A single part: the values below a gap in size, wherever they are."""

    where: Array
    below: float

    def sums(self, tensor: Array) -> Array:
        return np.array([tensor.sum(dtype=np.float64, where=self.where)])

    def describe(self, index: int) -> OutputPart:
        return OutputPart(below=self.below)

    def elements(self, index: int) -> Array:
        return self.where


class Labels:
    """A split with one part for each distinct value: the elements that have that value."""

    def __init__(self, original: Array) -> None:
        self.values, self._index, self.counts = np.unique(original, return_inverse=True, return_counts=True)

    def sums(self, tensor: Array) -> Array:
        return np.bincount(self._index.ravel(), tensor.ravel())

    def describe(self, index: int) -> OutputPart:
        label = self.values[index]
        return OutputPart(
            label=example_values(np.array(label, object)) if isinstance(label, str) else int(label)
        )

    def elements(self, index: int) -> Array:
        return np.asarray(self._index == index)


def channels(shapes: Sequence[tuple[int, ...]]) -> Iterator[Parts]:
    """Yields a split along each axis of each shape. `shapes` has the output's first, then earlier ones."""
    seen = set()
    for shape in shapes:
        for axis, length in enumerate(shape):
            stride = math.prod(shape[axis + 1 :])
            if length > 1 and (length, stride) not in seen:
                seen.add((length, stride))
                yield _Channels(shape, axis, _width(shape, length), reshaped=shape != shapes[0])


def _width(shape: tuple[int, ...], length: int) -> int:
    """How many neighbours along an axis of that length make one part."""
    if length <= _FEW_CHANNELS:
        return 1
    return math.ceil(FEWEST_VALUES * length / math.prod(shape))


def small_values(original: Array) -> Iterator[Parts]:
    """A split at each gap in the sizes of a tensor of finite numbers."""
    sizes = np.abs(original)
    _, exponents = np.frexp(sizes[sizes > 0])
    lowest = int(exponents.min(initial=0))
    counts = np.bincount(exponents - lowest)  # of the values in each power of two
    occupied = np.flatnonzero(counts)
    before_a_gap = occupied[:-1][np.diff(occupied) > _GAP]
    for power in before_a_gap:
        if counts[: power + 1].sum() >= FEWEST_VALUES:
            below = 2.0 ** int(power + lowest)
            yield _SmallValues(sizes < below, below)
