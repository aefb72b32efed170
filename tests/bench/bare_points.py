"""Builds a model, and runs points on both providers in default sessions. It judges nothing.

python bare_points.py GRAPH FIRST LAST COUNT
"""

import sys

import numpy as np
import onnx.parser
import onnxruntime

graph, first, last, count = sys.argv[1:]
model = onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["" : 12]> {graph}').SerializeToString()
for provider in ("CPUExecutionProvider", "OpenVINOExecutionProvider"):
    session = onnxruntime.InferenceSession(model, providers=[provider])
    assert provider in session.get_providers()
    for x in np.linspace(int(first), int(last), int(count), dtype=np.float32):
        session.run(None, {"data": np.array([x, x])})
