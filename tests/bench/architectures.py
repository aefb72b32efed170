"""Published weights as ONNX models, in the nodes that PyTorch's exporter writes, without PyTorch."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


class Builder:
    """`builder.Add(x, 1.0)` adds a node and returns its output's name. A float is a float32 constant."""

    def __init__(self):
        self.nodes, self.weights, self.scope = [], [], ""

    def weight(self, name, array):
        self.weights.append(numpy_helper.from_array(np.ascontiguousarray(array), name))
        return name

    def external(self, name, array, path):
        """A float32 weight that is appended to the file, and not kept."""
        with path.open("ab") as file:
            place = {"location": path.name, "offset": file.tell(), "length": array.nbytes}
            array.tofile(file)
        stored = TensorProto(name=name, data_type=FLOAT, dims=array.shape, data_location=TensorProto.EXTERNAL)
        for key, value in place.items():
            stored.external_data.add(key=key, value=str(value))
        self.weights.append(stored)
        return name

    def tensor(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value, np.float32 if isinstance(value, float) else np.int64)
        return self.Constant(value=numpy_helper.from_array(array))

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attributes):
            names = [self.tensor(value) for value in inputs]
            name = f"{self.scope}/{op}_{len(self.nodes)}"
            results = [f"{name}_output{index or ''}" for index in range(outputs)]
            self.nodes.append(helper.make_node(op, names, results, name, **attributes))
            return results if outputs > 1 else results[0]

        return add

    def rename(self, old, new):
        for names in (names for node in self.nodes for names in (node.input, node.output)):
            names[:] = [new if name == old else name for name in names]
        return new

    def model(self, name, inputs, *outputs):
        """The last node makes the first output."""
        self.nodes[-1].output[0] = outputs[0][0]
        fed, results = ([helper.make_tensor_value_info(*v) for v in values] for values in (inputs, outputs))
        graph = helper.make_graph(self.nodes, name, fed, results, self.weights)
        opsets = {node.domain: 1 for node in self.nodes} | {"": 17}
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        return helper.make_model(graph, ir_version=8, opset_imports=imports)


def tanh_gelu(g, x):
    inner = g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715)), float(np.sqrt(2 / np.pi)))
    return g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(inner), 1.0))


def resnet18(weights):
    g = Builder()

    def convolve(x, name, norm, stride=1):
        """With the batch normalization after it folded in."""
        g.scope = f"/{name}"
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        kernel = weights[f"{name}.weight"] * scale[:, None, None, None]
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
        size = kernel.shape[-1]
        stored = g.weight(f"{name}.weight", kernel), g.weight(f"{name}.bias", bias)
        return g.Conv(x, *stored, kernel_shape=[size] * 2, pads=[size // 2] * 4, strides=[stride] * 2)

    x = g.Relu(convolve("image", "conv1", "bn1", stride=2))
    x = g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for block in (f"layer{layer}.{index}" for layer in (1, 2, 3, 4) for index in (0, 1)):
        halves = f"{block}.downsample.0.weight" in weights
        y = g.Relu(convolve(x, f"{block}.conv1", f"{block}.bn1", stride=2 if halves else 1))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2")
        if halves:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", stride=2)
        x = g.Relu(g.Add(y, x))
    g.scope = "/fc"
    stored = [g.weight(name, weights[name]) for name in ("fc.weight", "fc.bias")]
    g.Gemm(g.Flatten(g.GlobalAveragePool(x)), *stored, transB=1)
    return g.model("resnet18", [("image", FLOAT, [1, 3, 224, 224])], ("logits", FLOAT, [1, 1000]))


def t5_encoder(weights, config):
    g = Builder()

    def stored(name, transposed=False):
        array = weights[f"{name}.weight"]
        return g.weight(f"{name}.weight", array.T if transposed else array)

    def linear(x, name):
        return g.MatMul(x, stored(name, transposed=True))

    def normalize(x, name):
        variance = g.ReduceMean(g.Pow(g.Cast(x, to=FLOAT), 2.0), axes=[-1])
        scaled = g.Mul(x, g.Div(1.0, g.Sqrt(g.Add(variance, config["layer_norm_epsilon"]))))
        return g.Mul(stored(name), g.Cast(scaled, to=FLOAT))

    def position_bias():
        """Each direction has a bucket for each short distance, and logarithmic buckets for the long ones."""
        buckets = config["relative_attention_num_buckets"] // 2
        exact = buckets // 2
        positions = g.Range(0, g.Gather(g.Shape("input_ids"), 1), 1)
        offset = g.Sub(g.Unsqueeze(positions, [0]), g.Unsqueeze(positions, [1]))
        distance = g.Abs(offset)
        logarithm = g.Log(g.Div(g.Cast(distance, to=FLOAT), float(exact)))
        share = g.Div(logarithm, float(np.log(config["relative_attention_max_distance"] / exact)))
        far = g.Min(g.Add(g.Cast(g.Mul(share, float(buckets - exact)), to=INT64), exact), buckets - 1)
        direction = g.Mul(g.Cast(g.Greater(offset, 0), to=INT64), buckets)
        bucket = g.Add(direction, g.Where(g.Less(distance, exact), distance, far))
        table = stored("encoder.block.0.layer.0.SelfAttention.relative_attention_bias")
        return g.Unsqueeze(g.Transpose(g.Gather(table, bucket), perm=[2, 0, 1]), [0])

    def attend(x, name, bias):
        heads = [0, -1, config["num_heads"], config["d_kv"]]
        q, k, v = (
            g.Transpose(g.Reshape(linear(x, f"{name}.{part}"), heads), perm=perm)
            for part, perm in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
        )
        mixed = g.MatMul(g.Softmax(g.Add(g.MatMul(q, k), bias), axis=-1), v)
        return linear(g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, -1]), f"{name}.o")

    def feed_forward(x, name):
        gate = linear(x, f"{name}.wi_0")
        return linear(g.Mul(tanh_gelu(g, gate), linear(x, f"{name}.wi_1")), f"{name}.wo")

    x = g.Gather(stored("shared"), "input_ids")
    masked = g.Sub(1.0, g.Cast(g.Unsqueeze("attention_mask", [1, 2]), to=FLOAT))
    bias = g.Add(position_bias(), g.Mul(masked, float(np.finfo(np.float32).min)))
    for index in range(config["num_layers"]):
        g.scope, layer = f"/block.{index}", f"encoder.block.{index}.layer"
        x = g.Add(x, attend(normalize(x, f"{layer}.0.layer_norm"), f"{layer}.0.SelfAttention", bias))
        x = g.Add(x, feed_forward(normalize(x, f"{layer}.1.layer_norm"), f"{layer}.1.DenseReluDense"))
    g.scope = "/final_layer_norm"
    normalize(x, "encoder.final_layer_norm")
    inputs = [(name, INT64, ["batch", "sequence"]) for name in ("input_ids", "attention_mask")]
    return g.model(
        "t5_encoder", inputs, ("last_hidden_state", FLOAT, ["batch", "sequence", config["d_model"]])
    )
