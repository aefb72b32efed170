import math

import numpy as np
import pytest

from ovcheck.comparison.difference import loss
from ovcheck.numerics import dtypes, slices
from ovcheck.numerics.distance import FAR, Distance, difference
from tests.tiny_graphs import f32

INT8 = np.dtype(np.int8)


def test_the_figures_of_a_right_triangle():
    assert difference(f32([3, 4]), f32([3, 0])) == pytest.approx((4 / 5, 3 / 5, 4))


def test_zeros_are_wholly_wrong_on_either_side():
    assert difference(f32([0, 0]), f32([0, 1e-9]))[:2] == (1, 0)
    assert difference(f32([0, 1e-9]), f32([0, 0]))[:2] == (1, 0)


@pytest.mark.parametrize("tensor", [f32([]), f32(2), f32([0, 0]), f32([math.nan, math.inf, 1])])
def test_a_tensor_is_no_distance_from_itself(tensor):
    assert difference(tensor, tensor.copy()) == Distance(0, 1, 0)


def test_what_both_have_of_nan_and_infinity_is_left_out():
    assert difference(f32([math.nan, -math.inf, 4]), f32([math.nan, -math.inf, 5])).error == 0.25


@pytest.mark.parametrize("other", [[1, math.nan], [1, -math.inf], [1, 2], [[1, math.inf]]])
def test_another_infinity_or_shape_is_far(other):
    assert difference(f32([1, math.inf]), f32(other)) is FAR


def test_unsigned_integers_do_not_wrap():
    assert difference(np.uint8([4]), np.uint8([5])) == (0.25, 1, 1)


@pytest.mark.parametrize("seed", range(5))
def test_the_error_is_that_of_the_formula_at_any_scale_and_in_slices(seed, monkeypatch):
    original, other = np.random.default_rng(seed).standard_normal((2, 7, 9))
    error = np.linalg.norm(original - other) / np.linalg.norm(original)
    whole = difference(original, other)
    assert whole.error == pytest.approx(error)
    assert difference(original * 1e20, other * 1e20).error == pytest.approx(error)
    monkeypatch.setattr(slices, "SLICE_ELEMENTS", 4)
    assert difference(original, other) == pytest.approx(whole)


@pytest.mark.parametrize(
    ("before", "after", "cause", "to_zero"),
    [
        ([1, 2], [1, 2], "", False),
        ([1, 1e5], [1, math.inf], "overflow", False),
        ([1, 1e5], [1, 65504], "overflow", False),
        ([1e-9], [0], "underflow", True),
        ([2049], [2048], "coarse-steps", False),
        ([2049, 1e-9], [2048, 0], "coarse-steps", True),
        ([2049], [2056], "other-result", False),
        ([1, 2], [1], "other-result", True),
    ],
)
def test_the_cause_of_a_loss_in_float16(before, after, cause, to_zero):
    lost = loss("t", f32(before), f32(after), dtypes.FLOAT16)
    assert (lost.tensor, lost.cause, lost.to_zero) == ("t", cause, to_zero)


@pytest.mark.parametrize(
    ("before", "cause"),
    [
        ([0.4, 5, 9.6], "coarse-steps"),
        ([0.4, 5, 30], "clipping"),
        ([-30, 5, 10], "clipping"),
        ([0, 8, 10], "other-result"),
    ],
)
def test_the_cause_of_a_loss_in_steps_of_one(before, cause):
    assert loss("t", f32(before), f32([0, 5, 10]), INT8, step=1).cause == cause


def test_no_rounding_explains_a_loss_in_float32():
    assert loss("t", f32([2049]), f32([2048]), dtypes.FLOAT32).cause == "other-result"
