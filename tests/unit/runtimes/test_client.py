"""What a runner answers."""

import numpy as np
import onnx

from ovcheck.runtimes.client import Failure, Request, Runner
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.target import Target


def test_an_output_of_strings_is_an_error_of_that_call():
    text = '<ir_version: 8, opset_import: ["": 18]> g (float[1] x) => (string[1] y) { y = Cast<to=8>(x) }'
    request = Request(onnx.parser.parse_model(text).SerializeToString(), {"x": np.ones((1, 1), "f")}, 1)
    runner = Runner(Target(runtime("cpu")), 60)
    try:
        (stretch,) = runner.run(request).slices
    finally:
        runner.stop()
    assert stretch.result == Failure("error", "the output is not a numeric tensor")
