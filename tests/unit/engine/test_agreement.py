"""Providers are compared with each other where there is no reference."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from ovcheck.engine.agreement import agree
from ovcheck.ir.graph import Graph
from ovcheck.plan.points import single_block

HEAD = '<ir_version: 9, opset_import: ["": 18, "com.microsoft": 1, "own": 1]>'
# Both providers run this operator, and ovcheck has no reference for it.
GRAPH = "g (float[80,80] x0) => (float[80,80] y) { [upper] y = com.microsoft.Trilu(x0) }"
FORMATS = {"markdown": "r.md", "html": "r.html", "junit": "r.xml"}


def block(nodes, **inputs):
    ports = ", ".join(f"float {name}" for name in inputs)
    model = onnx.parser.parse_model(f"{HEAD} g ({ports}) => (float y) {{ {nodes} }}")
    return single_block(Graph(model), inputs, frozenset())


ONE, BYTE = np.float32(1), np.uint8(1)
PLAIN = "y = own.F(x)"
DEQUANTIZED = "a = own.F(x) q = QuantizeLinear(a, s) y = DequantizeLinear(q, s)"


@pytest.mark.parametrize(
    ("call", "dtype", "allowed", "refused"),
    [
        (block(PLAIN, x=ONE), np.float32, 0.001, 0.01),
        (block(PLAIN, x=np.float16(1)), np.float16, 0.5, 3),
        (block("h = Cast <to = 10> (x) a = own.F(h) y = Cast <to = 1> (a)", x=ONE), np.float32, 0.5, 3),
        (block("y = own.F(x, s)", x=BYTE, s=ONE), np.uint8, 1, 2),
        (block(PLAIN, x=BYTE), np.uint8, 0, 1),  # no scale, so nothing is rounded
        (block(PLAIN, x=ONE), np.int64, 0, 1),
        (block("y = own.F(x, w)", x=ONE, w=BYTE), np.float32, 1, 5),
        (block(DEQUANTIZED, x=ONE, s=np.float32(10)), np.float32, 10, 50),
    ],
)
def test_the_coarsest_type_sets_how_far_they_may_differ(call, dtype, allowed, refused):
    one = np.array([100, 3], dtype)
    for error, agreeing in ((allowed, True), (refused, False)):
        other = one + np.array([0, error], dtype)
        assert agree(call, one, other) == agree(call, other, one) == agreeing


@pytest.fixture(params=["model", "run"])
def command(request, ovcheck):
    onnx.save(onnx.parser.parse_model(f"{HEAD} {GRAPH}"), "m.onnx")
    np.save("x.npy", np.full((80, 80), 1.5, np.float32))
    Path("case.yaml").write_text(f'graph: "{GRAPH}"\ninputs: [{{shape: [80, 80], value: 1.5}}]')
    return ["model", "m.onnx", "--input", "x.npy"] if request.param == "model" else ["run", "case.yaml"]


def test_every_format_shows_both_values(ovcheck, command, plant_in):
    plant_in("openvino", "y[2, 70] = 7.25")
    result = ovcheck(*command, *(f"--{name}={path}" for name, path in FORMATS.items()))
    examples = [finding["example"] for finding in result.findings()]
    assert result.code == 1
    assert [(item["index"], item["got_value"], item["expected_value"]) for item in examples] == [
        ([2, 70], 1.5, 7.25),
        ([2, 70], 7.25, 1.5),
    ]
    assert "x0 = [1.5, 1.5" in result.prose
    assert "gives 1.5 at y[2, 70], where the other provider gives 7.25" in result.prose
    assert "judged alone: 1 wrong" not in result.prose
    for path in FORMATS.values():
        page = Path(path).read_text()
        assert re.search(r"y1?\[2, 70\]", page)  # a public page numbers the tensors
        assert "1.5" in page
        assert "7.25" in page


def test_agreement_is_told_and_is_no_pass(ovcheck, command, plant_in):
    plant_in("openvino", "y[2, 70] = 1.500001")
    result = ovcheck(*command)
    assert (result.code, result.findings()) == (3, [])
    assert "agrees with openvino: they differ most at y[2, 70], with 1.5 and 1.500001" in result.prose
