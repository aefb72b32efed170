"""Grows a node's call along the axes that its operator's constraints leave free."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ovcheck.ir.node import Node
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.sources import fixed
from ovcheck.operators import Call
from ovcheck.operators.probe import ProbeContext
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import shape_inputs
from ovcheck.operators.validity import Invalid, validate
from ovcheck.plan.points import Points

Shape = tuple[int, ...]
Axes = frozenset[tuple[str, int]]  # of inputs, by name; they have one length, and can only grow together
Lengths = Mapping[Axes, int]

_GROWTH = 1.1  # from one length that is tried to the next, so that a call is not much larger than it must be
_MOST_OBJECTS = 2**13  # strings or entries of maps, which are slow; so many get a default session
_JITTER = 0.1  # the share by which the copies of one value differ


class GrowingCall:
    """The ways in which one call can grow and stay valid."""

    def __init__(self, points: Points) -> None:
        assert isinstance(points.subject, Node)
        self._points = points
        self._node = points.subject
        self._tensors = points.first_block().tensors
        self._ranks = [len(shape) for shape in self._output_shapes({}) or ()]
        free = self._free_lengths()
        # An axis of 1 is a batch of one, or is broadcast. Runtimes have code for both, so it stays if it can.
        self._lengths = {axes: length for axes, length in free.items() if length > 1} or free

    def _shape(self, name: str, lengths: Lengths) -> Shape:
        changed = {axis: length for axes, length in lengths.items() for owner, axis in axes if owner == name}
        return tuple(changed.get(axis, length) for axis, length in enumerate(self._tensors[name].shape))

    def _output_shapes(self, lengths: Lengths) -> Sequence[Shape] | None:
        """As far as the constraints tell them. None if the call is invalid at these lengths."""
        tensors = dict(self._tensors)
        for name in {name for axes in lengths for name, _ in axes}:
            tensors[name] = np.broadcast_to(tensors[name].ravel()[:1], self._shape(name, lengths))
        try:
            return validate(Call(self._node, tuple(map(tensors.get, self._node.inputs))), strict=True).shapes
        except Invalid:
            return None

    def _takes(self, lengths: Lengths) -> bool:
        shapes = self._output_shapes(lengths)
        return shapes is not None and [len(shape) for shape in shapes] == self._ranks

    def _free_lengths(self) -> dict[Axes, int]:
        """The fed axes that may have any length, in groups that keep the call valid.

        Axes of one length stay so if they can, as a self-attention would otherwise become another call.
        """
        settled = self._points.constants.union(shape_inputs(self._node))
        fed = {name: tensor for name, tensor in self._tensors.items() if name not in settled and tensor.size}
        lengths = {(name, axis): length for name in fed for axis, length in enumerate(fed[name].shape)}
        found: dict[Axes, int] = {}
        for (name, axis), length in lengths.items():
            if any((name, axis) in axes for axes in found):
                continue
            alike = [place for place in lengths if lengths[place] == length]
            from_end = fed[name].ndim - axis
            same_from_start = [(other, at) for other, at in alike if at == axis]
            same_from_end = [(other, at) for other, at in alike if fed[other].ndim - at == from_end]
            for axes in map(frozenset, (alike, same_from_start, same_from_end, [(name, axis)])):
                is_new = all(axes.isdisjoint(known) for known in found)
                if is_new and self._takes({axes: length + 1}) and self._takes({axes: 2 * length + 3}):
                    found[axes] = length
                    break
        return found

    def _size(self, lengths: Lengths) -> int:
        """The elements of the largest fed input or output."""
        fed = [self._shape(name, lengths) for name in self._tensors if name not in self._points.constants]
        return max(map(math.prod, [*fed, *(self._output_shapes(lengths) or ())]), default=0)

    def _has_only_numbers(self) -> bool:
        inputs = tuple(self._tensors[name].dtype if name else None for name in self._node.inputs)
        names = *self._node.inputs, *self._node.outputs
        ports = zip(names, (*inputs, *self._node.output_dtypes(inputs)), strict=False)
        return all(dtype is not None and dtype in dtypes.TYPES for name, dtype in ports if name)

    def open_axes(self) -> dict[str, list[int]]:
        """By fed input, the axes that can grow."""
        by_input: dict[str, list[int]] = {}
        for name, axis in sorted(place for axes in self._lengths for place in axes):
            by_input.setdefault(name, []).append(axis)
        return by_input

    def _lengths_for(self, wanted: int) -> Lengths | None:
        """The lengths that give a tensor so many elements, with the shortest axes grown first."""
        for least in _rising_lengths(2 * wanted):
            # They differ, so that a mix-up of two shows, and are odd, so that each has a tail.
            lengths = {
                axes: max(self._lengths[axes], least + 2 * at) for at, axes in enumerate(self._lengths)
            }
            if self._size(lengths) >= wanted:
                return lengths if self._takes(lengths) else None
        return None

    def grown(self, context: ProbeContext, elements: int) -> Points | None:
        """The call with so many elements in a fed input or an output. None if it cannot grow that far.

        Each new slice copies a seeded one, so values stay in their ranges.
        """
        lengths = self._lengths_for(elements if self._has_only_numbers() else min(elements, _MOST_OBJECTS))
        if lengths is None:
            return None
        tensors = dict(self._tensors)
        for axes, length in lengths.items():
            picks = context.pick(np.arange(self._lengths[axes]), length)
            picks[: self._lengths[axes]] = np.arange(self._lengths[axes])
            for name, axis in axes:
                tensors[name] = tensors[name].take(picks, axis)
        first = next(iter(tensors), "")
        if tensors.get(first) is not self._tensors.get(first) and self._mixes_floats(tensors[first]):
            tensors[first] = _jittered(context, tensors[first])
        return replace(self._points, sources={name: fixed(tensor) for name, tensor in tensors.items()})

    def _mixes_floats(self, data: Array) -> bool:
        """Whether copies could hide a fault, as when a maximum is taken of only some of them."""
        return dtypes.is_float(data.dtype) and not operator(self._node.op).numerics.elementwise


def _rising_lengths(end: int) -> Iterator[int]:
    length = 1
    while length < end:
        yield length
        length = int(length * _GROWTH + 2) | 1


def _jittered(context: ProbeContext, data: Array) -> Array:
    return context.cast(data * context.uniform(1 - _JITTER, 1, *data.shape), data.dtype)
