"""The quick way to reduce a short row agrees with the general one."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ovcheck.operators.math import special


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
