"""Loading and checking a model."""

import copy

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir import external_data
from ovcheck.ir.load import as_graph, load_proto


def test_what_only_the_checker_refuses_loads_and_stays_as_written():
    model = onnx.parser.parse_model(
        """<ir_version: 3, opset_import: ["": 9]>
        g (float[] x) => (float[] y) <float[1] w = {1}> { [norm] y = LayerNormalization(x, w) }"""
    )
    written = copy.deepcopy(model)
    assert as_graph(model, SourceLocation("m.onnx")).model == written


def with_weight(values):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]> g (float[n] x) => (float[n] y) { y = Neg(t)  t = Add(x, w) }'
    )
    model.graph.initializer.append(numpy_helper.from_array(values, "w"))
    return model


@pytest.mark.parametrize("large", [False, True])
def test_a_model_in_memory_is_left_as_it_is(monkeypatch, large):
    if large:
        monkeypatch.setattr(external_data, "LARGE_MODEL_BYTES", 1)
    values = np.arange(5000, dtype=np.float32)
    model = with_weight(values)
    before = model.SerializeToString()
    graph = load_proto(model, SourceLocation("the model"))
    assert model.SerializeToString() == before
    assert [node.op for node in graph.nodes] == ["Add", "Neg"]
    assert (graph.folder is not None, graph.path) == (large, None)
    assert np.array_equal(graph.weights["w"], values)


def test_a_model_in_memory_reads_no_file():
    model = with_weight(np.ones(2, np.float32))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights")
    with pytest.raises(InputError, match="Pass the model's path"):
        load_proto(model, SourceLocation("the model"))
