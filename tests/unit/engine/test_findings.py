"""What a finding holds: its count, onset, example and cause."""

import pytest


def test_one_error_on_many_probes_is_one_finding(ovcheck, plant_in_cpu):
    plant_in_cpu("raise RuntimeError('one' if x.shape[-1] > 3 else 'other')")
    run = ovcheck("scan", "ReduceMax", "--dtype", "float32", "--opset", 13).run()
    errors = [item for item in run["findings"] if not item.get("region")]
    assert sorted(item["message"] for item in errors) == ["one", "other"]
    assert sum(item["count"] for item in run["findings"]) == run["points"]


@pytest.mark.usefixtures("planted_overflow")
def test_the_example_of_the_report_format(run_case):
    result = run_case("""
        op: ReduceLogSumExp
        opset: 12
        attributes: {axes: [0], keepdims: 1}
        shape: [2]
        sweep: [10, 11, 12, 87, 88, 89, 90, 708.74999, 708.75, 9999, max]
    """)
    run = result.run(provider="openvino")
    (finding,) = run["findings"]
    assert (run["status"], run["points"], finding["kind"], finding["count"]) == ("diverged", 11, "inf", 6)
    assert finding["refined"] == ["from"]
    assert {key: finding["example"][key] for key in ("inputs", "got", "expected")} == {
        "inputs": {"data": [89, 89]},
        "got": {"reduced": ["inf"]},
        "expected": {"reduced": [89.693146]},
    }


@pytest.mark.usefixtures("planted_overflow")
def test_a_batched_sweep_finds_the_same_onsets(run_case):
    result = run_case("""
        op: ReduceLogSumExp
        shape: [2]
        sweep: {from: -100, to: 100, count: 200001}
    """)
    run = result.run(provider="openvino")
    assert run["batched"]
    assert [(item["from"], item["to"], item["count"]) for item in run["findings"]] == [
        (-100, -87.336555, 12664),
        (88.02969, 100, 11971),
    ]
    assert "ran in batches" in result.prose
    assert len(result.out.splitlines()) < 50


def test_a_wrong_expect_gets_no_cause_and_a_warning(run_case):
    result = run_case("op: Div\ndtype: int32\ninputs: [[-7], [2]]\nexpect: {C: [-4]}")
    assert [(item["cause"], "check 'expect'" in item["message"]) for item in result.findings()] == [
        (None, True)
    ] * 2
