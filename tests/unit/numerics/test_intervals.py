"""Failing points as a few intervals."""

import numpy as np

from ovcheck.numerics.intervals import MOST_SPANS, Interval, intervals_of, merged


def ends(intervals):
    return [(interval.low, interval.high, interval.count) for interval in intervals]


def test_each_unbroken_run_of_points_is_an_interval():
    numbers = np.array([0, 1, 2, 7, 9, 10])
    assert ends(intervals_of(10 * numbers, numbers)) == [(0, 20, 3), (70, 70, 1), (90, 100, 2)]


def test_scattered_points_are_parted_only_at_the_widest_gaps():
    numbers = np.arange(2, 42) ** 2
    intervals = intervals_of(numbers, numbers)
    assert [interval.count for interval in intervals] == [41 - MOST_SPANS, *[1] * (MOST_SPANS - 1)]


def test_neighbouring_points_are_joined_however_far_apart_their_values_are():
    assert merged([Interval(90, 99, 2, 2, 3), Interval(0, 5, 2, 0, 1)], 16) == [Interval(0, 99, 4, 0, 3)]


def test_merging_keeps_the_widest_gaps_and_the_first_of_equal_ones():
    points = [Interval(rank, rank, 1, rank, rank) for rank in (0, 10, 20, 100)]
    assert ends(merged(points, 3)) == [(0, 0, 1), (10, 20, 2), (100, 100, 1)]
