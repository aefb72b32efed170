"""Failing points as a bounded number of intervals."""

from typing import NamedTuple

import numpy as np

from ovcheck.numerics import Array

# The intervals that a finding keeps. More show scattered failures better, and lengthen the report.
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


def _touch(lower: Interval, upper: Interval) -> bool:
    """Whether the intervals overlap or are neighbours in rank, or are neighbours among the points."""
    return (
        upper.low <= lower.high + 1
        or upper.first_point == lower.last_point + 1
        or upper.last_point == lower.first_point - 1
    )


def merged(intervals: list[Interval], most: int) -> list[Interval]:
    """Joins the intervals that touch, and then those with the smallest gaps, until `most` are left."""
    apart: list[Interval] = []
    for interval in sorted(intervals):
        if apart and _touch(apart[-1], interval):
            apart[-1] = _join(apart[-1], interval)
        else:
            apart.append(interval)

    def gap_before(position: int) -> int:
        return apart[position].low - apart[position - 1].high

    widest_first = sorted(range(1, len(apart)), key=gap_before, reverse=True)
    kept_gaps = set(widest_first[: most - 1])
    result: list[Interval] = []
    for position, interval in enumerate(apart):
        if position == 0 or position in kept_gaps:
            result.append(interval)
        else:
            result[-1] = _join(result[-1], interval)
    return result


def intervals_of(ranks: Array, numbers: Array) -> list[Interval]:
    """One interval for each unbroken run of failing points, which come in their order in a block.

    With more runs than MOST_SPANS, intervals are split only at the widest gaps.
    """
    steps = np.diff(numbers)
    breaks = np.flatnonzero(steps != 1)
    if len(breaks) >= MOST_SPANS:
        widest_first = np.argsort(-steps[breaks], kind="stable")
        breaks = np.sort(breaks[widest_first[: MOST_SPANS - 1]])
    starts = np.concatenate([[0], breaks + 1])
    ends = np.concatenate([breaks, [len(numbers) - 1]])
    lows = np.minimum.reduceat(ranks, starts)
    highs = np.maximum.reduceat(ranks, starts)
    rows = zip(lows, highs, ends - starts + 1, numbers[starts], numbers[ends], strict=True)
    return [Interval(*map(int, row)) for row in rows]
