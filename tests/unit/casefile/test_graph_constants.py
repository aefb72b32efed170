"""Constants of low-bit and narrow types in a case's graph."""

import onnx
import pytest

CPU = "--provider", "cpu", "--jobs", 1
INITIALIZER = """g (float[3] x) => (float[3] y)
    <{kind} w = {{{values}}}> {{
    d = Cast <to = 1> (w)"""
CONSTANT = """g (float[3] x) => (float[3] y) {{
    w = Constant <value = {kind} {{{values}}}> ()
    d = Cast <to = 1> (w)"""
SUBGRAPH = """g (float[3] x) => (float[3] y) <bool c = {{1}}> {{
    d = If <then_branch = a () => (float[3] t) <{kind} w = {{{values}}}> {{ t = Cast <to = 1> (w) }},
            else_branch = b () => (float[3] e) {{ e = Identity (x) }}> (c)"""
FORMS = pytest.mark.parametrize("form", [INITIALIZER, CONSTANT, SUBGRAPH], ids=["stored", "node", "subgraph"])


def graph(form, kind, values):
    return form.format(kind=f"{kind}[3]", values=values) + "\n    y = Add (x, d) }"


def case(*constant):
    return f"graph: |\n  {graph(*constant)}\nopset: 21\ninputs: [[0, 0, 0]]\n"


@FORMS
@pytest.mark.parametrize(
    ("kind", "values", "meant"),
    [
        ("int4", "-8, 7, -1", [-8, 7, -1]),
        ("uint4", "15, 0, 9", [15, 0, 9]),
        ("int4", "241, 3", [1, -1, 3]),
        ("float8e4m3fn", "56, 192, 0", [1, -2, 0]),
    ],
)
def test_a_constant_has_the_values_that_were_meant(run_case, form, kind, values, meant):
    result = run_case(case(form, kind, values) + f"expect: {{y: {meant}}}", *CPU)
    assert (result.code, result.run()["status"]) == (0, "ok"), result.out + result.err


@FORMS
@pytest.mark.parametrize(
    ("kind", "values", "words"),
    [
        ("int4", "1, 8, 0", "holds 8, and int4 values go from -8 to 7"),
        ("uint4", "256, 0", "holds 256, and packed bytes go"),
        ("uint4", "1, 2, 3, 4", "needs 3 values"),
        ("uint8", "1, -1, 0", "holds -1, and uint8 values go from 0 to 255"),
        ("float8e5m2", "1, -2, 0", "holds -2, and the bit patterns"),
    ],
)
def test_a_wrong_constant_is_refused_at_its_line(run_case, form, kind, values, words):
    result = run_case(case(form, kind, values), *CPU)
    assert result.code == 2
    assert f"case.yaml:3: graph: 'w' {words}" in result.err


@FORMS
def test_a_model_file_with_an_unpacked_tensor_is_refused(run_case, form):
    text = '<ir_version: 10, opset_import: ["": 21]>' + graph(form, "uint4", "1, 2, 3")
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    result = run_case("model: m.onnx", *CPU)
    assert result.code == 2
    assert "'w' needs 2 bytes for 3 elements when packed, and has 3" in result.err
