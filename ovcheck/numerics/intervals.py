"""Failing points as a bounded number of intervals."""

from typing import NamedTuple

import numpy as np

from ovcheck.numerics import Array

MOST_SPANS = 16


class Interval(NamedTuple):
    """`count` failing points between two ranks: ordinals of the swept value, or point numbers."""

    low: int
    high: int
    count: int  # type: ignore[assignment]
    first_point: int
    last_point: int


def _join(first: Interval, second: Interval) -> Interval:
    return Interval(
        min(first.low, second.low),
        max(first.high, second.high),
        first.count + second.count,
        min(first.first_point, second.first_point),
        max(first.last_point, second.last_point),
    )


def merged(intervals: list[Interval], most: int) -> list[Interval]:
    """Joins those that touch, and then across the smallest gaps until `most` are left."""
    joined: list[Interval] = []
    for interval in sorted(intervals):
        last = joined[-1] if joined else None
        touching = last and (
            interval.low <= last.high + 1
            or interval.first_point == last.last_point + 1
            or interval.last_point == last.first_point - 1
        )
        joined.append(_join(joined.pop(), interval) if touching else interval)
    by_gap = sorted(range(1, len(joined)), key=lambda i: joined[i - 1].high - joined[i].low)
    kept_gaps = set(by_gap[: most - 1])
    result: list[Interval] = []
    for position, interval in enumerate(joined):
        result.append(interval if not result or position in kept_gaps else _join(result.pop(), interval))
    return result


def intervals_of(ranks: Array, numbers: Array) -> list[Interval]:
    """For failing points in their order in a block: one interval for each unbroken run."""
    steps = np.diff(numbers)
    breaks = np.flatnonzero(steps != 1)
    if len(breaks) >= MOST_SPANS:
        breaks = np.sort(breaks[np.argsort(-steps[breaks], kind="stable")[: MOST_SPANS - 1]])
    starts = np.concatenate([[0], breaks + 1])
    ends = np.concatenate([breaks, [len(numbers) - 1]])
    columns = (np.minimum.reduceat(ranks, starts), np.maximum.reduceat(ranks, starts), ends - starts + 1)
    return [Interval(*map(int, row)) for row in zip(*columns, numbers[starts], numbers[ends], strict=True)]
