"""Graphs from a line of ONNX text, for tests that call a package directly."""

import numpy as np
import onnx
from onnx import numpy_helper

from ovcheck.comparison.output_error import OutputMeasure
from ovcheck.comparison.trace import ComparedTrace, Plain
from ovcheck.errors import SourceLocation
from ovcheck.ir.load import as_graph

f32 = np.float32


def model(body, ports="(float[] x) => (float[] y)", **weights):
    """Each node is named as its first result, in capitals."""
    parsed = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {ports} {{ {body} }}')
    for name, weight in weights.items():
        parsed.graph.initializer.append(numpy_helper.from_array(np.asarray(weight), name))
    for node in parsed.graph.node:
        node.name = node.output[0].upper()
    return parsed


def loaded(proto):
    return as_graph(proto, SourceLocation("tiny.onnx"))


def graph(body, ports="(float[] x) => (float[] y)", **weights):
    return loaded(model(body, ports, **weights))


def traced(subject, x):
    """Every tensor of a graph whose one input is `x`, in float32."""
    trace = ComparedTrace(subject, {"x": np.asarray(x, f32)})
    trace.fill(Plain())
    return trace


def measure(subject, x, tolerance=0.01):
    return OutputMeasure(traced(subject, x), tolerance)


def names(nodes):
    return [node.proto.name for node in nodes]
