"""The causes of upstream faults that look like those of others."""

import sys

import pytest

from tests.support import KNOWN


def causes(result, **wanted):
    return {finding["cause"] for finding in result.findings(**wanted)}


def test_clip_is_wrong_on_both_providers_for_different_reasons(ovcheck):
    result = ovcheck("run", KNOWN / "clip-int64-tail.yaml")
    assert causes(result, provider="cpu") == {"signed-low-half"}
    assert causes(result, provider="openvino") == {"int32-narrowing"}


@pytest.mark.parametrize("inputs", [[[2**53], [2**53 + 1]], [[1 - 2**63], [3]], [[2**62 + 1], [3]]])
def test_mod_is_wrong_on_both_providers_for_different_reasons(run_case, inputs):
    result = run_case(f"op: Mod\ndtype: int64\nattributes: {{fmod: 1}}\ninputs: {inputs}")
    assert causes(result, provider="cpu") == {"integer-in-float64"}
    assert causes(result, provider="openvino") == {"int32-narrowing"}


def test_an_int64_that_fits_int32_is_not_blamed_on_narrowing(run_case):
    assert causes(run_case("op: Relu\ndtype: int64\ninputs: [[16777217]]")) == {"integer-in-float32"}


def test_logsumexp_of_90_and_0_would_overflow_with_an_exact_exp_too(run_case):
    (finding,) = run_case("op: ReduceLogSumExp\npattern: [x, 0]\nsweep: [80, 90]").findings()
    assert (finding["from"], finding["cause"]) == (88.37627, "naive-float32")


@pytest.mark.skipif(sys.platform != "linux", reason="only glibc marks fresh memory")
def test_filler_in_an_output_has_a_cause(ovcheck):
    result = ovcheck("scan", "Col2Im", "ReverseSequence", "STFT", "--provider", "cpu", "--dtype", "float32")
    assert causes(result, op="Col2Im") == {"stray-memory"}
    assert causes(result, op="ReverseSequence") == {"unwritten-output"}
    assert {item["cause"] for item in result.findings(op="STFT") if item["kind"] != "value"} == {
        "stray-memory"
    }
