"""Faults of ONNX Runtime's own quantized operators, in short cases and in the scan."""

import re
from pathlib import Path

import pytest

_CPUINFO = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
SATURATES = "avx2" in _CPUINFO and not re.search("vnni|amx_int8", _CPUINFO)

LARGE_BLOCK = """
op: MatMulNBits
attributes: {K: 512, N: 1, block_size: 512}
inputs:
  A: {value: 1, shape: [1, 512]}
  B: {value: 187, shape: [1, 1, 256], constant: true}
  scales: {value: [0.25], constant: true}
"""
LARGE_PAIR = """
op: QGemm
dtype: uint8
inputs:
  A: {value: [[250, 250]]}
  a_scale: {value: 1, constant: true}
  a_zero_point: {value: 0, constant: true}
  B: {value: [[-100], [-100]], dtype: int8, constant: true}
  b_scale: {value: 1, constant: true}
  b_zero_point: {value: 0, dtype: int8, constant: true}
"""


def wrong_probes(result, op):
    findings = result.findings(op=f"com.microsoft.{op}", provider="cpu")
    return {item["probe"] for item in findings if item["kind"] != "error" and item["severity"] == "serious"}


def test_a_block_of_512_is_wrong_only_on_cpu(run_case):
    result = run_case(LARGE_BLOCK)
    (finding,) = result.findings(provider="cpu")
    assert (finding["severity"], finding["example"]["expected_value"]) == ("serious", 384)
    assert result.run(provider="openvino")["status"] == "ok"


def test_a_pair_of_products_saturates_only_without_vnni(run_case):
    examples = [item["example"] for item in run_case(LARGE_PAIR, "--provider", "cpu").findings()]
    assert [(item["expected_value"], item["got_value"]) for item in examples] == [
        (-50000, -32768)
    ] * SATURATES


def test_scan_finds_the_faults_of_the_products(ovcheck):
    ops = ("MatMulNBits", "QGemm", "MatMulIntegerToFloat")
    result = ovcheck("scan", *ops, "--provider", "cpu", "--dtype", "float32,uint8")
    assert {"block_size=512", "g_idx,zero-points"} <= wrong_probes(result, "MatMulNBits")
    assert {"empty", "empty,bias"} <= wrong_probes(result, "QGemm")
    assert ("int8-weights,full-range" in wrong_probes(result, "QGemm")) == SATURATES
    refusals = [item for item in result.findings(op="com.microsoft.MatMulNBits") if item["kind"] == "error"]
    assert {item["severity"] for item in refusals} == {"unsupported"}


@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearMul", "QLinearConcat", "QLinearGlobalAveragePool"])
def test_scan_finds_nothing_serious_in_the_sound_operators(ovcheck, op):
    result = ovcheck("scan", op, "--provider", "cpu")
    assert {run["status"] for run in result.runs()} <= {"ok", "diverged"}
    assert {item["probe"] for item in result.findings()} <= {"saturation,tiny-scale"}


def test_scan_finds_the_faults_of_softmax(ovcheck):
    result = ovcheck("scan", "QLinearSoftmax", "--provider", "cpu", "--dtype", "int8")
    assert {"peak", "short-rows", "y_scale"} <= wrong_probes(result, "QLinearSoftmax")
    assert "ordinary" not in wrong_probes(result, "QLinearSoftmax")
