"""The quick ways to make a chunk's values agree with the general ones."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ovcheck.numerics import dtypes, sweeps
from ovcheck.numerics.ulp import ordinal_range
from ovcheck.operators.math import special

SWEEPABLE = [dtype for dtype in dtypes.TYPES if dtype != dtypes.BOOL]


@given(st.sampled_from(SWEEPABLE), st.data())
def test_a_chunk_holds_the_same_bits_as_its_indices(dtype, data):
    low, high = ordinal_range(dtype)
    first = data.draw(st.sampled_from([low, max(low, -100), 0, high - 100]) | st.integers(low, high - 100))
    count = data.draw(st.integers(1, min(high - first + 1, 70_000)))
    start = data.draw(st.integers(0, count - 1))
    segment = sweeps.Window(sweeps.Ordinals(first, first + count - 1, count, dtype), start, count - start)
    sweep = sweeps.Sweep((sweeps.Values(np.ones(3, dtype)), segment), dtype)
    values, rising = sweep.take_chunk(range(3, sweep.count))
    assert rising
    assert values.tobytes() == sweep.take(np.arange(3, sweep.count)).tobytes()


@given(
    st.lists(st.floats(-800, 800) | st.sampled_from([np.inf, -np.inf, np.nan, 1.0]), min_size=1, max_size=7)
)
def test_short_rows_reduce_like_long_ones(row):
    short, long = np.array([row]), np.array([row + [-np.inf] * 8])
    with np.errstate(all="ignore"):
        results = [
            (peak := special.row_peak(x, (1,))) + special.log_sum_exp_above_peak(x - peak, (1,))
            for x in (short, long)
        ]
    np.testing.assert_allclose(*results, rtol=1e-14, atol=1e-15)
