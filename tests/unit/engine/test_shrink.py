"""Shrinking a graph to the nodes that a fault needs."""

import numpy as np
import pytest

from ovcheck.engine.shrink import Shrinker, shrink_list


@pytest.mark.parametrize("seed", range(20))
def test_reduction_finds_exactly_the_nodes_that_matter(seed):
    random = np.random.default_rng(seed)
    total = int(random.integers(3, 600))
    needed = set(random.choice(total, random.integers(1, 4), replace=False).tolist())
    assert shrink_list(range(total), lambda rest: needed <= set(rest)) == sorted(needed)


def test_a_candidate_is_tried_only_once():
    tried = []
    shrink_list(range(20), lambda rest: tried.append(tuple(rest)) or {3, 4, 11} <= set(rest))
    assert len(tried) == len(set(tried)) > 10


def halved(number):
    return [lambda: None, lambda: number // 2]


def one_less(number):
    return [lambda: number - 1]


def test_the_passes_are_repeated_until_none_gains():
    shrinker = Shrinker(1000, lambda number: number >= 37)
    shrinker.run([halved, one_less], attempts=100)
    assert shrinker.best == 37


def test_the_budget_ends_a_search_and_an_invalid_candidate_costs_nothing():
    shrinker = Shrinker(1000, lambda number: True)
    shrinker.run([halved], attempts=3)
    assert (shrinker.best, shrinker.attempts) == (125, 3)
