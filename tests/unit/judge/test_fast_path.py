"""The fast paths only save time: they never change a verdict or an error."""

from collections import Counter

import numpy as np
import pytest

from ovcheck.judge.fast_path import FastPath
from ovcheck.judge.truth import Tolerance, Truth
from ovcheck.judge.verdict import Verdict, judge, judge_fully, ulp_error
from ovcheck.numerics import dtypes
from ovcheck.numerics.dtypes import FLOAT32
from ovcheck.numerics.ulp import from_ordinals, sort_key, ulp

INFO = dtypes.float_info(FLOAT32)
# Where some rule begins or ends.
CENTRES = [0, 1e-300, INFO.subnormal / 2, INFO.subnormal, 1e-41, INFO.tiny, 1e-20, 0.3, 1, 1.5, 2, 1e9]
CENTRES += [INFO.max, 2.0**128, 2.0**129, 2.0**130, 1e200, np.inf, np.nan]
OFFSETS = [0, 0, 1, 2, 3, 4, 31, 32, 33, 1000, 2**24]
SPECIALS = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, INFO.max, INFO.tiny, INFO.subnormal]


@pytest.fixture(autouse=True)
def _no_warnings():
    with np.errstate(all="ignore"):
        yield


def random_block(rng):
    """Neighbouring truths, with results that are right, a little off, constant or special."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def field(*choices):
        return rng.choice(choices, shape) if rng.random() < 0.1 else pick(*choices)

    shape = pick((1,), (6,), (6,), (3, 2))
    centre = pick(1, -1) * pick(*CENTRES)
    width = pick(0, 0.3, 3, 100, 1e7) * ulp(centre, FLOAT32)
    value = centre + width * rng.uniform(*pick((-1, 1), (0, 1), (-1, 0)), shape)
    if rng.random() < 0.3:  # ties, and errors of exactly the budget
        value = value.astype(np.float32) + pick(0, 0.5) * ulp(value, FLOAT32)
    if rng.random() < 0.1:
        value.flat[rng.integers(value.size)] = pick(*SPECIALS)
    truth = Truth(
        value,
        FLOAT32,
        ulps=field(0.0, 0.25, 1.0, 3.0, 32.0, 32),
        scale=field(0.0, 0.0, 0.0, 0.0, 8.0, np.inf, np.nan),
        floor=field(0.0, 1.0, 1),
        slack=field(0.0, 0.0, 0.0, 0.0, INFO.tiny, 1e-3, 1e39),
        undefined=field(*[False] * 20, True),
        excused=field(*[False] * 8, True),
        nan_excused=field(*[False] * 8, True),
        bounds=pick(None, None, (0.0, np.inf), (-1.0, 1.0), (0.0, 0.3)),
    )
    if rng.random() < 0.1:
        truth = pick(Tolerance(ulp=2), Tolerance(rtol=1e-6, atol=1e-8)).apply(truth)
    steps = pick(1, -1) * pick(*OFFSETS) + pick(0, 0, 1) * rng.integers(-1, 2, shape)
    ranks = np.clip(sort_key(truth.rounded()) + steps.astype(np.int64), -(2**31), 2**31 - 1)
    got = from_ordinals(ranks, FLOAT32)
    match rng.integers(6):
        case 0:
            got[:] = got.flat[0]
        case 1:
            got[:] = pick(*SPECIALS)
        case 2:
            got.flat[rng.integers(got.size)] = pick(*SPECIALS)
    return got, truth


def test_the_fast_path_of_a_block_never_changes_a_verdict_or_an_error():
    rng = np.random.default_rng(5)
    reached = Counter()
    for _ in range(12_000):
        got, truth = random_block(rng)
        fast = FastPath(truth)(got)
        if fast is None:
            continue
        verdicts = judge_fully(got, truth)
        assert (verdicts == fast.verdicts).all(), (got, truth)
        reached.update(set(verdicts.flat))
        if errors := fast.errors:
            full = np.where(verdicts >= Verdict.MASKED, np.inf, ulp_error(got, truth))
            assert (errors.each == full).all(), (got, truth)
            assert errors.least <= full.min() <= full.max() == errors.worst == full.flat[errors.position]
    by_fast_path = {"OK", "FLUSHED", "IMPRECISE", "VALUE", "MASKED", "NAN", "INF"}
    assert {Verdict(verdict).name for verdict, times in reached.items() if times >= 10} == by_fast_path


def test_the_fast_path_of_an_element_never_changes_a_verdict():
    rng = np.random.default_rng(6)
    for _ in range(2_000):
        got, truth = random_block(rng)
        assert (judge(got, truth) == judge_fully(got, truth)).all(), (got, truth)


@pytest.mark.parametrize(
    ("function", "x", "result", "published"),
    [
        (np.exp, "-0x1.ce651ep-8", "0x1.fc6678p-1", 0.502),
        (np.log, "0x1.060106p+0", "0x1.7bd1b2p-6", 0.818),
    ],
)
def test_the_ulp_measure_gives_the_published_errors_of_glibc(function, x, result, published):
    """`result` is what glibc 2.36 gives. The bench suite calls the installed libm as well."""
    truth = Truth(function(np.array([float.fromhex(x)])), FLOAT32, 1.0)
    got = np.array([float.fromhex(result)], np.float32)
    assert round(ulp_error(got, truth).item(), 3) == published
    assert round(FastPath(truth)(got).errors.worst, 3) == published
