"""Makes a failing point or a list of nodes or passes smaller, for as long as it fails the same way."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from ovcheck import reference
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.plan.points import Block, single_block

# Each new shape costs a session.
_SHAPES_TRIED = 5
_SUBGRAPHS_TRIED = 300
_SMALL_ENOUGH = 4

T = TypeVar("T")
Tensors = Mapping[str, Array]


@dataclass
class Shrinker(Generic[T]):
    """Holds the smallest thing that is known to fail. A pass offers it candidates."""

    best: T
    fails: Callable[[T], bool]
    attempts: int = 0

    def offer(self, candidates: Iterable[T], most_attempts: float = math.inf) -> bool:
        """Keeps the first that fails, and says whether one did."""
        for candidate in candidates:
            if self.attempts >= most_attempts:
                break
            self.attempts += 1
            if self.fails(candidate):
                self.best = candidate
                return True
        return False


def shrink_list(shrinker: Shrinker[list[T]], most_attempts: int = _SUBGRAPHS_TRIED) -> list[T]:
    """Drops ever shorter stretches, the last ones first, until no single item can go."""
    length = (len(shrinker.best) + 1) // 2
    while length and (before := len(shrinker.best)) > 1:
        for start in reversed(range(0, before, length)):
            shrinker.offer(
                filter(None, [shrinker.best[:start] + shrinker.best[start + length :]]), most_attempts
            )
        length = (
            (min(length, len(shrinker.best)) + 1) // 2 if length > 1 else int(len(shrinker.best) < before)
        )
    return shrinker.best


def shrink_inputs(shrinker: Shrinker[Block], element: tuple[int, ...] | None) -> None:
    """`element` is the index of a wrong one. Without it, the shapes stay."""
    start = shrinker.best

    def valid(candidates: Iterable[Tensors]) -> Iterator[Block]:
        return filter(_is_valid, (single_block(start.subject, item, start.constants) for item in candidates))

    if element is not None and reference.records(start.subject)[0].elementwise:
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
