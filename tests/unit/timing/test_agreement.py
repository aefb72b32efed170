"""When two alternatives give the same result."""

import numpy as np

from ovcheck.render.remarks import sentence
from ovcheck.timing.verify_outputs import difference


def test_results_are_compared_by_value():
    values = np.array([0.1, np.nan, 3])
    assert difference([values], [values.astype(np.float32)], None, None) is None
    assert "at [2]" in sentence(difference([values * [1, 1, 1.01]], [values], None, None))
    assert "shape [2]" in sentence(difference([values[:2]], [values], None, None))
    assert "2 outputs" in sentence(difference([values, values], [values], None, None))
    assert "holds 1.5, not 1" in sentence(difference([np.array(1.5)], [np.array(1)], None, None))
