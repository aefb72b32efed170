"""The statistics of growth, on synthetic timings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovcheck.timing.growth import GROWTH_BOUNDS, GrowthBound, fit_growth, growing_parts, memory_bound

LINEAR = GROWTH_BOUNDS["linear"]
SIZES = np.array([500, 1000, 2000, 4000, 8000])
seeds = st.integers(0, 2**32)


def observed(truth, seed, noise=0.05, processes=5):
    """Each process has a speed of its own, and each time some noise."""
    random = np.random.default_rng(seed)
    speeds = random.uniform(1, 2, (processes, 1))
    return np.asarray(truth) * speeds * random.lognormal(0, noise, (processes, len(truth)))


@given(seeds, st.floats(1e-9, 1e-6))
def test_quadratic_growth_is_found(seed, unit):
    fit = fit_growth(SIZES, observed(unit * SIZES**2, seed), LINEAR)
    assert fit.verdict == "exceeded"
    assert fit.exponent == pytest.approx(2, abs=0.1)


@given(seeds, st.sampled_from(list(GROWTH_BOUNDS.values())), st.floats(0, 100))
def test_a_kept_promise_raises_no_alarm_under_any_overhead(seed, promise, overhead):
    cost = np.exp(promise.log_cost(SIZES))
    times = observed(1e-3 * (overhead + cost / cost[0]), seed, noise=0.1)
    assert fit_growth(SIZES, times, promise).verdict != "exceeded"


@given(seeds, st.integers(1, 4), st.floats(1, 10), st.floats(0, 5))
def test_one_cliff_is_not_growth(seed, position, height, overhead):
    truth = 1e-3 * (overhead + SIZES / 500 * np.where(np.arange(5) >= position, height, 1))
    assert fit_growth(SIZES, observed(truth, seed), LINEAR).verdict != "exceeded"


@pytest.mark.parametrize("microseconds", [[47, 78, 141, 406], [48, 69, 129, 467], [59, 96, 151, 600]])
def test_a_late_cliff_is_not_read_as_a_large_overhead(microseconds):
    """Relu's times on a loaded machine."""
    fit = fit_growth([250_000, 500_000, 1_000_000, 2_000_000], observed(microseconds, 0, 0.01) * 1e-6, LINEAR)
    assert fit.verdict != "exceeded"
    assert fit.exponent < 1.2


@given(seeds, st.integers(0, 4), st.floats(0.3, 3))
def test_one_disturbed_process_changes_no_verdict(seed, process, power):
    for exponent, verdict in ((1, "kept"), (2, "exceeded")):
        times = observed(1e-5 * SIZES**exponent, seed, noise=0.03)
        times[process] *= (SIZES / 500) ** (power - exponent)
        assert fit_growth(SIZES, times, LINEAR).verdict == verdict


def verdicts_by_rounds(times):
    return [fit_growth(SIZES, times[:processes], LINEAR).verdict for processes in (3, 5, 10, 15)]


def test_more_processes_settle_growth_on_a_host_that_is_slow_at_moments():
    slow = np.where(np.random.default_rng(0).random((100, 15, len(SIZES))) < 0.25, 2, 1)
    runs = [
        verdicts_by_rounds(observed(1e-7 * SIZES**2, seed, processes=15) * slow[seed]) for seed in range(100)
    ]
    assert sum(verdicts[0] == "unclear" for verdicts in runs) >= 10
    assert sum("exceeded" in verdicts for verdicts in runs) >= 98
    assert not any("kept" in verdicts for verdicts in runs)


@pytest.mark.parametrize("position", [3, 4])
def test_judging_again_does_not_turn_a_cliff_into_growth(position):
    truth = 1e-5 * SIZES * np.where(np.arange(5) >= position, 3, 1)
    for seed in range(50):
        assert "exceeded" not in verdicts_by_rounds(observed(truth, seed, processes=15))


def test_overhead_does_not_hide_quadratic_growth():
    sizes = 2 ** np.arange(6, 14)
    truth = 0.01 + 0.1 * (sizes / sizes[-1]) ** 2
    assert np.polyfit(np.log(sizes), np.log(truth), 1)[0] < 0.5
    fit = fit_growth(sizes, observed(truth, 1, noise=0.01), LINEAR)
    assert fit.verdict == "exceeded"
    assert fit.exponent == pytest.approx(2, abs=0.15)
    assert fit.overhead > 0.01


@given(seeds, st.floats(0, 1000))
def test_quadratic_growth_is_never_called_kept(seed, overhead):
    times = observed(1e-3 * (overhead + (SIZES / 500) ** 2), seed, noise=0.01)
    assert fit_growth(SIZES, times, LINEAR).verdict != "kept"


@pytest.mark.parametrize(
    ("sizes", "truth"),
    [
        ([16, 32, 64, 128], lambda n: 2e-5 + 2e-6 * n + 6e-9 * n**2),
        ([1000, 2000, 4000], lambda n: 1e-2 + 1e-11 * n**2),
        ([1000, 1100, 1200], lambda n: 1e-6 * n**2),
    ],
)
def test_sizes_that_cannot_tell_say_so(sizes, truth):
    assert fit_growth(sizes, observed(truth(np.array(sizes)), 0), LINEAR).verdict == "too-small"


def test_the_interval_covers_the_true_exponent():
    fits = [fit_growth(SIZES, observed(1e-6 * SIZES**1.5, seed, noise=0.1)) for seed in range(200)]
    assert np.mean([fit.interval[0] < 1.5 < fit.interval[1] for fit in fits]) > 0.9
    assert np.median([fit.interval[1] - fit.interval[0] for fit in fits]) < 0.15


def test_each_promise_is_broken_by_the_next_power():
    for promise in [*GROWTH_BOUNDS.values(), GrowthBound("n^1.5", 1.5)]:
        times = observed(1e-5 * SIZES ** (promise.power + 1), 0)
        assert fit_growth(SIZES, times, promise).verdict == "exceeded"
    assert GROWTH_BOUNDS["nlogn"].exponent(SIZES) == pytest.approx(1.13, abs=0.01)


def test_caches_excuse_only_light_work_on_tensors_that_grow_as_promised():
    sizes, transposing = [256, 512, 1024, 2048], np.array([34, 161, 1256, 8740]) * 1e-6
    volumes, quadratic = [8 * n * n for n in sizes], GROWTH_BOUNDS["quadratic"]
    assert memory_bound(sizes, volumes, 5, quadratic)
    assert not memory_bound(sizes, volumes, 500, quadratic)
    assert not memory_bound(sizes, volumes, 5, LINEAR)
    assert fit_growth(sizes, observed(transposing, 0), quadratic, caches=True).verdict == "caches"


def test_the_growing_part_is_named_and_not_the_largest():
    parts = {"large": 100.0 * SIZES, "growing": SIZES**2 / 200, "tiny": SIZES**3 / 1e9}
    assert growing_parts(SIZES, parts, LINEAR) == ["growing"]
