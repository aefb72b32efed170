"""Faults of ONNX Runtime's own quantized operators, which the scan finds unaided."""

import pytest

from tests.support import SATURATES


def wrong_probes(result, op):
    findings = result.findings(op=f"com.microsoft.{op}", provider="cpu")
    return {item["probe"] for item in findings if item["kind"] != "error" and item["severity"] == "serious"}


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
    for item in result.findings():
        assert item["probe"] == "saturation,tiny-scale" or (item["probe"], item["kind"]) == (
            "no-zero-points",
            "error",
        )


def test_scan_finds_the_faults_of_softmax(ovcheck):
    result = ovcheck("scan", "QLinearSoftmax", "--provider", "cpu", "--dtype", "int8")
    assert {"peak", "short-rows"} <= wrong_probes(result, "QLinearSoftmax")
    assert {item["severity"] for item in result.findings() if item["probe"] == "y_scale"} == {"accuracy"}
    assert "ordinary" not in wrong_probes(result, "QLinearSoftmax")


def test_scan_finds_the_settings_that_the_kernels_ignore(ovcheck):
    result = ovcheck(
        "scan", "QAttention", "MatMulBnb4", "QMoE", "--provider", "cpu", "--dtype", "float32,uint8"
    )
    assert wrong_probes(result, "QAttention") == {"do_rotary=1"}
    assert wrong_probes(result, "MatMulBnb4") == {"transB=0"}
    # Only the kernel for AVX-512 is wrong with 4 bits.
    with_8_bits = {probe for probe in wrong_probes(result, "QMoE") if "expert_weight_bits=4" not in probe}
    assert with_8_bits == {"swiglu_fusion=2"}


def test_scan_finds_that_experts_in_float16_are_wrong_unless_their_weights_are_normalized(ovcheck):
    result = ovcheck("scan", "MoE", "--provider", "cpu", "--dtype", "float16")
    assert wrong_probes(result, "MoE") == {"normalize_routing_weights=0"}
