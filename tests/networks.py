"""Seeded models for the tests and benchmarks of graphs and of `ovcheck model`."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

# ONNX text, with the element type left open as `t`.
LOOP = """g ({t}[4] x) => ({t}[4] y, {t}[40, 4] steps) <int64 n = {{40}}, bool go = {{1}}> {{
    y, steps = Loop (n, go, x) <body = b (int64 i, bool c, {t}[4] v) => (bool d, {t}[4] w, {t}[4] s) {{
        d = Identity(c) s = Sigmoid(v) w = Add(v, s) }}> }}"""


class Network:
    """A chain of nodes: each reads the result of the one before, and any weights."""

    def __init__(self, shape, dtype=np.float32, seed=0, opset=18):
        self.shape, self.dtype, self.opset = shape, np.dtype(dtype), opset
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.last = [], [], "x"

    def weight(self, values, dtype=None):
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype or self.dtype), name))
        return name

    def add(self, op, *operands, name=None, source=None, **attributes):
        name = name or f"{op.lower()}{len(self.nodes)}"
        names = [item if isinstance(item, str) else self.weight(item) for item in operands]
        self.nodes.append(
            helper.make_node(op, [source or self.last, *names], [f"{name}_out"], name, **attributes)
        )
        self.last = f"{name}_out"
        return self.last

    def dense(self, count, activation="Tanh"):
        """So many nodes of MatMul, Add and the activation in turn."""
        width = self.shape[-1]
        for step in range(count):
            if step % 3 == 0:
                self.add("MatMul", self.random.normal(size=(width, width)) / np.sqrt(width))
            elif step % 3 == 1:
                self.add("Add", self.random.normal(size=width) / 4)
            else:
                self.add(activation)

    def log_softmax_near_300(self, name):
        """Three nodes. A naive ReduceLogSumExp overflows here."""
        logits = self.add("Add", 300)
        total = self.add("ReduceLogSumExp", self.weight([-1], np.int64), name=name)
        self.add("Sub", total, source=logits)

    def model(self, *more_outputs):
        code = helper.np_dtype_to_tensor_dtype(self.dtype)
        outputs = [helper.make_tensor_value_info(name, code, None) for name in (self.last, *more_outputs)]
        inputs = [helper.make_tensor_value_info("x", code, self.shape)]
        graph = helper.make_graph(self.nodes, "network", inputs, outputs, self.weights)
        domains = sorted({node.domain for node in self.nodes} - {""})
        opsets = [helper.make_opsetid("", self.opset), *(helper.make_opsetid(name, 1) for name in domains)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def save(self, path, *more_outputs):
        onnx.save(self.model(*more_outputs), path)
        return path


def overflowing(width, nodes=50, faults=("lse",)):
    """Dense layers, with a ReduceLogSumExp of logits near 300 between each two stretches."""
    network = Network([4, width])
    stretch = (nodes - 3 * len(faults)) // (len(faults) + 1) // 3 * 3
    for name in faults:
        network.dense(stretch)
        network.log_softmax_near_300(name)
    network.dense(nodes - len(network.nodes))
    return network


def pad_then_pool(network, suffix=""):
    """An optimizer may fuse these two wrongly: https://github.com/microsoft/onnxruntime/issues/26708"""
    network.add("Pad", network.weight([0, 0, 0, 0, 0, 0, 1, 1], np.int64), name=f"pad{suffix}")
    network.add("AveragePool", name=f"pool{suffix}", kernel_shape=[2, 2])


def tangled(seed, dtype, nodes=14, discontinuous=False):
    """A correct network of random layers, with skip connections, on which no provider has a known fault."""
    network = Network([3, 24], dtype, seed)
    random, earlier = network.random, ["x"]
    axes = network.weight([-1], np.int64)

    def normal(*shape):
        return random.normal(size=shape)

    def centred():
        source = network.last
        network.add("Sub", network.add("ReduceMean", axes), source=source)

    def gelu():
        source = network.last
        network.add("Div", np.sqrt(2)), network.add("Erf"), network.add("Add", 1)
        network.add("Mul", source), network.add("Mul", 0.5)

    def affine():
        network.add("Add", normal(24) * 8), network.add("Mul", normal(24) / 8)

    def gated():
        source = network.last
        network.add("Greater", earlier[random.integers(len(earlier))])
        network.add("Where", source, normal(24))

    def picked():
        network.add("ArgMax", axis=-1, keepdims=0)
        index = network.last
        network.add("Gather", index, source=network.weight(normal(24, 24)))

    layers = [
        lambda: network.add("MatMul", normal(24, 24) / 5),
        lambda: network.add("Gemm", normal(24, 24) / 5, normal(24)),
        lambda: network.add("LayerNormalization", normal(24), normal(24)),
        lambda: network.add(
            random.choice(["Add", "Sub", "Mul", "Max"]), earlier[random.integers(len(earlier))]
        ),
        lambda: network.add(random.choice(["Relu", "Sigmoid", "Elu", "Softmax", "Sin", "Abs", "Softsign"])),
        centred,
        gelu,
        affine,
    ]
    if discontinuous:
        layers += [gated, picked, lambda: network.add(random.choice(["Floor", "Round", "Sign"]))]
    while len(network.nodes) < nodes:
        layers[random.integers(len(layers))]()
        earlier.append(network.last)
    return network


def quantized(model, x, seed=0):
    """The float32 model in QDQ form, calibrated on `x`. Its 7-bit weights cannot saturate a 16-bit sum."""
    random = np.random.default_rng(seed)
    values = ReferenceEvaluator(model).run(None, {"x": x}, intermediate=True)
    weights = {tensor.name for tensor in model.graph.initializer}
    network, names, scales = Network(x.shape), {}, {}
    network.weights = list(model.graph.initializer)

    def dequantized(name, source, scale, zero):
        scales[name] = scale
        names[name] = network.add("DequantizeLinear", scale, network.weight(zero, zero.dtype), source=source)

    def activation(name):
        low, high = min(values[name].min(), 0), max(values[name].max(), 0)
        scale = np.float32((high - low) / 255 or 1)
        zero = np.uint8(np.rint(-low / scale))
        source = network.add("QuantizeLinear", scale, network.weight(zero, np.uint8), source=name)
        dequantized(name, source, scale, zero)

    def stored(name, scale, dtype):
        dequantized(name, network.weight(np.rint(values[name] / scale), dtype), scale, dtype(0))

    activation("x")
    for node in model.graph.node:
        if node.op_type in ("MatMul", "Gemm"):
            stored(node.input[1], np.abs(values[node.input[1]]).max() / np.float32(63), np.int8)
        if node.op_type == "Gemm" and random.random() < 0.5:  # otherwise the bias stays a float
            stored(node.input[2], scales[node.input[0]] * scales[node.input[1]], np.int32)
        elif node.op_type in ("Add", "Mul") and node.input[1] in weights:
            stored(node.input[1], np.abs(values[node.input[1]]).max() / np.float32(127), np.int8)
        copy = onnx.NodeProto()
        copy.CopyFrom(node)
        copy.input[:], copy.name = [names.get(name, name) for name in node.input], f"float_{node.name}"
        network.nodes.append(copy)
        network.last = name = node.output[0]
        is_last = name == model.graph.output[0].name
        if values[name].dtype == np.float32 and not (is_last and random.random() < 0.3):
            activation(name)
    return network


def random_graph(seed, form):
    """A `tangled` model in the form float32, float16 or qdq, and its input. A QDQ input holds near-ties."""
    dtype = np.float16 if form == "float16" else np.float32
    model = tangled(seed, dtype, nodes=4 + seed % 19, discontinuous=seed % 4 == 3).model()
    x = np.random.default_rng([seed, 1]).normal(size=(3, 24)).astype(dtype)
    if form != "qdq":
        return model, x
    scale = np.float32((x.max() - x.min()) / 255)
    model, ties = quantized(model, x, seed).model(), seed % 3
    x[0, :ties] = (np.floor(x[0, :ties] / scale) + 0.5) * scale
    return model, x
