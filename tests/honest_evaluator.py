"""Evaluates the networks of tests/networks.py correctly, with seeded choices of how to round.

It shares no code with ovcheck's references.
"""

import math

import numpy as np
from onnx import helper, numpy_helper

_PLAIN = {
    "Abs": np.abs,
    "Add": np.add,
    "Div": np.divide,
    "Elu": lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x),
    "Erf": lambda x: np.vectorize(math.erf)(x).astype(x.dtype),
    "Floor": np.floor,
    "Gather": lambda table, index: table[index],
    "Greater": np.greater,
    "Max": np.maximum,
    "Mul": np.multiply,
    "Relu": lambda x: np.maximum(x, 0),
    "Round": np.rint,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sin": np.sin,
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Sub": np.subtract,
    "Tanh": np.tanh,
    "Where": np.where,
}


class HonestEvaluator:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.keeps_wide = (0, 0.5, 1)[seed % 3]  # the chance that a result is not rounded to its dtype
        self.scales, self.quantized = {}, set()

    def run(self, model, x, spoil=lambda node, result: result):
        """The first output. `spoil` may change each node's result."""
        values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer} | {"x": x}
        self.quantized = {node.input[0] for node in model.graph.node if node.op_type == "QuantizeLinear"}
        for node in model.graph.node:
            wide = np.float64 if x.dtype == np.float32 and self.coin(self.keeps_wide) else np.float32
            operands = [values[name] for name in node.input]
            operands = [item.astype(wide) if item.dtype.kind == "f" else item for item in operands]
            with np.errstate(all="ignore"):
                result = spoil(node, np.asarray(self.compute(node, *operands)))
            rounds = result.dtype.kind == "f" and not self.coin(self.keeps_wide)
            values[node.output[0]] = result.astype(x.dtype) if rounds else result
        return values[model.graph.output[0].name].astype(x.dtype)

    def coin(self, chance=0.5):
        return self.random.random() < chance

    def total(self, terms):
        """Over the last axis, one term after another in a random order."""
        return np.cumsum(terms[..., self.random.permutation(terms.shape[-1])], axis=-1)[..., -1:]

    def compute(self, node, x, *others):
        match node.op_type:
            case "MatMul":
                return self.total(x[..., None, :] * others[0].T)[..., 0]
            case "Gemm":
                return self.total(x[..., None, :] * others[0].T)[..., 0] + self.bias(node, others[1])
            case "ReduceMean":
                return self.total(x) / x.shape[-1]
            case "Softmax":
                powers = np.exp(x - x.max(-1, keepdims=True))
                return powers * (1 / self.total(powers))
            case "LayerNormalization":
                centred = x - self.total(x) / x.shape[-1]
                return centred / np.sqrt(self.total(centred**2) / x.shape[-1] + 1e-5) * others[0] + others[1]
            case "ArgMax":
                (axis,) = (helper.get_attribute_value(item) for item in node.attribute if item.name == "axis")
                return np.argmax(x, axis)
            case "QuantizeLinear":
                return self.quantize(x, *others)
            case "DequantizeLinear":
                scale, zero = others
                self.scales[node.output[0]] = scale
                whole, zero = x.astype(scale.dtype), zero.astype(scale.dtype)
                return (whole - zero) * scale if self.coin() else whole * scale - zero * scale
        return _PLAIN[node.op_type](x, *others)

    def bias(self, node, bias):
        """An integer kernel adds it to the integer sum."""
        step = math.prod(self.scales.get(name, 0) for name in node.input[:2])
        return (
            np.rint(bias / step) * step if step and node.output[0] in self.quantized and self.coin() else bias
        )

    def quantize(self, x, scale, zero):
        """A quotient within float32's rounding of a tie goes either way. A true tie goes to even."""
        steps = x.astype(np.float64) / scale.astype(np.float64)
        nudge = self.random.choice([-1, 1], x.shape if self.coin() else ()) * 2.0**-23
        steps = np.where(steps % 1 == 0.5, steps, steps * (1 + nudge))
        limits = np.iinfo(zero.dtype)
        return np.clip(np.rint(steps) + zero, limits.min, limits.max).astype(zero.dtype)
