import numpy as np
import pytest

from ovcheck.comparison.keep_search import KeepSearch
from ovcheck.comparison.narrowed_nodes import own_results
from ovcheck.comparison.narrowing import Narrowing, narrowed_error
from ovcheck.comparison.out_of_range import out_of_range
from ovcheck.comparison.own_error import own_errors
from ovcheck.numerics import dtypes
from tests.tiny_graphs import f32, graph, measure, names

ROOT_OF_SQUARE = graph("a = Neg(x)  square = Mul(a, a)  root = Sqrt(square)  y = Neg(root)")


def search(subject, *sets, tolerance=0.01):
    narrowing = Narrowing(dtypes.FLOAT16)
    measures = [measure(subject, x, tolerance) for x in sets]
    ranges = []
    errors = []
    for original in measures:
        ranges += out_of_range(original.trace, narrowing)
        errors += own_errors(original, own_results(original.trace, narrowing), {}, share=1)
    return KeepSearch(measures, narrowing, tolerance, subject).run(ranges, errors)


def test_an_overflow_needs_its_maker_and_its_reader():
    kept = search(ROOT_OF_SQUARE, [300])
    assert (names(kept.nodes), kept.error) == (["SQUARE", "ROOT"], 0)


def test_the_set_holds_for_every_set_of_inputs_and_has_the_worst_error():
    kept = search(ROOT_OF_SQUARE, [1], [2049], [300])
    assert (names(kept.nodes), kept.error) == (["SQUARE", "ROOT"], pytest.approx(1 / 2049))


def test_the_set_stays_a_margin_below_the_tolerance():
    """To round 2049 costs 0.049%."""
    assert len(search(ROOT_OF_SQUARE, [2049], tolerance=0.0007).nodes) == 2
    assert search(ROOT_OF_SQUARE, [2049], tolerance=0.0005) == (list(ROOT_OF_SQUARE.nodes), 0)


def test_cancellation_is_cured_though_nothing_is_out_of_range():
    subject = graph("a = Neg(x)  b = Add(a, w)  c = Sub(b, w)  y = Neg(c)", w=f32(4096))
    assert names(search(subject, [0.5]).nodes) == ["B", "C"]


def test_no_set_cures_an_overflow_inside_a_branch():
    branch = "g () => (float[] r) { p = Mul(x, x)  r = Sqrt(p) }"
    subject = graph(f"y = If<then_branch = {branch}, else_branch = {branch}>(yes)", yes=True)
    assert search(subject, [300]) is None


@pytest.mark.parametrize("seed", range(6))
def test_the_set_suffices_and_no_node_can_be_left_out(seed):
    random = np.random.default_rng(seed)
    harmless = ["{1} = Neg({0})", "{1} = Abs({0})"]
    harmful = ["{1}2 = Mul({0}, {0})  {1} = Sqrt({1}2)", "{1}2 = Div({0}, w)  {1} = Mul({1}2, w)"]
    steps = random.permutation([*random.choice(harmless + harmful, 3), random.choice(harmful)])
    body = "  ".join(step.format(*pair) for step, pair in zip(steps, ["xa", "ab", "bc", "cy"], strict=True))
    subject = graph(body, w=f32(1e-3))
    x = random.uniform(300, 900, 4)
    kept = set(search(subject, x).nodes)

    def error(nodes):
        return narrowed_error(measure(subject, x), Narrowing(dtypes.FLOAT16), nodes)

    assert error(kept) <= 0.008
    assert all(error(kept - {node}) > 0.008 for node in kept)
