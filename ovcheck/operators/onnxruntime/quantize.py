"""Quantizing and dequantizing before the standard operators had the types, and quantized embedding tables."""

import numpy as np

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.operators import (
    Array,
    Call,
    InGraphs,
    Numerics,
    Operator,
    Spec,
    Truth,
    dtypes,
)
from ovcheck.operators.constraints import quantize as constraints
from ovcheck.operators.constraints import unusual
from ovcheck.operators.math import linear_quantization as linear
from ovcheck.operators.math.index_range import outside
from ovcheck.operators.math.quantizing import ROUNDED
from ovcheck.operators.math.weights import unpacked
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.onnxruntime import quantize_probes as probes


def _gather_block_quantized(call: Call) -> Truth | list[Truth]:
    """Gathers and dequantizes, and reads only the entries that are asked for."""
    data = call.raw(0)
    indices = call.raw(1)
    block = call.get("block_size")
    gathered, blocked = (call.get(name) % data.ndim for name in ("gather_axis", "quantize_axis"))
    length = data.shape[gathered]
    if why := outside(indices, -length, length - 1):
        return unspecified(call, why)
    places = np.where(indices < 0, indices + length, indices).reshape(-1)
    bits = call.get("bits") if data.dtype == dtypes.UINT8 else 0

    def entries(tensor: Array, at: Array) -> Array:
        # np.take would copy a table that is not aligned.
        picked = np.moveaxis(np.moveaxis(tensor, gathered, 0)[at], 0, gathered)
        if bits and picked.dtype == dtypes.UINT8:
            picked = unpacked(picked, bits)
        return picked.astype(np.float64)

    x = entries(data, places)

    def of_blocks(tensor: Array) -> Array:
        if blocked == gathered:
            return entries(tensor, places // block)
        return np.asarray(np.take(entries(tensor, places), np.arange(x.shape[blocked]) // block, blocked))

    default_zero = 2.0 ** (bits - 1) if bits else 0.0
    has_zero_points = len(call.given) > 3
    zero = of_blocks(call.raw(3)) if has_zero_points else np.array(default_zero)
    shape = (*x.shape[:gathered], *indices.shape, *x.shape[gathered + 1 :])
    truth = linear.dequantized(x, of_blocks(call.raw(2)), zero, call.raw(2).dtype)
    return truth.map(lambda values: values.reshape(shape))


OPERATORS = (
    Operator(
        "QuantizeLinear",
        linear.quantize,
        ROUNDED,
        probes.quantize,
        domain=DOMAIN,
        spec=Spec(constraints=constraints.quantize, unusual=unusual.quantization),
        numerics=Numerics(rounds=True, quantizes=True),
        in_graphs=InGraphs(converts=True),
    ),
    Operator(
        "DequantizeLinear",
        linear.dequantize,
        linear.DEQUANTIZE_BUDGET,
        probes.dequantize,
        domain=DOMAIN,
        spec=Spec(constraints=constraints.dequantize, unusual=unusual.quantization),
        numerics=Numerics(dequantizes=True),
        in_graphs=InGraphs(converts=True),
    ),
    Operator(
        "GatherBlockQuantized",
        _gather_block_quantized,
        linear.DEQUANTIZE_BUDGET,
        probes.gather,
        domain=DOMAIN,
        spec=Spec(constraints=constraints.gather_block_quantized),
        numerics=Numerics(unpacks=True),
        in_graphs=InGraphs(looks_up=True),
    ),
)
