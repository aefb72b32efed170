"""Proposes smaller and plainer inputs for a failing point."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from ovcheck import reference
from ovcheck.engine.shrink import Shrinker
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.plan.points import Block, single_block

# Each new shape costs a session.
_SHAPES_TRIED = 5
_SMALL_ENOUGH = 4

Tensors = Mapping[str, Array]


def shrink_inputs(shrinker: Shrinker[Block], element: tuple[int, ...] | None) -> None:
    """`element` is the index of a wrong one. Without it, the shapes stay."""
    start = shrinker.best

    def valid(candidates: Iterable[Tensors]) -> Iterator[Block]:
        return filter(_is_valid, (single_block(start.subject, item, start.constants) for item in candidates))

    if element is not None and reference.records(start.subject)[0].numerics.elementwise:
        shrinker.offer(valid(_around_element(start, element)))
        return
    # Shape inference misses some invalid models, on which an error or another shape would be no fault.
    while element is not None and shrinker.offer(valid(_sliced(shrinker.best)), _SHAPES_TRIED):
        pass
    shrinker.offer(valid(_plainer(shrinker.best)))


def _is_valid(block: Block) -> bool:
    with contextlib.suppress(*INVALID_MODEL):
        block.infer_shapes()
        return True
    return False


def _around_element(block: Block, element: tuple[int, ...]) -> Iterator[Tensors]:
    """The wrong element's own operands: alone, then repeated, as some faults need a vector or a tail."""
    tensors = block.tensors
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors.values()))
    if len(element) != len(shape):
        return
    for length in (1, 3, 17):
        if length < np.prod(shape):
            yield {
                name: tensor if tensor.size == 1 else np.full(length, np.broadcast_to(tensor, shape)[element])
                for name, tensor in tensors.items()
            }


def _sliced(block: Block) -> Iterator[Tensors]:
    """Halves the data along one axis, and with it the other inputs' axes of that length."""
    tensors = block.tensors
    data = next(iter(tensors.values()), np.zeros(()))
    axes = sorted(range(data.ndim), key=lambda axis: -data.shape[axis]) if data.size > _SMALL_ENOUGH else []
    for axis in axes:
        length = data.shape[axis]
        for part in (slice((length + 1) // 2), slice(length // 2, None)) if length > 1 else ():

            def cut(tensor: Array, axis: int = axis, part: slice = part, length: int = length) -> Array:
                own = axis if tensor is data else axis - data.ndim + tensor.ndim
                linked = tensor.dtype == data.dtype and 0 <= own < tensor.ndim and tensor.shape[own] == length
                return tensor[(*[slice(None)] * own, part)] if linked else tensor

            yield {name: cut(tensor) for name, tensor in tensors.items()}


def _plainer(block: Block) -> Iterator[Tensors]:
    """The fed floats with fewer digits."""
    for digits in (1, 2, 4):

        def short(tensor: Array, digits: int = digits) -> Array:
            values = [float(f"{value:.{digits}g}") for value in tensor.astype(np.float64).flat]
            result = round_to(np.array(values).reshape(tensor.shape), tensor.dtype)
            return np.where(np.isfinite(result), result, tensor)

        yield {
            name: short(tensor) if dtypes.is_float(tensor.dtype) and name not in block.constants else tensor
            for name, tensor in block.tensors.items()
        }
