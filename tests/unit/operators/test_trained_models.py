"""The probes of trained models and of strings, in a scan and in fuzzing."""

import pytest

from ovcheck.errors import InputError
from ovcheck.fuzzing.graphs.generate import generate, parse_operators
from ovcheck.fuzzing.windows.collect import Collector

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


LINEAR = "op: LinearRegressor\nattributes: {coefficients: [1.0, 2.0]}\ninputs: {X: {value: [1, 2]}}"
SVM = """
op: SVMClassifier
attributes: {classlabels_ints: [0, 1], vectors_per_class: [1, 1], support_vectors: [1.0, -1.0], rho: [2.0],
  coefficients: [1.0, -1.0], kernel_params: [0.0, 0.0, 0.0], prob_a: [-0.25], prob_b: [0.0]}
inputs: {X: {value: [[1.0]]}}
"""
# The third class has no vote, and the others have negative ones.
TREE = """
op: TreeEnsembleClassifier
opset: 3
attributes: {classlabels_int64s: [0, 1, 2], nodes_treeids: [0], nodes_nodeids: [0], nodes_modes: [LEAF],
  nodes_featureids: [0], nodes_values: [0.0], nodes_truenodeids: [0], nodes_falsenodeids: [0],
  class_treeids: [0, 0], class_nodeids: [0, 0], class_ids: [0, 1], class_weights: [-2.0, -1.0]}
inputs: {X: {value: [[1.0]]}}
"""


@pytest.mark.parametrize(
    ("case", "fault", "severity"),
    [
        (LINEAR, "y = y[0]", "convention"),
        (LINEAR, "y += 1", "serious"),
        (SVM, "others[0][(others[0] > 0) & (others[0] < 1)] = 0.5", "convention"),
        (SVM, "others[0][(others[0] > 0) & (others[0] < 1)] = 2", "serious"),
        (TREE, "y[y == 2] = 1", "convention"),
        (TREE, "y[y > 0] = 0", "serious"),
    ],
    ids=["no-rows", "wrong-sum", "other-probability", "no-probability", "best-voted", "worst-voted"],
)
def test_only_what_the_spec_leaves_open_is_a_convention(run_case, plant_in_cpu, case, fault, severity):
    plant_in_cpu(fault)
    assert {item["severity"] for item in run_case(case).findings()} == {severity}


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


def test_no_window_has_a_trained_model():
    with pytest.raises(InputError, match="without --from"):
        Collector(["ai.onnx.ml.LinearRegressor"], ()).read([], lambda share: None)


@pytest.mark.parametrize("op", ["StringSplit", "ZipMap"])
def test_fuzz_refuses_strings_and_maps(op):
    with pytest.raises(InputError, match="Scan it instead"):
        parse_operators([op], ())


def test_a_title_names_the_calls_own_transform_and_the_id_does_not(run_case, plant_in_cpu):
    plant_in_cpu("y[:] = 5")  # the score before any transform
    faults = {}
    for transform in ("SOFTMAX", "LOGISTIC"):
        case = LINEAR.replace("]}\n", f"], post_transform: {transform}}}\n").replace("[1, 2]", "[[1, 2]]")
        (faults[transform],) = run_case(case).report["faults"]
        assert f"ignores post_transform={transform}" in faults[transform]["title"]
    assert faults["SOFTMAX"]["id"] == faults["LOGISTIC"]["id"]
