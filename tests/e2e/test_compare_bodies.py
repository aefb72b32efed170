"""`ovcheck compare` names the harmed nodes inside If, Loop and Scan."""

import numpy as np
import onnx
import onnx.parser
import pytest

from ovcheck.ir.graph import all_nodes
from tests.e2e.test_compare import converted

X = np.linspace(1, 2, 8, dtype=np.float32)
# The square overflows float16 from inputs of 256.
ROOT_OF_SQUARE = "[square] p = Mul(v, v) [root] r = Sqrt(p)"
BRANCHES = f"""g (float[8] x, bool c) => (float[8] y) {{
    [first] v = Neg(x)
    [holder] y = If (c) <then_branch = a () => (float[8] r) {{ {ROOT_OF_SQUARE} }},
                         else_branch = b () => (float[8] r) {{ [root] r = Abs(v) }}> }}"""
LOOP = f"""g (float[8] x, bool c) => (float[8] y) <int64 n = {{6}}> {{
    [holder] y = Loop (n, c, x) <body = b (int64 i, bool go, float[8] v) => (bool again, float[8] r) {{
        [again] again = Identity(go) {ROOT_OF_SQUARE} }}> }}"""
SCAN = f"""g (float[8] x, bool c) => (float[8] y) {{
    [holder] y = Scan <num_scan_inputs = 1, body = b (float v) => (float r) {{ {ROOT_OF_SQUARE} }}> (x) }}"""
EACH_KIND = pytest.mark.parametrize(
    ("text", "body"), [(BRANCHES, "then_branch"), (LOOP, "body"), (SCAN, "body")], ids=["If", "Loop", "Scan"]
)


def save(text, path="a.onnx"):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}'), path)
    return path


def given(x=X, c=True, name="in.npz"):
    np.savez(name, x=x, c=c)
    return "--input", name


def worst(result):
    item = result.report["comparison"]["worst_nodes"][0]
    return item["node"], item["cause"]


@EACH_KIND
def test_an_overflow_inside_is_named_by_its_node(ovcheck, text, body):
    model = save(text)
    for other in (["--as", "float16"], [converted(model)]):
        result = ovcheck("compare", model, *other, *given(300 * X))
        assert (result.code, worst(result)) == (1, ("square", "overflow")), result.out + result.err
        assert result.findings()[0]["nodes"] == ["square"]
        assert f"it lies in the {body} of holder" in result.prose
        assert "keep_float32" not in result.report
        assert ovcheck("compare", model, *other, *given()).code == 0


@EACH_KIND
def test_a_changed_node_inside_is_named(ovcheck, text, body):
    other = onnx.load(save(text))
    for node in all_nodes(other.graph):
        if node.op_type == "Sqrt":
            node.op_type = "Tanh"
    onnx.save(other, "b.onnx")
    result = ovcheck("compare", "a.onnx", "b.onnx", *given())
    assert [finding["nodes"] for finding in result.findings()] == [["root"]], result.out + result.err


def test_an_overflow_in_a_middle_turn_is_named_by_its_node(ovcheck):
    x = X.copy()
    x[4] = 300
    result = ovcheck("compare", save(SCAN), "--as", "bfloat16", *given(x))
    assert result.code == 0, result.out + result.err
    result = ovcheck("compare", "a.onnx", "--as", "float16", *given(x))
    assert worst(result) == ("square", "overflow")
    assert [(item["tensor"], item["node"]) for item in result.report["comparison"]["out_of_range"]] == [
        ("p", "square")
    ]


def test_a_branch_that_no_set_takes_is_not_counted(ovcheck):
    options = ("compare", save(BRANCHES), "--as", "float16", *given(300 * X, c=False))
    result = ovcheck(*options)
    assert (result.code, result.report["comparison"]["nodes"]) == (0, 3), result.out + result.err
    assert "then_branch of holder, which has 2 nodes; to reach it, give c as true" in result.prose
    result = ovcheck(*options, *given(300 * X, name="other.npz"))
    assert (result.code, result.report["comparison"]["nodes"]) == (1, 5)
    assert "do not reach" not in result.prose


def test_nodes_outside_a_branch_are_kept_for_sets_that_take_either(ovcheck):
    text = BRANCHES.replace("[first] v = Neg(x)", "[big] w = Mul(x, x) [small] u = Sqrt(w) [less] v = Log(u)")
    sets = (*given(300 * X), *given(300 * X, c=False, name="other.npz"))
    result = ovcheck("compare", save(text), "--as", "float16", *sets)
    assert result.report["keep_float32"] == ["big", "small"], result.out + result.err
    assert ovcheck("compare", "a.onnx", converted("a.onnx", ["big", "small"]), *sets).code == 0
