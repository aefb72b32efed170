"""The record of a pattern, and the pieces that several patterns are written with."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.dtypes import FLOAT32, INT64
from ovcheck.operators.draws import NodeInput


class Pattern(NamedTuple):
    write: Callable[[Builder, str], str]  # writes it on a tensor, and names its result
    ranks: tuple[int, ...] = (1, 2, 2, 3, 3, 4)  # of its input
    floats_only: bool = True
    weight: int = 1  # how often it is drawn
    float32_only: bool = False
    mutations: tuple[int, ...] = (0, 0, 1, 1, 1, 1, 2, 2)  # how many it gets; one of these is drawn
    fused_until: int | None = None  # the last opset in which ONNX Runtime fuses it

    def takes(self, dtype: DType) -> bool:
        if self.float32_only:
            return dtype == FLOAT32
        return dtypes.is_float(dtype) or not self.floats_only

    def weight_at(self, opset: int) -> int:
        """How often it is drawn at that opset. Where it is not fused, it is seldom worth its time."""
        if self.fused_until is not None and opset > self.fused_until:
            return 1
        return self.weight


def ints(*values: int) -> NodeInput:
    return np.array(values, INT64)


def one_of(b: Builder, *forms: Callable[[], str]) -> str:
    """Writes one of the forms."""
    return b.pick(*forms)()


def row(b: Builder, x: str) -> NodeInput:
    """A constant with one value for each entry of the tensor's last axis."""
    return b.data(b.shape(x)[-1:], b.dtype)


def square(b: Builder, x: str) -> str:
    if b.chance(0.15):
        return b.write("Mul", x, x)
    return b.write("Pow", x, np.array(2, INT64) if b.opset >= 12 and b.chance(0.1) else 2)


def either_way(b: Builder, op: str, first: NodeInput, second: NodeInput) -> str:
    """Writes a sum or a product, mostly with its operands in this order."""
    if b.chance(0.3):
        return b.write(op, second, first)
    return b.write(op, first, second)


def fed(b: Builder, shape: Sequence[int]) -> str:
    """A new input."""
    return b.give(b.data(shape, b.dtype), constant=False)


def weights(b: Builder, *shape: int) -> Array:
    """Constants up to 1, so that several layers in a row keep their results ordinary."""
    return np.asarray(b.data(shape, b.dtype) / 4, b.dtype)


def activation(b: Builder, x: str) -> str:
    """One of the activations that a product takes in."""
    op = b.pick("Relu", "Relu", "Clip", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid")
    if op == "Clip":
        return b.write(op, x, b.pick(0, 0, -1, None), b.pick(6, 1, None))
    return b.write(op, x, alpha=b.pick(None, 0.25) if op in ("LeakyRelu", "HardSigmoid") else None)
