"""Operators that read an image at coordinates which are themselves data."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ovcheck.judge.truth import largest_finite
from ovcheck.numerics.sources import Listed
from ovcheck.operators import (
    Array,
    Budget,
    Call,
    Numerics,
    Operator,
    Spec,
    Truth,
    dtypes,
)
from ovcheck.operators.constraints import sampling as constraints
from ovcheck.operators.constraints.windows import deformable_convolution
from ovcheck.operators.math import index_range, windows
from ovcheck.operators.math.interpolation import NON_FINITE_NEIGHBOUR, interpolated, sample
from ovcheck.operators.math.sums import SHORT, long_budget, partial_sums, summed
from ovcheck.operators.math.terms import Terms, of_matmul
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.pointwise import NO_INTEGER_ROUNDING
from ovcheck.operators.probe import Probe, ProbeContext, ints
from ovcheck.operators.probes import large
from ovcheck.operators.probes.layouts import (
    distinct,
    hazard_of,
    is_main_or_new_opset,
    is_main_variant,
    settings_to_probe,
)
from ovcheck.operators.probes.real_sizes import with_large
from ovcheck.operators.standard.convolution import per_channel

_FAR = 2.0**20  # float32 keeps almost no fraction of a coordinate beyond this
_BLUR = 2.0**-21  # how far, relative to its size, float32 arithmetic can move a coordinate


def _finite(x: Array) -> Array:
    return np.where(np.isfinite(x), x, 0)


def _spoiled_channels(x: Array) -> Array:
    """A mask of the channels that hold a NaN or infinity.

    Their results are undefined, because a kernel may read a neighbour even if its weight is zero.
    """
    return np.asarray(~np.isfinite(x).all(axis=tuple(range(2, x.ndim)), keepdims=True))


def _grid_sample(call: Call) -> Truth | list[Truth]:
    if not dtypes.is_float(call.dtype) and call.get("mode") != "nearest":
        return unspecified(call, NO_INTEGER_ROUNDING)
    x = call.x
    aligned = call.get("align_corners")
    mode = call.get("mode").removeprefix("bi")
    padding = call.get("padding_mode")
    lengths = np.array(x.shape[2:])
    grid = call.wide(1)[..., ::-1]
    where = (grid + 1) / 2 * (lengths - 1) if aligned else ((grid + 1) * lengths - 1) / 2
    far = ~(np.abs(where) < _FAR)
    where = np.where(far, 0, where)
    doubts = {"a grid position is NaN, or too far out for float32 to keep its fraction": far}
    outside = (where < 0) | (where > lengths - 1)
    size = np.abs(where) + lengths
    if mode == "nearest":
        # Outside the image, the spec does not say whether a tie is broken before it is reflected.
        from_tie = np.abs(where % 1 - 0.5)
        near_tie = (from_tie < _BLUR * size) & ((from_tie > 0) | outside)
        doubts["a grid position is so near halfway between two pixels that either may be taken"] = near_tie
    elif mode == "cubic" and padding == "border":
        doubts["the spec does not say whether border clamps a cubic position or its neighbours"] = outside
    if padding == "reflection":
        padding = "mirror-centre" if aligned else "mirror-side"
    images = _finite(x)
    pairs = zip(images, where, strict=True)
    value = np.stack([sample(image, list(np.moveaxis(at, -1, 0)), mode, padding) for image, at in pairs])
    ulps = (4 + 4 * size.sum(axis=-1, dtype=np.float64)[:, None]) * (4 if mode == "cubic" else 1)
    truth = Truth(value, call.dtype) if mode == "nearest" else interpolated(call, value, ulps)
    for why, doubtful in doubts.items():
        truth = truth.undefined_where(doubtful.any(axis=-1)[:, None], why)
    return truth.undefined_where(_spoiled_channels(x), NON_FINITE_NEIGHBOUR)


def _affine_grid(call: Call) -> Truth:
    lengths = call.raw(1)[2:].tolist()
    aligned = call.get("align_corners")
    steps = [(2 * np.arange(n, dtype=call.x.dtype) + 1 - n) / max(n - aligned, 1) for n in lengths]
    points = np.stack([*np.meshgrid(*steps, indexing="ij")[::-1], np.ones(lengths)], axis=-1)
    truth = summed(lambda p, theta: np.einsum("...j,nij->n...i", p, theta), [points, call.x], 4, call.dtype)
    # The positions are themselves rounded, at the scale of 1, and may be built by repeated addition.
    scale = np.abs(_finite(call.x)).sum(axis=-1).reshape(len(call.x), *[1] * len(lengths), -1)
    truth = truth.undefined_where(
        bool(aligned and 1 in lengths),
        "align_corners puts the one position of an axis of length 1 at both ends",
    )
    truth = truth.undefined_where(not np.isfinite(call.x).all(), NON_FINITE_NEIGHBOUR)
    return replace(truth, ulps=8.0 + 2 * max(lengths), scale=scale)


def _bin_samples(call: Call, start: float, end: float, bins: int, length: int) -> tuple[Array, Array]:
    """Along one axis: the coordinates by bin and sample, and the bins that the spec leaves open."""
    shifted = call.get("coordinate_transformation_mode") == "half_pixel"
    scale = call.get("spatial_scale")
    size = (end - start) * scale / bins
    count = call.get("sampling_ratio") or max(math.ceil(size), 1)
    steps = np.arange(bins)[:, None] + (np.arange(count) + 0.5) / count
    shift = 0.5 if shifted else 0.0
    where = start * scale - shift + size * steps
    count_in_doubt = not call.get("sampling_ratio") and 0 < abs(size - round(size)) < _BLUR * length
    too_small = size <= 0 if shifted else size * bins < 1
    return where, ((where < -0.999) | (where > length - 0.001)).any(axis=1) | count_in_doubt | too_small


def _roi_align(call: Call) -> Truth | list[Truth]:
    x, regions, batches = call.x, call.wide(1), call.raw(2)
    in_reach = np.abs(regions * call.get("spatial_scale")) < 4 * max(x.shape[2:])
    # For a maximum, the text interpolates first, and ONNX's own test takes the largest weighted corner.
    if call.get("mode") == "max":
        return unspecified(call, "the spec and ONNX's own test differ on what mode max takes the maximum of")
    if not in_reach.all():
        return unspecified(call, "ovcheck has no reference for a region that is NaN or far outside the image")
    if which := index_range.outside(batches, 0, len(x) - 1):
        return unspecified(call, f"the spec gives no result for a batch index out of range: {which}")
    shape = (len(regions), x.shape[1], call.get("output_height"), call.get("output_width"))
    value = np.zeros(shape, x.dtype)
    undefined = np.zeros(shape, bool)
    samples = 1
    images = _finite(x)
    spoiled = _spoiled_channels(x)
    for number, ((left, top, right, bottom), batch) in enumerate(zip(regions, batches, strict=True)):
        rows, open_rows = _bin_samples(call, top, bottom, shape[2], x.shape[2])
        columns, open_columns = _bin_samples(call, left, right, shape[3], x.shape[3])
        sampled = sample(images[batch], [rows[:, :, None, None], columns], "linear", "border")
        value[number] = sampled.mean(axis=(2, 4))
        undefined[number] = open_rows[:, None] | open_columns
        samples = max(samples, rows.shape[1] * columns.shape[1])
    truth = interpolated(call, value, 4.0 + 4 * sum(x.shape[2:]) + 2 * samples)
    truth = truth.undefined_where(
        undefined, "a region is too small, leaves the image, or has a number of samples that rounding decides"
    )
    truth = truth.undefined_where(spoiled[batches], NON_FINITE_NEIGHBOUR)
    return replace(truth, excused=largest_finite(x) * samples > dtypes.float_info(call.dtype).max / 4)


def _deform_conv(call: Call) -> Truth | list[Truth]:
    x = call.x
    w = call.wide(1)
    groups = call.get("group")
    offset_groups = call.get("offset_group")
    if not all(np.isfinite(tensor).all() for tensor in call.given):
        return unspecified(call, NON_FINITE_NEIGHBOUR)
    if largest_finite(call.wide(2)) > _FAR:
        return unspecified(call, "an offset is too large for float32 to keep its fraction")
    axes = windows.sliding_axes(call, x.shape[2:], w.shape[2:])
    places = windows.counts(axes)
    rank = len(axes)
    taps = np.indices(w.shape[2:]).reshape(rank, -1, *[1] * rank)
    starts = np.indices(places)
    grid = np.stack([axis.positions()[starts[i], taps[i]] for i, axis in enumerate(axes)], axis=1)
    where = grid + call.wide(2).reshape(len(x) * offset_groups, *grid.shape)
    mask = call.get("mask", np.ones_like(where[:, :, 0])).reshape(len(where), 1, len(grid), *places)
    images = x.reshape(len(where), -1, *x.shape[2:])
    pairs = zip(images, where, strict=True)
    columns = np.stack([sample(image, list(at.swapaxes(0, 1)), "linear", "zeros") for image, at in pairs])

    def formula(columns: Array, w: Array, bias: Array) -> Array:
        kernels = w.reshape(groups, len(w) // groups, -1)
        total = kernels @ columns.reshape(len(x), groups, -1, math.prod(places))
        return np.asarray(total.reshape(len(x), len(w), *places) + per_channel(bias, x.ndim))

    bias = call.get("B", np.zeros(1))
    masked = columns * mask
    count = w[0].size + 1

    def terms() -> Terms:
        return of_matmul(w.reshape(groups, -1, count - 1), masked.reshape(len(x), groups, count - 1, -1))

    truth = summed(formula, [masked, w, bias], count, call.dtype, terms, bias=per_channel(bias, x.ndim))
    # Each term carries the error of an interpolation, which goes by the largest input.
    scale = formula(np.abs(mask) * np.full_like(columns, largest_finite(x)), np.abs(w), np.abs(bias))
    if count > SHORT:
        scale = partial_sums(np.asarray(truth.scale), scale, count, call.dtype)
    return replace(truth, ulps=truth.ulps + 4 + 4 * sum(x.shape[2:]), scale=scale)


def _grid_probes(context: ProbeContext) -> Iterator[Probe]:
    if not context.floating:
        grid = context.cast(context.uniform(-1.2, 1.2, 1, 3, 3, 2), dtypes.FLOAT32)
        yield Probe("mode=nearest", [distinct(context, 1, 2, 4, 5), grid], {"mode": "nearest"})
        return

    def grids(*shape: int) -> Iterator[tuple[str, Listed]]:
        yield "inside", Listed(context.cast(context.uniform(-0.7, 0.7, 2, *shape)))
        wide = [context.uniform(-reach, reach, *shape) for reach in (1.5, 1.5, 9)]
        yield "outside", Listed(context.cast(wide))
        yield "ties", Listed(context.cast(np.rint(context.uniform(-4, 4, 4, *shape)) / 4))

    prefix = "bi" if context.opset < 20 else ""
    modes = (f"{prefix}linear", "nearest", f"{prefix}cubic")
    settings = list(product(modes, ("zeros", "border", "reflection"), (0, 1)))
    every_setting = context.main_dtype and is_main_or_new_opset(context)
    if not every_setting:
        settings = settings[:1]
    for mode, padding, aligned in settings:
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
        for hazard, places in grids(2, 3, 7, 2):
            name = f"padding_mode={padding}" if hazard == "outside" else f"mode={mode},{hazard}"
            yield Probe(name, [distinct(context, 2, 2, 4, 5), places], attributes)
    if not every_setting or context.opset < 20:  # opset 20 brought the other ranks
        return
    for spatial, mode in product([(3, 4, 5), (1, 4)], modes[:2]):
        for _, places in grids(1, *[3] * len(spatial), len(spatial)):
            attributes = {"mode": mode, "padding_mode": "reflection", "align_corners": 1}
            name = "volume" if len(spatial) == 3 else "single-row"
            yield Probe(name, [distinct(context, 1, 2, *spatial), places], attributes)


def _affine_probes(context: ProbeContext) -> Iterator[Probe]:
    for spatial, aligned in settings_to_probe(
        context, list(product([(3, 4), (2, 3, 4), (2, 17)], (0, 1))), everywhere=2
    ):
        theta = Listed(context.normal(3, 2, len(spatial), len(spatial) + 1))
        yield Probe(f"align_corners={aligned}", [theta, ints(2, 3, *spatial)], {"align_corners": aligned})


def _roi_probes(context: ProbeContext) -> Iterator[Probe]:
    settings: list[dict[str, Any]] = [{}, {"sampling_ratio": 2}, {"spatial_scale": 0.5, "sampling_ratio": 1}]
    for transform in ("half_pixel", "output_half_pixel"):
        transformed = {"coordinate_transformation_mode": transform}
        settings += [{**transformed, "spatial_scale": scale} for scale in (1.0, 0.5)]
    regions = {
        "inside": [[1.25, 0.5, 6.5, 5.75], [2, 1, 8, 5], [0.75, 2, 4, 6.5]],
        "at-the-edge": [[0, 0, 8, 7], [0, 0, 3, 2], [5, 4, 8.5, 7.25]],
        "small": [[2.25, 3.25, 2.75, 3.5], [1, 1, 4, 1.5], [4, 2, 4.5, 6]],
    }
    if not (context.main_dtype and is_main_or_new_opset(context)):
        settings = settings[:1]
    for attributes in settings:
        for hazard, boxes in regions.items():
            inputs = [distinct(context, 2, 3, 8, 9), context.cast(boxes), ints(1, 0, 1)]
            sized = {"output_height": 2, "output_width": 3, **attributes}
            yield Probe(f"{hazard_of(attributes)},{hazard}", inputs, sized)


def _deform_probes(context: ProbeContext) -> Iterator[Probe]:
    # The attributes, and the output's spatial shape.
    settings: list[tuple[dict[str, Any], tuple[int, int]]] = [
        ({}, (4, 3)),
        ({"pads": [1, 0, 2, 1], "strides": [2, 1]}, (4, 4)),
        ({"dilations": [2, 1]}, (3, 3)),
        ({"group": 2}, (4, 3)),
        ({"offset_group": 2}, (4, 3)),
    ]
    for attributes, places in settings_to_probe(context, settings):
        taps = 6 * attributes.get("offset_group", 1)
        weights = context.normal(4, 4 // attributes.get("group", 1), 2, 3)
        inputs = [context.normal(2, 4, 5, 5), weights, context.normal(2, 2 * taps, *places)]
        yield Probe(hazard_of(attributes), inputs, attributes)
        if is_main_variant(context):
            bias, mask = context.normal(4), context.normal(2, taps, *places)
            yield Probe("bias,mask", [*inputs, bias, mask], attributes)


_SAMPLED = "4 + 4L ULP of the largest input"

_AFFINE_BUDGET = Budget("8 + 2L ULP of the sum of a row's magnitudes")
OPERATORS = (
    Operator(
        "GridSample",
        _grid_sample,
        Budget(f"{_SAMPLED}; cubic 4 times that; nearest 0"),
        _grid_probes,
        spec=Spec(
            constraints=constraints.grid_sample,
            choices={
                "mode": ("linear", "nearest", "cubic", "bilinear", "bicubic"),
                "padding_mode": ("zeros", "border", "reflection"),
            },
        ),
        numerics=Numerics(interpolates=True),
    ),
    Operator(
        "AffineGrid",
        _affine_grid,
        _AFFINE_BUDGET,
        with_large(_affine_probes, large.affine_grid),
        spec=Spec(constraints=constraints.affine_grid, constant_inputs=("size",)),
    ),
    Operator(
        "RoiAlign",
        _roi_align,
        Budget(f"2n + {_SAMPLED}"),
        _roi_probes,
        large_as_exported=True,
        spec=Spec(
            constraints=constraints.roi_align,
            choices={
                "mode": ("avg", "max"),
                "coordinate_transformation_mode": ("half_pixel", "output_half_pixel"),
            },
        ),
        numerics=Numerics(interpolates=True),
    ),
    Operator(
        "DeformConv",
        _deform_conv,
        long_budget(f"2n + {_SAMPLED} times the weights"),
        _deform_probes,
        spec=Spec(constraints=deformable_convolution),
    ),
)
