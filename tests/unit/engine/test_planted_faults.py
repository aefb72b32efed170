"""Tests of the checker: each planted fault must get the right verdict, and nothing else may."""

import pytest

from ovcheck.operators.onnx_reference import unverified
from tests.support import ROOT, verdict

FIVE_POINTS = "op: Exp\nsweep: [-1, 0, 1, 5, 7]"


@pytest.fixture
def plant(run_case, change_runtime):
    for name in ("cpu", "openvino"):
        change_runtime(name, adapter=f"{ROOT / 'tests' / 'faulty_adapter.py'}:adapter", in_process=False)

    def call(text, fault, at, *arguments, providers=("cpu",)):
        options = [
            f"--provider-option={name}:{pair}"
            for name in providers
            for pair in (f"fault={fault}", f"at={at}")
        ]
        return run_case(text, *options, *arguments)

    return call


def test_one_bad_value_among_a_million(plant):
    result = plant("op: Abs\nsweep: {from: 1, to: 1000000, step: 1}", "7", 765_432)
    (finding,) = result.findings()
    assert (finding["kind"], finding["count"], finding["from"], finding["to"]) == (
        "value",
        1,
        765_432,
        765_432,
    )
    assert finding["example"]["got"] == {"Y": [7]}
    assert result.run(provider="openvino")["status"] == "ok"


@pytest.mark.parametrize(("ulps", "expected"), [(32, "ok"), (-32, "ok"), (33, "value")])
def test_an_error_just_over_and_just_under_budget(plant, ulps, expected):
    # Exp(0) is exactly 1, and its budget is 32 ULP.
    assert verdict(plant(FIVE_POINTS, f"ulp{ulps}", 0).run(provider="cpu")) == expected


def test_an_error_within_the_floor_is_imprecise_and_a_finding_only_under_strict(plant):
    case = "op: Tanh\nsweep: [0.001, 0.5]"
    lenient = plant(case, "ulp1000", 0.001)
    assert (lenient.code, lenient.run(provider="cpu")["imprecise"]) == (0, 1)
    assert "imprecise" in lenient.prose
    assert verdict(plant(case, "ulp1000", 0.001, "--strict").run(provider="cpu")) == "value"


def test_a_tolerance_replaces_the_budget(plant):
    assert plant(FIVE_POINTS + "\ntolerance: {ulp: 100}", "ulp100", 0).code == 0
    result = plant(FIVE_POINTS + "\ntolerance: {rtol: 1e-6}", "ulp20", 0)
    assert [item["budget"] for item in result.findings(provider="cpu")] == ["rtol 1e-06, atol 0 (the case)"]


@pytest.mark.parametrize(
    ("fault", "kind"),
    [("inf", "inf"), ("nan", "nan"), ("shape", "shape"), ("dtype", "shape"), ("error", "error")],
)
def test_a_fault_at_one_point_costs_that_point(plant, fault, kind):
    run = plant(FIVE_POINTS, fault, 5).run(provider="cpu")
    (finding,) = run["findings"]
    assert (finding["kind"], finding["count"], finding["from"], finding["to"]) == (kind, 1, 5, 5)
    assert (run["points"], run.get("unchecked", 0), finding["cause"]) == (5, 0, None)


@pytest.mark.parametrize(("fault", "kind"), [("crash", "crash"), ("hang", "timeout")])
def test_a_crash_or_hang_costs_one_point_and_names_its_input(plant, fault, kind):
    result = plant("op: Exp\ninputs: {input: {points: [[1], [5], [7]]}}", fault, 5, "--timeout", 2)
    run = result.run(provider="cpu")
    (finding,) = run["findings"]
    assert (result.code, finding["kind"], finding["count"], run.get("unchecked", 0)) == (1, kind, 1, 0)
    assert finding["example"]["inputs"] == {"input": [5]}


def test_a_crash_inside_a_batch_is_traced_to_its_point(plant):
    run = plant("op: Abs\nsweep: {from: 1, to: 20000, step: 1}", "crash", 12_345).run(provider="cpu")
    (finding,) = run["findings"]
    assert (finding["kind"], finding["from"], finding["to"], run.get("unchecked", 0)) == (
        "crash",
        12_345,
        12_345,
        0,
    )


def test_a_fault_that_only_batches_show_says_so(plant):
    (finding,) = plant("op: Abs\nsweep: {from: 1, to: 20000, step: 1}", "batch-only", 777).findings()
    assert "only in a batch" in finding["message"]
    assert finding["example"]["inputs"] == {"X": [776, 777]}


def test_two_providers_that_are_wrong_together_are_both_found(plant):
    result = plant(FIVE_POINTS, "3", 5, providers=("cpu", "openvino"))
    assert [verdict(run) for run in result.runs()] == ["value", "value"]


def test_a_finite_result_for_nan_is_masked(plant):
    assert verdict(plant("op: Log\nsweep: [-1, 1]", "0", -1).run(provider="cpu")) == "masked"


@pytest.fixture
def without_record(monkeypatch):
    from ovcheck.operators import registry

    monkeypatch.setitem(registry.recorded_operators(), "Exp", unverified("Exp"))


def test_runtimes_that_agree_against_an_unverified_reference_dispute_it(plant, without_record):
    result = plant(FIVE_POINTS, "3", 5, providers=("cpu", "openvino"))
    assert [(run["status"], run["reason"].split(":")[0]) for run in result.runs()] == [
        ("unjudged", "disputed")
    ] * 2
    assert result.code == 3
    alone = plant(FIVE_POINTS, "3", 5)
    assert [verdict(run) for run in alone.runs()] == ["value", "ok"]


def test_with_no_reference_providers_that_differ_disagree(plant):
    case = """
        graph: "g (float[1,1] x) => (float[1,1] y) { y = com.microsoft.Trilu(x) }"
        sweep: [1, 5]
    """
    result = plant(case, "3", 5)
    assert [verdict(run) for run in result.runs()] == ["disagree", "disagree"]
    agreeing = plant(case, "3", 99)
    assert ([verdict(run) for run in agreeing.runs()], agreeing.code) == (["unjudged", "unjudged"], 3)


@pytest.mark.parametrize(
    ("op", "fault", "cause"),
    [
        ("Greater", "y = ~(x <= [[-1], [1]])", "negated-comparison"),
        ("LessOrEqual", "y = ~(x > [[-1], [1]])", "negated-comparison"),
        ("Greater", "y = np.nan_to_num(x) > [[-1], [1]]", "dropped-nan"),
    ],
)
def test_a_negated_comparison_is_told_from_a_dropped_nan(run_case, plant_in_cpu, op, fault, cause):
    plant_in_cpu(fault)
    result = run_case(f"op: {op}\ninputs: [[-2, nan, 2], {{value: [[-1], [1]], constant: true}}]")
    assert [finding["cause"] for finding in result.findings()] == [cause]
