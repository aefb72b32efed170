"""The 4-bit integers and the float8 types in cases, graphs and scripts, on the real providers."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from ovcheck.numerics import dtypes
from tests.bug_reports import printed_by
from tests.support import run_script

CPU = "--provider", "cpu"


def test_every_value_reaches_the_runtime_and_comes_back(run_case):
    names = ", ".join(dtype.name for dtype in dtypes.LOW_BIT_TYPES)
    case = f"op: Transpose\nopset: 21\ndtype: [{names}]\ninputs: [{{sweep: all, pattern: [[x, 1, 2]]}}]"
    runs = run_case(case, *CPU).runs()
    assert [(run["status"], run["points"]) for run in runs] == [("ok", 16)] * 2 + [("ok", 256)] * 4


def test_values_that_a_float8_cannot_hold_are_not_swept_as_nan(run_case):
    sweep = "[1, inf, 1000, {from: -1000, to: 1000, count: 21}, {from: 224, to: 1000, scale: bits}]"
    run = run_case(f"op: IsNaN\nopset: 21\ndtype: e4m3fnuz\nsweep: {sweep}", *CPU).run()
    assert (run["status"], run["points"]) == ("ok", 1 + 5 + 2)
    result = run_case("op: Identity\nopset: 21\ndtype: int4\ninputs: [[8]]")
    assert result.code == 2
    assert "from -8 to 7" in result.err


@pytest.mark.parametrize(("dtype", "values"), [("int4", [-8, 7, -3]), ("e4m3fn", [-448.0, 0.5, -3.0])])
def test_both_scripts_feed_and_read_them(run_case, tmp_path, dtype, values):
    stated = [*values[:2], 2]
    case = f"op: Transpose\nopset: 21\ndtype: {dtype}\ninputs: [{values}]\nexpect: {{transposed: {stated}}}"
    run_case(case, *CPU, "--repro", "out", "--markdown", "bug.md", "--html", "bug.html", "--junit", "bug.xml")
    (script,) = tmp_path.glob("out/*/repro.py")
    shown = run_script(script)
    assert shown.returncode == 1
    assert "[2] expected 2 actual -3.0 WRONG" in shown.stdout
    assert printed_by((tmp_path / "bug.md").read_text(encoding="utf-8"))[1] == str(values)


def save_network(folder, dtype):
    """Two layers with low-bit weights and activations, which are transposed in between."""
    random, top = np.random.default_rng(0), 7 if dtype == dtypes.INT4 else float(ml_dtypes.finfo(dtype).max)
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        g (float[16, 16] x) => (float[16, 16] y) {
            weights = DequantizeLinear <axis = 1> (w, w_scale)
            product = MatMul (x, weights)
            hidden = Tanh (product)
            q = QuantizeLinear (hidden, scale, zero)
            moved = Transpose (q)
            rounded = DequantizeLinear (moved, scale, zero)
            negated = Neg (rounded)
            y = MatMul (negated, weights)
        }""")
    stored = {
        "w": np.rint(random.uniform(-top, top, (16, 16))).astype(np.float32).astype(dtype),
        "w_scale": np.float32(random.uniform(0.2, 0.5, 16) / top),
        "scale": np.float32(1 / top),
        "zero": np.zeros((), dtype),
    }
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in stored.items())
    onnx.save(model, folder / "m.onnx")
    return "model: m.onnx\ninputs: {x: {random: {mean: 0, std: 1, count: 4}}}"


def skip_the_rounding(graph, request):
    for node in graph.node:
        if node.op_type == "QuantizeLinear" or node.output[0] == "rounded":
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output, node.name))
    graph.ClearField("value_info")


@pytest.mark.parametrize("dtype", [dtypes.INT4, dtypes.E4M3FN], ids=str)
def test_coarse_rounding_in_a_graph_is_demanded_and_raises_no_alarm(
    run_case, tmp_path, plant_in_graphs, dtype
):
    case = save_network(tmp_path, dtype)
    runs = run_case(case).runs()
    assert [run["status"] for run in runs] == ["ok", "ok"]
    assert runs[0]["allowance"] < 0.05
    plant_in_graphs("cpu", skip_the_rounding)
    assert {finding["kind"] for finding in run_case(case, *CPU).findings()} == {"value"}
