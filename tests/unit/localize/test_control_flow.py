"""`ovcheck model` inside If, Loop and Scan, on the real providers, with planted faults."""

import numpy as np
import onnx
import onnx.parser
import pytest

from ovcheck.ir.graph import all_nodes, subgraphs
from ovcheck.localize import body_checks

CPU = ("--provider", "cpu")

BRANCHES = """g (bool c, float[8] x) => (float[8] y) {
    e = Exp(x)
    [choice] y = If (c) <
        then_branch = a () => (float[8] y) <float[1] k = {3}> {
            t = Mul(e, k) [inner] s = Sin(t) [last] y = Add(s, x) },
        else_branch = b () => (float[8] y) { t = Neg(e) [last] y = Abs(t) }> }"""

ON_A_SUM = """g (float[8] x) => (float[8] y) <float zero = {0}> {
    e = Exp(x) total = ReduceSum <keepdims = 0> (e) c = Greater(total, zero)
    [choice] y = If (c) <then_branch = a () => (float[8] p) { t = Neg(e) [inner] p = Sin(t) },
                         else_branch = b () => (float[8] q) { q = Abs(e) }> }"""

LOOP = """g (float[8] x, int64 n) => (float[8] y) <bool go = {1}> {
    [loop] y = Loop (n, go, x) <body = b (int64 i, bool c, float[8] x) => (bool d, float[8] w) {
        d = Identity(c) [inner] s = Sin(x) w = Add(x, s) }> }"""

SCAN = """g (float[8] x, float[5, 8] rows) => (float[8] y, float[5, 8] all) {
    [scan] y, all = Scan <num_scan_inputs = 1, body = b (float[8] v, float[8] r) => (float[8] w, float[8] s) {
        [inner] s = Sin(r) w = Add(v, s) }> (x, rows) }"""

# The If takes its first branch only in the turn 7.
NESTED = """g (float[8] x, int64 n) => (float[8] y) <bool go = {1}, int64 rare = {7}> {
    [loop] y = Loop (n, go, x) <body = b (int64 i, bool c, float[8] v) => (bool d, float[8] w) {
        d = Identity(c) now = Equal(i, rare)
        [choice] w = If (now) <then_branch = p () => (float[8] s) { [inner] s = Sin(v) },
                               else_branch = q () => (float[8] m) { m = Neg(v) }> }> }"""

X = np.linspace(0.5, 2, 8, dtype=np.float32)


def check(ovcheck, text, *options, opset=18, **inputs):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> {text}')
    onnx.save(model, "m.onnx")
    np.savez("in.npz", **{"x": X, **inputs})
    return ovcheck("model", "m.onnx", "--input", "in.npz", *options)


def blamed(result):
    return [finding["nodes"] for finding in result.findings()]


def sine_as_cosine(graph, request):
    for node in all_nodes(graph):
        if node.op_type == "Sin":
            node.op_type = "Cos"


def sine_as_cosine_after(op):
    """A wrong fusion, which like any other needs the tensor between its nodes to be no output."""

    def edit(graph, request):
        results = {node.output[0] for node in all_nodes(graph) if node.op_type == op}
        results -= {port.name for port in graph.output}
        for node in all_nodes(graph):
            if node.op_type == "Sin" and node.input[0] in results:
                node.op_type = "Cos"

    return edit


@pytest.mark.parametrize(
    ("text", "inputs", "place"),
    [
        (BRANCHES, {"c": True}, "the then_branch of choice"),
        (ON_A_SUM, {}, "the then_branch of choice"),
        (LOOP, {"n": 2}, "the body of loop (turn 0)"),
        (NESTED, {"n": 9}, "the then_branch of choice, in the body of loop (turn 7)"),
    ],
    ids=["flag", "sum", "loop", "nested"],
)
def test_a_fault_inside_is_named_by_its_node_and_place(ovcheck, plant_in_graphs, text, inputs, place):
    plant_in_graphs("cpu", sine_as_cosine)
    result = check(ovcheck, text, *CPU, **inputs)
    assert (result.code, blamed(result)) == (1, [["inner"]]), result.out + result.err
    (finding,) = result.findings()
    assert "y" in finding["affects"] and finding["ops"] == ["Sin"]
    assert f"lies in {place}" in result.prose


@pytest.mark.parametrize(
    ("text", "inputs", "first"),
    [(BRANCHES, {"c": True}, "Mul"), (ON_A_SUM, {}, "Neg")],
    ids=["unfolded", "kept"],
)
def test_nodes_that_fail_only_together_in_a_branch(ovcheck, plant_in_graphs, text, inputs, first):
    plant_in_graphs("cpu", sine_as_cosine_after(first))
    result = check(ovcheck, text, *CPU, **inputs)
    assert blamed(result) == [[f"choice/then_branch/{first}_0", "inner"]], result.out + result.err


# An infinity is cast to an integer, as in T5. No element of that is used, but it leaves the whole open.
OPEN = BRANCHES.replace(
    "t = Mul(e, k)",
    """z = Sub(x, x) r = Relu(e) big = Concat <axis = 0> (r, z) l = Log(big) i = Cast <to = 7> (l)
    first = Constant <value_ints = [1]> () j = Gather(i, first) f = Cast <to = 1> (j) t = Add(e, f)""",
)


@pytest.mark.parametrize(
    ("text", "inputs"),
    [(BRANCHES, {"c": True}), (LOOP, {"n": 1}), (OPEN, {"c": True})],
    ids=["If", "Loop", "open"],
)
def test_a_node_that_is_wrong_only_in_a_body_is_named(ovcheck, plant_in_graphs, text, inputs):
    def in_bodies(graph, request):
        for node in graph.node:
            for body in subgraphs(node):
                sine_as_cosine(body, request)

    plant_in_graphs("cpu", in_bodies)
    result = check(ovcheck, text, *CPU, **inputs)
    assert (result.code, blamed(result)) == (1, [["inner"]]), result.out + result.err


def test_an_if_that_spoils_any_result_is_named_itself(ovcheck, plant_in_graphs):
    def negate(graph, request):
        for at, node in reversed(list(enumerate(graph.node))):
            if node.op_type == "If":
                result, node.output[0] = node.output[0], f"planted{at}"
                graph.node.insert(at + 1, onnx.helper.make_node("Neg", node.output[:1], [result]))

    plant_in_graphs("cpu", negate)
    result = check(ovcheck, BRANCHES.replace("bool c, float[8] x", "float[8] x, bool c"), *CPU, c=True)
    assert (result.code, blamed(result)) == (1, [["choice"]]), result.out + result.err


def test_a_fault_of_the_if_itself_names_the_if(ovcheck, plant_in_graphs):
    def swap_branches(graph, request):
        for node in all_nodes(graph):
            if node.op_type == "If":
                first, second = node.attribute
                first.name, second.name = second.name, first.name

    plant_in_graphs("cpu", swap_branches)
    result = check(ovcheck, BRANCHES, *CPU, c=True)
    assert (result.code, blamed(result)) == (1, [["choice"]]), result.out + result.err
    assert result.findings()[0]["affects"] == ["y"]


def test_a_fault_of_the_loop_itself_names_the_loop(ovcheck, plant_in_graphs):
    def forget_the_state(graph, request):
        for node in graph.node:
            if node.op_type == "Loop":
                (body,) = subgraphs(node)
                body.node.append(onnx.helper.make_node("Identity", [body.input[2].name], ["planted"]))
                body.output[1].name = "planted"

    plant_in_graphs("cpu", forget_the_state)
    result = check(ovcheck, LOOP, *CPU, n=2)
    assert (result.code, blamed(result)) == (1, [["loop"]]), result.out + result.err


def test_a_fault_in_a_middle_turn_is_found_once_the_loop_is_wrong(ovcheck, plant_in_graphs):
    def clip_what_sine_reads(graph, request):
        for body in (graph, *(body for node in graph.node for body in subgraphs(node))):
            for at, node in reversed(list(enumerate(body.node))):
                if node.op_type == "Sin":
                    clipped = f"planted{at}"
                    source, node.input[0] = node.input[0], clipped
                    body.node.insert(at, onnx.helper.make_node("Relu", [source], [clipped]))

    plant_in_graphs("cpu", clip_what_sine_reads)
    rows = np.ones((5, 8))
    rows[2] = -1
    result = check(ovcheck, SCAN, *CPU, rows=rows)
    assert blamed(result) == [["inner"]] and "(turn 2)" in result.prose, result.out + result.err


def test_a_branch_that_is_not_taken_is_not_counted_as_judged(ovcheck, plant_in_graphs):
    plant_in_graphs("cpu", sine_as_cosine)
    result = check(ovcheck, BRANCHES, *CPU, c=False)
    assert result.code == 0, result.out + result.err
    run = result.run(case="m")
    assert (run["points"], run["unchecked"], run["coverage"]) == (7, 3, 0.5)
    assert result.run(op="If")["status"] == "unjudged"
    assert "then_branch of choice, which has 3 nodes; to reach it, give c as true" in result.prose
    assert check(ovcheck, BRANCHES, *CPU, "--min-coverage", "0.9", c=False).code not in (0, 1)


def test_with_no_input_a_flag_is_tried_both_ways(ovcheck, plant_in_graphs):
    check(ovcheck, BRANCHES, *CPU, c=True)
    result = ovcheck("model", "m.onnx", *CPU)
    assert (result.code, result.run(case="m")["coverage"], len(result.runs())) == (0, 1, 1), result.out
    plant_in_graphs("cpu", sine_as_cosine)
    assert blamed(ovcheck("model", "m.onnx", *CPU)) == [["inner"]]


def test_a_node_that_fails_inside_leaves_its_loop_judged(ovcheck, plant_in_graphs):
    def unknown_sine(graph, request):
        for node in all_nodes(graph):
            if node.op_type == "Sin":
                node.input.append(node.input[0])

    plant_in_graphs("cpu", unknown_sine)
    result = check(ovcheck, LOOP, *CPU, n=1)
    assert blamed(result) == [["inner"]] and len(result.runs()) == 1, result.out + result.err


def test_an_if_that_fails_is_named_beside_another_failure(ovcheck, plant_in_graphs):
    def break_nodes(graph, request):
        for node in all_nodes(graph):
            if node.op_type in ("Exp", "Floor"):  # one outside, and one in the branch that is not taken
                node.input.append(node.input[0])

    plant_in_graphs("cpu", break_nodes)
    result = check(ovcheck, BRANCHES.replace("Abs", "Floor"), *CPU, c=True)
    assert blamed(result) == [["Exp_0"], ["choice"]], result.out + result.err


def test_a_loop_of_no_turn_judges_nothing_inside(ovcheck):
    result = check(ovcheck, LOOP, *CPU, n=0)
    assert result.run(case="m")["coverage"] == 0.25, result.out + result.err
    assert "body of loop, which has 3 nodes; to reach it, give other values of n" in result.prose


def test_a_long_loop_is_judged_in_a_few_turns(ovcheck):
    result = check(ovcheck, NESTED, *CPU, n=12)
    assert (result.code, blamed(result)) == (0, []), result.out + result.err
    assert result.run(case="m", provider="cpu")["coverage"] == 1
    assert "alone in 4 of its 12 turns" in result.prose


def test_each_provider_is_right_inside_a_scan(ovcheck):
    result = check(ovcheck, SCAN, rows=np.ones((5, 8)))
    assert (result.code, blamed(result)) == (0, []), result.out + result.err
    assert [(run["status"], run["points"]) for run in result.runs(case="m")] == [("ok", 4)] * 2


def test_a_provider_that_takes_nothing_of_a_loop_declines_it(ovcheck):
    text = """g (seq(float[8]) x) => (seq(float[8]) y) {
        n = SequenceLength(x) none = SequenceEmpty()
        y = Loop (n, , none) <body = b (int64 i, bool c, seq(float[8]) v) => (bool d, seq(float[8]) w) {
            d = Identity(c) item = SequenceAt(x, i) s = Shape(item) w = SequenceInsert(v, item) }> }"""
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {text}'), "m.onnx")
    result = ovcheck("model", "m.onnx")
    assert result.code == 0, result.out + result.err
    assert [run["status"] for run in result.runs(case="m")] == ["ok", "declined"]


def test_the_whole_model_runs_with_its_control_flow(ovcheck, plant_in_graphs):
    seen = []
    plant_in_graphs("cpu", lambda graph, request: seen.append((request.calls.default, graph.node[-1])))
    assert check(ovcheck, BRANCHES, *CPU, c=True).code == 0
    written = onnx.load("m.onnx").graph.node[-1]
    assert (True, written) in seen and (False, written) in seen


def test_a_stop_before_the_bodies_are_checked_is_no_pass(ovcheck, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(body_checks, "turns_of", interrupt)
    result = check(ovcheck, LOOP, *CPU, n=3)
    assert (result.code, result.run(case="m")["status"]) == (130, "unjudged")


def test_a_bug_report_has_no_name_from_inside(ovcheck, plant_in_graphs, tmp_path):
    plant_in_graphs("cpu", sine_as_cosine)
    text = (
        NESTED.replace("inner", "secret_node").replace("choice", "secret_if").replace("rare", "secret_turn")
    )
    result = check(ovcheck, text.replace("[loop]", "[secret_loop]"), *CPU, "--repro", "out", n=9)
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert result.code == 1 and files, result.out + result.err
    assert not [path for path in files if b"secret" in path.read_bytes()]


def test_a_node_that_is_invalid_only_once_it_is_cut_out_is_not_blamed(ovcheck, plant_in_graphs):
    # Range gets a vector, which ONNX cannot see behind the If.
    text = """g (bool c, float[8] x, int64[1] n) => (float[8] y, int64[?] r) <int64 a = {0}, int64 d = {1}> {
        m = If (c) <then_branch = t () => (int64[] p) { p = Abs(n) },
                    else_branch = e () => (int64[] q) { q = Squeeze(n) }>
        r = Range(a, m, d)
        [inner] y = Sin(x) }"""

    def give_the_sine_two_inputs(graph, request):
        for node in graph.node:
            if node.op_type == "Sin":
                node.input.append(node.input[0])

    plant_in_graphs("cpu", give_the_sine_two_inputs)
    result = check(ovcheck, text, *CPU, c=np.array(True), n=np.array([3]))
    assert blamed(result) == [["inner"]], result.out
