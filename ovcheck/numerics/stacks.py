"""A *stack* is a tensor with a leading axis: one row a point, or a single row for all points."""

from collections.abc import Mapping

import numpy as np

from ovcheck.numerics import Array

Stacks = Mapping[str, Array]


def point_count(stacks: Stacks) -> int:
    return max(map(len, stacks.values()), default=1)


def take_points(stacks: Stacks, index: Array | slice) -> dict[str, Array]:
    """The stacks of some points. A single row that serves all points stays as it is."""
    return {name: rows if len(rows) == 1 else rows[index] for name, rows in stacks.items()}


def picks_the_only_row(stack: Array, index: object) -> bool:
    """Whether `stack[index]` would only copy a stack of one point, which can be large."""
    if not isinstance(index, np.ndarray) or index.shape != (1,) or stack.shape[:1] != (1,):
        return False
    if index.dtype == bool:
        return bool(index[0])
    return bool(index[0] == 0)


def take_rows(stack: Array, index: Array) -> Array:
    """`stack[index]`, for reading only."""
    return stack if picks_the_only_row(stack, index) else np.asarray(stack[index])


def flatten_points(stack: Array) -> Array:
    """A matrix with each point's elements in a row."""
    return stack.reshape(len(stack), stack.size // len(stack))


def spread(by_point: Array | bool, stack: Array) -> Array:
    """An entry for each point, reshaped so that it broadcasts against the stack."""
    return np.reshape(by_point, (-1, *[1] * (stack.ndim - 1)))


def any_per_point(mask: Array) -> Array:
    """Whether each point has a true element."""
    flat = flatten_points(mask)
    return flat[:, 0] if flat.shape[1] == 1 else np.asarray(flat.any(axis=1))
