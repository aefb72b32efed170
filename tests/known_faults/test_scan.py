"""The scan finds the upstream faults with no case file."""

import re

import pytest

from ovcheck.errors import SourceLocation
from ovcheck.ir import schemas
from ovcheck.operators.registry import parse_op
from ovcheck.results.host import describe_host
from tests.support import KNOWN, read_table


def test_a_runtimes_error_holds_no_counter_of_its_process(scan, no_triggers, no_large_probes):
    result = scan("LSTM", "float32", 22, "openvino")
    assert "Unknown activation function: elu" in [item.get("message") for item in result.findings()]


VERDICTS = {row["case"]: row for row in read_table("known-verdicts.csv")}


@pytest.mark.parametrize("name", [name for name in VERDICTS if "op:" in (KNOWN / f"{name}.yaml").read_text()])
def test_scan_finds_each_single_operator_fault_unaided(scan, name, no_triggers, no_large_probes):
    fields = dict(
        re.findall(r"^(op|opset|dtype): ([\w.]+)", (KNOWN / f"{name}.yaml").read_text(), re.MULTILINE)
    )
    # The default scan runs a dtype other than the main one only at the default opset.
    default = schemas.default_opset(parse_op(fields["op"], SourceLocation("")))
    opset = fields["opset"] if name == "softmax-opset11" else default
    for provider in ("cpu", "openvino"):
        if VERDICTS[name][provider] not in ("ok", "declined"):
            result = scan(fields["op"], fields["dtype"], opset, provider)
            assert VERDICTS[name][provider] in {item["kind"] for item in result.findings()}


def test_scan_finds_the_faults_that_are_easy_to_miss(ovcheck):
    result = ovcheck("scan", "Exp", "Softplus")
    exp = result.findings(op="Exp", provider="openvino", dtype="float32", opset=13)
    assert (88.37627, 88.72283) in [(item.get("from"), item.get("to")) for item in exp]
    assert not result.findings(op="Exp", provider="cpu")
    (softplus,) = result.findings(op="Softplus", provider="cpu")
    assert softplus in result.findings(opset=18, dtype="float16")
    assert softplus["kind"] == "inf"
    assert softplus["from"] <= 100 <= softplus["to"]


@pytest.mark.skipif("AVX-512" not in describe_host().isa, reason="needs a processor with AVX-512")
@pytest.mark.parametrize("cap", [None, "ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"])
def test_faults_of_the_avx512_kernels_go_under_a_cap_that_the_report_names(ovcheck, monkeypatch, cap):
    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA", raising=False)
    monkeypatch.delenv("DNNL_MAX_CPU_ISA", raising=False)
    if cap:
        monkeypatch.setenv(cap, "AVX2")
    ops = ("Gelu", "Greater", "GreaterOrEqual")
    result = ovcheck("scan", *ops, "--dtype", "float32", "--opset", 20, "--provider", "openvino")
    found = {(op, item["kind"], item["cause"]) for op in ops for item in result.findings(op=op)}
    faults = {
        ("Gelu", "inf", "naive-float32"),
        ("Gelu", "nan", None),
        ("Greater", "value", "negated-comparison"),
        ("GreaterOrEqual", "value", "negated-comparison"),
    }
    assert {run["status"] for run in result.runs()} == {"ok" if cap else "diverged"}
    assert found == (set() if cap else faults)
    assert ("capped at AVX2" in result.report["host"]["isa"]) == bool(cap)
    if not cap:
        gelu = result.findings(op="Gelu")
        assert any(item["kind"] == "inf" and 1.7e38 < item.get("from", 0) < 1.71e38 for item in gelu)


def test_scan_finds_that_the_largest_of_all_minus_inf_is_finite(scan):
    result = scan("ReduceMax", "float32", 20, "openvino")
    (finding,) = (item for item in result.findings() if item["cause"] == "clamped-infinity")
    assert (finding["example"]["got_value"], finding["example"]["expected_value"]) == (-3.4028235e38, "-inf")


@pytest.mark.parametrize(
    ("op", "opset", "provider", "probe", "kind"),
    [
        ("AveragePool", 22, "openvino", "pads,ceil_mode=1", "shape"),
        ("Pad", 19, "openvino", "mode=wrap", "error"),
        ("Resize", 19, "cpu", "mode=nearest,ties", "value"),
    ],
)
def test_the_scan_finds_known_faults_unaided(scan, op, opset, provider, probe, kind):
    result = scan(op, "float32", opset, provider)
    assert (probe, kind) in {(finding["probe"], finding["kind"]) for finding in result.findings()}
