"""Stated limits, single quantization steps and changed texts are not serious, in any command."""

import pytest

NOOP = "op: ReduceL2\nopset: 18\nattributes: {noop_with_empty_axes: 1}\ninputs: [[-3, 2]]"
ZERO_NORM = "op: LpNormalization\nopset: 13\ninputs: [[[0, 0], [3, 4]]]"
DIVIDE = "op: Div\ndtype: int32\nopset: 14\ninputs: [[-7, 7], [2, 2]]"
CROSSED = "op: Clip\nopset: 13\ninputs: [[0, 5], 3, 1]"
SHIFT = "op: BitShift\ndtype: uint8\nopset: 11\nattributes: {direction: LEFT}\ninputs: [[128, 1], [1, 1]]"
# Its one query sees both keys, or by the earlier text only the first.
SHORT_CACHE = """
op: Attention
opset: 24
attributes: {is_causal: 1}
inputs: [[[[[0]]]], [[[[0], [0]]]], [[[[10], [20]]]], null, null, null, {value: [2], dtype: int64}]
"""
OVERFLOWS_FLOAT8 = "op: Cast\nopset: 21\nattributes: {to: 17, saturate: 0}\ninputs: [[1000, 3]]"
MATRIX_DFT = "op: DFT\nopset: 17\nattributes: {axis: 0}\ninputs: [[[1], [2], [3], [4]]]"
CAPITALS = "op: Einsum\nopset: 12\nattributes: {equation: aB}\ninputs: [[[1, 2], [3, 4]]]"
BOXES = (
    "op: NonMaxSuppression\nopset: 11\n"
    "inputs: [[[[0, 0, 2, 2], [{}]]], [[[0.9, 0.8]]], {{value: [2], dtype: int64}}, [{}]]"
)


def graph(body, weights="", dtype="float", values="[3.25, -8]", gives=""):
    head = f'<ir_version: 10, opset_import: ["" : 21]> g ({dtype}[2] a) => ({gives or dtype}[2] y) {weights}'
    return f"graph: |\n  {head} {{ {body} }}\ninputs: {{a: {{value: {values}}}}}"


QUANTIZE = graph("y = QuantizeLinear (a, s)", "<float s = {1}>", gives="uint8")
TO_FLOAT8 = graph(
    "y = QuantizeLinear (a, s, z)", "<float s = {1}, float8e4m3fn z = {0}>", gives="float8e4m3fn"
)
DEQUANTIZE = graph("y = DequantizeLinear (a, s)", "<float s = {1}>", "int8", "[3, 8]", gives="float")
TRIPLED = graph("q = QuantizeLinear (a, s)  y = Mul (q, c)", "<float s = {1}, uint8 c = {3}>", gives="uint8")
PAIR = graph("q = QuantizeLinear (a, s)  y = DequantizeLinear (q, s)", "<float s = {0.5}>", values="[3, 8]")
CLIPPED_PAIR = graph(
    "q = QuantizeLinear (a, s)  d = DequantizeLinear (q, s)  y = Clip (d, low, high)",
    "<float s = {4}, float low = {0}, float high = {9}>",
    values="[4, 40]",
)
BESIDE_QUANTIZING = """
opset: 21
graph: |
  g (int8[2] a, float[2] b) => (float[2] y, uint8[2] q) <float s = {1}> {
    y = DequantizeLinear (a, s)  q = QuantizeLinear (b, s) }
inputs: {a: [3, 8], b: [1, 2]}
"""
NOOP_IN_GRAPH = graph("t = ReduceL2 <noop_with_empty_axes = 1> (a)  y = Neg (t)")
DIVIDE_BY_WEIGHT = graph("y = Div (a, c)", "<int32 c = {2}>", "int32", "[-7, 7]")
RESIZE = """
op: Resize
opset: 19
attributes: {mode: linear}
inputs: [[1.0], null, {value: [1.0], constant: true}]
"""


def grades(result):
    assert result.code == 1, result.prose
    return {(finding["severity"], finding.get("lowered_from", "")) for finding in result.findings()}


@pytest.mark.parametrize(
    ("case", "fault", "severity"),
    [
        (QUANTIZE, "y += 1", "accuracy"),
        (QUANTIZE, "y += np.uint8([1, 2])", "serious"),
        (TRIPLED, "y += 3", "accuracy"),
        (TRIPLED, "y += 6", "serious"),
        (PAIR, "y += 0.5", "accuracy"),
        (PAIR, "y += 1", "serious"),
        (CLIPPED_PAIR, "y[1] = 12", "accuracy"),
        (CLIPPED_PAIR, "y[1] = 16", "serious"),
        (DEQUANTIZE, "y += 1", "serious"),
        (BESIDE_QUANTIZING, "y += 1", "serious"),
        ("op: MatMulInteger\ndtype: uint8\ninputs: [[[3]], [[2]]]", "y += 1", "serious"),
        (NOOP, "y[:] = x", "convention"),
        (NOOP, "y[:] = -x", "serious"),
        (NOOP_IN_GRAPH, "y[:] = -x", "convention"),
        (NOOP_IN_GRAPH, "y[:] = x", "serious"),
        (ZERO_NORM, "y[y == 0] = np.nan", "convention"),
        (ZERO_NORM, "y[:] = np.nan", "serious"),
        (DIVIDE, "y[:] = x // 2", "convention"),
        (DIVIDE, "y[:] = np.rint(x / 2)", "convention"),
        (DIVIDE, "y += 1", "serious"),
        (DIVIDE_BY_WEIGHT, "y[:] = x // 2", "convention"),
        (CROSSED, "y[:] = 3", "convention"),
        (CROSSED, "y[:] = x", "serious"),
        (SHIFT, "y[x == 128] = 255", "convention"),
        (SHIFT, "y[:] = 255", "serious"),
        (BOXES.format("0, 0, 2, 1", 0.5), "y = y[:1]", "convention"),
        (BOXES.format("5, 5, 6, 6", 0.0), "y = y[:1]", "serious"),
        (SHORT_CACHE, "y[:] = 10", "convention"),
        (SHORT_CACHE, "y[:] = 30", "serious"),
        (
            OVERFLOWS_FLOAT8,
            "y = np.where(x > 448, np.uint8(0x7E), y.view(np.uint8)).view(y.dtype)",
            "extreme",
        ),
        (OVERFLOWS_FLOAT8, "y = np.where(x == 3, np.uint8(0x7E), y.view(np.uint8)).view(y.dtype)", "serious"),
        (MATRIX_DFT, "raise RuntimeError('too few axes')", "convention"),
        (MATRIX_DFT, "y = np.ones((4, 2), y.dtype)", "serious"),
        ("op: Neg\nsweep: [1]", "raise RuntimeError('Neg only supports:\\n * vectors')", "unsupported"),
    ],
)
def test_only_what_the_rule_explains_is_lowered(plant_in_cpu, run_case, case, fault, severity):
    plant_in_cpu(fault)
    result = run_case(case)
    assert grades(result) == {(severity, "" if severity == "serious" else "serious")}
    # A planted statement that fails by mistake would be serious too.
    assert {finding["kind"] == "error" for finding in result.findings()} == {fault.startswith("raise")}


@pytest.mark.parametrize(
    ("equation", "fault", "severity"),
    [("aB->aB", "pass", "convention"), ("aB->aB", "y += 1", "serious"), ("aB->?", "pass", "convention")],
)
def test_capitals_excuse_another_order_or_a_refusal(
    plant_in_cpu, plant_in_graphs, run_case, equation, fault, severity
):
    def edit(graph, request):
        for node in graph.node:
            if node.op_type == "Einsum":
                node.attribute[0].s = equation.encode()

    plant_in_cpu(fault)
    plant_in_graphs("cpu", edit)
    assert {found for found, _ in grades(run_case(CAPITALS))} == {severity}


@pytest.mark.parametrize(("row", "severity"), [([1235] * 17, "convention"), ([1, 2, 3, 5], "serious")])
def test_nan_in_float16_is_a_convention_only_where_a_one_pass_variance_cancels(
    plant_in_cpu, run_case, row, severity
):
    plant_in_cpu(f"y[x == {row[0]}] = np.nan")
    case = f"op: LayerNormalization\nopset: 17\ndtype: float16\ninputs: [[{row}], {[1] * len(row)}]"
    assert {found for found, _ in grades(run_case(case))} == {severity}


@pytest.mark.parametrize(
    ("dtype", "words", "severity"),
    [("int32", "Max has two types", "convention"), ("int32", "no", "serious"), ("int64", "Max", "serious")],
)
def test_a_refusal_is_onnxs_fault_only_at_an_invalid_node_of_a_body(
    plant_in, run_case, dtype, words, severity
):
    plant_in("cpu", opening=f"if b'CenterCropPad' in model: raise RuntimeError({words!r})")
    case = graph("t = CenterCropPad (a, c)  y = Neg (t)", f"<{dtype}[1] c = {{2}}>")
    assert {found for found, _ in grades(run_case(case, "--provider", "cpu"))} == {severity}


@pytest.mark.parametrize(
    ("middle", "lesser"),
    [("d = Cast <to = 1> (q)", "accuracy"), ("d = DequantizeLinear (q, s)", "convention")],
)
def test_steps_that_all_go_one_way_do_not_excuse_a_long_sum(plant_in_cpu, run_case, middle, lesser):
    values = [round(centre + number / 10_000, 4) for centre in (-20, 21) for number in range(2048)]
    case = f"""
        opset: 21
        graph: |
          g (float[4096] a) => (float[1] y) <float s = {{1}}, int8 z = {{0}}> {{
            q = QuantizeLinear (a, s, z)  {middle}  y = ReduceSum (d) }}
        inputs: {{a: {values}}}
        """
    for fault, severity in (("y += 100", lesser), ("y[...] = 0", "serious")):
        plant_in_cpu(fault)
        assert {finding["severity"] for finding in run_case(case).findings()} == {severity}


def test_equal_values_may_all_be_a_step_off_in_a_long_sum(plant_in_cpu, run_case):
    plant_in_cpu("y[...] = 0.24")  # as one pair with the second scale gives it
    case = """
        opset: 21
        graph: |
          g (float[1024] a) => (float[1] y) <float s = {0.1}, float t = {0.06}, uint8 z = {0}> {
            q = QuantizeLinear (a, s, z)  d = DequantizeLinear (q, s, z)
            r = QuantizeLinear (d, t, z)  e = DequantizeLinear (r, t, z)  y = ReduceMean (e) }
        inputs: {a: {value: 0.26, shape: [1024]}}
        """
    assert {finding["severity"] for finding in run_case(case).findings()} == {"convention"}


@pytest.mark.parametrize(("steps", "severity"), [(1, "accuracy"), (2, "serious")])
def test_a_step_of_float8_is_the_way_to_the_next_value(plant_in_cpu, run_case, steps, severity):
    plant_in_cpu(f"y = (y.view(np.uint8) + np.uint8({steps})).view(y.dtype)")
    result = run_case(TO_FLOAT8)
    assert {finding["severity"] for finding in result.findings()} == {severity}, result.out


@pytest.mark.parametrize(
    ("fault", "severity"), [("y[...] = 4 if y[1] == 5 else y", "extreme"), ("y += 1", "serious")]
)
def test_an_extreme_weight_counts_as_an_extreme_input(plant_in_cpu, run_case, fault, severity):
    plant_in_cpu(fault)
    as_graph = graph("y = Mod (c, a)", "<int64 c = {4294967297}>", "int64", "[5, 7]")
    as_node = "op: Mod\ndtype: int64\ninputs: [{value: 4294967297, constant: true}, [5, 7]]"
    for case in (as_graph, as_node):
        assert {finding["severity"] for finding in run_case(case).findings()} == {severity}


def test_a_real_limit_is_quoted_and_its_last_line_still_gives_the_id(run_case):
    result = run_case(RESIZE, "--provider", "cpu")
    (finding,) = result.findings()
    assert finding["severity"] == "unsupported"
    assert "only supports" in result.report["faults"][0]["title"]
    assert finding["error_words"].startswith("d inputs with the corresponding outermost")


def test_a_forbidden_call_stays_a_convention_if_its_error_states_a_limit(plant_in, run_case):
    plant_in("cpu", opening="if b'Mod' in model: raise RuntimeError('it takes floats by design')")
    case = "op: Mod\nopset: 13\ndtype: int32\nattributes: {fmod: 1}\ninputs: [[-7], [2]]"
    assert {found for found, _ in grades(run_case(case, "--provider", "cpu"))} == {"convention"}
