"""The probes of trained models and of strings, in a scan and in fuzzing."""

import pytest

from ovcheck.errors import InputError
from ovcheck.fuzzing.graphs.generate import generate, parse_operators

OF_PROBIT = "y[y < 0] += 0.25"  # no score is negative before the transform


@pytest.mark.parametrize(
    ("transform", "nodes", "fault", "severity"),
    [
        ("PROBIT", "y = {model} (X)", OF_PROBIT, "convention"),
        ("PROBIT", "s = {model} (X) y = Abs (s)", "y[(y > 0.5) & (y < 0.55)] += 0.25", "convention"),
        ("PROBIT", "y = {model} (X)", "y[y < 0] = np.nan", "serious"),
        ("PROBIT", "s = Abs (X) y = {model} (s)", "y += 0.25", "serious"),  # wrong with no transform too
        ("LOGISTIC", "y = {model} (X)", "y += 0.25", "serious"),
    ],
)
def test_another_result_is_a_convention_if_the_spec_only_names_the_transform(
    ovcheck, plant_in_cpu, tmp_path, transform, nodes, fault, severity
):
    plant_in_cpu(fault)
    model = f'ai.onnx.ml.LinearRegressor <coefficients = [0.3], post_transform = "{transform}">'
    (tmp_path / "case.yaml").write_text(f"""
        graph: |
          <ir_version: 9, opset_import: ["" : 18, "ai.onnx.ml" : 1]>
          g (float[2,1] X) => (float[2,1] y) {{ {nodes.format(model=model)} }}
        inputs: {{X: {{value: [[1.0], [2.0]]}}}}
    """)
    assert [item["severity"] for item in ovcheck("run", "case.yaml").findings()] == [severity]


def test_a_wrong_string_is_found_and_its_saved_case_shows_it_again(ovcheck, plant_in_cpu):
    plant_in_cpu("y[y == 'caté'] = 'cat'")
    result = ovcheck("scan", "StringConcat", "--opset", 20, "--jobs", 1, "--save-cases", "saved")
    assert "constant-operand" in {item["probe"] for item in result.findings()}
    assert {run["dtype"] for run in result.runs()} == {"string"}
    assert len(ovcheck("run", "saved").findings()) == len(result.findings())


def test_a_trained_model_is_fuzzed_by_name():
    (op,) = parse_operators(["TreeEnsembleRegressor"], ())
    draft = generate(0, 0, 17, [op])
    assert op in draft.ops
    assert draft.passes_onnx_checks


@pytest.mark.parametrize("op", ["StringSplit", "ZipMap"])
def test_fuzz_refuses_strings_and_maps(op):
    with pytest.raises(InputError, match="Scan it instead"):
        parse_operators([op], ())
