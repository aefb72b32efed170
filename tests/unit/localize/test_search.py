"""`ovcheck model` on the real providers, with planted faults."""

from itertools import islice

import numpy as np
import onnx
import onnx.parser
import pytest

from ovcheck.engine.check_variant import VariantCheck
from ovcheck.localize import steps
from ovcheck.operators.operator import NoReference
from tests.networks import Network, overflowing, pad_then_pool


def blamed(result):
    return [(run["provider"], finding["nodes"]) for run in result.runs() for finding in run["findings"]]


def save_text(text, opset=18, domains=""):
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}{domains}]> {text}'), "m.onnx"
    )
    return "m.onnx"


def fuse_pad_into_pool(graph, request):
    """A wrong optimizer: the pool pads for itself, and so leaves the zeros out of its mean."""
    pads = {node.output[0]: node for node in graph.node if node.op_type == "Pad"}
    for node in graph.node:
        if (
            request.calls.settings.optimizer != "off"
            and node.op_type == "AveragePool"
            and node.input[0] in pads
        ):
            node.input[0] = pads[node.input[0]].input[0]
            node.attribute.append(onnx.helper.make_attribute("pads", [0, 0, 1, 1]))


@pytest.fixture
def dropped_nan(plant_in):
    """The CPU provider reads NaN as 0, also where OpenVINO leaves a node to it."""
    for provider in ("cpu", "openvino"):
        plant_in(provider, before="feeds = {name: np.nan_to_num(value) for name, value in feeds.items()}")


@pytest.mark.parametrize("width", [16, 256])
@pytest.mark.usefixtures("naive_logsumexp")
def test_it_names_the_faulty_node_and_no_other(ovcheck, width):
    result = ovcheck("model", overflowing(width).save("net.onnx"))
    assert (result.code, blamed(result)) == (1, [("openvino", ["lse"])]), result.out
    (finding,) = result.findings()
    assert (finding["kind"], finding["cause"], finding["affects"]) == ("inf", "naive-float32", ["add49_out"])
    assert result.run(provider="cpu")["status"] == "ok"
    assert len(result.run(provider="openvino")["nodes_on_provider"]) == 50
    assert "lse (ReduceLogSumExp)" in result.out


@pytest.mark.usefixtures("naive_logsumexp")
def test_two_faults_come_in_graph_order_with_distinct_stable_ids(ovcheck):
    overflowing(8, 15, faults=("z", "a")).save("net.onnx")
    first, second = ovcheck("model", "net.onnx"), ovcheck("model", "net.onnx", "--seed", 1, "--jobs", 1)
    assert blamed(first) == [("openvino", ["z"]), ("openvino", ["a"])]
    ids = [finding["id"] for finding in first.findings()]
    assert len(set(ids)) == 2
    assert ids == [finding["id"] for finding in second.findings()]


@pytest.mark.usefixtures("naive_logsumexp")
def test_faults_that_spoil_an_output_only_together_both_affect_it(ovcheck):
    model = save_text(
        """g (float[2, 4] x) => (float[2, 1] y) <float big = {300}, int64[1] axes = {1}> {
            logits = Add(x, big)
            [first] a = ReduceLogSumExp(logits, axes)
            [second] b = ReduceLogSumExp(logits, axes)
            y = Min(a, b) }"""
    )
    findings = ovcheck("model", model).findings()
    assert [(item["nodes"], item["affects"]) for item in findings] == [
        (["first"], ["y"]),
        (["second"], ["y"]),
    ]


@pytest.mark.usefixtures("naive_logsumexp")
def test_a_fault_that_later_nodes_hide_does_not_affect_the_outputs(ovcheck):
    model = save_text(
        """g (float[2, 4] x) => (float[2, 1] y) <float big = {300}, float one = {1}, int64[1] axes = {1}> {
            logits = Add(x, big)
            [hidden] a = ReduceLogSumExp(logits, axes)
            capped = Min(a, one)
            [shown] b = ReduceLogSumExp(logits, axes)
            y = Add(capped, b) }"""
    )
    findings = ovcheck("model", model).findings()
    assert [(item["nodes"], item["affects"]) for item in findings] == [(["hidden"], []), (["shown"], ["y"])]


@pytest.mark.usefixtures("naive_logsumexp")
def test_fusion_faults_are_reduced_and_saved_without_other_weights(ovcheck, tmp_path, plant_in_graphs):
    plant_in_graphs("cpu", fuse_pad_into_pool)
    network = Network([1, 2, 8, 8], opset=19)
    for suffix in "12":
        network.dense(6)
        pad_then_pool(network, suffix)
    network.log_softmax_near_300("lse")
    result = ovcheck("model", network.save("net.onnx"), "--save-cases", "saved")
    assert blamed(result) == [("cpu", ["pad1", "pool1"]), ("cpu", ["pad2", "pool2"]), ("openvino", ["lse"])]
    assert [finding["cause"] for finding in result.findings(provider="cpu")] == ["optimizer"] * 2
    parts = [onnx.load(path).graph for path in (tmp_path / "saved").glob("*.onnx")]
    assert [(len(part.node), len(part.initializer)) for part in parts] == [(2, 1)] * 2
    (tmp_path / "net.onnx").unlink()
    again = ovcheck("run", "saved")
    assert sorted(item["cause"] for item in again.findings()) == ["naive-float32", "optimizer", "optimizer"]


@pytest.mark.parametrize("domain", ["com.microsoft", "org.example"])
@pytest.mark.usefixtures("naive_logsumexp")
def test_nodes_after_a_custom_one_are_still_checked(ovcheck, domain):
    network = Network([2, 8])
    network.dense(2)
    network.add("Trilu", name="custom", domain=domain)
    network.log_softmax_near_300("lse")
    result = ovcheck("model", network.save("net.onnx"))
    assert (result.code, blamed(result)) == (1, [("openvino", ["lse"])]), result.out
    assert "custom" in result.runs(provider="cpu", status="unjudged")[-1]["reason"]
    assert f"unjudged: {domain}.Trilu (custom)" in result.out


def test_control_flow_and_sequences_are_judged(ovcheck):
    model = save_text(
        """g (float[4] x) => (float[4] y, seq(float[4]) s) <int64 first = {0}, float zero = {0}> {
            e = Exp(x) s = SequenceConstruct(e, x) t = SequenceAt(s, first)
            total = ReduceSum <keepdims = 0> (t) c = Greater(total, zero)
            y = If (c) <then_branch = a () => (float[4] p) { p = Log(t) },
                        else_branch = b () => (float[4] q) { q = Neg(x) }> }"""
    )
    result = ovcheck("model", model, "--provider", "cpu")
    assert result.code == 0, result.out + result.err
    assert result.run(case="m")["status"] == "ok"
    assert "7 of 7 nodes judged alone" in result.prose


def test_a_nan_of_the_models_own_blames_no_provider(ovcheck):
    model = save_text("g (float[8] x) => (float[8] y) { t = Neg(x) [root] r = Sqrt(t) y = Add(r, x) }")
    np.save("x.npy", np.linspace(-2, 2, 8, dtype=np.float32))
    result = ovcheck("model", model, "--input", "x.npy")
    assert result.code == 0
    assert "NaN or infinity in y, starting at the node root (Sqrt)" in result.prose


def test_a_harmless_overshoot_is_a_note_unless_strict(ovcheck):
    model = save_text("g (float[20000] x) => (float[20000] y) { [t] t = Tanh(x) y = Add(t, x) }")
    np.save("x.npy", np.linspace(7, 10, 20000, dtype=np.float32))
    usual, strict = (
        ovcheck("model", model, "--input", "x.npy", "--provider", "cpu", *more) for more in ([], ["--strict"])
    )
    assert usual.code == 0
    # Whether this Tanh exceeds 1 depends on the instruction set.
    assert ("leaves the operator's range at t" in usual.prose) == (blamed(strict) == [("cpu", ["t"])])


def test_a_broken_provider_blames_nothing(ovcheck):
    overflowing(4, 6).save("net.onnx")
    result = ovcheck("model", "net.onnx", "--provider-option", "openvino:device_type=NOWHERE")
    assert (result.code, blamed(result), result.report["complete"]) == (3, [], False)


def test_a_failure_of_the_check_itself_blames_nothing(ovcheck, monkeypatch):
    network = Network([1, 1, 2, 2], opset=19)
    pad_then_pool(network)

    def fail(self):
        raise MemoryError

    monkeypatch.setattr(steps, "cleared", lambda cutter, evaluated, *others: list(evaluated)[:0])
    monkeypatch.setattr(VariantCheck, "run", fail)
    result = ovcheck("model", network.save("net.onnx"), "--provider", "cpu")
    assert (result.code, blamed(result)) == (3, [])
    assert "ovcheck failed" in result.err


def test_a_model_that_nobody_can_judge_is_no_pass(ovcheck):
    model = save_text(
        "g (float[2] x) => (float[2] y) { y = org.example.Thing(x) }", domains=', "org.example": 1'
    )
    result = ovcheck("model", model)
    assert result.code == 3
    assert not [run for run in result.runs() if run["status"] == "ok"]


def test_strings_inside_a_model_are_judged(ovcheck):
    model = save_text(
        "g (float[2] x) => (float[2] y) { s = Cast <to = 8> (x) f = Cast <to = 1> (s) y = Exp(f) }"
    )
    result = ovcheck("model", model, "--provider", "cpu")
    assert (result.code, "3 of 3 nodes judged alone" in result.prose) == (0, True), result.out + result.err


def test_an_overshoot_that_spoils_an_output_is_a_finding(ovcheck):
    model = save_text(
        """g (float[20000] x) => (float[20000] y) <float one = {1}> {
            [t] t = Tanh(x) room = Sub(one, t) y = Sqrt(room) }"""
    )
    np.save("x.npy", np.linspace(7, 10, 20000, dtype=np.float32))
    usual, strict = (
        ovcheck("model", model, "--input", "x.npy", "--provider", "cpu", *more) for more in ([], ["--strict"])
    )
    assert blamed(usual) == blamed(strict)


@pytest.mark.usefixtures("naive_logsumexp")
def test_every_format_a_repro_and_a_baseline_work(ovcheck, tmp_path):
    overflowing(4, 6, faults=("<faulty>",)).save("net.onnx")
    formats = ("--markdown", "r.md", "--html", "r.html", "--junit", "r.xml", "--repro", "repro")
    ovcheck("model", "net.onnx", *formats, "--baseline", "known.json", "--update-baseline")
    assert "faulty" in (tmp_path / "r.xml").read_text()
    assert all("ReduceLogSumExp_" in (tmp_path / name).read_text() for name in ("r.md", "r.html"))
    assert list((tmp_path / "repro").rglob("*.py"))
    assert ovcheck("model", "net.onnx", "--baseline", "known.json").code == 0
    overflowing(4, 9, faults=("<faulty>", "new")).save("net.onnx")
    assert ovcheck("model", "net.onnx", "--baseline", "known.json").code == 1


@pytest.mark.usefixtures("dropped_nan")
def test_a_node_left_to_the_cpu_provider_is_blamed_only_there(ovcheck):
    save_text(
        """g (float[8] x, double[3] d) => (float[8] y, double[1] top) {
            a = Exp(x) b = Neg(a) c = Exp(b) y = Neg(c) [most] top = ReduceMax(d) }"""
    )
    np.savez("in.npz", x=np.ones(8), d=[1, np.nan, 2])
    result = ovcheck("model", "m.onnx", "--input", "in.npz")
    assert blamed(result) == [("cpu", ["most"])], result.out
    assert result.run(case="m", provider="openvino")["nodes_on_cpu"] == ["most"]
    assert "leaves most to the CPU provider" in result.prose


BRANCHES = """g (double[3] d, float[8] x) => (float[8] y, double[1] top) <bool c = {1}> {
    [branch] y, top = If (c) <
        then_branch = a () => (float[8] p, double[1] most) { p = Exp(x) [max] most = ReduceMax(d) },
        else_branch = b () => (float[8] q, double[1] least) { q = Neg(x) least = ReduceMin(d) }> }"""


@pytest.mark.parametrize(("middle", "faulty"), [(np.nan, [("cpu", ["max"])]), (5, [])])
@pytest.mark.usefixtures("dropped_nan")
def test_what_the_cpu_provider_runs_in_a_branch_is_neither_blame_nor_credit(ovcheck, middle, faulty):
    np.savez("in.npz", x=np.ones(8), d=[1, middle, 2])
    result = ovcheck("model", save_text(BRANCHES), "--input", "in.npz")
    assert blamed(result) == faulty, result.out
    assert result.run(provider="openvino", op="ReduceMax")["status"] == "declined"
    assert "max" in result.run(provider="openvino", case="m")["nodes_on_cpu"]


def test_an_undefined_result_in_a_branch_leaves_the_rest_checked(ovcheck):
    model = save_text(
        """g (float[10] x) => (float[7] y) <bool c = {1}, float[1] scale = {0.7}> {
            [branch] r = If (c) <then_branch = a () => (float[7] p) { p = Resize(x, , scale) },
                                 else_branch = b () => (float[7] q) { q = Resize(x, , scale) }>
            y = Softmax(r) }"""
    )
    result = ovcheck("model", model, "--provider", "cpu")
    assert result.code == 0, result.err
    assert "1 of 2 nodes judged alone" in result.prose
    assert "later nodes are fed what cpu gives" in result.run(op="Resize")["reason"]


@pytest.mark.parametrize(("step", "judged"), [("_evaluate", 0), ("cleared", 2)])
def test_ctrl_c_in_an_early_step_reports_what_was_finished(ovcheck, monkeypatch, step, judged):
    evaluate, cleared = steps.ReferenceValues._evaluate, steps.cleared

    def evaluate_until_the_last(trace, node, *rest):
        if node.op == "Abs":
            raise KeyboardInterrupt
        return evaluate(trace, node, *rest)

    def clear_two(*arguments):
        yield from islice(cleared(*arguments), 2)
        raise KeyboardInterrupt

    if step == "cleared":
        monkeypatch.setattr(steps, step, clear_two)
    else:
        monkeypatch.setattr(steps.ReferenceValues, step, evaluate_until_the_last)
    model = save_text("g (float[4] x) => (float[4] y) { a = Exp(x) b = Neg(a) y = Abs(b) }")
    result = ovcheck("model", model, "--provider", "cpu")
    assert (result.code, result.report["complete"]) == (130, False)
    run = result.run(case="m")
    assert (run["status"], run["unchecked"]) == ("unjudged", 4 - judged)
    assert result.run(op="Abs")["status"] == "skipped"


@pytest.mark.usefixtures("naive_logsumexp")
def test_a_faulty_node_that_the_whole_runs_without_is_not_called_harmless(ovcheck, monkeypatch):
    evaluate = steps.ReferenceValues._evaluate

    def all_but_the_faulty(trace, node, *rest):
        if node.op == "ReduceLogSumExp":
            raise NoReference("planted")
        return evaluate(trace, node, *rest)

    monkeypatch.setattr(steps.ReferenceValues, "_evaluate", all_but_the_faulty)
    (finding,) = ovcheck("model", overflowing(4, 6).save("net.onnx")).findings()
    assert finding.get("affects") is None
    assert "is not known" in finding["message"]


def test_no_provider_is_held_to_what_another_gives_for_an_undefined_cast(ovcheck):
    """As in T5 on one token, whose position bucket casts the logarithm of 0, and never uses it."""
    model = save_text(
        """g (float[1] x, float[4] z) => (float[4] y) <int64[1] k = {16}, int64[1] one = {1}> {
            l = Log(x) i = Cast <to = 7> (l) large = Add(i, k) n = Cast <to = 7> (x) small = Less(n, k)
            bucket = Where(small, one, large) f = Cast <to = 1> (bucket) y = Mul(z, f) }"""
    )
    np.savez("in.npz", x=[0], z=[1, 2, 3, 4])
    result = ovcheck("model", model, "--input", "in.npz")
    assert (result.code, blamed(result)) == (0, []), result.out + result.err
