"""ovcheck with a fault in the CPU provider.

planted operator OP OUTPUT DTYPE ARGUMENTS...   Each node of the operator is 3% too low.
planted whole NODE SHARE model MODEL ARGUMENTS...   One node is too low by the share, in the whole model only.
"""

import inspect
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from ovcheck.cli.main import invoke
from tests import conftest


def lower(graph, index, share, position=0, dtype=TensorProto.FLOAT):
    """Makes one output of the node at `index` too low by the share."""
    node = graph.node[index]
    right, wide, factor, low, back = (f"planted_{index}_{step}" for step in range(5))
    added = [
        helper.make_node("Cast", [right], [wide], wide, to=TensorProto.FLOAT),
        helper.make_node(
            "Constant", [], [factor], factor, value=numpy_helper.from_array(np.float32(1 - share))
        ),
        helper.make_node("Mul", [wide, factor], [low], low),
        helper.make_node("Cast", [low], [node.output[position]], back, to=dtype),
    ]
    node.output[position] = right
    for new in reversed(added):
        graph.node.insert(index + 1, new)


def check_with(edit, arguments):
    plant_in_graphs = inspect.unwrap(conftest.plant_in_graphs)(pytest.MonkeyPatch())
    plant_in_graphs("cpu", edit)
    # With one job, no worker process runs without the fault.
    return invoke([*arguments, "--provider", "cpu", "--jobs", "1"])


def operator(op, output, dtype, *arguments):
    position, code = int(output), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def edit(graph, request):
        for index, node in reversed(list(enumerate(graph.node))):
            if node.op_type == op and any(node.output[position : position + 1]):
                lower(graph, index, 0.03, position, code)

    return check_with(edit, arguments)


def whole(name, share, command, path, *options):
    """A graph is whole if it makes every tensor that the model's nodes compute, whatever its outputs are."""
    nodes = onnx.load(path, load_external_data=False).graph.node
    computed = {node.output[0] for node in nodes if node.op_type != "Constant"}
    (faulty,) = (node.output[0] for node in nodes if node.name == name)
    del nodes  # they keep the weights alive

    def edit(graph, request):
        made = [node.output[0] for node in graph.node]
        if computed.issubset(made):
            lower(graph, made.index(faulty), float(share))

    return check_with(edit, [command, path, *options])


if __name__ == "__main__":
    sys.exit({"operator": operator, "whole": whole}[sys.argv[1]](*sys.argv[2:]))
