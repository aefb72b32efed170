"""The reference for graphs raises no false alarm on the real providers."""

import numpy as np
import pytest

from tests.networks import LOOP, tangled


def case(graph, inputs="", opset=18):
    return f"opset: {opset}\ngraph: |\n  {' '.join(graph.split())}\n" + (inputs and f"inputs: {inputs}\n")


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("discontinuous", [False, True])
def test_correct_networks_pass_on_both_providers(ovcheck, tmp_path, dtype, discontinuous):
    for seed in range(3):
        tangled(seed, dtype, discontinuous=discontinuous).save(tmp_path / f"{seed}.onnx")
        (tmp_path / f"{seed}.yaml").write_text(f"model: {seed}.onnx\n")
    result = ovcheck("run", "0.yaml", "1.yaml", "2.yaml")
    assert [run["status"] for run in result.runs()] == ["ok"] * 6, result.out


SCAN = """g (float[2] start, float[2, 3] x) => (float[2] y, float[2, 3] sums) {
    y, sums = Scan (start, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [1], body = b (float[2] a, float[2] item) => (float[2] next, float[2] out) {
            next = Add(a, item) out = Exp(next) }> }"""
SEQUENCE = """g (float[4] x) => (float[4] y) <int64 first = {0}> {
    e = Exp(x) s = SequenceConstruct(e, x) t = SequenceAt(s, first) y = Log(t) }"""


@pytest.mark.parametrize("graph", [LOOP.format(t="float"), LOOP.format(t="float16"), SCAN, SEQUENCE])
def test_control_flow_and_sequences_pass(run_case, graph):
    result = run_case(case(graph))
    assert result.run(provider="cpu")["status"] == "ok", result.out
    # OpenVINO takes some loops, and then fails to compile them.
    assert {finding["kind"] for finding in result.findings()} <= {"error"}


def test_resize_then_round_may_tip_either_way(run_case):
    graph = """g (uint8[1, 1, 390, 388] x) => (uint8[1, 1, 225, 224] y) <int64[4] sizes = {1, 1, 225, 224}> {
        f = Cast <to = 1> (x) r = Resize <mode = "linear"> (f, , , sizes)
        w = Round(r) y = Cast <to = 2> (w) }"""
    result = run_case(case(graph, "{x: {random: {low: 0, high: 255}}}"))
    assert [run["status"] for run in result.runs()] == ["ok", "ok"], result.out


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[3] x, float[2] z) => (float[3] y, float[2] w) { y = Exp(x) w = Neg(z) }",
        "g (float[2, 1] x) => (float[2, 3] y) <float[3] w = {1, 2, 3}> { y = Add(x, w) }",
        "g (float[3] x, float[2] like) => (float[3] y) { e = Exp(x) y = CastLike(e, like) }",
    ],
)
def test_elementwise_inputs_need_not_have_the_shape_of_the_output(run_case, graph):
    result = run_case(case(graph), "--all", "--provider", "cpu")
    assert (result.code, result.run()["status"]) == (0, "ok"), result.err
