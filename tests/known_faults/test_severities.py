"""The runtimes' real faults get their severities."""

import pytest


@pytest.mark.parametrize(
    ("arguments", "provider", "words", "severity"),
    [
        ("ReduceLogSumExp --dtype float32 --opset 18", "openvino", "gives inf from 88.02969", "serious"),
        ("LSTM --dtype float32 --opset 22", "openvino", "peepholes", "serious"),
        ("Softmax --dtype float32 --opset 11", "openvino", "wrong value", "serious"),
        ("QuantizeLinear --dtype float16 --opset 23", "cpu", "value in float16", "serious"),
        ("Softplus --dtype float32 --opset 22", "openvino", "slightly off", "accuracy"),
        ("Relu --dtype float32 --opset 14", "openvino", "NaN", "convention"),
        ("Pad --dtype float32 --opset 19", "openvino", "mode=wrap", "unsupported"),
    ],
)
def test_a_scan_grades_it(ovcheck, arguments, provider, words, severity):
    result = ovcheck("scan", *arguments.split(), "--provider", provider)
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
