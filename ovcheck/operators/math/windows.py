"""The geometry of a window that slides over the spatial axes, for convolution and pooling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ovcheck.operators import Array, Call, dtypes

AUTO_PAD = {"auto_pad": ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")}


@dataclass(frozen=True)
class Axis:
    length: int  # of the tensor that the window slides over, without its padding
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    count: int  # of windows

    @property
    def reach(self) -> int:
        """The length that the windows cover, from the start of the padding."""
        return (self.count - 1) * self.stride + span(self.kernel, self.dilation)

    def positions(self) -> Array:
        """For each window and tap, its index in the tensor. Padding lies outside [0, length)."""
        starts = np.arange(self.count) * self.stride - self.before
        return np.asarray(starts[:, None] + np.arange(self.kernel) * self.dilation)

    def windows(self) -> Array:
        """For each element and tap, the window that meets it with that tap, or -1."""
        reach = np.arange(self.length)[:, None] + self.before - np.arange(self.kernel) * self.dilation
        return np.where(reach % self.stride, -1, reach // self.stride)


def span(kernel: int, dilation: int) -> int:
    """The length from a dilated kernel's first tap to its last."""
    return (kernel - 1) * dilation + 1


def per_axis(call: Call, name: str, rank: int, default: int) -> list[int]:
    """An attribute's numbers, or else the default for each axis."""
    return [int(value) for value in call.get(name) or [default] * rank]


def split_padding(total: int, auto_pad: str) -> tuple[int, int]:
    """The padding before and after. An odd total's extra element goes after for SAME_UPPER, else before."""
    smaller = total // 2
    return (smaller, total - smaller) if auto_pad == "SAME_UPPER" else (total - smaller, smaller)


def sliding_axes(call: Call, lengths: Sequence[int], kernels: Sequence[int]) -> list[Axis]:
    """Each spatial axis, by the call's strides, dilations, pads, auto_pad and ceil_mode.

    A kernel that is too large has no window.
    """
    rank = len(lengths)
    auto_pad = call.get("auto_pad", "NOTSET")
    pads = per_axis(call, "pads", 2 * rank, 0) if auto_pad == "NOTSET" else [0] * 2 * rank
    strides = per_axis(call, "strides", rank, 1)
    dilations = per_axis(call, "dilations", rank, 1)
    axes = []
    settings = zip(lengths, kernels, strides, dilations, pads[:rank], pads[rank:], strict=True)
    for length, kernel, stride, dilation, before, after in settings:
        room = length + before + after - span(kernel, dilation)
        if auto_pad.startswith("SAME"):
            count = -(-length // stride)
            before, after = split_padding(max((count - 1) * stride - room, 0), auto_pad)
        elif call.get("ceil_mode") and auto_pad == "NOTSET":
            count = -(-room // stride) + 1
            if (count - 1) * stride >= length + before:  # it would start in the padding at the end
                count -= 1
        else:
            count = room // stride + 1
        axes.append(Axis(int(length), int(kernel), stride, dilation, before, after, int(count)))
    return axes


def counts(axes: Sequence[Axis]) -> tuple[int, ...]:
    """The number of windows along each axis."""
    return tuple(axis.count for axis in axes)


def _tap_slices(axes: Sequence[Axis]) -> Iterator[tuple[tuple[int, ...], tuple[Any, ...]]]:
    """Each position in the kernel, with the index of what it meets in the padded tensor."""
    for tap in np.ndindex(*(axis.kernel for axis in axes)):
        slices = [
            slice(at * axis.dilation, at * axis.dilation + (axis.count - 1) * axis.stride + 1, axis.stride)
            for at, axis in zip(tap, axes, strict=True)
        ]
        yield tap, (..., *slices)


def _canvas(leading: Sequence[int], axes: Sequence[Axis], fill: Any, dtype: Any) -> tuple[Array, Array]:
    """A padded tensor, and a view of its part that is not padding."""
    sizes = [max(axis.reach, axis.before + axis.length) for axis in axes]
    padded = np.full((*leading, *sizes), fill, dtype)
    inner: Any = (..., *(slice(axis.before, axis.before + axis.length) for axis in axes))
    return padded, padded[inner]


def taps(x: Array, axes: Sequence[Axis], fill: Any = 0) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Each position in the kernel, with the element that it meets in every window."""
    padded, inner = _canvas(x.shape[: x.ndim - len(axes)], axes, fill, x.dtype)
    inner[...] = x
    for tap, index in _tap_slices(axes):
        yield tap, padded[index]


def gather(x: Array, leading: Sequence[Array], places: Sequence[Array]) -> Array:
    """Some windows' elements, by window, channel and tap, with 0 outside the tensor.

    `leading` indexes the batch and channel axes, by window and channel; `places` the rest, by window and tap.
    """
    rank = len(places)
    inside = np.ones((), bool)
    index = [item.reshape(len(item), -1, *[1] * rank) for item in leading]
    for axis, (item, length) in enumerate(zip(places, x.shape[2:], strict=True)):
        at = item.reshape(len(item), 1, *[1] * axis, -1, *[1] * (rank - 1 - axis))
        inside = inside & (at >= 0) & (at < length)
        index.append(np.clip(at, 0, length - 1))
    return dtypes.widen(np.where(inside, x[tuple(index)], x.dtype.type(0)))


def overlap_add(parts: Iterator[Array], leading: Sequence[int], axes: Sequence[Axis], dtype: Any) -> Array:
    """The reverse of `taps`: adds each tap's part where its windows lie, and drops the padding."""
    padded, inner = _canvas(leading, axes, 0, dtype)
    for (_, index), part in zip(_tap_slices(axes), parts, strict=True):
        padded[index] += part
    return inner
