import math

import numpy as np
import pytest

from ovcheck.results.comparison import OutputPart
from tests.tiny_graphs import f32, graph, measure

COPY = graph("y = Identity(x)")
IDS = graph("y = Cast<to=7>(x)", "(float[] x) => (int64[] y)")
PIXELS = graph("r = Round(x)  y = Cast<to=2>(r)", "(float[] x) => (uint8[] y)")
# Three columns of about 1,000, and one of about 1.
COLUMNS = f32(np.random.default_rng(0).uniform(1, 2, (50, 4)) * [1e3, 1e3, 1e3, 1])


def measured(subject, x, other):
    return measure(subject, x).of("y", other)


def test_an_even_error_is_that_of_the_whole():
    found = measured(COPY, COLUMNS, COLUMNS * f32(1.25))
    assert (found.error, found.part) == (pytest.approx(0.25), None)


def test_an_output_that_is_absent_or_reshaped_is_infinitely_far():
    assert measure(COPY, [1, 2]).worst_error({}) == math.inf
    assert measured(COPY, [1, 2], f32([[1, 2]])).error == math.inf


def test_a_small_column_is_judged_against_its_own_size():
    found = measured(COPY, COLUMNS, COLUMNS * f32([1, 1, 1, 1.25]))
    assert found.whole.error < 0.001
    assert (found.error, found.part) == (pytest.approx(0.25), OutputPart(axis=1, start=3, stop=4))
    assert found.where.all(axis=0).tolist() == [False, False, False, True]


def test_a_part_is_left_out_until_its_noise_has_been_measured():
    original = measure(COPY, COLUMNS)
    other = COLUMNS * f32([1, 1, 1, 1.25])
    errors = [original.of("y", other, learn=learn).error for learn in (False, True, False)]
    assert errors[0] < 0.001
    assert errors[1:] == pytest.approx([0.25, 0.25])


def test_small_values_are_a_part_wherever_they_are():
    random = np.random.default_rng(0)
    small = random.random(211) < 0.3
    x = f32(random.uniform(1, 1.9, 211) * np.where(small, 1, 1e3))
    found = measured(COPY, x, np.where(small, x * f32(1.25), x))
    assert (found.error, found.part) == (pytest.approx(0.25), OutputPart(below=2))


def test_a_column_that_cancels_may_have_the_rounding_of_its_terms():
    """The same values and the same gaps are an error only where nothing cancelled."""
    subject = graph("a = Sub(x, w)  y = Identity(a)", w=f32([0, 0, 0, 1000.5]))
    original = measure(subject, COLUMNS + f32([0, 0, 0, 1000.5]))
    values = original.trace.outputs["y"]
    other = values + f32([0, 0, 0, 0.1])
    assert original.of("y", other).part is None
    assert measured(COPY, values, other).part.start == 3


def test_a_clamped_mask_is_left_out_and_a_lifted_one_is_not():
    x = [3, 4, -1e9]
    assert measured(COPY, x, f32([3, 4, -65504])).error == 0
    assert measured(COPY, x, f32([3, 5, -65504])).error == pytest.approx(1 / 5)
    assert measured(COPY, x, f32([3, 4, 0])).error == pytest.approx(1)


def test_ids_count_by_the_share_that_differ():
    assert measured(IDS, [1000, 2000, 3000, 4000], np.array([1000, 2000, 3000, 4001])).error == 1 / 4


def test_a_background_that_both_have_is_left_out():
    assert measured(IDS, [0] * 98 + [5, 6], np.array([0] * 98 + [5, 0])).error == 1 / 2


def test_a_lost_label_is_a_part():
    x = np.concatenate([np.arange(993) % 3, [9] * 8])
    found = measured(
        IDS, np.random.default_rng(0).permutation(x), np.random.default_rng(0).permutation(x % 3)
    )
    assert (found.error, found.part) == (1, OutputPart(label=9))


def test_pixels_count_against_their_spread():
    assert measured(PIXELS, [0, 200], np.uint8([1, 201])).error == pytest.approx(1 / 100)
    assert measured(PIXELS, [198, 202], np.uint8([199, 203])).error == pytest.approx(1 / 2)


@pytest.mark.parametrize("seed", range(8))
def test_rounding_to_float16_is_never_over_the_tolerance_in_any_part(seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(1, 40, random.integers(1, 4)))
    x = f32(random.standard_normal(shape) * 10 ** random.uniform(-3, 3, shape[-1]))
    found = measured(COPY, x, f32(np.float16(x)))
    assert found.error < 0.001
    assert found.part is None
