import numpy as np

from ovcheck.comparison.matching import Matching, new_nodes
from ovcheck.comparison.qoperator import with_float_forms
from tests.tiny_graphs import f32, graph, loaded, model, names, traced

X = [1, 2]
ORIGINAL = graph("a = Neg(x)  y = Abs(a)")


def matched(original, other, x=X):
    return Matching(traced(original, x), traced(other, x))


def test_a_quantize_pair_gives_forms_of_one_value():
    body = "a = Neg(x)  q = QuantizeLinear(a, s, z)  d = DequantizeLinear(q, s, z)  y = Abs(d)"
    matching = matched(ORIGINAL, graph(body, s=f32(1), z=np.int8(0)))
    assert sorted(names(matching.inserted)) == ["D", "Q"]
    assert names(matching.chain("d")) == ["Q", "D"]
    assert matching.forms["a"] == matching.forms_up_to("d") == ["a", "q", "d"]
    assert matching.comparable("a") == ["a", "d"]
    assert matching.counterparts == {"x": "x", "a": "a", "y": "y"}
    assert matching.comparable("s") == []


def test_a_root_is_matched_by_the_name_of_a_later_form():
    other = graph("h = Cast<to=10>(x)  n = Neg(h)  a = Cast<to=1>(n)  y = Abs(a)")
    assert matched(ORIGINAL, other).counterparts == {"x": "x", "n": "a", "y": "y"}


def test_a_cast_that_computes_or_that_the_original_has_is_not_inserted():
    original = graph("a = Cast<to=11>(x)  y = Cast<to=1>(a)")
    other = graph("i = Cast<to=7>(x)  a = Cast<to=11>(i)  y = Cast<to=1>(a)")
    assert names(new_nodes(original, other)) == ["I"]
    assert not matched(original, other).inserted


def test_a_tensor_of_another_shape_is_no_counterpart():
    other = graph("a = ReduceSum(x)  y = Sub(x, a)")
    assert "a" not in matched(ORIGINAL, other).counterparts


def test_renamed_results_and_weights_are_matched_at_a_node_of_the_same_name():
    original = graph("a = Mul(x, w)  y = Abs(a)", w=f32(2))
    other = model("b = Mul(x, v)  y = Abs(b)", v=f32(3))
    other.graph.node[0].name = "A"
    assert matched(original, loaded(other)).counterparts == {"x": "x", "b": "a", "v": "w", "y": "y"}


def test_names_that_ovcheck_made_up_match_nothing():
    protos = [model(f"{name} = Neg(x)  y = Abs({name})") for name in "ab"]
    for proto in protos:
        proto.graph.node[0].name = ""
    original, other = map(loaded, protos)
    assert names(original.nodes) == names(other.nodes)
    assert "b" not in matched(original, other).counterparts


def test_only_a_result_that_goes_through_16_bits_and_back_is_a_round_trip():
    def round_trips(body):
        return matched(ORIGINAL, graph(body)).round_trips()

    assert round_trips("a = Neg(x)  h = Cast<to=10>(a)  f = Cast<to=1>(h)  y = Abs(f)") == ["a"]
    assert round_trips("a = Neg(x)  h = Cast<to=11>(a)  f = Cast<to=1>(h)  y = Abs(f)") == []
    assert round_trips("h = Cast<to=10>(x)  f = Cast<to=1>(h)  a = Neg(f)  y = Abs(a)") == []
    assert round_trips("a = Neg(x)  h = Cast<to=10>(a)  b = Abs(h)  y = Cast<to=1>(b)") == []


def test_integers_in_qoperator_form_get_the_name_of_the_folded_activation():
    original = graph("a = Neg(x)  r = Relu(a)  y = Identity(r)")
    body = """n = Neg(x)  a_quantized = QuantizeLinear(n, a_scale, a_zero_point)
              y = DequantizeLinear(a_quantized, a_scale, a_zero_point)"""
    other = graph(body, a_scale=f32(0.5), a_zero_point=np.uint8(0))
    trace = traced(with_float_forms(original, other), [-1.1, 2])
    assert trace.values["r"].tolist() == trace.outputs["y"].tolist() == [1, 0]
    assert with_float_forms(original, original) is original
