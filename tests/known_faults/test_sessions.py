"""Faults of ONNX Runtime's optimizer and threads, which need the model and the session that users have."""

import os

import pytest

from tests.support import run_script

PAD_AND_POOL = """
opset: 19
graph: |
  g (float[1,1,2,2] x) => (float[1,1,2,2] y) <int64[8] pads = {0,0,0,0,0,0,1,1}> {
    a = Neg(x)  b = Neg(a)  t = Pad(b, pads)  y = MaxPool <kernel_shape = [2,2]> (t) }
inputs: {x: [[[[-8, -8], [-8, -8]]]]}
"""
FLOAT64_SWISH = """
opset: 18
graph: 'g (double[2] x) => (double[2] y) <double k = {1.5}> { s = Mul(x, k) t = Sigmoid(s) y = Mul(x, t) }'
"""
OVERRIDDEN_DEFAULT = """
opset: 18
graph: 'g (float[2] x, float16[2] w = {15360,15360}) => (float[2] y) { c = Cast <to = 1> (w) y = Add(x, c) }'
inputs: {x: [1, 2], w: [10, 20]}
"""
TRANSPOSE_AND_VECTOR = """
opset: 18
graph: 'g (float[2,2] a, float[2] v) => (float[2] y) { t = Transpose(a) y = MatMul(t, v) }'
inputs: {a: [[1, 2], [3, 4]], v: [1, 10]}
"""
RACE = """
op: ScatterND
opset: 18
attributes: {reduction: add}
inputs:
  data: {value: 0, shape: [1, 4]}
  indices: {value: 0, shape: [200000, 1]}
  updates: {value: 1, shape: [200000, 4]}
"""
WIDE_SIGMOID = """
opset: 14
graph: 'g (float16[2] a, float16[2] b) => (int64[2] y) { s = Add(a, b) t = Sigmoid(s) y = Cast <to = 7> (t) }'
inputs: {a: [5, 6], b: [6, 6]}
expect: {y: [1, 1]}
"""
TWO_CORES = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a race needs two cores")


@pytest.mark.parametrize(
    ("case", "provider", "wanted"),
    [
        (PAD_AND_POOL, "cpu", ("value", "optimizer", "Pad_Fusion")),
        (PAD_AND_POOL, "openvino", ("value", "optimizer", "Pad_Fusion")),
        (FLOAT64_SWISH, "cpu", ("error", "optimizer", "QuickGeluFusion")),
        (OVERRIDDEN_DEFAULT, "cpu", ("crash", "optimizer", "FuseFp16InitializerToFp32NodeTransformer")),
        (TRANSPOSE_AND_VECTOR, "cpu", ("value", "optimizer", "MatmulTransposeFusion")),
        pytest.param(RACE, "cpu", ("value", "threads", None), marks=TWO_CORES),
        (WIDE_SIGMOID, "cpu", ("value", None, None)),
    ],
    ids=["pad", "pad-openvino", "no-kernel", "default-value", "transpose", "race", "stated-integer"],
)
def test_the_fault_has_its_cause_and_a_script(run_case, tmp_path, case, provider, wanted):
    (finding,) = run_case(case, "--provider", provider, "--repro", "repro").findings()
    assert (finding["kind"], finding["cause"], finding.get("optimizer_pass")) == wanted
    (script,) = tmp_path.glob("repro/*/repro.py")
    assert run_script(script).returncode == 1


def test_a_crash_in_a_float16_pass_is_not_run_again_for_each_other_pass(run_case, plant_in_graphs):
    switched_off = set()
    plant_in_graphs("cpu", lambda graph, request: switched_off.add(request.calls.settings.disabled_passes))
    (finding,) = run_case(OVERRIDDEN_DEFAULT, "--provider", "cpu").findings()
    assert finding["optimizer_pass"] and len(switched_off) < 20  # there are some 70 passes
