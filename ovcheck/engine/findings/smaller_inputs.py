"""Proposes smaller and plainer inputs for a failing point."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from ovcheck import reference
from ovcheck.engine.shrink import Shrinker
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.plan.points import Block, single_block

_SHAPES_TRIED = 5  # each new shape costs a session
_SMALL_ENOUGH = 4  # elements, which a reader takes in at a glance
_LENGTHS = (1, 3, 17)  # a scalar, less than a vector, and whole vectors with a tail
_DIGITS = (1, 2, 4)  # with more, a number reads no better than the original

Tensors = Mapping[str, Array]


def shrink_inputs(shrinker: Shrinker[Block], element: tuple[int, ...] | None) -> None:
    """Offers the shrinker smaller inputs, and then rounder ones.

    `element` is the index of a wrong element. Without it, as for a failed call or a wrong shape, the
    shapes stay: a smaller model may be invalid unnoticed, and its error would pass for the same finding.
    """
    start = shrinker.best

    def valid(candidates: Iterable[Tensors]) -> Iterator[Block]:
        for tensors in candidates:
            block = single_block(start.subject, tensors, start.constants)
            if _is_valid(block):
                yield block

    if element is not None:
        if reference.records(start.subject)[0].numerics.elementwise:
            shrinker.offer(valid(_around_element(start, element)))
            return
        while shrinker.offer(valid(_halves(shrinker.best)), _SHAPES_TRIED):
            pass
    shrinker.offer(valid(_plainer(shrinker.best)))


def _is_valid(block: Block) -> bool:
    try:
        block.infer_shapes()
    except INVALID_MODEL:
        return False
    return True


def _around_element(block: Block, element: tuple[int, ...]) -> Iterator[Tensors]:
    """The wrong element's own operands: alone, then repeated, because some flaws need a vector or a tail."""
    tensors = block.tensors
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors.values()))
    if len(element) != len(shape):
        return
    for length in _LENGTHS:
        if length < np.prod(shape):
            yield {
                name: tensor if tensor.size == 1 else np.full(length, np.broadcast_to(tensor, shape)[element])
                for name, tensor in tensors.items()
            }


def _halves(block: Block) -> Iterator[Tensors]:
    """Yields the inputs cut to each half of the first input, along each of its axes, the longest first."""
    tensors = block.tensors
    data = next(iter(tensors.values()), None)
    if data is None or data.size <= _SMALL_ENOUGH:
        return
    for axis in sorted(range(data.ndim), key=lambda axis: -data.shape[axis]):
        length = data.shape[axis]
        if length == 1:
            continue
        for half in (slice((length + 1) // 2), slice(length // 2, None)):
            yield {name: _cut_like(tensor, data, axis, half) for name, tensor in tensors.items()}


def _cut_like(tensor: Array, data: Array, data_axis: int, part: slice) -> Array:
    """A part of the tensor, if it has the data's dtype and shares that axis with it. Else all of it."""
    axis = data_axis - data.ndim + tensor.ndim  # lined up from the last, as in broadcasting
    if tensor.dtype != data.dtype or axis < 0 or tensor.shape[axis] != data.shape[data_axis]:
        return tensor
    index = [slice(None)] * tensor.ndim
    index[axis] = part
    return tensor[tuple(index)]


def _plainer(block: Block) -> Iterator[Tensors]:
    """The inputs with fewer digits in the fed floats."""
    for digits in _DIGITS:
        tensors = dict(block.tensors)
        for name, tensor in tensors.items():
            if dtypes.is_float(tensor.dtype) and name not in block.constants:
                tensors[name] = _with_digits(tensor, digits)
        yield tensors


def _with_digits(tensor: Array, digits: int) -> Array:
    """Rounds to so many significant digits, except where that would overflow."""
    values = [float(f"{value:.{digits}g}") for value in tensor.astype(np.float64).flat]
    rounded = round_to(np.array(values).reshape(tensor.shape), tensor.dtype)
    return np.where(np.isfinite(rounded), rounded, tensor)
