"""Loading and checking a model."""

import copy
from pathlib import Path

import onnx
import onnx.parser

from ovcheck.errors import SourceLocation
from ovcheck.ir.load import as_graph


def test_what_only_the_checker_refuses_loads_and_stays_as_written():
    model = onnx.parser.parse_model(
        """<ir_version: 3, opset_import: ["": 9]>
        g (float[] x) => (float[] y) <float[1] w = {1}> { [norm] y = LayerNormalization(x, w) }"""
    )
    written = copy.deepcopy(model)
    assert as_graph(model, Path("m.onnx"), SourceLocation("m.onnx")).model == written
