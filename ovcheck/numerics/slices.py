"""Works through a large tensor in slices, so that only results take memory in proportion to it."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, TypeVar, cast

import numpy as np

from ovcheck.numerics import Array

# No less than a block of a sweep, which is then judged whole.
SLICE_ELEMENTS = 2**18

Shape = tuple[int, ...]
Index = tuple[Any, ...]  # one slice an axis, or WHOLE
WHOLE: Index = (...,)
T = TypeVar("T")


def slice_side() -> int:
    """That of a square slice."""
    return math.isqrt(SLICE_ELEMENTS)


def is_large(elements: int) -> bool:
    return elements > SLICE_ELEMENTS


def slice_shape(shape: Shape, weight: int = 1) -> Shape:
    """That of a full slice, where each entry of `shape` stands for `weight` elements."""
    room, lengths = SLICE_ELEMENTS // max(weight, 1), []
    for length in reversed(shape):
        lengths.append(max(min(length, room), 1))
        room //= max(length, 1)
    return tuple(reversed(lengths))


def slices(shape: Shape, steps: Shape | None = None) -> Iterator[Index]:
    """In row-major order, and without `steps` each has no gap. An axis that is not cut has `slice(None)`."""
    cuts = [
        [slice(start, start + step) for start in range(0, length, step)] if step < length else [slice(None)]
        for length, step in zip(shape, steps or slice_shape(shape), strict=True)
    ]
    return product(*cuts)


def part(values: T, at: Index) -> T:
    """What broadcasts to one slice, of a scalar or an array that broadcasts to the whole."""
    if at is WHOLE or not isinstance(values, np.ndarray) or not values.ndim:
        return values
    own = zip(at[len(at) - values.ndim :], values.shape, strict=True)
    return cast(T, values[tuple(cut if length > 1 else slice(None) for cut, length in own)])


def in_slices(shape: Shape, compute: Callable[[Index], Any]) -> Array:
    """The same as `compute(WHOLE)`, if it works on each element alone."""
    if not is_large(math.prod(shape)):
        return np.asarray(compute(WHOLE))
    whole = None
    for at in slices(shape):
        values = np.asarray(compute(at))
        whole = np.empty(shape, values.dtype) if whole is None else whole
        whole[at] = values
    assert whole is not None
    return whole


def each_element(change: Callable[[Array], Any], values: Array) -> Array:
    """The same as `change(values)`, if it works on each element alone."""
    return in_slices(values.shape, lambda at: change(part(values, at)))


def highest(shape: Shape, score: Callable[[Index], Array], most: int = 1) -> Array:
    """A row for each point of a stack: the flat positions of its top scores. Of equals, the first wins."""
    size = math.prod(shape[1:])
    if not is_large(shape[0] * size):
        return _highest(score(WHOLE).reshape(shape[0], size), most)
    if not is_large(size):
        return np.concatenate([_highest(score(at).reshape(-1, size), most) for at in slices(shape)])
    rows = []
    for point in range(shape[0]):
        positions, scores, start = [], [], 0
        for at in slices(shape[1:]):
            own = score((slice(point, point + 1), *at)).ravel()
            near = np.flatnonzero(own >= np.partition(own, -min(most, own.size))[-most:][0])
            best = near[_highest(own[near][None], most)[0]]
            positions.append(start + best)
            scores.append(own[best])
            start += own.size
        rows.append(np.concatenate(positions)[_highest(np.concatenate(scores)[None], most)[0]])
    return np.stack(rows)


def _highest(rows: Array, most: int) -> Array:
    if most == 1:
        return np.asarray(rows.argmax(axis=1, keepdims=True))
    return np.argsort(-rows, axis=1, kind="stable")[:, :most]
