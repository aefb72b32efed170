"""Sequences of values that are made on demand, so that 2^32 of them take no memory."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np

from ovcheck.numerics import Array, DType, dtypes, ulp

# Sweeps up to this size are merged into one ascending list. Larger ones would take too much memory.
_SORTED_UP_TO = 1_000_000


class Segment(Protocol):
    """Values that only rise, or only fall."""

    @property
    def count(self) -> int: ...

    def take(self, indices: Array) -> Array: ...


@dataclass(frozen=True)
class Values:
    values: Array

    @property
    def count(self) -> int:
        return len(self.values)

    def take(self, indices: Array) -> Array:
        return np.asarray(self.values[indices])


def ascending(values: Array) -> Values:
    return Values(values[np.argsort(ulp.sort_key(values), kind="stable")])


@dataclass(frozen=True)
class Ordinals:
    """`count` values, evenly spread by rank from `first` to `last` (see `ulp.ordinal`)."""

    first: int
    last: int
    count: int
    dtype: DType

    def take(self, indices: Array) -> Array:
        last_index = max(self.count - 1, 1)
        stride, remainder = divmod(abs(self.last - self.first), last_index)
        # Unsigned arithmetic wraps, so this is exact for every 64-bit range.
        steps = indices.astype(np.uint64)
        distance = steps * np.uint64(stride)
        if remainder:
            distance += (steps * np.uint64(remainder) + np.uint64(last_index // 2)) // np.uint64(last_index)
        start = np.uint64(self.first % 2**64)
        ranks = start + distance if self.last >= self.first else start - distance
        return ulp.from_ordinals(ranks.view(np.int64), self.dtype)


def every_value(dtype: DType, between: tuple[float, float] | None = None) -> Ordinals:
    if between:
        first, last = sorted(ulp.ordinal(end, dtype) for end in between)
    else:
        first, last = ulp.ordinal_range(dtype)
    return Ordinals(first, last, last - first + 1, dtype)


@dataclass(frozen=True)
class Spaced:
    """`count` values from `first` to `last`, evenly spaced on a linear or a logarithmic scale."""

    first: float
    last: float
    count: int
    dtype: DType
    logarithmic: bool = False

    def take(self, indices: Array) -> Array:
        last_index = max(self.count - 1, 1)
        with np.errstate(all="ignore"):
            if self.logarithmic:
                start, stop = np.log10(abs(self.first)), np.log10(abs(self.last))
                values = np.copysign(10.0 ** (start + (stop - start) * indices / last_index), self.first)
            elif np.isfinite((self.last - self.first) * last_index):
                values = self.first + (self.last - self.first) * indices / last_index
            else:  # the distance between the ends overflows
                share = indices / last_index
                values = self.first * (1 - share) + self.last * share
        values = np.clip(values, min(self.first, self.last), max(self.first, self.last))
        values[indices == last_index] = self.last
        values[indices == 0] = self.first
        if dtypes.is_float(self.dtype):
            return ulp.round_to(values, self.dtype)
        low, high = sorted((int(self.first), int(self.last)))
        return np.array([min(max(round(value), low), high) for value in values.tolist()], self.dtype)


@dataclass(frozen=True)
class Window:
    """`count` consecutive values of another segment, from its index `start`."""

    segment: Segment
    start: int
    count: int

    def take(self, indices: Array) -> Array:
        return self.segment.take(indices + self.start)


def _value_at(segment: Segment, index: int) -> Any:
    return segment.take(np.array([index]))[0]


def _rising_ranks(segment: Segment) -> tuple[Callable[[int], int], int]:
    """For bisection: a function from an index to its value's rank times a sign, and that sign.

    The sign is -1 for a falling segment, so the function always rises.
    """

    def rank(index: int) -> int:
        value = _value_at(segment, index)
        return ulp.ordinal(value, value.dtype)

    sign = 1 if rank(0) <= rank(segment.count - 1) else -1
    return (lambda index: sign * rank(index)), sign


def _without_nan(segment: Spaced) -> Window:
    """The segment without the ends that overflow to NaN."""
    unrounded = replace(segment, dtype=dtypes.FLOAT64)
    direction = 1 if segment.first <= segment.last else -1

    def side(index: int) -> int:
        """-1 for an overflow at the start, 1 for one at the end, and 0 for a number."""
        if not np.isnan(_value_at(segment, index)):
            return 0
        # NaN does not tell at which end a value overflowed, but the sign of the unrounded value does.
        return int(direction * np.sign(_value_at(unrounded, index)))

    start = bisect_left(range(segment.count), 0, key=side)
    stop = bisect_right(range(segment.count), 0, key=side)
    return Window(segment, start, stop - start)


def finite_part(segment: Segment, dtype: DType) -> Window:
    """The segment without the ends that overflow a float dtype."""
    if isinstance(segment, Spaced) and not dtypes.float_info(dtype).has_infinity:
        return _without_nan(segment)
    rank, sign = _rising_ranks(segment)
    top = dtypes.float_info(dtype).max
    low, high = sorted(sign * ulp.ordinal(end, dtype) for end in (-top, top))
    start = bisect_left(range(segment.count), low, key=rank)
    stop = bisect_right(range(segment.count), high, key=rank)
    return Window(segment, start, stop - start)


@dataclass(frozen=True)
class Sweep:
    """The values that one input takes in turn, as a series of segments."""

    segments: tuple[Segment, ...]
    dtype: DType
    # In a zipped sweep, the positions whose values overflowed: the other inputs must skip them too.
    gaps: tuple[range, ...] = ()

    @classmethod
    def of(cls, segments: Sequence[Segment], dtype: DType, *, keep_order: bool = False) -> "Sweep":
        """A sweep of the segments. A small one is sorted into one segment, unless `keep_order` is set."""
        sweep = cls(tuple(segment for segment in segments if segment.count), dtype)
        if keep_order or sweep.count > _SORTED_UP_TO:
            return sweep
        return cls((ascending(sweep.take(np.arange(sweep.count))),), dtype)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(segment.count for segment in self.segments)]

    @property
    def count(self) -> int:
        return self._starts[-1]

    @property
    def has_every_value(self) -> bool:
        first, last = ulp.ordinal_range(self.dtype)
        in_dtype = last - first + 1
        if self.count < in_dtype:
            return False
        if self.count > _SORTED_UP_TO:
            return any(isinstance(item, Ordinals) and item.count >= in_dtype for item in self.segments)
        ranks = ulp.sort_key(self.take(np.arange(self.count)))
        return len(np.unique(ranks)) >= in_dtype

    def spans(self) -> Iterator[range]:
        """The index range of each segment."""
        return (range(start, stop) for start, stop in pairwise(self._starts))

    def take(self, indices: Array) -> Array:
        if len(self.segments) == 1:
            return self.segments[0].take(indices)
        values = np.empty(len(indices), self.dtype)
        owners = np.searchsorted(self._starts, indices, side="right") - 1
        for owner in np.flatnonzero(np.bincount(owners)):
            owned = owners == owner
            values[owned] = self.segments[owner].take(indices[owned] - self._starts[owner])
        return values

    def take_chunk(self, chunk: range) -> tuple[Array, bool]:
        """Consecutive values of one segment, and whether they are sure to rise."""
        owner = bisect_right(self._starts, chunk.start) - 1
        segment = self.segments[owner]
        start = chunk.start - self._starts[owner]
        while isinstance(segment, Window):
            start += segment.start
            segment = segment.segment
        if isinstance(segment, Ordinals) and segment.last - segment.first + 1 == segment.count:
            return ulp.ordinal_run(segment.first + start, len(chunk), self.dtype), True
        return segment.take(start + ulp.counting(len(chunk))), False

    def beyond(self, value: Any, direction: int) -> Any | None:
        """The nearest swept value above (`direction` 1) or below (-1) a value, if there is one."""
        origin = ulp.ordinal(value, self.dtype)
        nearest = []
        for segment in self.segments:
            rank, sign = _rising_ranks(segment)
            if sign == direction:
                index = bisect_right(range(segment.count), sign * origin, key=rank)
            else:
                index = bisect_left(range(segment.count), sign * origin, key=rank) - 1
            if 0 <= index < segment.count:
                nearest.append(_value_at(segment, index))
        numbers = [other for other in nearest if other == other]  # without NaN
        return min(numbers, key=lambda other: abs(ulp.ordinal(other, self.dtype) - origin), default=None)

    def indices_near(self, values: Array) -> Array:
        """Each segment's ends, and the indices on both sides of each of the values."""
        wanted = ulp.sort_key(values)
        found = []
        for segment, span in zip(self.segments, self.spans(), strict=True):
            rising = _rising_ranks(segment)[1] > 0
            # A bisection for all the values at once.
            low = np.zeros(len(values), np.int64)
            high = np.full(len(values), segment.count - 1)
            while np.any(high - low > 1):
                middle = (low + high) // 2
                before = (ulp.sort_key(segment.take(middle)) < wanted) == rising
                low = np.where(before, middle, low)
                high = np.where(before, high, middle)
            found.append(span.start + np.concatenate([low, high, [0, segment.count - 1]]))
        return np.unique(np.concatenate(found))
