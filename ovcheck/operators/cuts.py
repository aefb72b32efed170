"""Ways to divide a large call into slices. See `operator.Cutting`."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ovcheck.numerics import Array
from ovcheck.numerics.slices import Index, Shape, is_large, part, slice_shape, slice_side
from ovcheck.operators.call import Call
from ovcheck.operators.constraints.check import fits
from ovcheck.operators.operator import Cut

_ALL = slice(None)
# Each slice of a convolution's output channels reads the whole image again, so an image gets few slices.
_MOST_SLICES_OF_AN_IMAGE = 8


def _cut_all_inputs(call: Call, shape: Shape, whole_axes: Sequence[int] = ()) -> Cut:
    """Cuts all inputs alike. They must broadcast to `shape`."""
    free = tuple(1 if axis in whole_axes else length for axis, length in enumerate(shape))
    steps = slice_shape(free, math.prod(shape[axis] for axis in whole_axes))
    return Cut(free, steps, lambda at: replace(call, inputs=tuple(part(item, at) for item in call.inputs)))


def _all_fit(tensors: Sequence[Array], shape: Shape) -> bool:
    """Whether all the tensors broadcast to the shape."""
    return all(fits(item.shape, shape) for item in tensors)


def elements_of_first(call: Call) -> Cut | None:
    """Cuts along any axis, for an elementwise operator whose result has the shape of its first input."""
    shape = call.raw(0).shape
    return _cut_all_inputs(call, shape) if _all_fit(call.given, shape) else None


def elements(call: Call) -> Cut | None:
    """Cuts along any axis, for an elementwise operator that broadcasts all inputs against each other."""
    if cut := elements_of_first(call):
        return cut
    if len({item.ndim for item in call.given}) > 1:
        return None
    return _cut_all_inputs(call, np.broadcast_shapes(*(item.shape for item in call.given)))


def per_tensor(call: Call) -> Cut | None:
    """Cuts a quantizer or dequantizer along any axis, if one scale and zero point serve all elements."""
    if call.get("block_size") or any(item.size != 1 for item in call.given[1:]):
        return None
    return elements_of_first(call)


def _cut_between_rows(call: Call, *, with_later_axes: bool) -> Cut | None:
    shape = call.raw(0).shape
    axis = call.get("axis")
    if not -len(shape) <= axis < len(shape) or not _all_fit(call.given, shape):
        return None
    axis %= len(shape)
    return _cut_all_inputs(call, shape, range(axis, len(shape)) if with_later_axes else [axis])


def along_axis(call: Call) -> Cut | None:
    """Keeps `axis` whole."""
    return _cut_between_rows(call, with_later_axes=False)


def from_axis_on(call: Call) -> Cut | None:
    """Keeps `axis` and all later axes whole."""
    return _cut_between_rows(call, with_later_axes=True)


def leading(call: Call, rank: int = 1) -> Cut:
    """Cuts only the first input, along its first `rank` axes."""
    data = call.raw(0)
    others = call.inputs[1:]
    steps = slice_shape(data.shape[:rank], math.prod(data.shape[rank:]))
    return Cut(data.shape[:rank], steps, lambda at: replace(call, inputs=(data[at], *others)))


def before_axes(call: Call) -> Cut | None:
    """For a reduction: cuts the axes before the first of `axes`."""
    rank = call.raw(0).ndim
    axes = np.ravel(call.get("axes", []))
    if not axes.size or not all(-rank <= axis < rank for axis in axes):
        return None
    return leading(call, int(min(axes % rank)))


def channels(call: Call) -> Cut | None:
    """Cuts along images and channels, where the other inputs have one value a channel."""
    data, *others = call.given
    # Further outputs, and the statistics of training, would count through all the images.
    has_further_outputs = len(call.node.outputs) > 1
    if data.ndim < 2 or has_further_outputs or call.get("training_mode"):
        return None
    if any(item.shape != data.shape[1:2] for item in others):
        return None

    def at_slice(at: Index) -> Call:
        return replace(call, inputs=(data[at], *(item[at[1]] for item in others)))

    return Cut(data.shape[:2], slice_shape(data.shape[:2], math.prod(data.shape[2:])), at_slice)


def matmul(call: Call) -> Cut | None:
    """Cuts along the batch, and a large matrix into squares."""
    a, b = call.raw(0), call.raw(1)
    if min(a.ndim, b.ndim) < 2:
        return None
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows, terms = a.shape[-2:]
    columns = b.shape[-1]
    largest = max(rows * columns, terms * max(rows, columns))
    # Each slice widens its operands again, and a square slice reads the fewest of their elements.
    side = slice_side() if is_large(largest) else largest

    def at_slice(at: Index) -> Call:
        return replace(call, inputs=(part(a, (*at[:-1], _ALL)), part(b, (*at[:-2], _ALL, at[-1]))))

    return Cut((*batch, rows, columns), (*slice_shape(batch, largest), side, side), at_slice)


def gemm(call: Call) -> Cut | None:
    """Cuts a large result into squares."""
    a, b, *bias = call.given
    # With an alpha or beta other than 1, the allowance depends on the largest factor in the whole call.
    if not (a.ndim == b.ndim == 2 and call.get("alpha") == call.get("beta") == 1):
        return None
    transposes_a = call.get("transA")
    transposes_b = call.get("transB")
    rows, terms = a.T.shape if transposes_a else a.shape
    columns = b.shape[0] if transposes_b else b.shape[1]
    largest = max(rows * columns, terms * max(rows, columns))
    if not is_large(largest) or not _all_fit(bias, (rows, columns)):
        return None

    def at_slice(at: Index) -> Call:
        left = a[:, at[0]] if transposes_a else a[at[0], :]
        right = b[at[1], :] if transposes_b else b[:, at[1]]
        return replace(call, inputs=(left, right, *(part(item, at) for item in call.inputs[2:])))

    return Cut((rows, columns), (slice_side(), slice_side()), at_slice)


def convolution(call: Call) -> Cut | None:
    """Cuts along images, and along output channels too if there is one group."""
    data, weights, *bias = call.given
    plain = call.get("group") == 1 and data.ndim == weights.ndim > 2 and np.isfinite(weights).all()
    if not plain or any(item.shape != weights.shape[:1] for item in bias):
        return leading(call)
    shape = len(data), len(weights)
    image_step, channel_step = slice_shape(shape, math.prod(data.shape[2:]))
    channel_step = max(channel_step, math.ceil(len(weights) / _MOST_SLICES_OF_AN_IMAGE))

    def at_slice(at: Index) -> Call:
        return replace(call, inputs=(data[at[0]], *(item[at[1]] for item in call.given[1:])))

    return Cut(shape, (image_step, channel_step), at_slice)
