"""Probes for Resize and Upsample."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck.numerics.sources import Listed
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.layouts import (
    distinct,
    extreme_values,
    fed,
    hazard_of,
    is_main_or_new_opset,
    joined_hazards,
)
from ovcheck.operators.probes.values import hazard_rows

_TRANSFORM = "coordinate_transformation_mode"
_MODES = ("nearest", "linear", "cubic")
_NEAREST_MODES = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_IMAGE = (1, 2, 4, 6)


def _transforms(opset: int) -> list[str]:
    names = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
    if opset >= 19:
        names.append("half_pixel_symmetric")
    if opset < 13:
        names.append("tf_half_pixel_for_nn")
    return names


def _probe(context: ProbeContext, shape: Sequence[int], hazard: str = "", **attributes: Any) -> Probe:
    name = hazard_of(attributes, "sizes", "scales", "roi").replace(f"{_TRANSFORM}=", "")
    if context.opset in (11, 12):  # these inputs are required, even when empty
        attributes = {"roi": [], "scales": [], **attributes}
    return Probe(joined_hazards(name, hazard), [distinct(context, *shape)], attributes)


def _by_dtype(context: ProbeContext) -> Iterator[Probe]:
    doubled = _probe(context, _IMAGE, mode="nearest", scales=[1, 1, 2, 3])
    hazard, tensors = extreme_values(context, *_IMAGE)
    yield doubled
    yield Probe(hazard, [tensors], doubled.attributes)
    linear = _probe(context, _IMAGE, mode="linear", scales=[1, 1, 2, 1.5])
    yield linear
    if context.floating and context.main_opset:
        for hazard, rows in hazard_rows(context, *_IMAGE):
            yield Probe(f"mode=linear,{hazard}", [Listed(rows)], linear.attributes)


def upsample_probes(context: ProbeContext) -> Iterator[Probe]:
    yield from _by_dtype(context)
    if context.main_dtype:
        yield _probe(context, _IMAGE, "fractional-scale", mode="nearest", scales=[1, 1, 1.5, 2.5])


def resize_probes(context: ProbeContext) -> Iterator[Probe]:
    yield from upsample_probes(context)
    if context.main_opset and context.dtype.name in ("int8", "uint8", "int32"):
        # Runtimes have separate kernels for integer images.
        yield _probe(context, (1, 4, 6, 3), "channels-last", mode="linear", scales=[1, 2, 1.5, 1])
        yield _probe(context, (1, 2, 8, 12), mode="linear", sizes=[1, 2, 3, 5], antialias=1)
    if not context.main_dtype or context.opset < 11 or not is_main_or_new_opset(context):
        return
    for transform in _transforms(context.opset):
        # Opsets other than the main one take the default transform, and the one that only they have.
        if context.main_opset or transform in ("half_pixel", "tf_half_pixel_for_nn"):
            yield from _transform_probes(context, transform)
    if context.main_opset:
        for mode in _MODES:
            yield from _mode_probes(context, mode)


def _fragile_ties(transform: str, nearest_mode: str) -> list[tuple[int, int]]:
    """The shortest lengths, in and out, at which float32 puts a tie on its wrong side.

    There is a pair for dividing by the rounded scale, and one for multiplying by its rounded inverse.
    """
    shortest = 2
    length, size, x = np.ogrid[shortest:64, shortest:64, 0:63]  # x is a position in the output
    less = 1 if transform == "align_corners" else 0
    shift = np.float32(0.5 if "half_pixel" in transform else 0)
    old = (length - less).astype(np.float32)
    new = (size - less).astype(np.float32)
    centre = (x + shift).astype(np.float32)
    exact = centre.astype(np.float64) * old / new - shift
    inside = (x < size) & (exact > 0) & (exact < length - 1)
    tie_fraction = 0.5 if nearest_mode.startswith("round") else 0.0
    tie = (exact % 1 == tie_fraction) & inside
    pairs = set()
    for computed in (centre / (new / old) - shift, centre * (old / new) - shift):
        wrong_side = computed < exact if nearest_mode in ("floor", "round_prefer_ceil") else computed > exact
        found = np.argwhere((tie & wrong_side).any(axis=2)) + shortest
        if len(found):
            length_in, length_out = min(found, key=sum)
            pairs.add((int(length_in), int(length_out)))
    return sorted(pairs)


def _transform_probes(context: ProbeContext, transform: str) -> Iterator[Probe]:
    transform_setting: dict[str, Any] = {_TRANSFORM: transform}
    for nearest_mode in _NEAREST_MODES:
        settings = {"mode": "nearest", "nearest_mode": nearest_mode, **transform_setting}
        # Coordinates that are exactly whole or half: with ratios that float32 holds, and with others.
        yield _probe(context, (1, 1, 8, 3), sizes=[1, 1, 4, 12], **settings)
        if context.main_opset:
            for length, size in _fragile_ties(transform, nearest_mode):
                probe = _probe(context, (1, 1, 1, length), sizes=[1, 1, 1, size], **settings)
                yield replace(probe, hazard="mode=nearest,ties")
    modes = _MODES if context.main_opset else ("linear", "cubic")
    for mode in modes:
        yield _probe(context, (1, 1, 7, 5), sizes=[1, 1, 4, 9], mode=mode, **transform_setting)
        if context.main_opset:
            fractional = [1, 1, 0.625, 1.75]
            yield _probe(
                context, (1, 2, 7, 5), "fractional-scale", scales=fractional, mode=mode, **transform_setting
            )
            yield _probe(context, (1, 2, 5, 4), "to-one", sizes=[1, 2, 1, 3], mode=mode, **transform_setting)


def _mode_probes(context: ProbeContext, mode: str) -> Iterator[Probe]:
    def probe(shape: Sequence[int], hazard: str = "", **attributes: Any) -> Probe:
        return _probe(context, shape, hazard, mode=mode, **attributes)

    yield probe((4, 4), "rank-2", sizes=[8, 2])
    yield probe((1, 2, 1, 1), "from-one", sizes=[1, 2, 3, 2])
    yield probe((2, 2, 4, 4), axes=[3, 2], sizes=[8, 2])
    yield probe((2, 2, 4, 4), "negative-axes", axes=[-2, -1], scales=[0.5, 2])
    if mode != "cubic":
        yield probe((2, 2, 4), "rank-3", scales=[1, 1, 2])
        yield probe((1, 2, 2, 4, 4), "rank-5", scales=[1, 1, 2, 0.5, 2])
        yield probe((1, 4, 4, 3), "channels-last", scales=[1, 2, 0.5, 1])
        yield probe((1, 2, 4, 4), "resized-channels", scales=[1, 2, 2, 2])
        yield probe((1, 19, 4, 4), "channels", scales=[1, 1, 2, 2])
    for policy in ("not_larger", "not_smaller"):
        yield probe((1, 1, 4, 8), axes=[2, 3], sizes=[8, 4], keep_aspect_ratio_policy=policy)
    for roi, fill in (([0.25, 0.125, 0.75, 0.875], 0.0), ([-0.25, 0.375, 0.75, 1.5], 10.0)):
        region = [0, 0, *roi[:2], 1, 1, *roi[2:]]
        crop: dict[str, Any] = {_TRANSFORM: "tf_crop_and_resize", "extrapolation_value": fill}
        yield probe((1, 2, 6, 6), roi=region, sizes=[1, 2, 3, 5], **crop)
    for given in ({"sizes": [1, 2, 8, 3]}, {"scales": [1.0, 1.0, 2.0, 0.5]}):
        yield from fed(context, f"mode={mode}", distinct(context, *_IMAGE), {"mode": mode, **given})
    if mode != "nearest":
        for sizes in ([1, 2, 3, 5], [1, 2, 12, 20]):
            yield probe((1, 2, 8, 12), sizes=sizes, antialias=1)
            yield probe((1, 2, 8, 12), sizes=sizes, exclude_outside=1)
            yield probe((1, 2, 8, 12), sizes=sizes, antialias=1, exclude_outside=1)
        yield probe((1, 2, 8, 12), sizes=[1, 2, 3, 5], antialias=1, **{_TRANSFORM: "align_corners"})
    if mode == "cubic":
        yield probe(_IMAGE, sizes=[1, 2, 9, 4], cubic_coeff_a=-0.5)
