"""Splits an output into parts that are judged apart, as its large values would hide the small ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ovcheck.numerics import Array
from ovcheck.results.comparison import OutputPart

FEWEST_VALUES = 8  # fewer may all be small by chance
_FEW_CHANNELS = 32  # so few may each have a unit of their own, as the targets of a regression do
_GAP = 3  # powers of two in which no value lies, such as between logits and their mask


class Parts(Protocol):
    def sums(self, tensor: Array) -> Array:
        """One for each part."""

    def describe(self, index: int) -> OutputPart: ...


@dataclass(frozen=True)
class _Channels:
    """The slices along one axis. Where they are many and short, neighbours count together."""

    shape: tuple[int, ...]
    axis: int
    width: int

    def sums(self, tensor: Array) -> Array:
        others = tuple(axis for axis in range(tensor.ndim) if axis != self.axis)
        by_channel = tensor.sum(others, np.float64)
        return np.add.reduceat(by_channel, np.arange(0, len(by_channel), self.width))

    def describe(self, index: int) -> OutputPart:
        start = index * self.width
        return OutputPart(self.axis, start, min(start + self.width, self.shape[self.axis]))


@dataclass(frozen=True)
class _SmallValues:
    """Those below a gap, wherever they are."""

    where: Array
    below: float

    def sums(self, tensor: Array) -> Array:
        return np.array([tensor.sum(dtype=np.float64, where=self.where)])

    def describe(self, index: int) -> OutputPart:
        return OutputPart(below=self.below)


def splits(original: Array) -> Iterator[Parts]:
    """Each way to split a tensor of finite numbers."""
    for axis, length in enumerate(original.shape):
        if length > 1:
            width = 1 if length <= _FEW_CHANNELS else -(-FEWEST_VALUES * length // original.size)
            yield _Channels(original.shape, axis, width)
    sizes = np.abs(original)
    exponents = np.frexp(sizes[sizes > 0])[1]
    lowest = int(exponents.min(initial=0))
    counts = np.bincount(exponents - lowest)
    taken = np.flatnonzero(counts)
    for last in taken[:-1][np.diff(taken) > _GAP]:
        if counts[: last + 1].sum() >= FEWEST_VALUES:
            below = 2.0 ** int(last + lowest)
            yield _SmallValues(sizes < below, below)
