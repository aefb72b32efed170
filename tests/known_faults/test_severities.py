"""The runtimes' real faults get their severities."""

import pytest


@pytest.mark.parametrize(
    ("variant", "provider", "words", "severity"),
    [
        (("ReduceLogSumExp", "float32", 18), "openvino", "gives inf from 88.02969", "serious"),
        (("LSTM", "float32", 22), "openvino", "ignores P", "serious"),
        (("Softmax", "float32", 11), "openvino", "wrong value", "serious"),
        (("QuantizeLinear", "float16", 23), "cpu", "slightly off", "accuracy"),
        (("Softplus", "float32", 22), "openvino", "slightly off", "accuracy"),
        (("Relu", "float32", 14), "openvino", "NaN", "convention"),
        (("Pad", "float32", 19), "openvino", "mode=wrap", "unsupported"),
    ],
)
def test_a_scan_grades_it(scan, variant, provider, words, severity):
    result = scan(*variant, provider)
    (fault,) = (item for item in result.report["faults"] if words in item["title"])
    assert fault["severity"] == severity
    assert fault["id"] in result.out


def test_exp_has_two_faults(ovcheck):
    faults = ovcheck("scan", "Exp").report["faults"]
    assert sorted(fault["cause"] for fault in faults) == ["dropped-nan", "early-exp-overflow"]


@pytest.mark.parametrize(
    ("case", "why"),
    [
        ("op: DynamicQuantizeLinear\ninputs: [[0, 0, 0]]", "was changed with no new opset"),
        ("op: Add\ndtype: uint8\ninputs: [[255], [1]]", "is silent"),
        (
            "op: GroupNormalization\nopset: 22\ndtype: float16\nattributes: {num_groups: 1}\n"
            "inputs: [{shape: [1, 2, 9], value: 1235}, [1, 1], [0, 0]]",
            "function body",
        ),
    ],
)
def test_a_convention_says_which_it_is(run_case, case, why):
    result = run_case(case, "--fail-on", "accuracy")
    assert (result.code, {finding["severity"] for finding in result.findings()}) == (0, {"convention"})
    assert why in result.prose
    assert "ONNX spec" not in result.prose
