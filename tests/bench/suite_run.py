"""`ovcheck run` beside Polygraphy, on ReduceLogSumExp of [x, x]."""

import sys
from pathlib import Path

import onnx
import onnx.parser

from tests.bench.harness import OVCHECK, Result, median_seconds, polygraphy, run

POINTS = 10_000
GRAPH = "g (float[2] data) => (float[1] reduced) { reduced = ReduceLogSumExp <axes = [0]> (data) }"
CASE = f"""
op: ReduceLogSumExp
opset: 12
attributes: {{axes: [0]}}
shape: [2]
sweep: {{from: 80, to: 100, count: {POINTS}}}
"""
LOADER = """
import numpy as np

def load_data():
    for x in np.linspace({first}, 100, {count}, dtype=np.float32):
        yield {{"data": np.array([x, x])}}
"""


def _two_commands(folder, first, count):
    """Polygraphy runs one provider a command: the first saves its outputs, and the second compares."""
    (folder / "loader.py").write_text(LOADER.format(first=first, count=count))
    shared = [polygraphy(), "run", "model.onnx", "--onnxrt", "--data-loader-script", "loader.py"]
    saving = run([*shared, "--providers", "cpu", "--save-outputs", "cpu.json"], codes=(0,), cwd=folder)
    comparing = run(
        [*shared, "--providers", "openvino", "--load-outputs", "cpu.json"], codes=(1,), cwd=folder
    )
    assert "Pass Rate" in comparing.output or "FAILED" in comparing.output, comparing.output[-2000:]
    return saving.seconds + comparing.seconds


def measure(folder):
    opsets = [onnx.helper.make_opsetid("", 12)]
    model = onnx.helper.make_model(onnx.parser.parse_graph(GRAPH), opset_imports=opsets, ir_version=7)
    onnx.save(model, folder / "model.onnx")
    (folder / "sweep.yaml").write_text(CASE)
    polygraphy()

    def ours(case):
        return run([*OVCHECK, "run", case], codes=(1,)).seconds

    cold, single = median_seconds(
        lambda: ours("reducelogsumexp"), lambda: _two_commands(folder, 89, 1), repeats=15
    )
    detail = f"[{cold:.2f} s against {single:.2f} s]"
    yield Result(
        "bundled case, cold, over Polygraphy on one point", cold / single, "times", at_most=1, detail=detail
    )

    bare = [sys.executable, Path(__file__).with_name("bare_points.py"), GRAPH, 80, 100, POINTS]
    sweep, floor = median_seconds(
        lambda: ours(folder / "sweep.yaml"), lambda: run(bare, codes=(0,)).seconds, repeats=15
    )
    detail = f"[{sweep:.2f} s against {floor:.2f} s]"
    yield Result(f"{POINTS:,} points, over a bare script", sweep / floor, "times", at_most=1.1, detail=detail)

    theirs = _two_commands(folder, 80, POINTS)
    detail = f"[{sweep:.2f} s against {theirs:.1f} s]"
    yield Result(
        f"{POINTS:,} points, faster than Polygraphy", theirs / sweep, "times", at_least=30, detail=detail
    )
