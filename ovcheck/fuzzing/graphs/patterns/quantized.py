"""What quantizers write, apart from the chains in QDQ form."""

import math

import numpy as np

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.graphs.patterns.parts import Pattern, either_way
from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import Array, DType
from ovcheck.numerics.dtypes import BOOL, FLOAT32, UINT8
from ovcheck.operators.draws import NodeInput
from ovcheck.operators.draws.operands import INT8

_BLOCK = 16  # the fewest weights that may share a scale in MatMulNBits


def _integer_product(b: Builder, x: str) -> str:
    """A MatMul as dynamic quantization writes it."""
    w = b.write
    columns = b.size()
    dtype = b.pick(INT8, UINT8)
    integers, scale, zero = b.write_all("DynamicQuantizeLinear", [x], settings={}, results=3)
    channels = b.pick((), (columns,))
    sums = w(
        "MatMulInteger", integers, b.data((*b.shape(x)[-1:], columns), dtype), zero, b.data(channels, dtype)
    )
    scales = w("Mul", scale, b.data(channels, FLOAT32, positive=True))
    result = w("Mul", w("Cast", sums, to=onnx_type(FLOAT32)), scales)
    return w("Add", result, b.data((columns,), FLOAT32)) if b.chance(0.5) else result


def _any_bytes(b: Builder, shape: tuple[int, ...], dtype: DType) -> Array:
    return np.frombuffer(b.rng.randbytes(math.prod(shape)), dtype).reshape(shape)


def _packed_product(b: Builder, x: str) -> str:
    """A product with 4-bit weights, and its bias."""
    inner = b.shape(x)[-1]
    b.require(inner)
    columns = b.size()
    blocks = math.ceil(inner / _BLOCK)
    packed = _any_bytes(b, (columns, blocks, _BLOCK // 2), UINT8)
    scales = b.data((columns, blocks), FLOAT32, positive=True) / 8
    settings = {"K": inner, "N": columns, "bits": 4, "block_size": _BLOCK}
    product = b.write("com.microsoft.MatMulNBits", x, packed, scales, **settings)
    return either_way(b, "Add", product, b.data((columns,), FLOAT32))


def _quantization(b: Builder, dtype: DType) -> tuple[str, str]:
    """A scale and a zero point. The scales hold the builder's values, and put few of them on a tie."""
    scale = np.array(b.pick(0.0229, 0.0467, 0.0971), FLOAT32)
    zero = np.array(b.pick(128, 100, 0) if dtype == UINT8 else b.pick(0, 5, -128), dtype)
    return b.give(scale, constant=True), b.give(zero, constant=True)


def _quantized_fill(b: Builder, x: str) -> str:
    """A `masked_fill` in QDQ form, whose scalar is left as a float."""
    w = b.write
    dtype = b.pick(UINT8, INT8)
    before = _quantization(b, dtype)
    after = before if b.chance(0.5) else _quantization(b, dtype)
    branches: list[NodeInput] = [w("DequantizeLinear", w("QuantizeLinear", x, *before), *before)]
    branches.insert(b.pick(0, 1), b.pick(0, 1, -1.5, -100))
    filled = w("Where", b.give(b.data(b.shape(x), BOOL), constant=False), *branches)
    return w("DequantizeLinear", w("QuantizeLinear", filled, *after), *after)


def _requantized(b: Builder, x: str) -> str:
    """Integers that are dequantized and quantized again, at once or after a bound.

    The tensor only gives their shape.
    """
    w = b.write
    dtype = b.pick(UINT8, INT8)
    before = _quantization(b, dtype)
    after = before if b.chance(0.7) else _quantization(b, dtype)
    integers = _any_bytes(b, b.shape(x), dtype)
    floats = w("DequantizeLinear", b.give(integers, constant=False), *before)
    if b.chance(0.5):
        floats = w("Relu", floats) if b.chance(0.4) else w("Clip", floats, b.pick(0, -30), b.pick(6, 30, 30))
    return w("QuantizeLinear", floats, *after)


PATTERNS = (
    Pattern(_integer_product, (2, 3), weight=3, float32_only=True),
    Pattern(_packed_product, (2, 3), weight=2, float32_only=True),
    Pattern(_quantized_fill, weight=2, float32_only=True),
    Pattern(_requantized, weight=4, float32_only=True),
)
