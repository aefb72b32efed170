"""Probes for the QLinear operators."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck.numerics.sources import Listed
from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.layouts import Attributes, Shape, hazard_of
from ovcheck.operators.probes.quantized import above_lowest, any_bytes, as_deployed, scale
from ovcheck.operators.probes.real_sizes import REAL_SIZE, TOKENS
from ovcheck.operators.probes.sliding import window_layouts

# A scale, and a zero point in steps above the lowest value.
_Grid = tuple[float, int | None]
_X = (0.05, 120)  # of the first input
_OTHER = (0.031, 101)  # of another input
_Y = (0.043, 133)  # of the output
_PROBABILITIES = (1 / 256, 0)  # of an output from 0 to 1


def _grid_inputs(context: ProbeContext, grid: _Grid) -> list[Array | None]:
    """The scale and the zero point, as inputs."""
    size, zero = grid
    return [scale(size), None if zero is None else above_lowest(context.dtype, zero)]


def _bytes(context: ProbeContext, *shape: int) -> Array:
    return any_bytes(context, context.dtype, *shape)


def _every_byte(context: ProbeContext) -> Array:
    """Every byte and a few more, which a vector loop leaves to its tail."""
    return above_lowest(context.dtype, np.arange(259) % 256)


def _saturating_grids(usual: _Grid) -> Iterator[tuple[str, _Grid]]:
    """Grids on which most results lie outside the range, the last of them outside that of int32."""
    yield "saturation", (usual[0] / 8, 100)
    yield "saturation,tiny-scale", (usual[0] / 2**26, 100)


def _unary_probe(
    context: ProbeContext, hazard: str, x: Array | Listed, grids: tuple[_Grid, _Grid], **attributes: Any
) -> Probe:
    inputs = [x, *_grid_inputs(context, grids[0]), *_grid_inputs(context, grids[1])]
    return as_deployed(hazard, inputs, attributes, all_fed=hazard == "fed")


def _grid_probes(context: ProbeContext, x: Array | Listed, y: _Grid, **attributes: Any) -> Iterator[Probe]:
    """Probes of one tensor, with each kind of scale and zero point."""
    if not context.main_opset:
        return
    kinds: list[tuple[str, tuple[_Grid, _Grid]]] = [("fed", (_X, y)), ("large-scale", ((3.0, 250), y))]
    if "Global" not in context.op:
        kinds.append(("no-input-zero-point", ((_X[0], None), y)))
    if not context.op.endswith(("GlobalAveragePool", "Softmax")):
        kinds.append(("no-zero-points", ((_X[0], None), (y[0], None))))
    kinds += [(hazard, (_X, grid)) for hazard, grid in _saturating_grids(y)]
    for hazard, grids in kinds:
        yield _unary_probe(context, hazard, x, grids, **attributes)


def activation(context: ProbeContext) -> Iterator[Probe]:
    y = _PROBABILITIES if context.op.endswith("Sigmoid") else _Y
    yield _unary_probe(context, "ordinary", _bytes(context, 3, 17), (_X, y))
    if context.op.endswith("Relu"):
        for alpha in (0.2, 2.5, -0.5):
            yield _unary_probe(context, "alpha", _every_byte(context), (_X, y), alpha=alpha)
    if context.main_opset:
        yield _unary_probe(context, "ordinary", _every_byte(context), (_X, y))
        yield _unary_probe(context, "empty", _bytes(context, 0, 3), (_X, y))
    yield from _grid_probes(context, _every_byte(context), y)


_BROADCASTS: list[tuple[Shape, Shape]] = [
    ((3, 17), (17,)),
    ((3, 35), ()),
    ((), (3, 35)),
    ((2, 3, 5, 7), (2, 3, 1, 1)),
    ((3, 1), (1, 19)),
    ((), ()),
]


def binary(context: ProbeContext) -> Iterator[Probe]:
    y = (0.11, 128) if context.op.endswith("Mul") else (0.07, 110)

    def probe(hazard: str, a: Array, b: Array, grids: tuple[_Grid, ...] = (_X, _OTHER, y)) -> Probe:
        first, second, result = (_grid_inputs(context, grid) for grid in grids)
        inputs = [a, *first, b, *second, *result]
        return as_deployed(hazard, inputs, {}, fed=[0, 3], all_fed=hazard == "fed")

    yield probe("ordinary", _bytes(context, 3, 17), _bytes(context, 3, 17))
    for left, right in _BROADCASTS:
        yield probe("broadcast", _bytes(context, *left), _bytes(context, *right))
    if not context.main_opset:
        return
    a, b = np.meshgrid(_every_byte(context), _every_byte(context))
    yield probe("every-pair", a, b)
    yield probe("empty", _bytes(context, 0, 3), _bytes(context, 3))
    pair = _every_byte(context), _bytes(context, 259)
    yield probe("fed", *pair)
    yield probe("no-zero-points", *pair, ((0.05, None), (0.031, None), (y[0] * 4, None)))
    for hazard, grid in _saturating_grids(y):
        yield probe(hazard, *pair, (_X, _OTHER, grid))


def softmax(context: ProbeContext) -> Iterator[Probe]:
    grids = (_X, _PROBABILITIES)
    rows = Listed(_bytes(context, 8, 3, 17))
    flat = (0.01, 120), _PROBABILITIES
    yield _unary_probe(context, "ordinary", rows, grids, opset=13)
    for opset, axis in ((13, 0), (13, 1), (11, 1), (11, -1)):
        attributes = {"opset": opset, "axis": axis}
        yield _unary_probe(context, hazard_of(attributes), _bytes(context, 3, 4, 5), flat, **attributes)
    if not context.main_opset:
        return
    for probe in _grid_probes(context, rows, _PROBABILITIES, opset=13):
        if probe.hazard.startswith(("large-scale", "saturation")):
            yield replace(probe, hazard=f"peak,{probe.hazard}")
        else:
            yield probe
    # One value takes nearly all, which is where the output's range ends.
    peaks = Listed(above_lowest(context.dtype, [np.eye(3, 17, dtype=int) * top for top in (255, 120, 60)]))
    for hazard, y in (("peak", _PROBABILITIES), ("y_scale", (1 / 255, 0)), ("y_scale", (0.0061, 0))):
        yield _unary_probe(context, hazard, peaks, (_X, y), opset=13)
    for length in (1, 2):
        yield _unary_probe(context, "short-rows", _bytes(context, 17, length), grids, opset=13)
    yield _unary_probe(context, "empty", _bytes(context, 0, 3), grids, opset=13)
    yield _unary_probe(
        context, REAL_SIZE, _bytes(context, TOKENS, 1000), ((0.2, 120), _PROBABILITIES), opset=13
    )


def concat(context: ProbeContext) -> Iterator[Probe]:
    def probe(hazard: str, axis: int, *parts: tuple[Array, _Grid], y: _Grid = _Y) -> Probe:
        inputs = _grid_inputs(context, y)
        for x, grid in parts:
            inputs += [x, *_grid_inputs(context, grid)]
        tensors = range(2, len(inputs), 3)
        return as_deployed(hazard, inputs, {"axis": axis}, fed=tensors, all_fed=hazard == "fed")

    yield probe("ordinary", 1, (_bytes(context, 3, 17), _X), (_bytes(context, 3, 5), _OTHER))
    for axis in (0, 1, -1):
        yield probe(f"axis={axis}", axis, *((_bytes(context, 2, 3, 4), grid) for grid in (_X, _Y, _OTHER)))
    if not context.main_opset:
        return
    # A kernel may just copy an input on the output's grid. The last two share only its scale or zero point.
    every = [(_every_byte(context), grid) for grid in (_X, _Y, (_Y[0], _X[1]), (_X[0], _Y[1]))]
    for hazard, y in (("every-value", _Y), ("fed", _Y), *_saturating_grids(_Y)):
        yield probe(hazard, 0, *every, y=y)
    yield probe("one-input", 0, every[0])
    yield probe("empty", 1, (_bytes(context, 3, 0), _X), (_bytes(context, 3, 5), _OTHER))


def _in_both_layouts(context: ProbeContext, hazard: str, x: Array, attributes: Attributes) -> Iterator[Probe]:
    """The same probe with the channels first, and with them last."""
    grids = _X, (0.023, 133)
    yield _unary_probe(context, hazard, x, grids, **attributes)
    name = f"{hazard},channels_last=1".removeprefix("ordinary,")
    last = np.moveaxis(x, 1, -1).copy()
    yield _unary_probe(context, name, last, grids, **attributes, channels_last=1)


def pool(context: ProbeContext) -> Iterator[Probe]:
    padded = {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1]}
    yield from _in_both_layouts(context, "ordinary", _bytes(context, 1, 2, 4, 5), padded)
    for spatial, attributes in window_layouts(context, ceil_mode=True):
        if "dilations" not in attributes:
            x = _bytes(context, 2, 3, *spatial)
            hazard = hazard_of(attributes, "kernel_shape", "strides")
            yield from _in_both_layouts(context, hazard, x, attributes)
            if attributes.keys() & {"pads", "auto_pad"}:
                counted = {**attributes, "count_include_pad": 1}
                yield from _in_both_layouts(context, f"{hazard},count_include_pad=1", x, counted)
    yield from _grid_probes(context, _bytes(context, 1, 2, 4, 5), _Y, **padded)
    if context.main_opset:
        yield from _in_both_layouts(
            context, REAL_SIZE, _bytes(context, 1, 48, 14, 14), {"kernel_shape": [3, 3]}
        )


def global_pool(context: ProbeContext) -> Iterator[Probe]:
    yield from _in_both_layouts(context, "ordinary", _bytes(context, 2, 3, 3, 4), {})
    for shape in ((2, 19, 17), (1, 3, 2, 3, 2), (3, 3, 1, 1)):
        yield from _in_both_layouts(context, "shapes", _bytes(context, *shape), {})
    yield from _grid_probes(context, _bytes(context, 1, 67, 2, 3), _Y)
    if context.main_opset:
        yield from _in_both_layouts(context, REAL_SIZE, _bytes(context, 1, 176, 7, 7), {})
        # Such sums overflow 16 bits.
        ends = np.array(dtypes.integer_range(context.dtype), context.dtype).repeat(35 * 35)
        x = ends.reshape(1, 2, 35, 35)
        grids = (_X, (0.06, 128))
        yield _unary_probe(context, "full-range", x, grids)
        yield _unary_probe(
            context, "full-range,channels_last=1", np.moveaxis(x, 1, -1).copy(), grids, channels_last=1
        )


def where(context: ProbeContext) -> Iterator[Probe]:
    def probe(hazard: str, shapes: tuple[Shape, ...], grids: tuple[_Grid, ...] = (_X, _OTHER, _Y)) -> Probe:
        condition = np.asarray(context.gaussian(*shapes[0]) > 0)
        x, y = (_bytes(context, *shape) for shape in shapes[1:])
        first, second, result = (_grid_inputs(context, grid) for grid in grids)
        inputs = [condition, x, *first, y, *second, *result]
        return as_deployed(hazard, inputs, {}, fed=[0, 1, 4], all_fed=hazard == "fed")

    alike = ((3, 35),) * 3
    yield probe("ordinary", alike)
    for shapes in (((3, 1), (1, 19), (3, 19)), ((3, 17), (), (17,)), ((), (3, 17), ())):
        yield probe("broadcast", shapes)
    if not context.main_opset:
        return
    yield probe("fed", alike)
    # A kernel may just copy an input that is on the output's grid.
    for grids in ((_Y, _Y, _Y), (_Y, _X, _Y), ((_Y[0], _X[1]), (_X[0], _Y[1]), _Y)):
        yield probe("shared-grid", alike, grids)
    for hazard, grid in _saturating_grids(_Y):
        yield probe(hazard, alike, (_X, _OTHER, grid))


def conv(context: ProbeContext) -> Iterator[Probe]:
    def probe(hazard: str, x: Shape, w: Shape, channels_last: int = 1, **attributes: Any) -> Probe:
        """A probe whose weights have seven bits, which cannot saturate a 16-bit sum of two products."""
        dtype = np.dtype("uint8" if hazard == "uint8-weights" else "int8")
        per_filter = w[:1] if "per-channel" in hazard else ()
        scales = context.uniform(0.01, 0.02, *per_filter) / np.sqrt(np.prod(w[1:]))
        middle = np.full(per_filter, above_lowest(dtype, 128) // 2)
        weights = [any_bytes(context, dtype, *w) // 2, scale(scales), middle]
        bias = context.cast(context.uniform(-3000, 3000, w[0]), dtypes.INT32)
        inputs = [_bytes(context, *x), *_grid_inputs(context, _X), *weights, *_grid_inputs(context, _Y), bias]
        settings = {"channels_last": channels_last, **attributes}
        return as_deployed(hazard, inputs, settings, all_fed=hazard == "fed")

    padded: dict[str, Any] = {"pads": [1, 0, 0, 1]}
    image, filters = (2, 4, 4, 4), (3, 4, 2, 2)
    yield probe("ordinary", image, filters, **padded)
    yield probe("channels_last=0", image, filters, channels_last=0, **padded)
    yield probe("per-channel", image, filters, **padded)
    if not context.main_opset:
        return
    yield probe("fed", image, filters, **padded)
    yield probe("uint8-weights", image, filters, **padded)
    yield probe("dilations,strides", (1, 7, 6, 4), filters, dilations=[2, 1], strides=[1, 2])
    yield probe("ranks", (2, 9, 4), (3, 4, 3))
    yield probe("group", (1, 5, 5, 4), (4, 2, 3, 3), group=2, **padded)
    yield probe("group,per-channel", (1, 5, 5, 16), (16, 1, 3, 3), group=16, **padded)
    yield probe(REAL_SIZE, (1, 7, 7, 64), (32, 64, 3, 3), **padded)


def max_pool(context: ProbeContext) -> Iterator[Probe]:
    yield Probe("ordinary", [_bytes(context, 2, 4, 5, 3)], {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1]})
    for attributes in ({"strides": [2, 2], "ceil_mode": 1}, {"dilations": [2, 1]}):
        yield Probe(
            hazard_of(attributes), [_bytes(context, 1, 5, 7, 3)], {"kernel_shape": [2, 2], **attributes}
        )
    if context.main_opset:
        yield Probe(REAL_SIZE, [_bytes(context, 1, 14, 14, 67)], {"kernel_shape": [3, 3], "strides": [2, 2]})
