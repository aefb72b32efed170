"""Bisection to the first input that fails."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ovcheck.judge.onset import find_onset
from ovcheck.numerics.ulp import from_ordinals, ordinal, sort_key
from tests.strategies import ranks


@given(ranks(3), st.sampled_from([1, 31]), st.booleans())
def test_bisection_finds_the_exact_onset(drawn, width, upward):
    dtype, (low, onset, high) = drawn
    bad, good = from_ordinals([high, low] if upward else [low, high], dtype)

    def fails(values):
        return np.array([rank >= onset if upward else rank <= onset for rank in sort_key(values).tolist()])

    assert ordinal(find_onset(bad, good, dtype, fails, width), dtype) == onset
