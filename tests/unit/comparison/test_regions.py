import math

import numpy as np
import pytest

from ovcheck.comparison.matching import Matching
from ovcheck.comparison.regions import Regions
from tests.tiny_graphs import f32, graph, traced

STEPS_OF_ONE = {"s": f32(1), "z": np.int8(0)}


def results(original, other, x):
    matching = Matching(traced(original, x), traced(other, x))
    return {result.tensor: result for result in Regions(matching).results()}


def losses(result):
    return {lost.tensor: lost.cause for lost in result.losses if lost.error}


def pair(source, end):
    """Quantizes to whole numbers from -128 to 127, and back."""
    return f" {end}_q = QuantizeLinear({source}, s, z)  {end} = DequantizeLinear({end}_q, s, z) "


def test_a_node_inherits_no_error_and_a_changed_weight_is_its_loss():
    body = "a = Mul(x, w)  y = Neg(a)"
    found = results(graph(body, w=f32(2)), graph(body, w=f32(3)), [1])
    assert (found["a"].value, losses(found["a"])) == ([3], {"w": "other-result"})
    assert (found["y"].value, losses(found["y"])) == ([-2], {})


def test_nodes_between_matched_tensors_are_one_region():
    other = graph("b = Add(x, x)  c = Identity(b)  d = Neg(b)  y = Mul(c, d)")
    (result,) = results(graph("y = Abs(x)"), other, [3]).values()
    assert (result.node.op, result.value, result.other_nodes) == ("Abs", [-36], ["B", "D", "Y"])


def test_a_fused_node_stands_for_the_last_of_the_originals():
    (result,) = results(graph("a = Neg(x)  y = Abs(a)"), graph("y = Relu(x)"), [3]).values()
    assert (result.node.op, result.other_nodes) == ("Abs", ["Y"])


def test_an_overflow_counts_for_its_maker_and_its_reader_gets_the_wide_value():
    original = graph("a = Mul(x, x)  y = Sqrt(a)")
    other = graph("h = Cast<to=10>(x)  a = Mul(h, h)  r = Sqrt(a)  y = Cast<to=1>(r)")
    found = results(original, other, [300])
    assert (found["a"].value, losses(found["a"])) == ([math.inf], {"a": "overflow"})
    assert (found["y"].value, losses(found["y"])) == ([300], {})


def test_a_conversion_after_an_unconverted_node_counts_for_the_converted_reader():
    other = graph("a = Neg(x)" + pair("a", "d") + "y = Abs(d)", **STEPS_OF_ONE)
    found = results(graph("a = Neg(x)  y = Abs(a)"), other, [1.25])
    assert (found["a"].value, losses(found["a"])) == ([-1.25], {})
    assert (found["y"].value, losses(found["y"])) == ([1], {"a": "coarse-steps"})


def test_a_conversion_after_a_converted_node_counts_for_that_node():
    other = graph(pair("x", "d") + "a = Mul(d, d)" + pair("a", "e") + "y = Neg(e)", **STEPS_OF_ONE)
    found = results(graph("a = Mul(x, x)  y = Neg(a)"), other, [20])
    assert (found["a"].value, losses(found["a"])) == ([127], {"a": "clipping"})
    assert (found["y"].value, losses(found["y"])) == ([-400], {})


def test_an_input_that_is_converted_for_one_reader_is_shared_with_the_others():
    original = graph("b = Neg(x)  c = Abs(x)  y = Add(c, x)")
    other = graph(pair("x", "d") + "b = Neg(x)  c = Abs(d)  y = Add(c, d)", **STEPS_OF_ONE)
    found = results(original, other, [1.25])
    assert found["c"].shared == {"x": [1]}
    assert found["b"].shared == {}


@pytest.mark.parametrize(
    ("alpha", "cause", "other_nodes"), [(0.5, "coarse-steps", []), (0.25, "other-result", ["A"])]
)
def test_rounding_does_not_explain_a_changed_attribute(alpha, cause, other_nodes):
    other = graph(f"h = Cast<to=10>(x)  a = LeakyRelu<alpha={alpha}>(h)  f = Cast<to=1>(a)  y = Neg(f)")
    result = results(graph("a = LeakyRelu<alpha=0.5>(x)  y = Neg(a)"), other, [-4])["a"]
    assert (result.value, result.cause, result.other_nodes) == ([-4 * alpha], cause, other_nodes)


def test_a_node_that_the_originals_values_do_not_fit_gives_its_own_result():
    ports = "(float[] x) => (float[] y)"
    original = graph("i = ArgMax(x)  y = Gather(x, i)", ports)
    other = graph("i = ArgMin(x)  y = Gather(table, i)", ports, table=f32([7]))
    assert results(original, other, [1, 2])["y"].value == [7]


@pytest.mark.parametrize("seed", range(8))
def test_only_the_changed_node_of_a_chain_departs_from_the_original(seed):
    random = np.random.default_rng(seed)
    ops = list(random.choice(["Neg", "Tanh", "Sin", "Atan"], 5))
    changed = int(random.integers(5))

    def chain(ops):
        return graph(
            "  ".join(f"{out} = {op}({given})" for given, op, out in zip("xabcd", ops, "abcdy", strict=True))
        )

    x = random.standard_normal(6)
    original = traced(chain(ops), x)
    ops[changed] = "Exp"
    found = results(original.graph, chain(ops), x)
    departing = [name for name, result in found.items() if (result.value != original.values[name]).any()]
    assert departing == ["abcdy"[changed]]
