"""Ordinals, ULP and rounding."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ovcheck.numerics import dtypes
from ovcheck.numerics.ulp import from_ordinals, ordinal, round_to, sort_key, ulp
from tests.strategies import ranks


@settings(max_examples=200)
@given(st.floats(), st.sampled_from(list(filter(dtypes.is_float, dtypes.TYPES))))
def test_ulp_of_float64_values_agrees_with_that_of_wider_ones(value, dtype):
    assert ulp(np.array([value]), dtype) == ulp(np.array([value], np.longdouble), dtype)


@given(ranks(2))
def test_ordinals_round_trip_and_keep_order(drawn):
    dtype, chosen = drawn
    values = from_ordinals(chosen, dtype)
    assert [ordinal(value, dtype) for value in values] == chosen == sort_key(values).tolist()
    assert values[0] <= values[1]


@pytest.mark.parametrize("dtype", [dtypes.FLOAT16, dtypes.BFLOAT16], ids=str)
def test_rounding_to_a_half_type_happens_once(dtype):
    step = dtypes.float_info(dtype).eps
    just_over_a_tie = np.array([1 + step / 2 + 2.0**-40])
    assert float(round_to(just_over_a_tie, dtype)[0]) == 1 + step
