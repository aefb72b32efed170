"""A finding's severity comes from its evidence, and findings with one root are one fault."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovcheck.engine.findings.ordinary import is_ordinary, ordinary_points
from ovcheck.ir.node import Node
from ovcheck.plan.points import single_block
from ovcheck.runtimes.worker.refusal_words import says_unsupported

SWEEP = "sweep: [-1e30, -3, 1e-30, 0.5, 3, 1e30, inf, nan]"


def severities(result):
    return [fault["severity"] for fault in result.report["faults"]]


@pytest.mark.parametrize(
    ("case", "fault", "severity"),
    [
        (f"op: Neg\n{SWEEP}", "y[x == 3] = 1", "serious"),
        (f"op: Neg\n{SWEEP}", "y[x == np.float32(1e30)] = 1", "extreme"),
        (f"op: Neg\n{SWEEP}", "y[x == np.float32(1e-30)] = 1", "extreme"),
        (f"op: Neg\n{SWEEP}", "y[np.isnan(x)] = 1", "extreme"),
        (f"op: Neg\n{SWEEP}", "y[x == 3] *= 1.00001", "accuracy"),
        # The example nearest to zero is extreme, or only slightly off, and a later point is worse.
        (f"op: Neg\n{SWEEP}", "y[(x > 0) & (x < 4)] = 1", "serious"),
        (f"op: Neg\n{SWEEP}", "y[x == 0.5] *= 1.00001; y[x == 3] = 1", "serious"),
        ("op: Neg\ninputs: [[1e30, 3]]", "y[x > 1e9] = 1", "extreme"),
        ("op: Neg\ninputs: [[1e30, 3]]", "y[:] = 1", "serious"),
        ("op: Exp\nsweep: [-80]", "y[:] = 0.5", "serious"),
        ("op: Exp\nsweep: [-80]", "y[x < -50] = 0", "extreme"),
        ("op: Exp\nsweep: [80]", "y[x > 50] = np.inf", "extreme"),
        ("op: Neg\ndtype: int64\nsweep: [16777217]", "y += x > 2**24", "extreme"),
        ("op: Neg\ndtype: int64\nsweep: [16777215]", "y += 1", "serious"),
        ("op: ReduceSum\ninputs: [[1, 1e-30, 2]]", "y += 1", "serious"),
        # The extreme value is not what makes it wrong.
        ("op: Softmax\ninputs: [[1, 2, -inf]]", "y[0] = 9", "serious"),
        ("op: ReduceMax\ninputs: [[1, -inf]]\nexpect: {reduced: 1}", "y[...] = 9", "serious"),
        ("op: Mul\ninputs: [[2000], [2000]]", "y *= 2", "serious"),
        ("op: Neg\ndtype: float16\ninputs: [[5000, 6000]]", "y = y[:1]", "serious"),
        ("op: Mod\ndtype: int32\nopset: 13\nattributes: {fmod: 1}\ninputs: [[7], [3]]", "y += 40", "serious"),
        ("op: Relu\nsweep: [1, nan]", "y[np.isnan(x)] = 0", "convention"),
        ("op: Relu\ninputs: [[1, nan]]", "y[0] = 5", "serious"),
        ("op: Neg\nsweep: [1]", "raise RuntimeError('Unsupported mode')", "unsupported"),
        ("op: Neg\nsweep: [1]", "raise RuntimeError('rank mismatch')", "serious"),
        ("op: Neg\nsweep: [1e30]", "os.abort()", "serious"),
    ],
)
def test_a_planted_fault_gets_its_severity(plant_in_cpu, run_case, case, fault, severity):
    plant_in_cpu(fault)
    result = run_case(case)
    assert severities(result) == [severity]
    assert {finding["severity"] for finding in result.findings()} >= {severity}


def test_a_probe_shrinks_to_an_ordinary_input(plant_in_cpu, ovcheck):
    plant_in_cpu("y[...] = 7 if np.nanmax(x, initial=0) > 500 else y")
    result = ovcheck("scan", "ReduceMax", "--dtype", "float32", "--opset", 13)
    (finding,) = (item for item in result.findings() if item["probe"] == "overflow")
    assert finding["severity"] == "serious"
    assert 500 < np.max(finding["example"]["inputs"]["data"]) < 1e6


def test_a_convention_says_why_and_does_not_cite_the_spec(plant_in_cpu, run_case):
    plant_in_cpu("y += x > 2**24")
    result = run_case(
        "op: Mod\nopset: 13\ndtype: int32\nattributes: {fmod: 1}\ninputs: [[70000000], [4]]",
        "--markdown",
        "m.md",
    )
    assert severities(result) == ["convention"]
    assert "the spec contradicts itself" in result.prose.lower()
    assert "ONNX spec" not in result.prose


SOFTCAP = """
op: Attention
opset: 23
attributes: {softcap: 1.0}
inputs: [[[[[0]]]], [[[[0], [0]]]], [[[[0], [1]]]], {value: [[0, -50]], dtype: float32}]
"""


@pytest.mark.parametrize(("result", "severity"), [(1 / (1 + np.e), "convention"), (0.5, "serious")])
def test_only_the_other_readings_own_result_is_a_convention(plant_in_cpu, run_case, result, severity):
    plant_in_cpu(f"y[...] = {result}")
    assert severities(run_case(SOFTCAP)) == [severity]


@pytest.mark.parametrize(
    ("least", "code"), [("serious", 0), ("Extreme", 1), ("unsupported", 1), ("grave", 2)]
)
def test_fail_on_sets_the_least_severity_that_exits_1(plant_in_cpu, run_case, least, code):
    plant_in_cpu("y[x > 1e20] = 1")
    assert run_case("op: Neg\nsweep: [1, 1e30]", "--fail-on", least).code == code


@given(
    st.lists(st.floats(width=32), min_size=1, max_size=5), st.sampled_from(["float16", "float32", "float64"])
)
def test_the_points_made_from_extreme_ones_are_ordinary(values, dtype):
    with np.errstate(all="ignore"):
        tensor = np.array(values).astype(dtype)
        block = single_block(Node.make("Neg", 13, ["x"], ["y"], {}), {"x": tensor}, frozenset())
        made = [point.tensors["x"] for point in ordinary_points(block)]
    assert bool(made) != is_ordinary(tensor)
    assert all(
        is_ordinary(item) and (item.shape, item.dtype) == (tensor.shape, tensor.dtype) for item in made
    )


def test_only_plain_words_mean_unsupported():
    assert says_unsupported("CPU plug-in doesn't support Squeeze operation with dynamic rank.")
    assert says_unsupported("GRU operator does not support double yet")
    assert says_unsupported("(!std::is_same_v<T, BFloat16>) was false. It requires a shared layout.")
    assert not says_unsupported("Dimension `batch_size` is not matched between inputs.")
