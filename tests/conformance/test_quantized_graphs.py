"""Ties, fused integer kernels and float16 kept wide raise no false alarm on the real providers."""

import numpy as np
import onnx
import pytest

from tests.conformance.test_graphs import case
from tests.networks import Network, quantized

TIE = """g (float[4] x) => (float[4] y) <float s = {0.018658448}, uint8 z = {114}> {
    q = QuantizeLinear (x, s, z) y = DequantizeLinear (q, s, z) }"""
KEPT_WIDE = "g (float16[1] a, float16[1] b) => (float16[1] y) { t = Mul (a, b) y = Tan (t) }"
SIGNED = """g (float[64] x) => (float[64] y) <float s = {0.068084806}, int8 z = {-6}> {
    t = Abs(x) q = QuantizeLinear (t, s, z) y = DequantizeLinear (q, s, z) }"""


@pytest.mark.parametrize(
    "text",
    [
        case(TIE, "{x: [2.4722445, 1, 0, -1]}", 17),
        case(KEPT_WIDE, "{a: [5.421875], b: [2.607421875]}", 14),
        case(SIGNED),
    ],
    ids=["tie", "kept-wide", "signed"],
)
def test_honest_rounding_is_ok(run_case, text):
    result = run_case(text)
    assert [run["status"] for run in result.runs()] == ["ok", "ok"], result.out


@pytest.mark.parametrize("seed", range(2))
def test_a_network_in_qdq_form_is_ok(ovcheck, tmp_path, seed):
    network = Network([16, 32], seed=seed)
    for _ in range(2):
        skipped = network.last
        network.add("Gemm", network.random.normal(size=(32, 32)) / 6, network.random.normal(size=32))
        network.add("Sigmoid"), network.add("Add", skipped)
    x = network.random.normal(size=network.shape).astype(np.float32)
    onnx.save(quantized(network.model(), x, seed).model(), tmp_path / "m.onnx")
    (tmp_path / "m.yaml").write_text(f"model: m.onnx\ninputs: {{x: {{value: {x.tolist()}}}}}\n")
    result = ovcheck("run", "m.yaml")
    assert [run["status"] for run in result.runs()] == ["ok", "ok"], result.out
