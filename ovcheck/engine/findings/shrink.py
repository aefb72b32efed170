"""Makes a probe's failing point smaller and plainer, for as long as it fails the same way."""

import contextlib
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from ovcheck import reference
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.numerics import dtypes
from ovcheck.numerics.dtypes import Array
from ovcheck.numerics.ulp import round_to
from ovcheck.plan.points import Block, single_block

# Each new shape costs a session.
_SHAPES_TRIED = 5
_SMALL_ENOUGH = 4

# Runs one point. Gives its outcome if it shows the fault, with the index of a wrong element if it has one.
Attempt = Callable[[Block], tuple[JudgedBlock, tuple[int, ...] | None] | None]
Tensors = Mapping[str, Array]


def shrink(outcome: JudgedBlock, element: tuple[int, ...] | None, attempt: Attempt) -> JudgedBlock:
    block = outcome.expected.block
    if element is not None and reference.records(block.subject)[0].elementwise:
        for tensors in _around_element(block, element):
            if found := _try(block, tensors, attempt):
                return found[0]
        return outcome
    # Shape inference misses some invalid models, on which an error or another shape would be no fault.
    tries = _SHAPES_TRIED if element is None else 0
    while tries < _SHAPES_TRIED:
        for tensors in _sliced(block):
            if not _is_valid(single_block(block.subject, tensors, block.constants)):
                continue
            tries += 1
            if (found := _try(block, tensors, attempt)) or tries >= _SHAPES_TRIED:
                break
        else:
            break
        if found:
            outcome, block = found[0], found[0].expected.block
    for tensors in _plainer(block):
        if found := _try(block, tensors, attempt):
            return found[0]
    return outcome


def _is_valid(block: Block) -> bool:
    with contextlib.suppress(*INVALID_MODEL):
        block.infer_shapes()
        return True
    return False


def _try(
    block: Block, tensors: Tensors, attempt: Attempt
) -> tuple[JudgedBlock, tuple[int, ...] | None] | None:
    smaller = single_block(block.subject, tensors, block.constants)
    return attempt(smaller) if _is_valid(smaller) else None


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
