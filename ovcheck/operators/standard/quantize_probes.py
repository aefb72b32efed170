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
from ovcheck.operators.probes.layouts import Attributes, Shape, hazard_of, new_version, thorough
from ovcheck.operators.probes.real_sizes import HEAD, HIDDEN, REAL_SIZE, TOKENS
from ovcheck.operators.probes.sliding import window_layouts
from ovcheck.operators.probes.values import LARGE_INTEGERS, hazard_rows

_UINT8, _INT8, _UINT16, _INT16 = (np.dtype(name) for name in ("uint8", "int8", "uint16", "int16"))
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
    return dict.fromkeys(positions, True)


def _any_of(context: ProbeContext, dtype: DType, *shape: int) -> Array:
    return context.cast(context.uniform(*dtypes.integer_range(dtype), *shape), dtype)


def _granular(context: ProbeContext, data: Array, zero_type: DType) -> Iterator[Probe]:
    if context.main_dtype and new_version(context):
        for shape, attributes in _GRANULARITIES if context.main_opset else _GRANULARITIES[:1]:
            scales = context.cast(context.uniform(0.02, 0.2, *shape), dtypes.FLOAT32)
            zeros = context.cast(context.uniform(0, 100, *shape), zero_type)
            yield Probe(hazard_of(attributes), [data, scales, zeros], attributes, constant=_stored(1, 2))


def quantize(context: ProbeContext) -> Iterator[Probe]:
    def probes(scale: float, zero: Array | None, *, fed: bool = False, **attributes: Any) -> Iterator[Probe]:
        held = context.cast(scale, context.dtype if context.floating else dtypes.FLOAT32)
        reach = 300 if zero is None or zero.itemsize == 1 else 70_000
        steps = {"ordinary": context.uniform(-reach, reach, 268), "ties": np.arange(-134, 134) + 0.5}
        values = {hazard: context.cast(item * float(held)) for hazard, item in steps.items()}
        for hazard, data in {**values, "saturation": edges(context.dtype)}.items():
            fractions = np.modf(np.abs(dtypes.widen(data) / dtypes.widen(held)))[0]
            stray_ties = (fractions == 0.5) & (hazard != "ties")
            inputs = (in_rows(data[~stray_ties], 67), held, zero)
            name = hazard_of(attributes) if attributes else "fed," * fed + hazard
            yield Probe(name, inputs, attributes, constant={1: not fed, 2: not fed})

    yield from probes(2, np.array(127, _UINT8))
    if context.main_dtype and new_version(context):
        yield from probes(0.1, np.array(-3, _INT8))
    if thorough(context):
        yield from probes(0.5, None)
        yield from probes(0.25, np.array(0, _INT8))
        yield from probes(0.25, None, output_dtype=onnx_type(_INT8))
        yield from probes(2, np.array(127, _UINT8), fed=True)
        for dtype in (_UINT16, _INT16):
            yield from probes(0.5, np.array(1001, dtype))
    yield from _granular(context, context.cast(5 * context.gaussian(4, 4, 4)), _UINT8)
    if context.main_opset and context.floating:
        for dtype in dtypes.LOW_BIT_TYPES if context.main_dtype else (dtypes.INT4, dtypes.E4M3FN):
            yield from _to_low_bits(context, dtype)
    if thorough(context):
        yield from _packed_layouts(
            context, dtypes.INT4, lambda *shape: context.cast(context.gaussian(*shape))
        )


def _to_low_bits(context: ProbeContext, dtype: DType) -> Iterator[Probe]:
    """The scale is a power of two, so the quotient is exact."""
    floating, scale = dtypes.is_float8(dtype), context.cast(0.25)
    zero = context.cast(0 if floating else 3, dtype)
    for hazard, steps in low_bit.cast_values(context.dtype, dtype).items():
        # Adding a zero point may take the neighbour of a tie onto it.
        near_tie = (np.abs(np.abs(np.modf(dtypes.widen(steps))[0]) - 0.5) < 0.01) & (hazard != "ties")
        kept = dtypes.widen(steps if floating else steps[~near_tie])
        inputs = in_rows(context.cast(kept / 4), 67), scale, zero
        name = low_bit.hazard_name(dtype, hazard)
        if floating or hazard != "nan":
            yield Probe(name, inputs, constant=_stored(1, 2))
        if floating and hazard in ("saturation", "infinity"):
            yield Probe(f"{name},saturate=0", inputs, {"saturate": 0}, constant=_stored(1, 2))


def _packed_layouts(context: ProbeContext, dtype: DType, data: Callable[..., Array]) -> Iterator[Probe]:
    """With odd lengths, a row or a block of 4-bit values begins in the middle of a byte."""
    for shape, scales_shape, attributes in _PACKED_LAYOUTS:
        scales = context.cast(context.uniform(0.1, 0.4, *scales_shape), dtypes.FLOAT32)
        inputs = [data(*shape), scales, context.cast(context.uniform(0, 7, *scales_shape), dtype)]
        hazard = f"4-bit,{hazard_of(attributes)}"
        yield Probe(hazard, inputs, attributes, constant=_stored(1, 2))


def _from_low_bits(context: ProbeContext) -> Iterator[Probe]:
    """Every value, fed as activations are and stored as weights are."""
    values, scale = edges(context.dtype), np.array(0.1, np.float32)
    rows, zero = in_rows(values, 67), context.cast(0 if context.floating else 3)
    for own_zero in (zero, None):
        yield Probe("ordinary", [rows, scale, own_zero], constant=_stored(1, 2))
    yield Probe("fed,ordinary", [rows, scale, zero])
    yield Probe("float16-scale", [rows, scale.astype(np.float16), zero], constant=_stored(1, 2))
    yield Probe("weights", [np.resize(values, (5, 67)), scale], constant={0: True, 1: False})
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
    values = in_rows(np.concatenate([edges(context.dtype), _any_of(context, context.dtype, 256)]), 67)
    scale, hazard = np.array(0.1, np.float32), "ordinary" if context.dtype.itemsize == 1 else LARGE_INTEGERS
    # int32 has no zero point.
    zeros = [] if context.dtype == dtypes.INT32 else [edges(context.dtype)[end, ...] for end in (-1, 0)]
    for zero in [*zeros, None][: 3 if context.main_opset else 1]:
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
    for shape in ((17,), (2, 35)) if context.main_opset else ((17,),):
        for hazard, rows in hazard_rows(context, *shape):
            if hazard not in ("nan", "infinity"):
                name = "constant-rows" if hazard == "cancellation" else hazard
                yield Probe(name, [Listed(rows)], outputs=3)
    halves = np.arange(15) + 0.5
    spans = [[-low, 255 - low, *halves] for low in (0, 3, 4, 2.5)]
    yield Probe("halves", [Listed(context.cast(spans))], outputs=3)


def _product(
    context: ProbeContext,
    hazard: str,
    tensors: tuple[Array | Listed, Array],
    zeros: tuple[Any, Any],
    attributes: Attributes,
    *,
    scales: tuple[Any, Any, float] = (0.02, 0.01, 0.11),
    fed: bool = False,
) -> Probe:
    left, right = tensors
    left_zero, right_zero = context.cast(zeros[0]), context.cast(zeros[1], right.dtype)
    inputs: list[Array | Listed] = [left, right, left_zero, right_zero]
    if context.op.startswith("QLinear"):
        first, second, result = (context.cast(scale, dtypes.FLOAT32) for scale in scales)
        second = np.broadcast_to(second, right_zero.shape).copy()
        middle = context.cast(sum(dtypes.integer_range(context.dtype)) // 2)
        inputs = [left, first, left_zero, right, second, right_zero, result, middle]
    if context.op == "QLinearConv" and hazard != "ties":
        inputs.append(context.cast(context.uniform(-3000, 3000, len(right)), dtypes.INT32))
    return Probe(hazard, inputs, attributes, constant={} if fed else _stored(*range(1, len(inputs))))


def products(context: ProbeContext) -> Iterator[Probe]:
    if context.floating:  # a product of float8 tensors has no reference
        return
    conv = "Conv" in context.op
    left, right = ((1, 4, 4, 4), (3, 4, 2, 2)) if conv else ((3, 17), (17, 3))
    padded = {"pads": [1, 0, 0, 1]} if conv else {}

    def small(dtype: DType, *shape: int) -> Array:
        """Seven bits, which cannot saturate a 16-bit sum of two products."""
        return _any_of(context, dtype, *shape) // 2

    def pair(left: Shape, right: Shape) -> tuple[Array, Array]:
        return small(context.dtype, *left), small(context.dtype, *right)

    for dtype in (_UINT8, _INT8) if new_version(context) else (context.dtype,):
        weights, name = small(dtype, *right), f"{dtype.name}-weights"
        yield _product(context, name, (Listed(small(context.dtype, 4, *left)), weights), (5, 30), padded)
        if context.main_opset:
            filled = [np.full(left, end) for end in dtypes.integer_range(context.dtype)]
            ends = Listed(np.array(filled, context.dtype))
            tensors = ends, np.full(right, dtypes.integer_range(dtype)[1], dtype)
            yield _product(context, f"{name},full-range", tensors, (0, 0), padded, scales=(0.02, 0.01, 3))
    if not context.main_opset:
        return
    yield _product(context, "fed", pair(left, right), (5, 30), padded, fed=True)
    scales = (0.02, [0.01, 0.02, 0.005], 0.11)
    yield _product(context, "per-channel", pair(left, right), (5, [3, 40, 17]), padded, scales=scales)
    if context.op.startswith("QLinear"):
        lefts = Listed(context.cast(context.uniform(0, 3, 4, *left)))
        few = lefts, context.cast(context.uniform(0, 3, *right))
        yield _product(context, "ties", few, (0, 0), padded, scales=(0.5, 0.5, 0.5))
    else:
        yield Probe("no-zero-points", pair(left, right), padded)
    if not conv:
        yield _product(context, "broadcast", pair((3, 1, 3, 3), (3, 3, 3)), (5, 30), {})
        yield _product(context, "tails", pair((19, 67), (67, 35)), (30, 30), {})
    elif context.main_dtype:
        for spatial, attributes in window_layouts(context):
            operands = pair((2, 2, *spatial), (2, 2, *attributes["kernel_shape"]))
            yield _product(context, hazard_of(attributes, "kernel_shape"), operands, (5, 30), attributes)
    for channels, groups in ((4, 2), (16, 16)) if conv else ():
        grouped = pair((1, channels, 5, 5), (channels, channels // groups, 3, 3))
        yield _product(context, "group", grouped, (5, 30), {"group": groups, **padded})
    # Models hold signed weights, whatever the type of their activations.
    left, right = ((1, 64, 7, 7), (32, 64, 3, 3)) if conv else ((TOKENS, HIDDEN), (HIDDEN, HEAD))
    operands, middle = (small(context.dtype, *left), small(_INT8, *right)), 0 if context.main_dtype else 64
    hazard = f"int8-weights,{REAL_SIZE}"
    yield _product(context, hazard, operands, (middle, 0), padded, scales=(0.02, 0.01, 0.25))
