"""Probes for ONNX Runtime's own QuantizeLinear and DequantizeLinear, and for GatherBlockQuantized."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ovcheck.operators import Array, dtypes
from ovcheck.operators.constraints.check import resized
from ovcheck.operators.probe import Probe, ProbeContext, ints
from ovcheck.operators.probes.layouts import Shape, hazard_of
from ovcheck.operators.probes.real_sizes import HIDDEN, REAL_SIZE
from ovcheck.operators.standard import quantize_probes as standard


def _that_fit(probes: Iterable[Probe]) -> Iterator[Probe]:
    """The standard probes that ONNX Runtime's operator takes: no float8, and no attribute but `axis`."""
    for probe in probes:
        arrays = (item for item in probe.inputs if isinstance(item, np.ndarray))
        if probe.attributes.keys() <= {"axis"} and not any(dtypes.is_float8(item.dtype) for item in arrays):
            yield probe


def quantize(context: ProbeContext) -> Iterator[Probe]:
    return _that_fit(standard.quantize(context))


def dequantize(context: ProbeContext) -> Iterator[Probe]:
    yield from _that_fit(standard.dequantize(context))
    if context.dtype == dtypes.INT32:  # as ONNX Runtime's quantizer writes a bias
        scales = context.cast(context.uniform(0.001, 0.01, 5), dtypes.FLOAT32)
        inputs = [context.cast(100 * context.gaussian(5)), scales, np.zeros(5, np.int32)]
        yield Probe("bias", inputs, {"axis": 0}, constant={1: True, 2: True})


def _lookup(
    context: ProbeContext, shape: Shape, *features: str, indices: Any = (4, 0, 2, 2), **settings: int
) -> Probe:
    """A probe of a table whose values have this shape. The features name it, and some change it."""
    attributes = {"block_size": 16, **settings}
    axis = attributes.get("quantize_axis", 1) % len(shape)
    per_byte = 8 // attributes.get("bits", 4) if context.dtype == dtypes.UINT8 else 1
    blocks = -(-shape[axis] // attributes["block_size"])

    def any_values(length: int) -> Array:
        low, high = dtypes.integer_range(context.dtype)
        packed = resized(shape, {axis: -(-length // per_byte)})
        return context.cast(context.uniform(low - 0.5, high + 0.5, *packed))

    # Symmetric quantizers write scales of either sign.
    scales = context.cast(
        context.gaussian(*resized(shape, {axis: blocks})) / 16,
        dtypes.FLOAT16 if "float16-scales" in features else dtypes.FLOAT32,
    )
    zeros = any_values(blocks) if "zero-points" in features else None
    names = [*features, hazard_of(settings)] if settings else features
    hazard = ",".join(names) or "ordinary"
    inputs = [any_values(shape[axis]), np.asarray(indices, np.int64), scales, zeros]
    return Probe(hazard, inputs, attributes, constant=dict.fromkeys((0, 2, 3), True))


def gather(context: ProbeContext) -> Iterator[Probe]:
    in_bytes = context.dtype == dtypes.UINT8
    widths: list[dict[str, Any]] = [{}, {"bits": 8}] if in_bytes else [{}]
    for bits in widths:
        yield _lookup(context, (5, 64), **bits)
        yield _lookup(context, (5, 64), "zero-points", **bits)
        # A row of zero points, and then one of data, ends in the middle of a byte or of a block.
        yield _lookup(context, (5, 48), "zero-points", "odd-blocks", **bits)
        yield _lookup(context, (5, 22 if in_bytes else 21), "zero-points", "partial-block", **bits)
    yield _lookup(context, (5, 64), "zero-points", "float16-scales")
    yield _lookup(context, (5, 64), "negative-indices", indices=[[-1, 0], [-5, 3]])
    yield _lookup(context, (5, 64), "scalar-index", indices=3)
    yield _lookup(context, (5, 3, 32), "zero-points", quantize_axis=-1)
    yield _lookup(context, (5, 256), "zero-points", block_size=128)
    tokens = ints(*context.uniform(0, 100, 7))[None]
    yield _lookup(context, (100, HIDDEN), "zero-points", REAL_SIZE, indices=tokens, block_size=32)
    if not in_bytes:
        yield _lookup(context, (35, 5), "zero-points", indices=(34, 0, 17), quantize_axis=0)
        yield _lookup(context, (3, 35), "zero-points", indices=(34, 0, 17), gather_axis=1)
        yield _lookup(context, (3, 33, 5), "zero-points", gather_axis=-1)
