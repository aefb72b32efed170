"""Faults that show under OpenVINO, of which some are ONNX Runtime's and some only seem to be."""

import onnx
import pytest

from tests.support import run_script

FOLDED_OUTPUT = """
opset: 17
graph: 'g (float[1] x) => (float[?] y1, float[?] y2) <float[1] c = {1}> { y1 = Neg(c) y2 = Neg(x) }'
inputs: {x: [2]}
"""
MERGED_PAIRS = """
opset: 21
graph: |
  g (float x) => (float y) <float s = {0.0971}, uint8 z = {0}, float t = {0.211}, uint8 u = {128}> {
    a = QuantizeLinear(x, s, z)  b = DequantizeLinear(a, s, z)
    c = QuantizeLinear(b, t, u)  y = DequantizeLinear(c, t, u) }
inputs: {x: 5}
"""
INFERRED_K = """
opset: 18
graph: |
  g (float[1,3] x) => (float[1,3] y, int64[1,3] at) <int64[1] last = {-1}> {
    s = Shape(x)  k = Gather(s, last)  y, at = TopK(x, k) }
inputs: {x: [[3, 9, 5]]}
"""
# The optimizer takes any Transpose before a Gemm to swap the axes.
IDLE_TRANSPOSE = """
opset: 18
graph: 'g (T[2,2] x) => (T[?,?] y) <T[1,2] c = {2,3}> { t = Transpose <perm = [0,1]> (x) y = Gemm(c, t) }'
inputs: {x: [[1, 2], [3, 4]]}
"""
UNEVEN_SPLIT = """
opset: 18
graph: 'g (float[n] x) => (float[?] a, float[?] b, float[?] c) { a, b, c = Split <num_outputs = 3> (x) }'
inputs: {x: [1, 2, 3, 4, 5, 6, 7]}
"""
TRANSPOSED_HALVES = """
opset: 21
graph: |
  g (float16[2,2] x) => (float16[?] y) <float16[2] c = {16384,16896}> { t = Transpose(x) y = MatMul(t, c) }
inputs: {x: [[1, 2], [3, 4]]}
"""
# OpenVINO loads a model whose input is an output only if it leaves some nodes to the CPU provider.
INPUT_AS_OUTPUT = """
opset: 17
graph: |
  g (float[2] v, float[2] x) => (float[2] y, float[2] x) {
    a = Neg(v)  b = Cast <to = 11> (a)  c = Sin(b)  d = Cast <to = 1> (c)  y = Tanh(d) }
inputs: {v: [1, 2], x: [1, 2]}
"""
INT32_CROP = "op: CenterCropPad\nopset: 18\ninputs: [[1, 2, 3], {value: [2], dtype: int32}]"
OPENVINO = ("--provider", "openvino")


def bug_report(ovcheck, result):
    (fault,) = result.report["faults"]
    return ovcheck("report", "run.json", "--fault", fault["id"]).out


def stored(result, tmp_path):
    (tmp_path / "last-report.json").rename(tmp_path / "run.json")
    return result


@pytest.mark.parametrize(
    ("case", "name"), [(FOLDED_OUTPUT, "ConstantFolding"), (MERGED_PAIRS, "DoubleQDQPairsRemover")]
)
def test_a_pass_that_makes_a_right_graph_only_exposes_the_fault(run_case, ovcheck, tmp_path, case, name):
    result = stored(run_case(case, *OPENVINO, "--repro", "out"), tmp_path)
    (finding,) = result.findings()
    assert (finding["cause"], finding["optimizer_pass"], finding["only_exposed"]) == ("optimizer", name, True)
    assert "blamed" not in finding
    assert f"{name} only exposes it" in result.prose
    assert f'disabled_optimizers=["{name}"]' in result.prose
    issue = bug_report(ovcheck, result)
    assert "openvinotoolkit/openvino/issues/new" in issue
    assert "ORT_DISABLE_ALL" in issue
    (folder,) = (tmp_path / "out").glob("*/")
    assert len(onnx.load(folder / "model.onnx").graph.node) <= 2
    assert "ORT_DISABLE_ALL" in (folder / "repro.py").read_text()
    shown = run_script(folder / "repro.py")
    assert shown.returncode == 1
    assert "expected" in shown.stdout


def test_a_model_that_the_loader_refuses_is_reported_on_the_cpu_provider(run_case, ovcheck, tmp_path):
    result = stored(run_case(INFERRED_K, *OPENVINO), tmp_path)
    assert [finding["blamed"] for finding in result.findings()] == ["cpu"]
    issue = bug_report(ovcheck, result)
    assert "microsoft/onnxruntime/issues/new" in issue
    assert "CPUExecutionProvider" in issue
    assert "OpenVINOExecutionProvider" not in issue


@pytest.mark.parametrize("dtype", ["float", "int64"])  # the CPU provider has no Gemm of int64
def test_a_pass_that_makes_a_wrong_graph_is_at_fault(run_case, dtype):
    (finding,) = run_case(IDLE_TRANSPOSE.replace("T[", f"{dtype}["), *OPENVINO).findings()
    assert (finding["optimizer_pass"], finding["blamed"]) == ("GemmTransposeFusion", "cpu")
    assert "only_exposed" not in finding


def test_an_invalid_function_body_is_one_fault_and_goes_to_onnx(run_case, ovcheck, tmp_path):
    result = stored(run_case(INT32_CROP), tmp_path)
    assert {finding["severity"] for finding in result.findings()} == {"convention"}
    assert "onnx/onnx/issues/new" in bug_report(ovcheck, result)


def test_an_output_that_is_an_input_is_onnx_runtimes_fault(run_case):
    (finding,) = run_case(INPUT_AS_OUTPUT, *OPENVINO).findings()
    assert (finding["cause"], finding["blamed"]) == ("shared-input", "cpu")


def test_a_split_that_is_wrong_on_one_thread_too_is_not_blamed_on_threads(run_case):
    findings = run_case(UNEVEN_SPLIT, *OPENVINO).findings()
    assert {(finding["kind"], finding["cause"]) for finding in findings} == {("shape", None), ("error", None)}


def test_a_pass_that_only_widens_float16_is_not_the_one_named(run_case):
    (finding,) = run_case(TRANSPOSED_HALVES, "--provider", "cpu").findings()
    assert finding["optimizer_pass"] == "MatmulTransposeFusion"
