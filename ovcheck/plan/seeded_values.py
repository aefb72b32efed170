"""The kinds of values that a model's input may be seeded with."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.sources import Seeded
from ovcheck.numerics.ulp import round_to


class SeededTensor(NamedTuple):
    """The tensor to be made. Each `position` has a stream of its own."""

    shape: tuple[int, ...]
    dtype: DType
    seed: int
    position: int

    def drawn(self, parameters: tuple[float, float], dtype: DType, *, normal: bool) -> Array:
        source = Seeded(
            normal, parameters, count=1, seed=self.seed, position=self.position, shape=self.shape, dtype=dtype
        )
        return source.take(np.zeros(1, int))[0, ...]

    def holding(self, numbers: Array) -> Array:
        """The numbers in the tensor's dtype, and within its range."""
        if dtypes.is_float(self.dtype):
            return np.asarray(round_to(numbers.astype(np.float64), self.dtype))
        low, high = dtypes.integer_range(self.dtype)
        within = np.clip(numbers.astype(np.int64), low, min(high, np.iinfo(np.int64).max))
        return np.asarray(within).astype(self.dtype)


@dataclass(frozen=True)
class NormalValues:
    deviation: float = 1

    def make(self, tensor: SeededTensor) -> Array:
        return tensor.drawn((0, self.deviation), tensor.dtype, normal=True)


@dataclass(frozen=True)
class UniformValues:
    low: float
    high: float

    def make(self, tensor: SeededTensor) -> Array:
        return tensor.drawn((self.low, self.high), tensor.dtype, normal=False)


@dataclass(frozen=True)
class WholeNumbers:
    """Uniform whole numbers, with both ends."""

    low: int
    high: int

    def make(self, tensor: SeededTensor) -> Array:
        return tensor.holding(tensor.drawn((self.low, self.high), dtypes.INT64, normal=False))


@dataclass(frozen=True)
class RepeatedValues:
    """These numbers, again and again."""

    numbers: tuple[float, ...]

    def make(self, tensor: SeededTensor) -> Array:
        count = math.prod(tensor.shape)
        return tensor.holding(np.array(self.numbers))[
            np.arange(count).reshape(tensor.shape) % len(self.numbers), ...
        ]


@dataclass(frozen=True)
class Positions:
    """Each element's position along an axis, or else among all. No index then comes twice."""

    axis: int | None = None

    def make(self, tensor: SeededTensor) -> Array:
        if self.axis is None or self.axis >= len(tensor.shape):
            return tensor.holding(np.arange(math.prod(tensor.shape)).reshape(tensor.shape))
        return tensor.holding(np.indices(tensor.shape)[self.axis])


@dataclass(frozen=True)
class Words:
    """Strings of `length` words each, or integer keys. The last of several words is `unknown`, if given."""

    known: tuple[str, ...] | tuple[int, ...]
    unknown: str | None = None
    length: int = 1

    def make(self, tensor: SeededTensor) -> Array:
        count = math.prod(tensor.shape) * self.length
        # A shuffle, so that as many of the known words as possible come up.
        order = (
            tensor._replace(shape=(len(self.known),)).drawn((0, 1), dtypes.FLOAT64, normal=False).argsort()
        )
        # A string's words are neighbours among the known ones, so that a model of n-grams finds some.
        runs = np.resize(order, math.prod(tensor.shape))[:, None] + np.arange(self.length)
        picked = [self.known[index % len(self.known)] for index in runs.flat]
        if not dtypes.is_string(tensor.dtype):
            return tensor.holding(np.array(picked).reshape(tensor.shape))
        if self.unknown is not None and count > 1:
            picked[-1] = self.unknown
        starts = range(0, count, self.length)
        texts = [" ".join(map(str, picked[start : start + self.length])) for start in starts]
        return np.array(texts, dtypes.STRING).reshape(tensor.shape)


SeededValues = NormalValues | UniformValues | WholeNumbers | RepeatedValues | Positions | Words
ONES = RepeatedValues((1,))


def seeded_floats(shape: tuple[int, ...], dtype: DType, seed: int, position: int) -> Array:
    """Values from the standard normal distribution. Each `position` has a stream of its own."""
    return NormalValues().make(SeededTensor(shape, dtype, seed, position))
