"""The probes of trained models and of strings, in a scan and in fuzzing."""

import pytest

from ovcheck.errors import InputError
from ovcheck.fuzzing.graphs.generate import generate, parse_operators


def test_another_result_of_a_transform_that_the_spec_only_names_is_a_convention(ovcheck, plant_in_cpu):
    plant_in_cpu(
        "y += 0.25",
    )
    result = ovcheck("scan", "SVMRegressor", "--dtype", "float32", "--jobs", 1)
    severities = {item["probe"]: item["severity"] for item in result.findings()}
    assert severities["post_transform=PROBIT,one-score"] == "convention"
    assert severities["post_transform=LOGISTIC,one-score"] == severities["ordinary"] == "serious"


def test_a_wrong_string_is_found_and_its_saved_case_shows_it_again(ovcheck, plant_in_cpu):
    plant_in_cpu("y[y == 'été🙂'] = ''; y[y == 'caté'] = 'cat'")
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


def test_that_convention_holds_for_the_later_nodes_of_a_graph(ovcheck, plant_in_cpu, tmp_path):
    plant_in_cpu("y += 0.25")
    (tmp_path / "probit.yaml").write_text("""
        graph: |
          <ir_version: 9, opset_import: ["" : 18, "ai.onnx.ml" : 1]>
          g (float[2,1] X) => (float[2,1] y) {
            s = ai.onnx.ml.LinearRegressor <coefficients = [0.3], post_transform = "PROBIT"> (X)
            y = Neg (s)
          }
        inputs: {X: {value: [[1.0], [2.0]]}}
    """)
    assert [item["severity"] for item in ovcheck("run", "probit.yaml").findings()] == ["convention"]
