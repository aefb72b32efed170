"""A random operator is held to its shape, type and range, and the nodes after it are judged too."""

import subprocess
import sys
from pathlib import Path

import onnx
import onnx.parser
import pytest

CPU = ("--provider", "cpu")
TRAINING = "<float ratio = {0.25}, bool training = {1}>"
# What follows the input `float[4,16] x0`, and a fault that gives a value which the operator cannot.
MODELS = {
    "RandomUniformLike": ("(float[4,16] y) { y = RandomUniformLike<low=2.0, high=3.0>(x0) }", "3.001"),
    "RandomUniform": ("(double[9] y) { y = RandomUniform<shape=[9], dtype=11>() }", "-0.001"),
    "RandomNormalLike": ("(float[4,16] y) { y = RandomNormalLike<mean=50.0, scale=2.0>(x0) }", "0"),
    "RandomNormal": ("(float[2,3] y) { y = RandomNormal<shape=[2,3]>() }", "np.nan"),
    "Multinomial": ("(int32[4,5] y) { y = Multinomial<sample_size=5>(x0) }", "16"),
    "Bernoulli": ("(float[4,16] y) { y = Bernoulli(x0) }", "0.5"),
    "Dropout": (f"(float[4,16] y, bool[4,16] m) {TRAINING} {{ y, m = Dropout(x0, ratio, training) }}", "77"),
}
NOISY = """(float[4,16] y) {
    a = Tanh(x0)  [noise] r = RandomNormalLike(a)  s = RandomNormalLike(a)  d = Sub(r, s)
    [later] e = Exp(d)  y = Add(a, e) }"""


def save(text):
    header = '<ir_version: 9, opset_import: ["": 18]> g (float[4,16] x0) =>'
    onnx.save(onnx.parser.parse_model(f"{header} {text}"), "m.onnx")
    return "m.onnx"


@pytest.mark.parametrize("op", MODELS)
def test_a_random_node_counts_as_judged(ovcheck, op):
    result = ovcheck("model", save(MODELS[op][0]), *CPU)
    assert (result.code, [run["coverage"] for run in result.runs()]) == (0, [1]), result.out


@pytest.mark.parametrize("op", MODELS)
def test_a_value_outside_the_range_is_a_finding(ovcheck, plant_in, op):
    text, value = MODELS[op]
    plant_in("cpu", f"y = np.where(np.arange(y.size).reshape(y.shape) == 3, {value}, y).astype(y.dtype)")
    result = ovcheck("model", save(text), *CPU)
    assert result.code == 1, result.out + result.err
    assert [finding["ops"] for finding in result.findings()] == [[op]]


@pytest.mark.parametrize("fault", ["y = y[1:]", "y = y.astype(np.float64)"])
def test_a_wrong_shape_or_type_is_a_finding(run_case, plant_in, fault):
    plant_in("cpu", fault)
    result = run_case("{op: RandomUniformLike, opset: 18, inputs: [[1, 2, 3]]}", *CPU)
    assert [finding["kind"] for finding in result.findings()] == ["shape"], result.out


def test_the_nodes_after_a_random_one_raise_no_false_alarm(ovcheck):
    result = ovcheck("model", save(NOISY))
    assert result.code == 0, result.out
    assert [run["coverage"] for run in result.runs() if run["case"] == "m"] == [1, 1]


def test_a_fault_after_a_random_node_is_found(ovcheck, plant_in):
    plant_in("cpu", opening="model = bytes(model).replace(b'Exp', b'Elu')")
    result = ovcheck("model", save(NOISY), *CPU)
    assert [finding["nodes"] for finding in result.findings()] == [["later"]], result.out


@pytest.mark.parametrize(
    "case",
    [
        "op: RandomUniform, opset: 18, attributes: {shape: [50], low: -3, high: -2}",
        "op: RandomNormalLike, opset: 18, inputs: [{shape: [8], random: {count: 20}}]",
        "op: Bernoulli, opset: 18, inputs: [[0, 0.5, 1]]",
        "op: Multinomial, opset: 18, attributes: {sample_size: 9}, inputs: [[[0, 1, -inf]]]",
        "op: Dropout, opset: 18, inputs: [[1, -2, 3e-3, 4, inf], 0.3, true]",
        "graph: 'g (float[3] x0) => (float[3] y) { a = Exp(x0)  y = RandomUniformLike(a) }', opset: 18",
    ],
)
def test_a_case_of_a_random_operator_passes(run_case, case):
    result = run_case(f"{{{case}}}", *CPU)
    assert (result.code, result.run()["status"]) == (0, "ok"), result.out


def test_what_follows_from_a_random_result_in_a_case_is_no_finding_and_no_pass(run_case):
    graph = "g (float[3] x0) => (float[3] y) { r = RandomUniformLike(x0)  y = Add(x0, r) }"
    result = run_case(f"{{graph: '{graph}', opset: 18}}", *CPU)
    assert (result.code, result.findings()) == (3, [])
    assert "random" in result.prose


@pytest.mark.parametrize("op", ["RandomUniformLike", "Multinomial", "Dropout"])
def test_a_repro_accepts_any_right_draw(ovcheck, plant_in, op):
    """The script runs the real provider, which does not have the planted fault."""
    text, value = MODELS[op]
    plant_in("cpu", f"y = np.full_like(y, {value})")
    assert ovcheck("model", save(text), *CPU, "--repro", "repros").code == 1
    (script,) = Path("repros").glob("*/repro.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_random_output_is_not_laid_on_rounding(ovcheck):
    text = """(float[4,16] y, int32[4,9] z) {
        s = Sigmoid(x0)  y = Bernoulli(s)  z = Multinomial<sample_size=9>(x0) }"""
    result = ovcheck("model", save(text))
    assert (result.code, "carried on" in result.prose) == (0, False), result.out
