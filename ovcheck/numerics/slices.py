"""Works through a large tensor in slices, so that only results take memory in proportion to it."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, TypeVar, cast

import numpy as np

from ovcheck.numerics import Array
from ovcheck.time_limit import stop_if_given_up

# At least the size of a sweep's block, so that such a block is judged whole.
SLICE_ELEMENTS = 2**18

Shape = tuple[int, ...]
Index = tuple[Any, ...]  # one slice an axis, or WHOLE
WHOLE: Index = (...,)
T = TypeVar("T")


def slice_side() -> int:
    """The length of a square slice's side."""
    return math.isqrt(SLICE_ELEMENTS)


def is_large(elements: int) -> bool:
    """Whether a tensor of so many elements takes more than one slice."""
    return elements > SLICE_ELEMENTS


def slice_shape(shape: Shape, weight: int = 1) -> Shape:
    """The shape of a full slice of a tensor, each of whose entries stands for `weight` elements."""
    room = SLICE_ELEMENTS // max(weight, 1)
    lengths = []
    for length in reversed(shape):
        lengths.append(max(min(length, room), 1))
        room //= max(length, 1)
    return tuple(reversed(lengths))


def slices(shape: Shape, steps: Shape | None = None) -> Iterator[Index]:
    """The index of each slice, in row-major order. An axis that is not cut has `slice(None)`.

    `steps` is the shape of a slice. By default, each slice is contiguous.
    """
    cuts = []
    for length, step in zip(shape, steps or slice_shape(shape), strict=True):
        if step < length:
            cuts.append([slice(start, start + step) for start in range(0, length, step)])
        else:
            cuts.append([slice(None)])
    for index in product(*cuts):
        stop_if_given_up()
        yield index


def part(values: T, at: Index) -> T:
    """The part of `values` for one slice. They are a scalar, or an array that broadcasts to the whole."""
    if at is WHOLE or not isinstance(values, np.ndarray) or not values.ndim:
        return values
    axes = zip(at[len(at) - values.ndim :], values.shape, strict=True)
    return cast(T, values[tuple(cut if length > 1 else slice(None) for cut, length in axes)])


def in_slices(shape: Shape, compute: Callable[[Index], Any]) -> Array:
    """`compute(WHOLE)`, put together from slices if it is large. It must work on each element alone."""
    if not is_large(math.prod(shape)):
        return np.asarray(compute(WHOLE))
    whole = None
    for at in slices(shape):
        values = np.asarray(compute(at))
        if whole is None:
            whole = np.empty(shape, values.dtype)
        whole[at] = values
    assert whole is not None
    return whole


def each_element(change: Callable[[Array], Any], values: Array) -> Array:
    """`change(values)`, put together from slices if it is large. It must work on each element alone."""
    return in_slices(values.shape, lambda at: change(part(values, at)))


def highest(shape: Shape, score: Callable[[Index], Array], most: int = 1) -> Array:
    """A row for each point of a stack: the flat positions of its top scores. The first wins a tie."""
    size = math.prod(shape[1:])
    if not is_large(shape[0] * size):
        return _highest_by_row(score(WHOLE).reshape(shape[0], size), most)
    if not is_large(size):  # each slice holds whole points
        return np.concatenate([_highest_by_row(score(at).reshape(-1, size), most) for at in slices(shape)])
    return np.stack([_highest_in_large_point(point, shape, score, most) for point in range(shape[0])])


def _highest_in_large_point(point: int, shape: Shape, score: Callable[[Index], Array], most: int) -> Array:
    """The positions of one point's top scores, chosen among the top scores of each of its slices."""
    best_positions, best_scores = [], []
    start = 0
    for at in slices(shape[1:]):
        scores = score((slice(point, point + 1), *at)).ravel()
        count = min(most, scores.size)
        cutoff = np.partition(scores, -count)[-count]  # so that only a few are sorted
        candidates = np.flatnonzero(scores >= cutoff)
        best = candidates[_highest_by_row(scores[candidates][None], most)[0]]
        best_positions.append(start + best)
        best_scores.append(scores[best])
        start += scores.size
    winners = _highest_by_row(np.concatenate(best_scores)[None], most)[0]
    return np.asarray(np.concatenate(best_positions)[winners])


def _highest_by_row(rows: Array, most: int) -> Array:
    if most == 1:
        return np.asarray(rows.argmax(axis=1, keepdims=True))
    return np.argsort(-rows, axis=1, kind="stable")[:, :most]
