"""Convolutions, and their reverse."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ovcheck.judge.truth import Tolerance
from ovcheck.numerics.sources import Listed
from ovcheck.operators import (
    Array,
    Call,
    Evaluation,
    ForFuzzing,
    Numerics,
    Operator,
    Spec,
    Truth,
    cuts,
)
from ovcheck.operators.constraints import windows as constraints
from ovcheck.operators.math import windows
from ovcheck.operators.math.sums import SUM_BUDGET, summed
from ovcheck.operators.math.terms import Index, Terms
from ovcheck.operators.math.windows import AUTO_PAD
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.operator import WINDOW_RANKS
from ovcheck.operators.probe import Probe, ProbeContext, ints
from ovcheck.operators.probes.layouts import (
    Layout,
    hazard_of,
    is_main_or_new_opset,
    is_main_variant,
    settings_to_probe,
)
from ovcheck.operators.probes.real_sizes import feature_map_settings, real_hazard
from ovcheck.operators.probes.sliding import window_layouts
from ovcheck.operators.probes.values import exact_terms, hazard_rows


def per_channel(values: Array, rank: int) -> Array:
    """Reshapes a value for each channel, so that it broadcasts against a tensor of this rank."""
    return values.reshape(-1, *[1] * (rank - 2))


def convolve(call: Call, x: Array, w: Array) -> Array:
    """Convolves `x` with the weights `w`, by the call's attributes and with no bias."""
    axes = windows.sliding_axes(call, x.shape[2:], w.shape[2:])
    groups = call.get("group")
    places = math.prod(windows.counts(axes))
    total = np.zeros((len(x), groups, len(w) // groups, places), x.dtype)
    kernels = np.moveaxis(w, (0, 1), (-2, -1))
    multiply: Any = np.multiply if w.shape[1] == 1 else np.matmul
    for tap, met in windows.taps(x, axes):
        weights = np.ascontiguousarray(kernels[tap]).reshape(groups, len(w) // groups, w.shape[1])
        total += multiply(weights, met.reshape(len(x), groups, w.shape[1], places))
    return total.reshape(len(x), len(w), *windows.counts(axes))


def _terms(x: Array, kernels: Array, groups: int, places: Sequence[Array]) -> Terms:
    """The terms of each output's sum.

    `kernels` are by output and input channel. `places` hold the input's index by output and tap.
    """
    outputs, channels = kernels.shape[:2]

    def select(index: Index) -> Array:
        _, image, output, *spatial = index
        inputs = (output // (outputs // groups) * channels)[:, None] + np.arange(channels)
        met = windows.gather(
            x, (image, inputs), [table[at] for table, at in zip(places, spatial, strict=True)]
        )
        return np.asarray(met * kernels[output])

    return Terms((len(x), outputs, *map(len, places)), kernels[0].size, select)


def _with_bias(call: Call, formula: Any, count: int, terms: Callable[[], Terms]) -> Truth:
    """The truth of `formula` on the data and the weights, plus the bias. Each sum has `count` terms."""
    x, w = call.x, call.wide(1)
    bias = per_channel(call.get("B", np.zeros(1, x.dtype)), x.ndim)
    truth = summed(
        lambda x, w, bias: formula(x, w) + bias, [x, w, bias], count + 1, call.dtype, terms, bias=bias
    )
    if np.isfinite(w).all():
        return truth
    # Padding may be skipped, or multiplied as zeros. That shows only beside a weight that is not finite.
    reached = formula(np.ones_like(x), (~np.isfinite(w)).astype(x.dtype))
    most = reached.max(axis=tuple(range(2, x.ndim)), keepdims=True)
    return truth.undefined_where(
        (reached < most) | (reached == 0) & ~np.isfinite(truth.value),
        "the spec does not say whether a NaN or infinite weight multiplies the padding",
    )


def _conv(call: Call) -> Truth:
    x, w = call.raw(0), call.raw(1)

    def terms() -> Terms:
        axes = windows.sliding_axes(call, x.shape[2:], w.shape[2:])
        return _terms(x, w, call.get("group"), [axis.positions() for axis in axes])

    return _with_bias(call, lambda x, w: convolve(call, x, w), math.prod(w.shape[1:]), terms)


def _transposed_axes(call: Call) -> list[windows.Axis] | str:
    """The geometry of the convolution that this one reverses, or why the spec does not settle it."""
    counts = call.x.shape[2:]
    kernels = call.raw(1).shape[2:]
    auto_pad = call.get("auto_pad")
    rank = len(counts)
    wanted = call.get("output_shape")
    pads = windows.per_axis(call, "pads", 2 * rank, 0) if auto_pad == "NOTSET" else [0] * 2 * rank
    strides, dilations = (windows.per_axis(call, name, rank, 1) for name in ("strides", "dilations"))
    extras = windows.per_axis(call, "output_padding", rank, 0)
    axes = []
    for i, (count, kernel) in enumerate(zip(counts, kernels, strict=True)):
        full = strides[i] * (count - 1) + windows.span(kernel, dilations[i]) + extras[i]
        before, after = pads[i], pads[rank + i]
        if wanted or auto_pad.startswith("SAME"):
            total = full - (wanted[i] if wanted else count * strides[i])
            if total < -1 or (total < 0 and not wanted):
                return "the spec's formula gives a negative padding for this output size"
            if call.node.opset < 11 and total % 2:
                return "the spec contradicts itself on which end gets more of an odd padding"
            if not wanted and extras[i]:
                return f"the spec is not clear on whether output_padding adds to the size with {auto_pad}"
            if not wanted and call.node.opset < 11 and strides[i] > 1:
                return f"the spec is not clear on the output's size with {auto_pad} and a stride"
            before, after = windows.split_padding(total, auto_pad) if total > 0 else (0, total)
        length = full - before - after
        axes.append(windows.Axis(length, kernel, strides[i], dilations[i], before, after, count))
    return axes


def _conv_transpose(call: Call) -> Truth | list[Truth]:
    axes = _transposed_axes(call)
    groups = call.get("group")
    if isinstance(axes, str):
        return unspecified(call, axes)

    def formula(x: Array, w: Array) -> Array:
        leading = (len(x), groups * w.shape[1])
        grouped = x.reshape(len(x), groups, len(w) // groups, math.prod(x.shape[2:]))
        kernels = np.moveaxis(w.reshape(groups, len(w) // groups, w.shape[1], -1), (3, 2), (0, 2))
        parts = ((np.ascontiguousarray(k) @ grouped).reshape(*leading, *x.shape[2:]) for k in kernels)
        return windows.overlap_add(parts, leading, axes, x.dtype)

    w = call.raw(1)

    def terms() -> Terms:
        kernels = (
            w.reshape(groups, -1, *w.shape[1:]).swapaxes(1, 2).reshape(-1, len(w) // groups, *w.shape[2:])
        )
        return _terms(call.raw(0), kernels, groups, [axis.windows() for axis in axes])

    return _with_bias(call, formula, len(w) // groups * math.prod(w.shape[2:]), terms)


def _col2im(call: Call) -> Truth:
    block = call.raw(2).tolist()
    axes = windows.sliding_axes(call, call.raw(1).tolist(), block)
    size = math.prod(block)

    def formula(x: Array) -> Array:
        leading = (len(x), x.shape[1] // size)
        columns = x.reshape(*leading, size, *windows.counts(axes))
        return windows.overlap_add(iter(np.moveaxis(columns, 2, 0)), leading, axes, x.dtype)

    return summed(formula, [call.x], size, call.dtype)


_TRANSPOSED_LAYOUTS: list[Layout] = [
    ((3, 3), {"kernel_shape": [3, 3], "strides": [3, 2], "output_padding": [2, 1]}),
    ((3, 3), {"kernel_shape": [3, 3], "strides": [2, 2], "output_shape": [6, 5]}),
    ((3, 3), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 0, 1, 2], "output_padding": [1, 1]}),
    ((3, 3), {"kernel_shape": [3, 3], "strides": [2, 2], "output_shape": [5, 7]}),
    ((3, 3), {"kernel_shape": [3, 3], "strides": [2, 2], "output_shape": [6, 6], "output_padding": [1, 1]}),
    ((4,), {"kernel_shape": [3], "strides": [3], "dilations": [2], "output_padding": [1]}),
    ((3, 3), {"kernel_shape": [3, 3], "strides": [3, 2], "output_shape": [10, 8]}),
    ((6, 6), {"kernel_shape": [2, 2], "dilations": [2, 2], "output_padding": [1, 1]}),
    *(
        ((3, 3), {"kernel_shape": [3, 3], "strides": [2, 2], "output_shape": [6, 4], "auto_pad": auto_pad})
        for auto_pad in ("SAME_UPPER", "SAME_LOWER")
    ),
]
# Input channels, output channels and groups. Runtimes have kernels for each of these forms.
_CHANNELS = ((4, 6, 2), (4, 4, 4), (3, 6, 3), (16, 16, 16), (17, 19, 1), (32, 16, 2), (1, 8, 1))


# The channels as above, the image's side and the attributes of a first layer, a residual block, a pointwise,
# a depthwise and a grouped layer. Each runs a different blocked kernel.
REAL_LAYERS: list[tuple[tuple[int, int, int], int, dict[str, Any]]] = [
    ((3, 32, 1), 26, {"kernel_shape": [7, 7], "strides": [2, 2], "pads": [3, 3, 3, 3]}),
    ((64, 64, 1), 7, {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}),
    ((160, 40, 1), 7, {"kernel_shape": [1, 1]}),
    ((48, 48, 48), 14, {"kernel_shape": [3, 3], "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    ((32, 32, 2), 14, {"kernel_shape": [3, 3], "dilations": [2, 2], "pads": [2, 1, 0, 2]}),
]
_REAL_UPSAMPLING = (64, 32, 1), 7, {"kernel_shape": [4, 4], "strides": [2, 2], "pads": [1, 1, 1, 1]}


def conv_operands(
    context: ProbeContext,
    spatial: Sequence[int],
    kernel: Sequence[int],
    channels: Sequence[int],
    batch: int = 2,
) -> list[Array]:
    """The data, weights and bias of a probe. `channels` are those in, those out, and the groups."""
    inputs, outputs, groups = channels
    weights = (inputs, outputs // groups) if context.op == "ConvTranspose" else (outputs, inputs // groups)
    shapes = (batch, inputs, *spatial), (*weights, *kernel), (outputs,)
    return [context.normal(*shape) for shape in shapes]


def _probes(context: ProbeContext) -> Iterator[Probe]:
    yield from _small_probes(context)
    if context.op == "Conv":
        layers = feature_map_settings(context, REAL_LAYERS)
    else:
        layers = [_REAL_UPSAMPLING] if is_main_variant(context) else []
    for channels, side, attributes in layers:
        tensors = conv_operands(context, (side, side), attributes["kernel_shape"], channels, batch=1)
        hazard = real_hazard(attributes, "kernel_shape")
        groups = channels[2]
        if groups > 1:
            hazard += ",group"
        yield Probe(hazard, tensors, {**attributes, "group": groups}, constant={1: True, 2: True})


def _small_probes(context: ProbeContext) -> Iterator[Probe]:
    transposed = context.op == "ConvTranspose"
    operands = partial(conv_operands, context)
    stored: dict[int | str, bool] = {1: True, 2: True}
    yield Probe("ordinary", operands((5, 5), (3, 3), (3, 3, 1)), {"pads": [1, 1, 1, 1]}, constant=stored)
    layouts = list(window_layouts(context))
    if transposed and context.main_dtype and is_main_or_new_opset(context):
        layouts += settings_to_probe(context, _TRANSPOSED_LAYOUTS, everywhere=2)
    if is_main_variant(context):  # pads as wide as the kernel
        layouts.append(((7, 7), {"kernel_shape": [2, 1], "pads": [3, 1, 2, 2]}))
    for spatial, attributes in layouts:
        tensors = operands(spatial, attributes["kernel_shape"], (2, 2, 1))
        yield Probe(hazard_of(attributes, "kernel_shape"), tensors, attributes, constant=stored)
    if not is_main_variant(context):
        return
    for channels in _CHANNELS:
        hazard = "group" if channels[2] > 1 else "channels"
        settings = {"group": channels[2], "pads": [1, 0, 1, 2], "strides": [1, 2]}
        yield Probe(hazard, operands((5, 9), (3, 3), channels), settings, constant=stored)
        yield Probe(hazard, operands((3, 3), (1, 1), channels)[:2], {"group": channels[2]}, constant=stored)
    for spatial in ((7,), (5, 5), (3, 3, 3)):
        yield Probe("fed-weights", operands(spatial, [2] * len(spatial), (4, 4, 2)), {"group": 2})
    yield Probe("fed-weights", operands((5, 5), (3, 3), (3, 3, 1)))
    weights = context.cast(np.sign(context.gaussian(2, 2, 3)))
    for hazard, rows in hazard_rows(context, 1, 2, 9):
        yield Probe(hazard, [Listed(rows), weights], {"pads": [1, 1]}, constant=stored)
    weights_shape = (448, 2, 3, 3) if transposed else (2, 448, 3, 3)
    signs = context.cast(np.sign(context.gaussian(*weights_shape)))
    terms = exact_terms(context, 1, 448, 3, 3)
    yield Probe("exact-sum", [terms, signs], constant=stored, tolerance=Tolerance(ulp=0))


def _col2im_probes(context: ProbeContext) -> Iterator[Probe]:
    # The image, the block, the number of blocks, and the attributes.
    settings: list[tuple[list[int], list[int], int, dict[str, Any]]] = [
        ([4, 4], [2, 3], 6, {}),
        ([5, 5], [2, 3], 6, {"strides": [2, 1]}),
        ([4, 4], [2, 2], 24, {"pads": [1, 0, 2, 1]}),
        ([5, 5], [2, 2], 6, {"dilations": [2, 3]}),
        ([3, 3, 3], [1, 2, 3], 6, {}),
        ([7], [3], 4, {"strides": [2], "pads": [2, 0]}),
    ]
    for image, block, count, attributes in settings_to_probe(context, settings):
        columns = context.normal(2, 2 * math.prod(block), count)
        yield Probe(hazard_of(attributes), [columns, ints(*image), ints(*block)], attributes)


OPERATORS = (
    Operator(
        "Conv",
        _conv,
        SUM_BUDGET,
        _probes,
        large_as_exported=True,
        spec=Spec(constraints=constraints.convolution, choices=AUTO_PAD),
        evaluation=Evaluation(cut=cuts.convolution),
        numerics=Numerics(sums_products=True),
        fuzzing=ForFuzzing(draw="layers.convolution", ranks=WINDOW_RANKS),
    ),
    Operator(
        "ConvTranspose",
        _conv_transpose,
        SUM_BUDGET,
        _probes,
        spec=Spec(constraints=constraints.transposed_convolution, choices=AUTO_PAD),
        evaluation=Evaluation(cut=cuts.leading),
        numerics=Numerics(sums_products=True),
        fuzzing=ForFuzzing(draw="layers.transposed_convolution", ranks=WINDOW_RANKS),
    ),
    Operator(
        "Col2Im",
        _col2im,
        SUM_BUDGET,
        _col2im_probes,
        spec=Spec(constraints=constraints.columns_to_image, constant_inputs=("image_shape", "block_shape")),
    ),
)
