"""How a model gets to run on a provider: declines, padding, mixed graphs and batches."""

import pytest

from ovcheck.engine import mismatches


@pytest.mark.parametrize(
    "case", ["op: Det\ninputs: [[[1, 2], [3, 4]]]", "op: Exp\ndtype: float64\nsweep: [1]"]
)
def test_what_openvino_declines_is_never_a_pass(run_case, case):
    result = run_case(case)
    assert [run["status"] for run in result.runs()] == ["ok", "declined"]
    assert result.code == 0
    assert "openvino was not checked" in result.prose
    assert "openvino: 1 not checked (1 declined)" in result.prose
    assert run_case(case, "--provider", "cpu", "--provider", "openvino").code == 3


def test_an_opset_that_no_runtime_loads_is_declined_and_nothing_is_judged(run_case):
    result = run_case("op: Relu\nopset: 28\nsweep: [1]")
    assert ([run["status"] for run in result.runs()], result.code) == (["declined"] * 2, 3)


def test_a_declined_op_is_retried_behind_identity_nodes_and_says_so(run_case, plant_in):
    plant_in(
        "openvino",
        opening="if b'Exp' in model and b'Identity' not in model: raise Declined(Refusal.NOT_TAKEN)",
    )
    result = run_case("op: Exp\ninputs: [[1, 2]]")
    assert (result.run(provider="openvino")["status"], result.run(provider="openvino")["identities"]) == (
        "ok",
        1,
    )
    assert "behind 1 Identity node" in result.prose


def test_a_mixed_graph_says_which_nodes_ran_where(run_case):
    def run(nodes):
        return run_case(f"graph: 'g (float[2, 2] x) => (float[2, 2] y) {{ {nodes} }}'").run(
            provider="openvino"
        )

    mixed = run("a = Exp(x) b = Tanh(a) c = Relu(b) y = Hardmax(c)")
    assert (mixed["status"], mixed["nodes_on_cpu"]) == ("ok", ["Hardmax_3"])
    assert run("a = Identity(x) y = Hardmax(a)")["status"] == "declined"


def test_a_division_by_zero_costs_no_other_point(run_case, plant_in):
    for provider in ("cpu", "openvino"):
        plant_in(provider, before="np.all(feeds.get('B', 1)) or os.kill(os.getpid(), signal.SIGFPE)")
    result = run_case("op: Div\ndtype: int32\ninputs: [[7], {sweep: {from: -3, to: 3, step: 1}}]")
    assert result.code == 0
    for run in result.runs():
        assert (run["status"], run["points"], run["undefined"], run.get("unchecked", 0)) == ("ok", 7, 1, 0)
    assert "SIGFPE" in result.prose


def test_several_outputs_and_bfloat16(run_case):
    result = run_case("""
        name: top
        op: TopK
        inputs: {X: [3, 1, 2], K: [2]}
        expect: {Values: [3, 2], Indices: [0, 1]}
        ---
        name: narrow
        op: Cast
        attributes: {to: bfloat16}
        sweep: [1.00390625, 1.01171875]
    """)
    assert [(item["output"], item["kind"]) for item in result.findings(provider="cpu")] == [
        ("Indices", "value")
    ]
    assert result.run(case="narrow", provider="cpu")["status"] == "ok"


def test_a_constant_is_no_pass_for_a_provider_that_never_sees_it(run_case):
    result = run_case("op: Constant\nattributes: {value_float: 1.5}")
    assert [run["status"] for run in result.runs()] == ["ok", "declined"]


def test_a_fault_of_the_batched_model_is_not_blamed_on_the_declared_one(run_case, plant_in):
    plant_in("openvino", "if x.ndim > 2: y += 1")
    result = run_case("""
        op: PRelu
        inputs:
          X: {shape: [2, 2], sweep: {from: -5, to: 2, count: 11000}}
          slope: {value: [0.1, 0.2], constant: true}
    """)
    assert (result.findings(), result.code, result.run(provider="cpu")["status"]) == ([], 0, "ok")
    assert "each point ran alone" in result.prose


def test_a_failure_on_our_own_padding_is_a_decline(run_case, plant_in):
    # Only the padding with a last Identity has exactly two of them.
    refusal = "RuntimeError('planted') if model.count(b'Identity') == 2 else Declined(Refusal.NOT_TAKEN)"
    plant_in("openvino", opening=f"if b'Exp' in model: raise {refusal}")
    result = run_case("op: Exp\ninputs: [[1, 2]]")
    assert [run["status"] for run in result.runs()] == ["ok", "declined"]


def test_a_sweep_that_fails_at_every_point_is_one_mismatch_of_each_block(run_case, plant_in_cpu, monkeypatch):
    """A mismatch for each point, each with a mask of all points, would be quadratic."""
    plant_in_cpu("raise RuntimeError(f'cannot take {x}')")
    made, real = [], mismatches.Mismatch
    monkeypatch.setattr(
        mismatches, "Mismatch", lambda *given, **named: made.append(1) or real(*given, **named)
    )
    result = run_case("op: Exp\nopset: 13\nsweep: {from: 0, to: 1, count: 2000}", "--jobs", 1)
    (finding,) = result.findings()
    assert (finding["kind"], finding["count"]) == ("error", 2000)
    assert 0 < len(made) < 200
