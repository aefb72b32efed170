"""The terms of chosen sums, so that their additions can be simulated."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ovcheck.numerics import Array, dtypes

Index = tuple[Array, ...]  # an array for each axis, with an entry for each sum


@dataclass(frozen=True)
class Terms:
    """Sums of equal length, whose terms are made only for those that are asked for."""

    shape: tuple[int, ...]  # of the sums
    count: int  # of the terms in each
    # Gives the widened terms of the indexed sums: one axis of sums, and then the axes that are summed.
    # The index has an extra first axis of length 1, so that it can also pick a scalar's sum.
    select: Callable[[Index], Array]
    in_spec: bool = True  # if not, only some kernels add these, so a cause leaves them out

    def at(self, positions: Array) -> Array:
        """The terms of the sums at these flat positions."""
        return self.select(np.unravel_index(positions, (1, *self.shape)))


def pick(values: Array | float, shape: Sequence[int], index: Index) -> Array:
    """The entries for the chosen sums, of values that broadcast against them."""
    return np.asarray(np.broadcast_to(values, (1, *shape))[index])


def products(factors: Sequence[Array], rank: int = 1) -> Terms:
    """Sums of products. The factors broadcast against each other, and their last `rank` axes are summed."""
    full = np.broadcast_shapes(*(factor.shape for factor in factors))

    def select(index: Index) -> Array:
        return np.asarray(reduce(np.multiply, (dtypes.widen(pick(item, full, index)) for item in factors)))

    return Terms(full[: len(full) - rank], math.prod(full[len(full) - rank :]), select)


def along(values: Array, axes: Sequence[int]) -> Terms:
    """The sums of the values along some axes, which they keep with length 1."""
    axes = sorted(axis % values.ndim for axis in axes)
    moved = np.moveaxis(values, axes, range(-len(axes), 0))
    return products([np.expand_dims(moved, axes)], len(axes))


def of_matmul(a: Array, b: Array, *scalars: Array) -> Terms:
    """The sums of `a @ b`, times any scalars. A vector operand leaves an axis of length 1 in their shape."""
    rows = np.atleast_2d(a)
    columns = np.atleast_2d(b.mT if b.ndim > 1 else b)
    return products([rows[..., None, :], columns[..., None, :, :], *scalars])


def starting_from(terms: Terms, bias: Array | float, shape: tuple[int, ...]) -> Terms:
    """The same sums, with the bias, which broadcasts to `shape`, added to the first term of each."""
    biases = np.broadcast_to(bias, shape).reshape(terms.shape)

    def select(index: Index) -> Array:
        rows = np.array(terms.select(index), order="C")
        rows.reshape(len(rows), -1)[:, 0] += biases[None][index]
        return rows

    return Terms(terms.shape, terms.count, select)


def _axis_labels(labels: str, dot_rank: int) -> list[str]:
    """A label for each axis. Those that a dot stands for get numbers, counted from the last."""
    before, dot, after = labels.partition(".")
    numbered = [str(axis) for axis in range(-dot_rank, 0)] if dot else []
    return [*before, *numbered, *after]


def of_einsum(equation: str, operands: Sequence[Array]) -> Terms:
    """The sums of an Einsum."""
    inputs, arrow, output = equation.replace("...", ".").partition("->")
    letters = [letter for letter in inputs if letter.isalpha()]
    if not arrow:
        output = "".join(sorted(letter for letter in letters if letters.count(letter) == 1))
        if "." in inputs:
            output = "." + output
    summed = "".join(dict.fromkeys(letter for letter in letters if letter not in output))
    if "." not in output:
        summed = "." + summed
    labelled = list(zip(inputs.split(","), operands, strict=True))
    dot_ranks = [operand.ndim - len(labels) + 1 if "." in labels else 0 for labels, operand in labelled]
    order = _axis_labels(output + summed, max(dot_ranks))
    factors = []
    for (labels, operand), dot_rank in zip(labelled, dot_ranks, strict=True):
        axes = [order.index(label) for label in _axis_labels(labels, dot_rank)]
        lacking = [axis for axis in range(len(order)) if axis not in axes]
        in_order = np.einsum(operand, axes, sorted(set(axes)))  # a repeated letter takes the diagonal
        factors.append(np.expand_dims(in_order, lacking))
    output_rank = len(_axis_labels(output, max(dot_ranks)))
    return products(factors, len(order) - output_rank)
