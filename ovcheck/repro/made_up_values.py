"""Makes up tensors in place of real ones. They share only a rough range, and no element's value."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ovcheck.numerics import Array, containers, dtypes
from ovcheck.numerics.common_values import (
    LARGEST_SETTING,
    are_few_and_common,
    is_common,
    is_setting,
    is_uniform,
    rough,
    rough_integer,
)
from ovcheck.numerics.ulp import round_to

_SAMPLED = 2**16  # elements; two digits of a tensor's middle and spread need no more
_STEPS = 100  # between a spread's ends, so that made-up values are short to read
_DIGESTS = 4096  # enough to tell tensors apart, and too few to test a guess at the real one
_DEVIATION_PER_MEDIAN = 1.5  # a normal distribution's deviation is about this times its median deviation


class _Spread(NamedTuple):
    """Where a tensor's finite values lie, to two digits."""

    low: float
    high: float
    middle: float
    deviation: float


Draw = Callable[[np.random.Generator, _Spread, tuple[int, ...]], Array]


def _uniform(random: np.random.Generator, spread: _Spread, shape: tuple[int, ...]) -> Array:
    return _short(spread.low + random.random(shape) * (spread.high - spread.low), spread.high - spread.low)


def _normal(random: np.random.Generator, spread: _Spread, shape: tuple[int, ...]) -> Array:
    """Normal values with one at each end of the spread, as a fault may need an outlier."""
    values = _short(spread.middle + random.standard_normal(shape) * spread.deviation, spread.deviation)
    values = np.array(np.clip(values, spread.low, spread.high))
    for end in (spread.low, spread.high):
        values.flat[random.integers(values.size)] = end
    return values


def _ends(random: np.random.Generator, spread: _Spread, shape: tuple[int, ...]) -> Array:
    return np.where(random.random(shape) < 0.5, spread.low, spread.high)


def _highest(random: np.random.Generator, spread: _Spread, shape: tuple[int, ...]) -> Array:
    return np.full(shape, spread.high)


def _lowest(random: np.random.Generator, spread: _Spread, shape: tuple[int, ...]) -> Array:
    return np.full(shape, spread.low)


@dataclass(frozen=True)
class Maker:
    """One way to make values up. Equal tensors stay equal."""

    draw: Draw
    seed: int

    def tensor(self, real: Array, *, stored: bool) -> Array:
        """A made-up tensor like the real one. A `stored` setting, unlike a weight, is kept unchanged."""
        if containers.is_container(real):
            return containers.wrap(self._container(containers.unwrap(real)))
        if not real.size or real.dtype not in dtypes.TYPES:
            return real
        random = np.random.default_rng([self.seed, zlib.crc32(real.tobytes()) % _DIGESTS])
        if real.dtype == dtypes.BOOL:
            return real if is_uniform(real) else np.asarray(random.random(real.shape) < 0.5)
        if dtypes.is_integer(real.dtype):
            return real if stored and is_setting(real) else self._integers(real, random)
        values = real.astype(np.float64)
        if stored and are_few_and_common(real):
            return real
        if stored and is_uniform(real):
            if is_common(values.flat[0], real.dtype):
                return real
            return round_to(np.full(real.shape, rough(values.flat[0])), real.dtype)
        with np.errstate(all="ignore"):
            return self._floats(values, real, random)

    def _container(self, real: containers.Item) -> containers.Item:
        """Made-up numbers in the same outline, and new numbers for the large keys of a map."""
        made = containers.with_tensors(real, lambda tensor: self.tensor(tensor, stored=False))
        if isinstance(made, dict) and not any(isinstance(key, str) for key in made):
            return dict(zip(made_up_ids(list(made)), made.values(), strict=True))
        return made

    def _floats(self, values: Array, real: Array, random: np.random.Generator) -> Array:
        """Made-up floats, among which zeros, infinities and NaN are about as frequent as they were."""
        finite = values[np.isfinite(values)]
        made = np.zeros(values.shape)
        if finite.size:
            most = dtypes.float_info(real.dtype).max
            drawn = self.draw(random, _spread(finite), values.shape)
            made = np.array(np.clip(np.nan_to_num(drawn), -most, most))
        for special in (0.0, np.inf, -np.inf, np.nan):
            count = np.count_nonzero(np.isnan(values) if np.isnan(special) else values == special)
            if count:
                places = random.choice(made.size, min(int(rough(int(count))), made.size), replace=False)
                made.flat[places] = special
        return round_to(made, real.dtype)

    def _integers(self, real: Array, random: np.random.Generator) -> Array:
        """Made-up integers, never further from zero than the real ones, so an index stays in its table."""
        values = dtypes.comparable(real)
        least, most = int(values.min()), int(values.max())
        # An end on the side of zero becomes 0, 1 or -1, which keeps only its sign.
        low = min(least, 1) if least >= 0 else rough_integer(least)
        high = max(most, -1) if most <= 0 else rough_integer(most)
        if self.draw is _highest:
            return np.full(real.shape, high, real.dtype)
        if self.draw is _lowest:
            return np.full(real.shape, low, real.dtype)
        wide = np.uint64 if real.dtype == np.uint64 else np.int64
        return np.asarray(random.integers(low, high, real.shape, wide, endpoint=True)).astype(real.dtype)


# The likeliest first. Those that fill a tensor with one value show ties and overflows.
MAKERS = [
    Maker(draw, seed)
    for seed, draw in enumerate((_uniform, _normal, _highest, _lowest, _ends, _uniform, _normal, _normal))
]


def made_up_ids(real: Sequence[int]) -> list[int]:
    """The ids with the large ones numbered anew. Distinct ids stay distinct, and small ids are kept."""
    large = dict.fromkeys(value for value in real if abs(value) > LARGEST_SETTING)
    others = {value: LARGEST_SETTING + number for number, value in enumerate(large, 1)}
    return [others.get(value, value) for value in real]


def _outward(value: float, direction: int) -> float:
    """The value rounded to two digits, up for the direction 1 and down for -1, so that no range shrinks."""
    rounded = rough(value)
    if value and (rounded - value) * direction < 0:
        rounded = rough(rounded + direction * 10.0 ** (math.floor(math.log10(abs(value))) - 1))
    return rounded if math.isfinite(rounded) else value


def _spread(values: Array) -> _Spread:
    sample = values[:: 1 + values.size // _SAMPLED]
    # Medians, so that outliers do not count.
    middle = float(np.median(sample))
    deviation = _DEVIATION_PER_MEDIAN * float(np.median(np.abs(sample - middle)))
    low = _outward(float(values.min()), -1)
    high = _outward(float(values.max()), 1)
    return _Spread(low, high, rough(middle), rough(deviation))


def _short(values: Array, width: float) -> Array:
    """The values rounded to a power of ten that is small beside `width`."""
    if not 0 < width < math.inf:
        return np.asarray(values)
    step = 10.0 ** math.floor(math.log10(width / _STEPS))
    return np.asarray(np.rint(values / step) * step)
