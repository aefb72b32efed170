"""What a runner answers."""

import numpy as np
import onnx

from ovcheck.runtimes.client import Request, Runner, stacked
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.target import Target


def test_strings_come_back_for_each_point():
    text = '<ir_version: 8, opset_import: ["": 18]> g (string x) => (string y) { y = Identity(x) }'
    words = ["", "a\0", "naïve \N{SNOWMAN}"]
    request = Request(onnx.parser.parse_model(text).SerializeToString(), {"x": np.array(words, object)}, 3)
    runner = Runner(Target(runtime("cpu")), 60)
    try:
        (stack,) = stacked(runner.run(request).slices)
    finally:
        runner.stop()
    assert stack.tolist() == words
