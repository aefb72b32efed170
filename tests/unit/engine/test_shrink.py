"""Shrinking a graph to the nodes that a fault needs."""

import numpy as np
import pytest

from ovcheck.engine.findings.shrink import Shrinker, shrink_list


@pytest.mark.parametrize("seed", range(20))
def test_reduction_finds_exactly_the_nodes_that_matter(seed):
    random = np.random.default_rng(seed)
    total = int(random.integers(3, 600))
    needed = set(random.choice(total, random.integers(1, 4), replace=False).tolist())
    assert shrink_list(Shrinker(list(range(total)), lambda rest: needed <= set(rest))) == sorted(needed)
