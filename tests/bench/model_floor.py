"""The floor for a transformer's check, on one core and with nothing judged.

python model_floor.py MODEL INPUTS.npz

Each provider runs the model three times in a default session, and once with every tensor as an output.
Each arithmetic node is then computed in float64 from that provider's own operands, and compared.
"""

import sys

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from scipy import special

PROVIDERS = {
    "CPUExecutionProvider": {},
    "OpenVINOExecutionProvider": {
        "device_type": "CPU",
        "num_of_threads": "1",
        "load_config": '{"CPU": {"INFERENCE_PRECISION_HINT": "f32"}}',
    },
}
DEFAULT_CALLS = 3


def last_axis_mean(x, *axes, **attributes):
    return x.mean(axis=-1, keepdims=True)


def normalized(x, scale, bias=0, *, epsilon=1e-5, **attributes):
    centred = x - last_axis_mean(x)
    return centred / np.sqrt(last_axis_mean(centred * centred) + epsilon) * scale + bias


FORMULAS = {
    "Add": np.add,
    "Div": np.divide,
    "Erf": special.erf,
    "LayerNormalization": normalized,
    "MatMul": np.matmul,
    "Mul": np.multiply,
    "Pow": np.power,
    "ReduceMean": last_axis_mean,
    "Relu": lambda x: np.maximum(x, 0),
    "Softmax": lambda x, axis=-1: special.softmax(x, axis),
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
}


def constants_of(graph):
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
    return constants


def expose_every_tensor(graph):
    outputs = {port.name for port in graph.output}
    for node in graph.node:
        if node.op_type != "Constant":
            hidden = [name for name in node.output if name not in outputs]
            graph.output.extend(helper.make_empty_tensor_value_info(name) for name in hidden)


def open_session(model, provider, optimized):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, [(provider, PROVIDERS[provider])])
    assert provider in session.get_providers()
    return session


def relative_error(node, tensors):
    """The node's worst error, as a share of its largest result or, for a product, of its terms."""
    operands = [tensors[name] for name in node.input]
    attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
    exact = FORMULAS[node.op_type](*(operand.astype(np.float64) for operand in operands), **attributes)
    scale = abs(operands[0]) @ abs(operands[1]) if node.op_type == "MatMul" else abs(exact).max()
    return float(np.nanmax(abs(exact - tensors[node.output[0]]) / (scale + 1e-30)))


def main(path, inputs):
    onnxruntime.set_default_logger_severity(4)
    model, feeds = onnx.load(path), dict(np.load(inputs))
    given = constants_of(model.graph) | feeds
    expose_every_tensor(model.graph)
    exposed = model.SerializeToString()
    for provider in PROVIDERS:
        session = open_session(path, provider, optimized=True)
        for _ in range(DEFAULT_CALLS):
            session.run(None, feeds)
        session = open_session(exposed, provider, optimized=False)
        names = [port.name for port in session.get_outputs()]
        tensors = given | dict(zip(names, session.run(None, feeds), strict=True))
        worst = max(
            relative_error(node, tensors)
            for node in model.graph.node
            if node.op_type in FORMULAS and tensors[node.output[0]].dtype == np.float32
        )
        print(f"{provider}: {worst:.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
