import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovcheck.judge.onset import find_onset
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import Verdict, judge
from ovcheck.numerics import dtypes, sweeps
from ovcheck.numerics.ulp import from_ordinals, ordinal, ordinal_range, round_to, sort_key
from ovcheck.results.values import plain
from ovcheck.text import show

INF, NAN = np.inf, np.nan
MAX = float(np.finfo(np.float32).max)
ULP = 2.0**-23


@pytest.mark.parametrize(
    ("got", "truth", "fields", "expected"),
    [
        (1 + 4 * ULP, 1, {"ulps": 4}, Verdict.OK),
        (1 + 5 * ULP, 1, {"ulps": 4}, Verdict.VALUE),
        (1 + ULP, 1, {}, Verdict.VALUE),
        (-0.0, 0, {}, Verdict.OK),
        (NAN, NAN, {}, Verdict.OK),
        (INF, 1e39, {}, Verdict.OK),
        (5, 1, {"undefined": True}, Verdict.UNDEFINED),
        (0, 1e-40, {}, Verdict.FLUSHED),
        (0, 1e-37, {"ulps": 4}, Verdict.VALUE),
        (INF, 1, {"ulps": 4}, Verdict.INF),
        (-INF, INF, {}, Verdict.INF),
        (INF, NAN, {}, Verdict.INF),
        (NAN, INF, {}, Verdict.NAN),
        (NAN, 1, {"excused": True}, Verdict.EXCUSED),
        (INF, 0, {"nan_excused": True}, Verdict.INF),
        (INF, MAX, {"ulps": 4}, Verdict.BORDERLINE),
        (-INF, MAX, {"ulps": 4}, Verdict.INF),
        (1, NAN, {"ulps": 4}, Verdict.MASKED),
        (MAX, INF, {"ulps": 4}, Verdict.MASKED),
        (MAX, MAX * (1 + ULP), {"ulps": 4}, Verdict.OK),
        (MAX, MAX * 2, {"ulps": 4}, Verdict.MASKED),
        (1 + ULP, 1, {"ulps": 4, "bounds": (0, 1)}, Verdict.VALUE),
        (np.pi, np.pi, {"ulps": 4, "bounds": (0, np.pi)}, Verdict.OK),
        (1e-7, 1e-9, {"ulps": 4, "floor": 1.0}, Verdict.IMPRECISE),
        (1e-6, 1e-9, {"ulps": 4, "floor": 1.0}, Verdict.VALUE),
        (1e-7, 1e-9, {"ulps": 4, "scale": 1.0}, Verdict.OK),
    ],
)
def test_float32_rules(got, truth, fields, expected):
    verdicts = judge(
        np.array([got], np.float32), Truth(np.array([truth], np.float64), dtypes.FLOAT32, **fields)
    )
    assert Verdict(verdicts[0]) == expected


def test_float16_gets_the_float32_allowance_plus_one_of_its_own_ulp():
    truth = Truth(np.ones(3), dtypes.FLOAT16, ulps=32)
    got = (1 + np.array([0, 1, 2]) * 2.0**-10).astype(np.float16)
    assert judge(got, truth).tolist() == [Verdict.OK, Verdict.OK, Verdict.VALUE]


def test_large_integers_are_compared_exactly():
    truth = Truth(np.array([2**63 - 1, -(2**63), 5]), dtypes.INT64)
    assert judge(np.array([2**63 - 2, 2**63 - 1, 5]), truth).tolist() == [
        Verdict.VALUE,
        Verdict.VALUE,
        Verdict.OK,
    ]


any_dtype = st.sampled_from([dtype for dtype in dtypes.TYPES if dtype != dtypes.BOOL])


@st.composite
def ranks(draw, count):
    """A dtype, and the sorted ranks of some of its values other than NaN."""
    dtype = draw(any_dtype)
    ends = [ordinal(end, dtype) for end in (-INF, INF)] if dtypes.is_float(dtype) else ordinal_range(dtype)
    return dtype, sorted(draw(st.lists(st.integers(*ends), min_size=count, max_size=count, unique=True)))


@given(ranks(2))
def test_ordinals_round_trip_and_keep_order(drawn):
    dtype, chosen = drawn
    values = from_ordinals(chosen, dtype)
    assert [ordinal(value, dtype) for value in values] == chosen == sort_key(values).tolist()
    assert values[0] <= values[1]


@given(ranks(3), st.sampled_from([1, 31]), st.booleans())
def test_bisection_finds_the_exact_onset(drawn, width, upward):
    dtype, (low, onset, high) = drawn
    bad, good = from_ordinals([high, low] if upward else [low, high], dtype)

    def fails(values):
        return np.array([rank >= onset if upward else rank <= onset for rank in sort_key(values).tolist()])

    assert ordinal(find_onset(bad, good, dtype, fails, width), dtype) == onset


@given(ranks(1))
def test_a_printed_number_reads_back_to_the_same_value(drawn):
    dtype, (rank,) = drawn
    value = from_ordinals([rank], dtype)[0]
    text = show(plain(value))
    assert dtype.type(float(text) if dtypes.is_float(dtype) else int(text)) == value
    if dtype.itemsize == 2:
        assert float(text) == float(value)


@given(ranks(2), st.integers(2, 50))
def test_a_range_by_rank_has_both_ends_and_rises(drawn, count):
    dtype, (low, high) = drawn
    found = sort_key(sweeps.Ordinals(low, high, count, dtype).take(np.arange(count))).tolist()
    assert (found[0], found[-1], found) == (low, high, sorted(found))


@pytest.mark.parametrize("dtype", [dtypes.FLOAT16, dtypes.BFLOAT16], ids=str)
def test_rounding_to_a_half_type_happens_once(dtype):
    step = dtypes.float_info(dtype).eps
    just_over_a_tie = np.array([1 + step / 2 + 2.0**-40])
    assert float(round_to(just_over_a_tie, dtype)[0]) == 1 + step
