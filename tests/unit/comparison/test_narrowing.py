import math

import numpy as np
import pytest

from ovcheck.comparison.narrowed_nodes import own_results
from ovcheck.comparison.narrowing import Narrowing, has_work, narrowed_error, narrowed_pass
from ovcheck.comparison.out_of_range import out_of_range
from ovcheck.numerics import dtypes
from tests.tiny_graphs import f32, graph, measure, traced

ROOT_OF_SQUARE = graph("a = Mul(x, x)  y = Sqrt(a)")
SMALLEST = 2.0**-24


def half(blocked=()):
    return Narrowing(dtypes.FLOAT16, blocked)


def listed(subject, x):
    return [
        (item.tensor, item.cause, item.weight, item.node) for item in out_of_range(traced(subject, x), half())
    ]


def test_a_result_leaves_the_range_and_a_weight_is_clamped_to_it():
    tensor = f32([2049, -1e5, 1e-9, 0, math.inf])
    assert half().rounded(tensor).tolist() == [2048, -math.inf, 0, 0, math.inf]
    assert half().stored(tensor).tolist() == [2048, -65504, SMALLEST, 0, math.inf]
    assert Narrowing(dtypes.BFLOAT16).rounded(f32([257, 2**100])).tolist() == [256, 2**100]


@pytest.mark.parametrize("seed", range(5))
def test_the_simulation_is_float16_arithmetic(seed):
    x, w = f32(np.random.default_rng(seed).standard_normal((2, 50)))
    outputs, _ = narrowed_pass(traced(graph("a = Mul(x, w)  b = Add(a, x)  y = Mul(b, b)", w=w), x), half())
    b = np.float16(x) * np.float16(w) + np.float16(x)
    np.testing.assert_array_equal(outputs["y"], b * b)


def test_a_pass_gives_each_tensors_inherited_error():
    _, errors = narrowed_pass(traced(graph("a = Neg(x)  y = Add(a, w)", w=f32(2048)), [2049]), half())
    assert errors == {"a": pytest.approx(1 / 2049), "y": 1}


def test_a_tensor_stays_wide_only_between_two_kept_nodes():
    original = measure(ROOT_OF_SQUARE, [300])
    square, root = ROOT_OF_SQUARE.nodes
    errors = [narrowed_error(original, half(), kept) for kept in ([], [square], [root], [square, root])]
    assert errors == [math.inf, math.inf, math.inf, 0]


def test_a_weight_stays_wide_only_if_all_its_readers_are_kept():
    subject = graph("unused = Neg(w)  y = Mul(x, w)", w=f32(2049))
    original = measure(subject, [1])
    assert narrowed_error(original, half(), subject.nodes[1:]) == pytest.approx(1 / 2049)
    assert narrowed_error(original, half(), subject.nodes) == 0


def test_a_blocked_node_has_casts_around_it_until_some_node_is_kept():
    subject = graph("unused = Neg(x)  y = Abs(x)")
    original = measure(subject, [2049])
    assert narrowed_error(original, half(["Abs"]), []) == pytest.approx(1 / 2049)
    assert narrowed_error(original, half(["Abs"]), subject.nodes[:1]) == 0


def test_an_overflow_is_the_own_loss_of_its_maker_alone():
    square, root = own_results(traced(ROOT_OF_SQUARE, [300]), half())
    assert (square.value, square.losses[-1][:3]) == ([math.inf], (math.inf, "overflow", "a"))
    assert root.value == [300]
    assert not any(lost.error for lost in root.losses)


@pytest.mark.parametrize(("x", "found"), [(255, []), (256, [("a", "overflow", False, "A")])])
def test_a_square_is_out_of_range_from_256(x, found):
    assert listed(ROOT_OF_SQUARE, [x]) == found


def test_an_input_or_a_weight_is_listed_at_its_first_reader():
    body = "k = Constant<value_float = 1e-9>()  a = Mul(x, k)  y = Max(a, w)"
    assert listed(graph(body, w=f32(-1e9)), [1e9]) == [
        ("k", "underflow", True, "A"),
        ("x", "overflow", False, "A"),
        ("w", "overflow", True, "Y"),
    ]


@pytest.mark.parametrize("x", [[1e-9, 1], [0], [5 * SMALLEST]])
def test_tiny_values_are_not_listed_unless_their_tensor_loses_much(x):
    assert listed(graph("y = Neg(x)"), x) == []


def test_an_overflow_in_a_branch_is_listed_at_its_node():
    branch = "g () => (float[] r) { [square] p = Mul(x, x)  r = Sqrt(p) }"
    subject = graph(f"y = If<then_branch = {branch}, else_branch = {branch}>(yes)", yes=True)
    assert listed(subject, [300]) == [("p", "overflow", False, "square")]


def test_a_loops_own_input_is_not_the_outer_weight_of_that_name():
    body = "b (int64 i, bool go, float[] w) => (bool go, float[] t) { t = Add(w, x) }"
    subject = graph(f'a = Loop<body = {body}>(n, "", w)  y = Add(a, w)', w=f32([1]), n=np.int64(3))
    outputs, _ = narrowed_pass(traced(subject, [10]), half())
    assert outputs["y"] == [32]


def test_a_model_that_only_casts_float32_has_nothing_to_convert():
    assert has_work(traced(ROOT_OF_SQUARE, [1]))
    assert not has_work(traced(graph("h = Cast<to=10>(x)  a = Neg(h)  y = Cast<to=1>(a)"), [1]))
