"""How numbers and durations are printed."""

from hypothesis import given

from ovcheck.numerics import dtypes
from ovcheck.numerics.ulp import from_ordinals
from ovcheck.results.values import plain
from ovcheck.text import duration, show
from tests.strategies import ranks


def test_durations_pick_their_unit_after_rounding():
    assert list(map(duration, (0.0009999, 1.234e-5, 2e-7, 1234))) == ["1 ms", "12.3 µs", "200 ns", "1230 s"]


@given(ranks(1))
def test_a_printed_number_reads_back_to_the_same_value(drawn):
    dtype, (rank,) = drawn
    value = from_ordinals([rank], dtype)[0]
    text = show(plain(value))
    assert dtype.type(float(text) if dtypes.is_float(dtype) else int(text)) == value
    if dtype.itemsize == 2:
        assert float(text) == float(value)
