"""Probes for quantization, and for products of quantized tensors."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import DType
from ovcheck.numerics.edges import edges
from ovcheck.numerics.sources import Listed
from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes import low_bit
from ovcheck.operators.probes.elementwise import in_rows
from ovcheck.operators.probes.layouts import (
    Attributes,
    Shape,
    hazard_of,
    is_main_or_new_opset,
    is_main_variant,
)
from ovcheck.operators.probes.quantized import finite_hazard_rows, spans_with_halves
from ovcheck.operators.probes.real_sizes import HEAD, HIDDEN, REAL_SIZE, TOKENS
from ovcheck.operators.probes.sliding import window_layouts
from ovcheck.operators.probes.values import LARGE_INTEGERS, LENGTHS

_UINT8, _INT8, _UINT16, _INT16 = (np.dtype(name) for name in ("uint8", "int8", "uint16", "int16"))
_ROW = LENGTHS[-1]
# The shape of the scales for data of shape (4, 4, 4), and the attributes that place them.
_GRANULARITIES: list[tuple[Shape, Attributes]] = [
    ((4,), {"axis": 1}),
    ((4,), {"axis": 0}),
    ((4,), {"axis": -1}),
    ((4, 2, 4), {"axis": 1, "block_size": 2}),
    ((4, 4, 2), {"axis": -1, "block_size": 3}),
    ((2, 4, 4), {"axis": 0, "block_size": 2}),
]
# The shapes of the data and of the scales, and the attributes.
_PACKED_LAYOUTS: list[tuple[Shape, Shape, Attributes]] = [
    ((3, 5, 7), (5,), {"axis": 1}),
    ((3, 5, 7), (7,), {"axis": -1}),
    ((32, 5), (2, 5), {"axis": 0, "block_size": 16}),
    ((3, 15), (3, 3), {"axis": -1, "block_size": 5}),
]


def _stored(*positions: int) -> dict[int | str, bool]:
    """A probe's `constant` mapping that makes the inputs at these positions constants."""
    return dict.fromkeys(positions, True)


def _any_of(context: ProbeContext, dtype: DType, *shape: int) -> Array:
    return context.cast(context.uniform(*dtypes.integer_range(dtype), *shape), dtype)


def _gaussian(context: ProbeContext, *shape: int) -> Array:
    return context.cast(context.gaussian(*shape))


def _granular(context: ProbeContext, data: Array, zero_type: DType) -> Iterator[Probe]:
    """Probes with a scale for each entry of an axis, or for each block."""
    if not (context.main_dtype and is_main_or_new_opset(context)):
        return
    granularities = _GRANULARITIES if context.main_opset else _GRANULARITIES[:1]
    for shape, attributes in granularities:
        scales = context.cast(context.uniform(0.02, 0.2, *shape), dtypes.FLOAT32)
        zeros = context.cast(context.uniform(0, 100, *shape), zero_type)
        yield Probe(hazard_of(attributes), [data, scales, zeros], attributes, constant=_stored(1, 2))


def _with_one_scale(
    context: ProbeContext, scale: float, zero: Array | None, *, fed: bool = False, **attributes: Any
) -> Iterator[Probe]:
    """Probes that quantize ordinary values, ties and the dtype's edges."""
    held = context.cast(scale, context.dtype if context.floating else dtypes.FLOAT32)
    reach = 300 if zero is None or zero.itemsize == 1 else 70_000  # in steps, just beyond 8 or 16 bits
    count = 4 * _ROW
    by_hazard = {
        "ordinary": context.cast(context.uniform(-reach, reach, count) * float(held)),
        "ties": context.cast((np.arange(-count // 2, count // 2) + 0.5) * float(held)),
        "saturation": edges(context.dtype),
    }
    for hazard, data in by_hazard.items():
        if hazard != "ties":  # so that a fault at ties keeps its one name
            fractions, _ = np.modf(np.abs(dtypes.widen(data) / dtypes.widen(held)))
            data = data[fractions != 0.5]
        if attributes:
            name = hazard_of(attributes)
        elif fed:
            name = f"fed,{hazard}"
        else:
            name = hazard
        yield Probe(name, (in_rows(data, _ROW), held, zero), attributes, constant={1: not fed, 2: not fed})


def quantize(context: ProbeContext) -> Iterator[Probe]:
    yield from _with_one_scale(context, 2, np.array(127, _UINT8))
    if context.main_dtype and is_main_or_new_opset(context):
        yield from _with_one_scale(context, 0.1, np.array(-3, _INT8))
    if is_main_variant(context):
        yield from _with_one_scale(context, 0.5, zero=None)
        yield from _with_one_scale(context, 0.25, np.array(0, _INT8))
        yield from _with_one_scale(context, 0.25, zero=None, output_dtype=onnx_type(_INT8))
        yield from _with_one_scale(context, 2, np.array(127, _UINT8), fed=True)
        for dtype in (_UINT16, _INT16):
            yield from _with_one_scale(context, 0.5, np.array(1001, dtype))
    yield from _granular(context, context.cast(5 * context.gaussian(4, 4, 4)), _UINT8)
    if context.main_opset and context.floating:
        targets = dtypes.LOW_BIT_TYPES if context.main_dtype else (dtypes.INT4, dtypes.E4M3FN)
        for dtype in targets:
            yield from _to_low_bits(context, dtype)
    if is_main_variant(context):
        yield from _packed_layouts(context, dtypes.INT4, partial(_gaussian, context))


def _to_low_bits(context: ProbeContext, dtype: DType) -> Iterator[Probe]:
    """Probes that quantize to a 4-bit integer or a float8."""
    floating = dtypes.is_float8(dtype)
    scale = context.cast(0.25)  # a power of two, so the quotient is exact
    zero = context.cast(0 if floating else 3, dtype)
    for hazard, values in low_bit.cast_values(context.dtype, dtype).items():
        steps = dtypes.widen(values)
        if not floating and hazard != "ties":  # adding a zero point may take the neighbour of a tie onto it
            fractions, _ = np.modf(steps)
            near_tie = np.abs(np.abs(fractions) - 0.5) < 0.01
            steps = steps[~near_tie]
        inputs = in_rows(context.cast(steps / 4), _ROW), scale, zero
        name = low_bit.hazard_name(dtype, hazard)
        if floating or hazard != "nan":
            yield Probe(name, inputs, constant=_stored(1, 2))
        if floating and hazard in ("saturation", "infinity"):
            yield Probe(f"{name},saturate=0", inputs, {"saturate": 0}, constant=_stored(1, 2))


def _packed_layouts(context: ProbeContext, dtype: DType, data: Callable[..., Array]) -> Iterator[Probe]:
    """Probes with odd lengths, so that a row or a block of 4-bit values begins in the middle of a byte."""
    for shape, scales_shape, attributes in _PACKED_LAYOUTS:
        scales = context.cast(context.uniform(0.1, 0.4, *scales_shape), dtypes.FLOAT32)
        inputs = [data(*shape), scales, context.cast(context.uniform(0, 7, *scales_shape), dtype)]
        hazard = f"4-bit,{hazard_of(attributes)}"
        yield Probe(hazard, inputs, attributes, constant=_stored(1, 2))


def _from_low_bits(context: ProbeContext) -> Iterator[Probe]:
    """Every value, fed as activations are and stored as weights are."""
    values = edges(context.dtype)
    scale = np.array(0.1, np.float32)
    rows = in_rows(values, _ROW)
    zero = context.cast(0 if context.floating else 3)
    for given_zero in (zero, None):
        yield Probe("ordinary", [rows, scale, given_zero], constant=_stored(1, 2))
    yield Probe("fed,ordinary", [rows, scale, zero])
    yield Probe("float16-scale", [rows, scale.astype(np.float16), zero], constant=_stored(1, 2))
    yield Probe("weights", [np.resize(values, (5, _ROW)), scale], constant={0: True, 1: False})
    if context.floating:
        scales = context.cast(context.uniform(0.02, 0.2, 5), dtypes.FLOAT32)
        weights = context.cast(10 * context.gaussian(5, 7))
        yield Probe("axis=0", [weights, scales], {"axis": 0}, constant=_stored(1))
    else:
        yield from _packed_layouts(context, context.dtype, partial(_any_of, context, context.dtype))


def dequantize(context: ProbeContext) -> Iterator[Probe]:
    if dtypes.is_low_bit(context.dtype):
        yield from _from_low_bits(context)
        return
    values = in_rows(np.concatenate([edges(context.dtype), _any_of(context, context.dtype, 256)]), _ROW)
    scale = np.array(0.1, np.float32)
    hazard = "ordinary" if context.dtype.itemsize == 1 else LARGE_INTEGERS
    zeros: list[Array] = []
    if context.dtype != dtypes.INT32:  # int32 has no zero point
        lowest, highest = dtypes.integer_range(context.dtype)
        zeros = [np.array(highest, context.dtype), np.array(lowest, context.dtype)]
    choices = [*zeros, None]
    if not context.main_opset:
        choices = choices[:1]
    for zero in choices:
        yield Probe(hazard, [values, scale, zero], constant=_stored(1, 2))
    if context.main_opset:
        yield Probe(f"fed,{hazard}", [values, scale, *zeros[:1]])
        yield Probe("float16-scale", [values, scale.astype(np.float16), *zeros[:1]], constant=_stored(1, 2))
    if context.dtype == _INT8 or (context.main_dtype and context.opset < 21):
        narrow = replace(context, dtype=_INT8, main_dtype=True)
        yield from _granular(narrow, _any_of(context, _INT8, 4, 4, 4), _INT8)
    if context.dtype == _INT8:
        attributes = {"output_dtype": onnx_type(dtypes.FLOAT16)}
        yield Probe("output_dtype", [values, scale], attributes, constant=_stored(1))


def dynamic(context: ProbeContext) -> Iterator[Probe]:
    shapes: list[Shape] = [(17,), (2, 35)] if context.main_opset else [(17,)]
    for shape in shapes:
        for hazard, rows in finite_hazard_rows(context, *shape):
            yield Probe(hazard, [Listed(rows)], outputs=3)
    yield Probe("halves", [Listed(context.cast(spans_with_halves(17)))], outputs=3)


def _product_probe(
    context: ProbeContext,
    hazard: str,
    tensors: tuple[Array | Listed, Array],
    zeros: tuple[Any, Any],
    attributes: Attributes,
    *,
    scales: tuple[Any, Any, float] = (0.02, 0.01, 0.11),
    fed: bool = False,
) -> Probe:
    """A probe of two tensors and their zero points. A QLinear operator also gets `scales`.

    The scales are those of the two tensors and the result. Only the first input is fed, unless `fed` is set.
    """
    left, right = tensors
    left_zero = context.cast(zeros[0])
    right_zero = context.cast(zeros[1], right.dtype)
    inputs: list[Array | Listed] = [left, right, left_zero, right_zero]
    if context.op.startswith("QLinear"):
        first, second, result = (context.cast(scale, dtypes.FLOAT32) for scale in scales)
        second = np.broadcast_to(second, right_zero.shape).copy()
        middle = context.cast(sum(dtypes.integer_range(context.dtype)) // 2)
        inputs = [left, first, left_zero, right, second, right_zero, result, middle]
    if context.op == "QLinearConv" and hazard != "ties":
        inputs.append(context.cast(context.uniform(-3000, 3000, len(right)), dtypes.INT32))
    return Probe(hazard, inputs, attributes, constant={} if fed else _stored(*range(1, len(inputs))))


def _small(context: ProbeContext, dtype: DType, *shape: int) -> Array:
    """Values of seven bits, which cannot saturate a 16-bit sum of two products."""
    return _any_of(context, dtype, *shape) // 2


def _small_pair(context: ProbeContext, left: Shape, right: Shape) -> tuple[Array, Array]:
    return _small(context, context.dtype, *left), _small(context, context.dtype, *right)


def _by_weights_type(context: ProbeContext, left: Shape, right: Shape, padded: Attributes) -> Iterator[Probe]:
    weight_types = [_UINT8, _INT8] if is_main_or_new_opset(context) else [context.dtype]
    for dtype in weight_types:
        name = f"{dtype.name}-weights"
        weights = _small(context, dtype, *right)
        lefts = Listed(_small(context, context.dtype, 4, *left))
        yield _product_probe(context, name, (lefts, weights), (5, 30), padded)
        if context.main_opset:
            filled = [np.full(left, end) for end in dtypes.integer_range(context.dtype)]
            ends = Listed(np.array(filled, context.dtype))
            tensors = ends, np.full(right, dtypes.integer_range(dtype)[1], dtype)
            yield _product_probe(
                context, f"{name},full-range", tensors, (0, 0), padded, scales=(0.02, 0.01, 3)
            )


def _by_quantization(context: ProbeContext, left: Shape, right: Shape, padded: Attributes) -> Iterator[Probe]:
    """Probes with other kinds of scales and zero points."""
    yield _product_probe(context, "fed", _small_pair(context, left, right), (5, 30), padded, fed=True)
    scales = (0.02, [0.01, 0.02, 0.005], 0.11)
    operands = _small_pair(context, left, right)
    yield _product_probe(context, "per-channel", operands, (5, [3, 40, 17]), padded, scales=scales)
    if context.op.startswith("QLinear"):
        lefts = Listed(context.cast(context.uniform(0, 3, 4, *left)))
        few = lefts, context.cast(context.uniform(0, 3, *right))
        yield _product_probe(context, "ties", few, (0, 0), padded, scales=(0.5, 0.5, 0.5))
    else:
        yield Probe("no-zero-points", _small_pair(context, left, right), padded)


def _real_size_product(context: ProbeContext, left: Shape, right: Shape, padded: Attributes) -> Probe:
    # Models hold signed weights, whatever the type of their activations.
    operands = _small(context, context.dtype, *left), _small(context, _INT8, *right)
    middle = 0 if context.main_dtype else 64
    hazard = f"int8-weights,{REAL_SIZE}"
    return _product_probe(context, hazard, operands, (middle, 0), padded, scales=(0.02, 0.01, 0.25))


def _matrix_products(context: ProbeContext) -> Iterator[Probe]:
    left = (3, 17)
    right = (17, 3)
    yield from _by_weights_type(context, left, right, {})
    if not context.main_opset:
        return
    yield from _by_quantization(context, left, right, {})
    yield _product_probe(context, "broadcast", _small_pair(context, (3, 1, 3, 3), (3, 3, 3)), (5, 30), {})
    yield _product_probe(context, "tails", _small_pair(context, (19, 67), (67, 35)), (30, 30), {})
    yield _real_size_product(context, (TOKENS, HIDDEN), (HIDDEN, HEAD), {})


def _convolutions(context: ProbeContext) -> Iterator[Probe]:
    image = (1, 4, 4, 4)
    weights = (3, 4, 2, 2)
    padded = {"pads": [1, 0, 0, 1]}
    yield from _by_weights_type(context, image, weights, padded)
    if not context.main_opset:
        return
    yield from _by_quantization(context, image, weights, padded)
    for spatial, attributes in window_layouts(context):
        operands = _small_pair(context, (2, 2, *spatial), (2, 2, *attributes["kernel_shape"]))
        yield _product_probe(context, hazard_of(attributes, "kernel_shape"), operands, (5, 30), attributes)
    for channels, groups in ((4, 2), (16, 16)):
        grouped = _small_pair(context, (1, channels, 5, 5), (channels, channels // groups, 3, 3))
        yield _product_probe(context, "group", grouped, (5, 30), {"group": groups, **padded})
    yield _real_size_product(context, (1, 64, 7, 7), (32, 64, 3, 3), padded)


def products(context: ProbeContext) -> Iterator[Probe]:
    if context.floating:  # a product of float8 tensors has no reference
        return
    if "Conv" in context.op:
        yield from _convolutions(context)
    else:
        yield from _matrix_products(context)
