"""Operators that read an image at other coordinates."""

import math

from ovcheck.operators.constraints.check import ANY, Check, Shapes, resized

_PER_AXIS = "one for each axis"
_IMAGE = "as [batch, channels, height, width]"


def resize(c: Check) -> Shapes:
    x = c.rank(0, 1, ANY)
    axes = c.axes(len(x), range(len(x)))
    scales = c.numbers("scales")
    sizes = c.numbers("sizes")
    c.that(scales or sizes, "scales", "is missing. Give scales or sizes")
    c.that(not (scales and sizes), "sizes", "cannot be used together with scales. Remove one")
    if c.get("coordinate_transformation_mode") == "tf_crop_and_resize" and c.numbers("roi"):
        c.shaped("roi", [2 * len(axes)], "the starts of all axes and then their ends")
        c.must(all(map(math.isfinite, c.get("roi"))), "roi", "hold finite values")
    c.stop_if_broken()
    c.shaped("sizes" if sizes else "scales", [len(axes)], _PER_AXIS)
    c.must(all(0 < scale < math.inf for scale in scales), "scales", "hold finite values above 0")
    c.at_least("sizes", 0)
    c.stop_if_broken()
    lengths = [x[axis] for axis in axes]
    policy = c.get("keep_aspect_ratio_policy", "stretch")
    if sizes:
        alike = all(bool(size) == bool(length) for size, length in zip(sizes, lengths, strict=True))
        c.must(alike, "sizes", f"hold 0 only and always where X is empty, in {lengths}")
    if scales:
        c.must(policy == "stretch", "keep_aspect_ratio_policy", "be stretch with scales")
        sizes = [math.floor(length * scale) for length, scale in zip(lengths, scales, strict=True)]
    elif policy != "stretch":
        ratios = [size / (length or 1) for size, length in zip(sizes, lengths, strict=True)]
        ratio = min(ratios) if policy == "not_larger" else max(ratios)
        sizes = [math.floor(length * ratio + 0.5) for length in lengths]
    return [resized(x, dict(zip(axes, sizes, strict=True)))]


def upsample(c: Check) -> Shapes:
    if c.opset < 7:
        c.at_least("height_scale", 1)
        c.at_least("width_scale", 1)
        c.rank(0, 4, why=_IMAGE)
        return []
    c.one_of("mode", "nearest", "linear")
    c.shaped("scales", [len(c.shape(0))], _PER_AXIS)
    c.at_least("scales", 1)
    c.stop_if_broken()
    return resize(c)


def grid_sample(c: Check) -> Shapes:
    modes = ("linear", "nearest", "cubic") if c.opset >= 20 else ("bilinear", "nearest", "bicubic")
    c.one_of("mode", *modes)
    if c.opset < 20 and len(c.shape(0)) == 5:
        with c.tolerating():  # ONNX Runtime samples a volume as later opsets define it
            c.rank(0, 4, why=_IMAGE)
    elif c.opset < 20:
        c.rank(0, 4, why=_IMAGE)
    x = c.rank(0, 3, ANY, "as [batch, channels, ...]")
    rank = len(x) - 2
    c.shaped(1, [x[0], *[None] * rank, rank], "as [batch, the output's spatial sizes, one for each axis]")
    return [(*x[:2], *c.shape(1)[1:-1])]


def affine_grid(c: Check) -> Shapes:
    size = c.numbers("size")
    c.needs(len(size) in (4, 5), "size", "4 or 5 values, as [batch, channels, ...]", len(size))
    c.at_least("size", 0)
    c.stop_if_broken()
    rank = len(size) - 2
    c.shaped("theta", [size[0], rank, rank + 1], "one matrix for each item of the batch")
    return [(size[0], *size[2:], rank)]


def roi_align(c: Check) -> Shapes:
    for key, least in (("output_height", 1), ("output_width", 1), ("sampling_ratio", 0)):
        c.at_least(key, least)
    x = c.rank(0, 4, why=_IMAGE)
    count, _ = c.rank(1, 2, why="as [regions, 4]")
    c.shaped(1, [count, 4], "two corners for each region")
    c.shaped(2, [count], "one for each region")
    c.stop_if_broken()
    bins = (x[1], c.get("output_height"), c.get("output_width"))
    c.bounded("sampling_ratio", "samples", [*bins, c.get("sampling_ratio") ** 2])
    return [(count, *bins)]


def roi_pool(c: Check) -> Shapes:
    x = c.rank(0, 4, why=_IMAGE)
    c.shaped(1, [None, 5], "a batch index and two corners for each region")
    c.shaped("pooled_shape", [2], "the height and the width")
    c.at_least("pooled_shape", 1)
    c.stop_if_broken()
    return [(c.shape(1)[0], x[1], *c.get("pooled_shape"))]
