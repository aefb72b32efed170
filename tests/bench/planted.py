"""ovcheck with one operator 3% too low on the CPU provider: `planted OP OUTPUT DTYPE ARGUMENTS...`."""

import inspect
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from ovcheck.cli.main import invoke
from tests import conftest

FACTOR = numpy_helper.from_array(np.float32(0.97))


def lower(graph, op, position, dtype):
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type == op and any(node.output[position : position + 1]):
            right, wide, factor, low, back = (f"planted_{index}_{step}" for step in range(5))
            added = [
                helper.make_node("Cast", [right], [wide], wide, to=TensorProto.FLOAT),
                helper.make_node("Constant", [], [factor], factor, value=FACTOR),
                helper.make_node("Mul", [wide, factor], [low], low),
                helper.make_node("Cast", [low], [node.output[position]], back, to=dtype),
            ]
            node.output[position] = right
            for new in reversed(added):
                graph.node.insert(index + 1, new)


def main(op, position, dtype, *arguments):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    plant_in_graphs = inspect.unwrap(conftest.plant_in_graphs)(pytest.MonkeyPatch())
    plant_in_graphs("cpu", lambda graph, request: lower(graph, op, int(position), code))
    # With one job, no worker process runs without the fault.
    return invoke([*arguments, "--provider", "cpu", "--jobs", "1"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
