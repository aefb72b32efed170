"""Models that break the spec, and that ONNX Runtime runs all the same."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper

CPU = ("--provider", "cpu")
STFT = """(float[2,32] audio) => (float[2,?,?,2] y) <int64 step = {4}, int64 length = {8}> {
    s = Tanh(audio)  [spectrum] z = STFT(s, step, "", length)  y = Mul(z, z) }"""
AXIS_TWICE = """(float[3,4] x) => (float[1,4] y) <int64[2] axes = {0, 0}> {
    a = Sin(x)  b = Neg(a)  [odd] c = ReduceSum(b, axes)  d = Exp(c)  y = Sqrt(d) }"""
STALE = """(float[n] x) => (float[n] y) <float[7] t> {
    [first] t = Exp(x)  s = Shape(t)  c = Cast<to=1>(s)  y = Add(t, c) }"""


def save(text, opset=17, name="m.onnx"):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g {text}'), name)
    return name


def test_a_rank_2_stft_is_judged_and_named(ovcheck):
    result = ovcheck("model", save(STFT), *CPU)
    assert (result.code, result.run().get("unchecked", 0)) == (0, 0)
    assert "in the node 'spectrum', STFT's signal needs rank 3" in result.prose


def test_a_wrong_rank_2_stft_is_found_and_its_saved_case_runs(ovcheck, plant_in):
    plant_in("cpu", "if x.ndim == 2 and y.ndim == 4 and x.shape[1] == 32: y = y * np.float32(1.01)")
    result = ovcheck("model", save(STFT), *CPU, "--save-cases", "saved")
    assert result.findings()[0]["nodes"] == ["spectrum"]
    assert ovcheck("run", "saved", *CPU).code == 1


def test_a_case_may_not_have_a_rank_2_stft(run_case):
    result = run_case("op: STFT\ninputs: [{value: [[1, 2, 3, 4]]}, 1, null, 2]", *CPU)
    assert (result.code, "STFT's signal needs rank 3" in result.err) == (2, True)


def test_a_provider_that_alone_refuses_such_a_model_is_at_fault(ovcheck, plant_in):
    plant_in("openvino", opening="assert b'STFT' not in model, 'no transform here'")
    result = ovcheck("model", save(STFT), "--provider", "openvino")
    assert (result.code, "no transform here" in result.prose) == (1, True)


def test_a_node_that_only_the_runtime_takes_is_unjudged_and_the_rest_is_judged(ovcheck):
    result = ovcheck("model", save(AXIS_TWICE), *CPU)
    assert (result.code, "4 of 5 nodes judged alone" in result.prose) == (0, True)
    assert "breaks the ONNX spec, so a runtime may refuse it: in the node 'odd', ReduceSum's" in result.prose


def test_a_comparison_goes_past_such_a_node(ovcheck):
    original = save(AXIS_TWICE)
    result = ovcheck("compare", original, "--as", "float16")
    assert (result.code, "in the node 'odd', ReduceSum's" in result.prose) == (0, True)
    other = save(AXIS_TWICE.replace("ReduceSum(b", "ReduceSum(a"), name="other.onnx")
    assert ovcheck("compare", original, other).code == 1


def test_inputs_that_the_runtime_refuses_too_are_blamed(ovcheck):
    np.savez("in.npz", x=np.ones(3, np.float32))
    model = save("(float[n] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }")
    result = ovcheck("model", model, "--input", "in.npz", *CPU)
    assert (result.code, "cannot run on these inputs" in result.err) == (2, True)


def test_a_loops_counter_may_be_a_vector(ovcheck):
    text = """(float[3,2] x) => (float[?,2] y) <int64 n = {3}, bool go = {1}> {
        [rows] y = Loop(n, go) <body = b (int64[1] i, bool c) => (bool d, float[2] row) {
            d = Identity(c)  j = Squeeze<axes=[0]>(i)  r = Gather(x, j)  row = Exp(r) }> }"""
    result = ovcheck("model", save(text, opset=11), *CPU)
    assert (result.code, "in the node 'rows', the body's iteration number" in result.prose) == (0, True)


def test_a_harmless_wrong_declaration_is_a_note(ovcheck):
    result = ovcheck("model", save("(float[4] x) => (float[5] y) { y = Exp(x) }"), *CPU)
    assert (result.code, "'y' is declared with the shape [5], and has [4]" in result.prose) == (0, True)


def test_a_wrong_declaration_that_misleads_the_optimizer_is_no_finding(ovcheck):
    result = ovcheck("model", save(STALE), "--shape", "n=4", *CPU)
    assert result.code == 2
    assert "in the node 'first', 't' is declared with the shape [7], and has [4]" in result.err


def test_a_breach_for_which_the_runtime_refuses_the_model_is_no_finding(ovcheck):
    result = ovcheck("model", save("(float[4] x) => (float[4] y) { [a] t = Exp(x)  [a] y = Neg(t) }"), *CPU)
    assert (result.code, "the name 'a' is given to more than one node" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("opset", "node"),
    [(12, "LayerNormalization<epsion=9.0>(x, w)"), (18, "GroupNormalization<num_groups=2>(x, w, w)")],
)
def test_an_operator_outside_its_opsets_is_judged(ovcheck, opset, node):
    text = f"(float[1,4,2] x) => (float[1,4,2] y) <float[2] w = {{1, 2}}> {{ y = {node} }}"
    result = ovcheck("model", save(text, opset), *CPU)
    assert (result.code, result.run().get("unchecked", 0)) == (0, 0)


def test_an_early_layer_normalization_gives_its_scales_type(ovcheck):
    text = "(float16[3,2] x) => (float[3,2] y) <float[2] w = {1, 2}> { y = LayerNormalization(x, w) }"
    result = ovcheck("model", save(text, opset=12), *CPU)
    assert (result.code, result.run().get("unchecked", 0)) == (0, 0)


def test_a_repro_hides_where_a_sparse_weights_values_stand(ovcheck, plant_in):
    plant_in("cpu", opening="assert not (b'Sin' in model and b'Add' in model), 'not together'")
    model = onnx.load(save("(float[24] a) => (float[24] y) { t = Sin(a)  y = Add(t, w) }"))
    values, indices = (
        numpy_helper.from_array(np.float32([5, 7]), "w"),
        numpy_helper.from_array(np.int64([3, 17])),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [24]))
    onnx.save(model, "m.onnx")
    assert ovcheck("model", "m.onnx", *CPU, "--repro", "repro").code == 1
    (shared,) = onnx.load(next(Path("repro").glob("*/model.onnx"))).graph.sparse_initializer
    assert numpy_helper.to_array(shared.indices).tolist() == [0, 12]
    assert ovcheck("run", next(Path("repro").glob("*/*.yaml")), *CPU).code == 1


def test_a_later_opsets_choice_is_judged_if_the_runtime_takes_it(ovcheck):
    wrap = '(float[4] x) => (float[6] y) <int64[2] p = {1, 1}> { y = Pad<mode="wrap">(x, p) }'
    result = ovcheck("model", save(wrap), *CPU)
    assert (result.code, result.run().get("unchecked", 0)) == (0, 0)
    sample = (
        '(float[1,1,2,2] x, float[1,2,2,2] g) => (float[1,1,2,2] y) { y = GridSample<mode="cubic">(x, g) }'
    )
    result = ovcheck("model", save(sample), *CPU)
    assert (result.code, "and is cubic" in result.err) == (2, True)
