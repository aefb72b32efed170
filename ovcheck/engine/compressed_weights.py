"""Finds the products whose activations OpenVINO quantizes, unless it is told not to."""

from ovcheck.ir.graph import Graph
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import dtypes
from ovcheck.operators.registry import operator
from ovcheck.plan.points import Block


def has_compressed_weights(block: Block) -> bool:
    """Whether floats are multiplied with a weight that is stored in integers of 8 bits or fewer."""
    stored = {name: block.stacks[name].dtype for name in block.constants}
    if isinstance(block.subject, Graph):
        for tensor in block.subject.model.graph.initializer:
            stored[tensor.name] = numpy_type(tensor.data_type)
    compressed = {name for name, dtype in stored.items() if dtypes.is_integer(dtype) and dtype.itemsize == 1}
    quantized = set[str]()  # by the model itself
    for node in block.subject.nodes:
        record = operator(node.op)
        if (
            record.in_graphs.weight_matrix
            and node.inputs[1] in compressed
            and node.inputs[0] not in quantized
        ):
            return True
        if node.inputs and node.inputs[0] in compressed:
            compressed.update(node.outputs)
        elif record.numerics.dequantizes and not record.domain:
            quantized.update(node.outputs)
    return False
