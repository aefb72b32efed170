"""Convolution and pooling, and their reverses."""

import math
from collections.abc import Sequence

from ovcheck.operators.constraints.check import ANY, Check, Key, Shape, Shapes
from ovcheck.operators.math import windows

_IMAGE = "as [batch, channels, ...]"
_PER_AXIS = "one for each spatial axis"
_PER_OUTPUT = "one for each output channel"


def _check_window_settings(c: Check, rank: int) -> None:
    for key in ("kernel_shape", "strides", "dilations"):
        c.shaped(key, [rank], _PER_AXIS)
        c.at_least(key, 1)
    c.shaped("pads", [2 * rank], "the starts of the spatial axes and then their ends")
    c.at_least("pads", 0)
    if c.has("pads") and (auto_pad := c.get("auto_pad", "NOTSET")) != "NOTSET":
        complaint = f"cannot be used together with auto_pad {auto_pad}. Remove one"
        # Exporters give pooling pads of zero beside auto_pad. With VALID, both even mean the same.
        if not c.op.endswith("Pool") or any(c.get("pads")):
            c.that(False, "pads", complaint)
        elif auto_pad != "VALID":
            with c.tolerating():
                c.that(False, "pads", complaint)


def _window_counts(c: Check, x: Shape, kernel: Sequence[int], key: Key) -> Shape:
    """The number of windows along each spatial axis. `key` is blamed for a kernel that is too large."""
    _check_window_settings(c, len(x) - 2)
    c.stop_if_broken()
    axes = windows.sliding_axes(c.call, x[2:], kernel)
    if min(windows.counts(axes)) < 1:
        padded = [axis.before + axis.length + axis.after for axis in axes]
        spans = [windows.span(axis.kernel, axis.dilation) for axis in axes]
        c.needs(False, key, f"a kernel that fits the padded input, {padded}", f"one that spans {spans}")
        c.stop_if_broken()
    covered = math.prod(max(axis.reach, axis.length) for axis in axes)
    c.bounded("pads", "padding", [*x[:2], covered - math.prod(x[2:])])
    return windows.counts(axes)


def _weight_shape_and_groups(c: Check, x: Shape, weights: int) -> tuple[Shape, int]:
    """The weights' shape, and the number of groups, which is 0 if it is wrong."""
    w = c.rank(weights, len(x), why=f"that of {c.name(0)}")
    groups = c.get("group")
    c.needs(min(w[2:]) > 0, weights, "a kernel of at least one element", w)
    kernel = list(w[2:])
    c.must(c.get("kernel_shape", kernel) == kernel, "kernel_shape", f"be {kernel}, as in {c.name(weights)}")
    if not c.must(groups > 0 and x[1] % groups == 0, "group", f"divide the {x[1]} input channels"):
        return w, 0
    return w, groups


def convolution(c: Check, weights: int = 1) -> Shapes:
    x = c.rank(0, 3, ANY, _IMAGE)
    w, groups = _weight_shape_and_groups(c, x, weights)
    if groups:
        c.shaped(weights, [w[0], x[1] // groups, *w[2:]], "as [output channels, input channels / group, ...]")
        c.must(w[0] % groups == 0, "group", f"divide the {w[0]} output channels")
    c.shaped("B", w[:1], _PER_OUTPUT)
    return [(x[0], w[0], *_window_counts(c, x, w[2:], weights))]


def deformable_convolution(c: Check) -> Shapes:
    (shape,) = convolution(c)
    x = c.shape(0)
    kernel = c.shape(1)[2:]
    groups = c.get("offset_group")
    c.must(groups > 0 and x[1] % groups == 0, "offset_group", f"divide the {x[1]} input channels")
    c.stop_if_broken()
    taps = groups * math.prod(kernel)
    c.shaped("offset", [x[0], taps * len(kernel), *shape[2:]], "one for each axis, kernel element and window")
    c.shaped("mask", [x[0], taps, *shape[2:]], "one for each kernel element and window")
    return [shape]


def transposed_convolution(c: Check) -> Shapes:
    x = c.rank(0, 3, ANY, _IMAGE)
    w, groups = _weight_shape_and_groups(c, x, weights=1)
    rank = len(x) - 2
    if c.shaped(1, [x[1], *w[1:]], "as [input channels, output channels / group, ...]") and groups:
        c.shaped("B", [w[1] * groups], _PER_OUTPUT)
    for key, least in (("output_padding", 0), ("output_shape", 1)):
        c.shaped(key, [rank], _PER_AXIS)
        c.at_least(key, least)
    _check_window_settings(c, rank)
    c.stop_if_broken()
    strides = windows.per_axis(c.call, "strides", rank, 1)
    dilations = windows.per_axis(c.call, "dilations", rank, 1)
    extras = c.get("output_padding", [0] * rank)
    steps = list(map(max, strides, dilations))
    below = all(extra < step for extra, step in zip(extras, steps, strict=True))
    c.must(below, "output_padding", f"be less than the strides or dilations, {steps}")
    spans = map(windows.span, w[2:], dilations)
    full = _sizes_before_sliding(c, x, [span + extra for span, extra in zip(spans, extras, strict=True)])
    if c.get("auto_pad").startswith("SAME"):
        full = [length * stride for length, stride in zip(x[2:], strides, strict=True)]
    return [(x[0], w[1] * groups, *c.get("output_shape", full))]


def _sizes_before_sliding(c: Check, x: Shape, spans: Sequence[int]) -> list[int]:
    """The spatial sizes that these windows came from."""
    rank = len(spans)
    strides = windows.per_axis(c.call, "strides", rank, 1)
    pads = c.get("pads", [0] * 2 * rank)
    whole = [(x[2 + i] - 1) * strides[i] + spans[i] for i in range(rank)]
    c.bounded("strides", "output", [*x[:2], *(max(size, 0) for size in whole)])
    sizes = [whole[i] - pads[i] - pads[rank + i] for i in range(rank)]
    if c.has("pads") and not c.has("output_shape"):
        c.must(min(sizes) > 0, "pads", f"leave an element of the output's {whole}")
    c.stop_if_broken()
    return sizes


def columns_to_image(c: Check) -> Shapes:
    batch, rows, _ = c.rank(0, 3, why="as [batch, channels * block size, blocks]")
    image = c.numbers(1)
    block = c.numbers(2)
    c.needs(image, 1, f"a size, {_PER_AXIS}", "none")
    c.shaped(2, [len(image)], "as many as image_shape")
    c.at_least(1, 1)
    c.at_least(2, 1)
    c.stop_if_broken()
    size = math.prod(block)
    shape = (batch, max(rows // size, 1), *image)
    blocks = math.prod(_window_counts(c, shape, block, key=2))
    c.shaped(0, [batch, shape[1] * size, blocks], "as [batch, channels * block size, blocks]")
    return [shape]


def global_pool(c: Check) -> Shapes:
    c.must(c.get("p", 1) > 0, "p", "be above 0")
    x = c.rank(0, 3, ANY, _IMAGE)
    c.needs(min(x[2:]), 0, "an element along each spatial axis", f"the shape {list(x)}")
    c.stop_if_broken()
    return [(*x[:2], *[1] * (len(x) - 2))]


def pool(c: Check) -> Shapes:
    global_pool(c)
    x = c.shape(0)
    return [(*x[:2], *_window_counts(c, x, c.get("kernel_shape", x[2:]), "kernel_shape"))] * 2


def unpool(c: Check) -> Shapes:
    x = c.rank(0, 3, ANY, _IMAGE)
    c.shaped(1, x, "one for each value of X")
    if c.shaped("output_shape", [len(x)], "one for each axis") and c.has("output_shape"):
        c.at_least("output_shape", 0)
        c.must(
            c.get("output_shape")[:2] == list(x[:2]), "output_shape", f"start with {list(x[:2])}, as X does"
        )
    _check_window_settings(c, len(x) - 2)
    c.stop_if_broken()
    spatial = _sizes_before_sliding(c, x, c.get("kernel_shape"))
    return [tuple(c.get("output_shape", [*x[:2], *spatial]))]
