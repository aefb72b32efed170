"""A weight that is in a file is converted when it is read, and must give what the converter itself stores."""

import numpy as np
import onnx
import pytest

from ovcheck.comparison.converter import converted
from ovcheck.comparison.narrowing import Narrowing
from ovcheck.comparison.trace import ComparedTrace
from ovcheck.ir.graph import Graph
from ovcheck.ir.weights import Folder, is_external
from ovcheck.numerics import dtypes
from tests.tiny_graphs import f32, loaded, model

PORTS = "(float[4] x) => (float[4] y)"
WEIGHT = f32([2049, -1e6, 1e-12, 0])


def with_weights_in_a_file(proto, folder):
    onnx.save(proto, folder / "a.onnx", save_as_external_data=True, size_threshold=0)
    return Graph(onnx.load(folder / "a.onnx", load_external_data=False), folder=Folder(folder))


def output_after_conversion(subject, folder):
    half, interpreter = converted(subject, folder / "a.onnx", Narrowing(dtypes.FLOAT16))
    trace = ComparedTrace(half, {"x": f32([1, 1, 1, 1])})
    trace.fill(interpreter, only_outputs=True)
    assert not interpreter.mistakes
    return trace.outputs["y"].tolist()


def test_a_weight_in_a_file_is_rounded_and_clamped(tmp_path):
    subject = with_weights_in_a_file(model("y = Mul(x, w)", PORTS, w=WEIGHT), tmp_path)
    assert output_after_conversion(subject, tmp_path) == [2048, -65504, 2.0**-24, 0]


def test_the_weight_stays_in_its_file_and_the_original_as_it_was(tmp_path):
    subject = with_weights_in_a_file(model("y = Mul(x, w)", PORTS, w=WEIGHT), tmp_path)
    before = subject.model.SerializeToString()
    half, _ = converted(subject, tmp_path / "a.onnx", Narrowing(dtypes.FLOAT16))
    assert [is_external(tensor) for tensor in half.model.graph.initializer] == [True]
    assert subject.model.SerializeToString() == before
    np.testing.assert_array_equal(subject.weights["w"], WEIGHT)


BRANCH = "g () => (float[4] r) { r = Mul(x, w) }"
LOOP = "b (int64 i, bool go, float[4] w) => (bool again, float[4] t) { again = Identity(go)  t = Neg(w) }"


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("y = Mul(x, w)", id="converted"),
        pytest.param("a = Max(x, w)  y = Min(a, w)", id="blocked"),
        pytest.param("a = Max(x, w)  y = Sub(a, w)", id="both"),
        pytest.param(
            f"c = Constant<value = bool {{1}}>()  y = If<then_branch = {BRANCH}, else_branch = {BRANCH}>(c)",
            id="in a branch",
        ),
        pytest.param(
            f'a = Mul(x, w)  n = Constant<value = int64 {{2}}>()  y = Loop<body = {LOOP}>(n, "", x)',
            id="shadowed in a loop",
        ),
    ],
)
def test_it_makes_no_difference_where_the_weight_is(tmp_path, body):
    in_memory = loaded(model(body, PORTS, w=WEIGHT))
    in_a_file = with_weights_in_a_file(model(body, PORTS, w=WEIGHT), tmp_path)
    assert output_after_conversion(in_a_file, tmp_path) == output_after_conversion(in_memory, tmp_path)
