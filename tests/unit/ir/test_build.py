"""The models that are built for an operator."""

import onnx
import pytest

from ovcheck.casefile.discover import load_suite


@pytest.mark.parametrize(
    ("op", "rank"), [("MeanVarianceNormalization", 4), ("Exp", 4), ("Shape", 1), ("Size", 0)]
)
def test_the_model_of_an_operator_is_valid_and_gives_its_output_a_rank(tmp_path, op, rank):
    (tmp_path / "case.yaml").write_text(f"op: {op}\nshape: [1, 2, 3, 4]\nsweep: [1]")
    (experiment,) = load_suite([str(tmp_path)]).variants[0].experiments()
    model = experiment.points.first_block().model()
    onnx.checker.check_model(model)
    assert len(model.graph.output[0].type.tensor_type.shape.dim) == rank
