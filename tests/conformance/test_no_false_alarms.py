"""Ordinary data must pass on both real providers."""

import pytest

from ovcheck.operators import registry

FAMILIES = registry.operators_by_family()
NEEDS_MORE_INPUTS = ("PRelu", "CumSum")
ONE_INPUT = [
    record.name
    for family in ("activation", "unary_math", "reduction", "softmax")
    for record in FAMILIES[family]
    if record.name not in NEEDS_MORE_INPUTS
]


def assert_clean(result):
    assert result.findings() == []
    assert result.code == 0
    assert all(run["status"] == "ok" for run in result.runs(provider="cpu", dtype="float32"))


@pytest.mark.parametrize("start", range(4))
def test_operators_of_one_input_on_normal_data(run_case, start):
    def case(op):
        dtype = "float32" if op == "Celu" else "[float16, float32]"
        # A long product overflows or underflows in some order, so nothing of it would be judged.
        shape = [17] if op == "ReduceProd" else [4, 257]
        source = f"{{shape: {shape}, random: {{mean: 0, std: 2, count: 20}}}}"
        return f"name: {op}\nop: {op}\ndtype: {dtype}\ninputs: [{source}]"

    cases = map(case, ONE_INPUT[start::4])
    assert_clean(run_case("\n---\n".join(cases)))


@pytest.mark.parametrize("constant", ["true", "false"])
def test_normalizations_on_normal_data(run_case, constant):
    def weights(*shape, low=-2):
        return f"{{shape: {list(shape)}, random: {{low: {low}, high: 2}}, constant: {constant}}}"

    data = "{shape: [2, 8, 768], random: {mean: 0, std: 1, count: 10}}"
    inputs = {
        "LayerNormalization": [weights(768), weights(768)],
        "RMSNormalization": [weights(768)],
        "InstanceNormalization": [weights(8), weights(8)],
        "BatchNormalization": [weights(8), weights(8), weights(8), weights(8, low=0.1)],
    }
    cases = [
        f"name: {op}\nop: {op}\ndtype: [float16, float32]\ninputs: [{', '.join([data, *rest])}]"
        for op, rest in inputs.items()
    ]
    assert_clean(run_case("\n---\n".join(cases)))


@pytest.mark.parametrize(
    "case",
    [
        "op: ReduceSum\ninputs: [[max, max, lowest]]",
        "op: ReduceMean\ninputs: [[max, max]]",
        "op: ReduceProd\ninputs: [[1e30, 1e30, 1e-30]]",
        "op: ReduceProd\ninputs: [[1e-30, 1e-30, 1e30]]",
        "op: Gelu\nsweep: [-inf]",
        "op: Softsign\nsweep: [-inf, inf]",
        "op: Log\nsweep: [subnormal, tiny]",
        "op: Pow\ninputs: [[-inf, 4], {value: 0.5, constant: true}]",
        "op: Cast\nattributes: {to: int32}\nsweep: [nan, 1e20, 2.5]",
        "op: Add\ndtype: int32\ninputs: [[max, 1], [1, 1]]",
    ],
)
def test_what_the_rules_excuse(run_case, case):
    assert_clean(run_case(case))


def test_a_broadcast_that_the_opset_forbids_is_not_blamed_on_the_providers(run_case):
    result = run_case("op: Max\nopset: 7\ninputs: [[[1, 2], [3, 4]], [1, 2]]")
    assert (result.report, result.code) == (None, 2)
    assert "do not broadcast before opset 8" in result.err


def test_squeeze_with_an_empty_list_of_axes_is_not_judged(run_case):
    result = run_case("op: Squeeze\nopset: 13\ninputs: {data: [[1]], axes: []}")
    assert (result.findings(), result.run(provider="cpu")["status"]) == ([], "unjudged")


def test_inexact_float64_is_not_judged_without_a_wide_long_double(run_case, monkeypatch):
    monkeypatch.setattr("ovcheck.numerics.dtypes.WIDE_LONG_DOUBLE", False)
    cases = "\n---\n".join(f"name: {op}\nop: {op}\ndtype: float64\nsweep: [1, 2]" for op in ("Exp", "Neg"))
    inexact, exact = run_case(cases, "--provider", "cpu").runs()
    assert (inexact["status"], exact["status"]) == ("unjudged", "ok")
    assert "long double" in inexact["reason"]


def test_a_vector_of_slopes_before_opset_7_is_not_judged(run_case):
    inputs = "[{shape: [1, 3, 3, 3], random: {mean: 0, std: 1}}, {value: [0.1, 0.5, 2], constant: true}]"
    result = run_case(f"op: PRelu\nopset: [6, 7]\ninputs: {inputs}", "--provider", "openvino")
    assert not result.findings(opset=6)
    assert result.run(opset=6)["status"] == "unjudged"
    assert result.run(opset=7)["status"] != "unjudged"


@pytest.mark.parametrize(
    ("op", "shapes", "attributes"),
    [
        ("MatMul", {"A": [2, 128, 768], "B": [768, 256]}, {}),
        ("Gemm", {"A": [8, 2048], "B": [1000, 2048], "C": [1000]}, {"transB": 1}),
        ("Conv", {"X": [1, 64, 56, 56], "W": [64, 64, 3, 3], "B": [64]}, {"pads": [1, 1, 1, 1]}),
    ],
)
@pytest.mark.parametrize("mean", [0, 100])
def test_normal_data_at_real_sizes_gives_no_alarm(run_case, op, shapes, attributes, mean):
    inputs = {
        name: {
            "shape": shape,
            "random": {"mean": 0 if position else mean, "std": 1},
            "constant": position > 0,
        }
        for position, (name, shape) in enumerate(shapes.items())
    }
    result = run_case(f"op: {op}\ndtype: [float16, float32]\nattributes: {attributes}\ninputs: {inputs}\n")
    assert [run["status"] for run in result.runs()] == ["ok"] * 4
