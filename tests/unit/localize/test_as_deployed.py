"""`ovcheck model` judges the model that the user has, in the session that the user runs."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from ovcheck.errors import SourceLocation
from ovcheck.ir.load import load_model
from ovcheck.localize import other_size_check
from ovcheck.reference.graph_tolerance import GraphTolerance
from ovcheck.runtimes.client import Runner
from tests.networks import Network

THREE = "g (float[{n}] x0) => (float[{n}] y) {{ [e] a = Exp(x0) [s] b = Sin(a) [n] y = Neg(b) }}"
SETTINGS = "self._session.get_session_options()"


def save(text, opsets='"": 18', ir_version=9):
    onnx.save(
        onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{opsets}]> {text}"), "m.onnx"
    )
    return "m.onnx"


NESTED = """g (float[4] x0) => (float[4] y, float[4] z) { y = l.Outer(x0) z = l.Outer <a = 0.25> (x0) }
<domain: "l", opset_import: ["l": 1]> Outer <a> (x) => (y) { y = l.Inner <alpha: float = @a> (x) }
<domain: "l", opset_import: ["": 18]> Inner <alpha: float = 0.5> (x) => (y) {
    y = LeakyRelu <alpha: float = @alpha> (x) }"""


def test_the_reference_keeps_default_attributes_and_opsets_of_functions(run_case):
    """A default also holds where an outer function hands on an attribute that it was not given."""
    graph = load_model(Path(save(NESTED, '"l": 1')), SourceLocation("m.onnx"))
    assert (graph.opset, [node.attributes["alpha"] for node in graph.nodes]) == (18, [0.5, 0.25])
    save(NESTED.replace("l.Outer(x0)", "l.Inner(x0)"), '"l": 1')
    result = run_case("model: m.onnx\ninputs: {x0: [-1, 2, -3, 4]}\nexpect: {y: [-0.5, 2, -1.5, 4]}")
    assert [run["status"] for run in result.runs()] == ["ok", "ok"], result.out


@pytest.mark.parametrize("calls", ["a = l.F(x0) y = l.G(a)", "a = l.G(x0) y = l.F(a)"])
def test_a_function_keeps_its_default_inside_another_that_is_called_later(ovcheck, calls):
    functions = """<domain: "l", opset_import: ["": 18]> F <alpha: float = 0.5> (x) => (y) {
        y = LeakyRelu <alpha: float = @alpha> (x) }
    <domain: "l", opset_import: ["l": 1]> G (x) => (y) { y = l.F(x) }"""
    model = save(f"g (float[8] x0) => (float[8] y) {{ {calls} }} {functions}", '"": 18, "l": 1')
    assert ovcheck("model", model, "--provider", "cpu").code == 0


def test_a_default_value_of_a_type_that_numpy_lacks_can_be_overridden(run_case):
    graph = "g (bfloat16[2] w = {0, 0}) => (float[2] y) { y = Cast <to = 1> (w) }"
    result = run_case(f"graph: '{graph}'\ninputs: {{w: [1, 2]}}", "--provider", "cpu", "--optimizer", "off")
    assert result.run()["status"] == "ok", result.out


def test_an_unjudged_node_does_not_hide_an_ignored_override(ovcheck, plant_in):
    """The planted provider keeps to a default value."""
    keep = "[item.name for item in self._session.get_overridable_initializers()]"
    plant_in("cpu", before=f"feeds = {{name: value for name, value in feeds.items() if name not in {keep}}}")
    text = """g (float[2] x0, float[2] w = {1, 2}) => (float[2] y, float[1, 2] z) {
        [m] a = Mul(x0, w) y = Sin(a) axes = Constant <value_ints = [0]> () w2 = Unsqueeze(y, axes)
        z = com.microsoft.Trilu(w2) }"""
    np.savez("in.npz", x0=[1.0, 1.0], w=[5.0, 6.0])
    result = ovcheck(
        "model", save(text, '"": 18, "com.microsoft": 1'), "--input", "in.npz", "--provider", "cpu"
    )
    assert (result.code, [item["nodes"] for item in result.findings()]) == (1, [["m"]])


def test_a_sequence_output_is_judged(ovcheck, plant_in):
    plant_in(
        "cpu", f"y.dtype.names and y['container'].item()[0].__iadd__({SETTINGS}.intra_op_num_threads > 1)"
    )
    text = "g (float[2] x0) => (seq(float[2]) y) { a = Exp(x0) b = Sin(a) y = SequenceConstruct(b) }"
    assert {item["cause"] for item in ovcheck("model", save(text), "--provider", "cpu").findings()} == {
        "threads"
    }


def test_an_opset_of_another_domain_that_does_not_load_is_no_pass(ovcheck):
    result = ovcheck("model", save(THREE.format(n=4), '"": 18, "ai.onnx.ml": 99'), "--provider", "cpu")
    assert (result.code, "cannot load this opset" in result.err) == (3, True), result.out


@pytest.mark.parametrize("provider", ["cpu", "openvino"])
def test_a_default_session_gets_the_model_as_it_is_written(ovcheck, monkeypatch, provider):
    text = NESTED.replace("x0) =>", "x0, float[1] w = {2}) =>").replace("y = l.Outer(x0)", "y = Mul(x0, w)")
    written, sent, real = onnx.load(save(text, '"": 18, "l": 1', ir_version=10)), [], Runner.run
    monkeypatch.setattr(Runner, "run", lambda self, request: sent.append(request) or real(self, request))
    assert ovcheck("model", "m.onnx", "--provider", provider).code == 0
    models = [onnx.load_from_string(request.model) for request in sent if request.calls.default]
    assert models and all(onnx.printer.to_text(model) == onnx.printer.to_text(written) for model in models)


def test_a_weight_may_be_newer_than_the_opset(run_case):
    model = onnx.load(save(THREE.format(n=4), ir_version=10))
    model.graph.initializer.append(onnx.helper.make_tensor("unused", onnx.TensorProto.INT4, [2], [1, 2]))
    onnx.save(model, "m.onnx")
    assert run_case("model: m.onnx", "--provider", "cpu").code == 0


def test_an_ir_version_that_the_runtime_refuses_is_a_finding(ovcheck):
    result = ovcheck("model", save(THREE.format(n=4), ir_version=99), "--provider", "cpu")
    (finding,) = result.findings()
    assert (result.code, finding["kind"], "IR version" in finding["message"]) == (1, "error", True)
    assert "3 of 3 nodes judged alone: none wrong" in result.prose and "nodes" not in finding


def test_a_missing_kernel_is_a_finding_in_a_model_and_names_its_node(ovcheck):
    save("g (bfloat16[4] x0) => (bfloat16[4] y) { a = Identity(x0) [hard] b = Neg(a) y = Identity(b) }")
    result = ovcheck("model", "m.onnx", "--provider", "cpu")
    assert (result.code, [(item["kind"], item["nodes"]) for item in result.findings()]) == (
        1,
        [("error", ["hard"])],
    )


def test_a_model_that_loads_only_with_the_optimizer_off_has_that_cause(ovcheck, plant_in):
    refuse = "raise Declined(Refusal.NO_KERNEL, 'Failed to find kernel for Fused')"
    pair = "b'Sin' in model and b'Exp' in model and b'member' not in model"
    fused = "options['settings'].optimizer != 'off' and not options['settings'].disabled_passes"
    plant_in("cpu", opening=f"if {pair} and {fused}: {refuse}")
    result = ovcheck("model", save(THREE.format(n=4)), "--provider", "cpu")
    (finding,) = result.findings()
    assert (result.code, finding["cause"], finding["nodes"]) == (1, "optimizer", ["e", "s"])
    assert "switched off, the model is right" in result.prose


def test_an_invalid_model_is_the_users_mistake(ovcheck):
    text = "g (float[4] x0, int64[4] k) => (float[4] y) { y = Add(x0, k) }"
    result = ovcheck("model", save(text))
    assert (result.code, result.report) == (2, None), result.out


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (f"{SETTINGS}.intra_op_num_threads > 1", "threads"),
        (f"int({SETTINGS}.graph_optimization_level) > 0", "optimizer"),
        ("y.size > getattr(self, 'size', y.size); self.size = y.size", "later-call"),
    ],
)
def test_a_fault_of_the_default_session_is_found_in_a_model(ovcheck, plant_in, monkeypatch, fault, cause):
    real = Runner.passes  # none of them is to blame, and each that is tried costs a session
    monkeypatch.setattr(Runner, "passes", lambda self, model: real(self, model)[:3])
    plant_in("openvino", f"y += {fault}")
    result = ovcheck("model", save(THREE.format(n="n")), "--shape", "x0=4")
    seen = {(item["cause"], item["only_in"], *item["affects"]) for item in result.findings()}
    assert (result.code, seen) == (1, {(cause, "default", "y")})


def test_a_model_that_is_right_as_deployed_says_so(ovcheck, plant_in):
    plant_in("openvino", f"y += int({SETTINGS}.graph_optimization_level) == 0 and y.size == 4")
    result = ovcheck("model", save("g (float[4] x0) => (float[4] y) { y = Sin(x0) }"))
    assert [finding["only_in"] for finding in result.findings()] == ["isolated"]
    assert "openvino: diverged in the isolated run, but not in a default session" in result.prose


NO_REFERENCES = """g (float[2, 2] x0) => (float[2, 2] y, float[2, 2] z) {
    a = com.microsoft.Trilu(x0) b = com.microsoft.Trilu(a) y = Neg(b) z = com.microsoft.Trilu(b) }"""


@pytest.mark.parametrize(
    ("options", "code", "status"),
    [([], 3, "unjudged"), (["--min-coverage", "0.25"], 0, "ok"), (["--min-coverage", "30%"], 3, "unjudged")],
)
def test_a_model_whose_main_nodes_were_not_judged_is_not_ok(ovcheck, options, code, status):
    result = ovcheck(
        "model", save(NO_REFERENCES, '"": 18, "com.microsoft": 1'), "--provider", "cpu", *options
    )
    run = result.run(case="m")
    assert (result.code, run["status"], run["coverage"]) == (code, status, 0.25)
    assert "1 of 4 nodes (25%) judged" in result.prose and "the model loads and runs" in result.prose


def test_the_nodes_that_hold_the_weights_are_main_nodes(ovcheck):
    network = Network([2, 64])
    network.add("TransposeMatMul", np.eye(64), domain="com.microsoft")
    for _ in range(5):
        network.add("Sin")
    assert ovcheck("model", network.save("m.onnx"), "--provider", "cpu").run(case="m")["status"] == "unjudged"


CHAOTIC = """g (float[64] x0) => (float[64] y) <float k = {1000}> {
    a = Sin(x0) b = Mul(a, k) c = Sin(b) d = Mul(c, k) e = Sin(d) f = Mul(e, k) y = Sin(f) }"""


def test_an_allowance_as_large_as_the_signal_is_no_pass(ovcheck, run_case, plant_in):
    """The planted result is nonsense, and so is any honest one."""
    plant_in("cpu", "y = y * 0.8 if 'x0' in feeds and not others else y")
    save(CHAOTIC)
    for result in (
        ovcheck("model", "m.onnx", "--provider", "cpu"),
        run_case("model: m.onnx", "--provider", "cpu"),
    ):
        run = result.runs()[0]
        assert (result.code, run["status"], run["allowance"] > 1) == (3, "unjudged", True), result.out
        assert "allowance for rounding" in run["reason"]


# Rounding moves its output by a few percent, and the allowance is far over 10%.
SENSITIVE = """g (float[64] x0) => (float[64] y) <float k = {700}> {
    a = Sin(x0) b = Mul(a, k) c = Sin(b) d = Mul(c, k) y = Sin(d) }"""


def with_sines_rounded_up(graph, request):
    """By about 1 ULP, which is within Sin's budget."""
    graph.initializer.append(onnx.numpy_helper.from_array(np.float32(1 + 2**-23), "up"))
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Sin":
            graph.node.insert(index + 1, onnx.helper.make_node("Mul", [f"s{index}", "up"], node.output))
            node.output[0] = f"s{index}"


@pytest.mark.parametrize(("factor", "code", "status"), [(1, 0, "ok"), (0.97, 3, "unjudged")])
@pytest.mark.parametrize(("sensitive", "how"), [(0, "the provider itself gave it"), (8, "carried on")])
def test_a_wide_allowance_is_a_pass_only_if_every_step_is_right(
    ovcheck, plant_in, plant_in_graphs, monkeypatch, factor, code, status, sensitive, how
):
    """The second fault is in the whole alone, and small enough to hide in the allowance."""
    monkeypatch.setattr("ovcheck.localize.far_outputs._MOST_SENSITIVE", sensitive)
    plant_in_graphs("cpu", with_sines_rounded_up)
    plant_in("cpu", f"y = y * np.float32({factor}) if 'x0' in feeds and not others else y")
    result = ovcheck("model", save(SENSITIVE), "--provider", "cpu")
    assert (result.code, result.runs()[0]["status"]) == (code, status), result.out
    assert (how in result.prose) == (status == "ok")


def test_a_result_that_cancels_to_zero_is_still_judged(run_case):
    graph = "g (float[4] x) => (float[4] y) { a = Exp(x) b = Exp(x) y = Sub(a, b) }"
    assert [run["status"] for run in run_case(f"graph: '{graph}'").runs()] == ["ok", "ok"]


def test_a_stated_result_is_not_blurred_by_the_allowance(run_case):
    graph = "g (float[1] x) => (float[1] y) { a = Sqrt(x) y = Floor(a) }"
    case = f"graph: '{graph}'\ninputs: {{x: [4]}}\nexpect: {{y: [%d]}}"
    assert [run_case(case % value, "--provider", "cpu").code for value in (2, 1)] == [0, 1]


@pytest.mark.parametrize(
    ("fault", "causes"),
    [("pass", []), ("y += y.size != getattr(self, 'size', y.size); self.size = y.size", ["later-call"])],
)
def test_a_costly_model_needs_the_reference_at_another_size_only_if_it_changes(
    ovcheck, plant_in, monkeypatch, fault, causes
):
    sizes, real = set(), GraphTolerance.__init__

    def spy(self, graph, stacks, *others, **named):
        sizes.update(rows.size for rows in stacks.values())
        real(self, graph, stacks, *others, **named)

    monkeypatch.setattr(GraphTolerance, "__init__", spy)
    monkeypatch.setattr(other_size_check, "COSTLY_ELEMENTS", 0)
    plant_in("cpu", fault)
    # With --real-data, no made-up values are tried for the JSON report, so the sizes are the check's own.
    result = ovcheck("model", save(THREE.format(n="n")), "--shape", "n=4", "--provider", "cpu", "--real-data")
    assert [finding["cause"] for finding in result.findings()] == causes
    assert sizes == ({4, 5} if causes else {4})


def test_an_error_that_needs_our_identity_nodes_is_no_finding_of_a_model(ovcheck, plant_in):
    refuse_bare = (
        "if b'Identity' not in model and options['settings'].threads == 1: raise Declined(Refusal.NOT_TAKEN)"
    )
    fail_padded = "if b'Identity' in model: raise RuntimeError('planted')"
    plant_in("openvino", opening=f"if b'Sin' in model:\n{' ' * 12}{refuse_bare}\n{' ' * 12}{fail_padded}")
    result = ovcheck("model", save("g (float[4] x0) => (float[4] y) { y = Sin(x0) }"))
    assert (result.code, result.findings()) == (0, []), result.out + result.err
