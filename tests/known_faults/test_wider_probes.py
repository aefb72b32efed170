"""Faults that need one query, a second input's dtype or an open dimension."""

import pytest

from tests.support import run_script

CAUSAL_ALIGNMENT = """
    op: Attention
    opset: 23
    attributes: {is_causal: 1}
    inputs:
      Q: {value: 0, shape: [1, 1, 1, 2]}
      K: {value: 0, shape: [1, 1, 3, 2]}
      V: {value: [[[[1, 2], [10, 20], [100, 200]]]]}
"""
FLOAT_INDICES = """
    op: OneHot
    opset: 11
    inputs:
      indices: {value: [1.5, 0.25, 2]}
      depth: {value: 3, dtype: float32}
      values: {value: [0, 1]}
"""


@pytest.mark.parametrize(
    ("op", "opset", "case", "right", "probe"),
    [
        ("Attention", 23, CAUSAL_ALIGNMENT, [[[[1, 2]]]], "one-query,is_causal=1,not-square"),
        ("OneHot", 11, FLOAT_INDICES, [[0, 1, 0], [1, 0, 0], [0, 0, 1]], "fractions,depth=float32"),
    ],
)
def test_the_scan_finds_the_fault_of_a_case_unaided(ovcheck, run_case, op, opset, case, right, probe):
    (finding,) = run_case(case, "--provider", "cpu").findings()
    assert list(finding["example"]["expected"].values()) == [right]
    result = ovcheck("scan", op, "--opset", opset, "--dtype", "float32", "--provider", "cpu")
    assert (probe, "value") in {(item["probe"], item["kind"]) for item in result.findings()}


def test_a_fault_of_an_open_dimension_is_reproduced_by_its_case_and_script(ovcheck, tmp_path):
    arguments = "--opset", 22, "--dtype", "float32", "--save-cases", "saved", "--repro", "repro"
    findings = ovcheck("scan", "GlobalLpPool", "--provider", "openvino", *arguments).findings()
    (finding,) = (item for item in findings if item["probe"] == "dynamic-dimensions")
    (case,) = (tmp_path / "saved").rglob(f"*{finding['id']}*.yaml")
    again = ovcheck("run", case, "--provider", "openvino").findings()
    assert "must be static" in again[0]["message"]
    (script,) = (path for path in (tmp_path / "repro").rglob("*.py") if finding["id"] in str(path))
    assert run_script(script).returncode == 1
