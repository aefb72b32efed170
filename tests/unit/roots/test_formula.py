import numpy as np
import onnx.parser
import pytest

from ovcheck.fuzzing.text import renamed
from ovcheck.ir.graph import Graph
from ovcheck.roots.drafts import draft_of
from ovcheck.roots.formula import formula, structure
from ovcheck.roots.pattern_names import pattern_name

HEADER = '<ir_version: 9, opset_import: ["": 18]>'
CONSTANTS = "float two = {2}, float[3] row = {1, 2, 3}, int64[1] last = {-1}, int32 bias = {7}"


def draft(nodes, outputs="float[] out"):
    text = f"{HEADER} g (float[3,3] data) => ({outputs}) <{CONSTANTS}> {{ {nodes} }}"
    graph = Graph(onnx.parser.parse_model(text))
    return renamed(draft_of(graph, {"data": np.full((3, 3), 2, np.float32)}, frozenset()))


@pytest.mark.parametrize(
    ("nodes", "text"),
    [
        ("a = Add(data, two)  out = Mul(a, data)", "(x + 2) * x"),
        ("a = Mul(data, two)  out = Sub(data, a)", "x - x * 2"),
        ("a = Sub(data, two)  out = Sub(data, a)", "x - (x - 2)"),
        ("a = Pow(data, two)  out = Pow(a, two)", "(x ^ 2) ^ 2"),
        ("a = DequantizeLinear(bias, two)  out = Add(data, a)", "x + Dequantize(int32(7), 2)"),
        ("a = Exp(data)  out = Div(a, a)", "t = Exp(x); t / t"),
        (
            "a = Add(data, row)  out = ReduceSum<keepdims=0>(a, last)",
            "ReduceSum(x + c1, axes=[-1], keepdims=0)",
        ),
    ],
)
def test_a_formula_reads_as_the_graph_computes(nodes, text):
    assert formula(draft(nodes)) == text


def test_a_structure_leaves_out_only_what_does_not_change_the_meaning():
    assert structure(draft("out = Mul(data, two)")) == structure(draft("out = Mul(row, data)"))
    assert structure(draft("out = Div(data, two)")) != structure(draft("out = Div(two, data)"))


def test_a_pattern_has_its_usual_name():
    nodes = "p = Pow(data, two)  m = ReduceMean(p, last)  a = Add(m, two)  r = Sqrt(a)  out = Div(data, r)"
    assert pattern_name(draft(nodes)) == "RMS norm"
    assert pattern_name(draft("a = Add(data, two)  out = Sqrt(a)")) == ""


def test_a_graph_whose_types_onnx_cannot_infer_fails_its_checks_with_no_exception():
    header = '<ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>'
    graph = Graph(
        onnx.parser.parse_model(
            f"{header} g (float[3] x) => (float[] y) {{ t = com.microsoft.Gelu(x) y = Unique(t) }}"
        )
    )
    assert not draft_of(graph, {"x": np.float32([1, 2, 3])}, frozenset()).passes_onnx_checks
