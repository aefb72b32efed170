"""A cast at a graph's end may round a near tie either way, and nothing else."""

import numpy as np
import pytest

from ovcheck.judge.verdict import FIRST_FAULT, judge
from ovcheck.reference.graph_tolerance import GraphTolerance
from tests.tiny_graphs import graph

STEP = 2.0**-10  # of float16, from 1 to 2


@pytest.mark.parametrize(
    ("addend", "is_right"),
    [(STEP / 2 - 2.0**-23, [True, True, False]), (STEP / 4, [True, False, False])],
    ids=["near a tie", "far from a tie"],
)
def test_the_other_neighbour_is_right_only_near_a_tie(addend, is_right):
    ports = "(float[1] x) => (float16[1] y)"
    subject = graph("total = Add(x, w) y = Cast <to = 10> (total)", ports, w=np.float32([addend]))
    truth = GraphTolerance(subject, {"x": np.float32([[1.5]])}).truths()["y"]
    results = [np.float16([[1.5 + steps * STEP]]) for steps in (0, 1, -1)]
    assert [bool(judge(result, truth) < FIRST_FAULT) for result in results] == is_right
