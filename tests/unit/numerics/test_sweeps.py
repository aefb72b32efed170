"""A sweep gives the right values, in order, however it is read."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ovcheck.numerics import dtypes, sweeps
from ovcheck.numerics.ulp import ordinal_range, sort_key
from tests.strategies import ranks

SWEEPABLE = [dtype for dtype in dtypes.TYPES if dtype != dtypes.BOOL]


@given(st.sampled_from(SWEEPABLE), st.data())
def test_a_chunk_holds_the_same_bits_as_its_indices(dtype, data):
    low, high = ordinal_range(dtype)
    last = max(high - 100, low)
    first = data.draw(st.sampled_from([low, max(low, -100), 0, last]) | st.integers(low, last))
    count = data.draw(st.integers(1, min(high - first + 1, 70_000)))
    start = data.draw(st.integers(0, count - 1))
    segment = sweeps.Window(sweeps.Ordinals(first, first + count - 1, count, dtype), start, count - start)
    sweep = sweeps.Sweep((sweeps.Values(np.ones(3, dtype)), segment), dtype)
    values, rising = sweep.take_chunk(range(3, sweep.count))
    assert rising
    assert values.tobytes() == sweep.take(np.arange(3, sweep.count)).tobytes()


@given(ranks(2), st.integers(2, 50))
def test_a_range_by_rank_has_both_ends_and_rises(drawn, count):
    dtype, (low, high) = drawn
    found = sort_key(sweeps.Ordinals(low, high, count, dtype).take(np.arange(count))).tolist()
    assert (found[0], found[-1], found) == (low, high, sorted(found))
