"""Hypothesis strategies that several packages' tests share."""

import numpy as np
from hypothesis import strategies as st

from ovcheck.numerics import dtypes
from ovcheck.numerics.ulp import ordinal, ordinal_range

any_dtype = st.sampled_from([dtype for dtype in dtypes.TYPES if dtype != dtypes.BOOL])


@st.composite
def ranks(draw, count):
    """A dtype, and the sorted ranks of some of its values other than NaN."""
    dtype = draw(any_dtype)
    ends = ordinal_range(dtype)
    if dtypes.is_float(dtype):
        top = np.inf if dtypes.float_info(dtype).has_infinity else dtypes.float_info(dtype).max
        ends = [ordinal(end, dtype) for end in (-top, top)]
    return dtype, sorted(draw(st.lists(st.integers(*ends), min_size=count, max_size=count, unique=True)))
