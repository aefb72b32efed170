"""The rules that judge one element."""

import numpy as np
import pytest

from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import Verdict, judge
from ovcheck.numerics import dtypes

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
