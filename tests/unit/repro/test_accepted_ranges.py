"""A repro script and the judge agree."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, judge
from ovcheck.numerics import dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.repro.accepted_ranges import checks
from ovcheck.results.counterexample import Counterexample


@given(
    st.sampled_from([dtypes.FLOAT16, dtypes.BFLOAT16, dtypes.FLOAT32]),
    st.floats(width=32) | st.sampled_from([0.0, 1.0, 65504.0, 65519.0, 1e-7, 1e-40]),
    st.sampled_from([0, 1, 18]),
    st.sampled_from([{}, {"floor": 1.0}, {"excused": True}, {"bounds": (0, np.inf)}]),
)
def test_a_script_accepts_what_the_judge_accepts(dtype, value, ulps, extras):
    with np.errstate(all="ignore"):
        truth = Truth(np.array([abs(value) if "bounds" in extras else value]), dtype, ulps, **extras)
        steps = truth.allowance(at_floor=True) * np.array([0, 0.5, 0.99, 1, 1.01, 1.5, 3])
        near = round_to(np.concatenate([truth.value + steps, truth.value - steps]), dtype)
        results = np.concatenate([near, np.array([0, -1, np.inf, -np.inf, np.nan], dtype)])
        verdicts = judge(results, replace(truth, value=np.repeat(truth.value, len(results))))
        seen = {"y": np.array([-12345], dtype)}
        counterexample = Counterexample(
            None, {}, frozenset(), None, False, seen, {"y": truth}, np.ones(1, bool), 60, stated=True
        )
        (check,) = checks(counterexample, "y", strict=False)
    for result, verdict in zip(results.astype(float), verdicts, strict=True):
        accepted = any(
            low <= result <= high or (low != low and result != result) for low, high in check.accepted
        )
        assert accepted == (verdict < FIRST_FAULT), (result, Verdict(verdict), check)
