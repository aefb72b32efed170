"""The terms of chosen sums, so that their additions can be simulated."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ovcheck.numerics import Array, dtypes

Index = tuple[Array, ...]  # one array an axis, with one entry a sum


@dataclass(frozen=True)
class Terms:
    shape: tuple[int, ...]  # of the sums
    count: int  # of the terms in each
    # Widened, with a leading axis of sums and then the axes that are summed. An axis of 1 leads the index.
    select: Callable[[Index], Array]
    in_spec: bool = True  # if not, only some kernels add these, so a cause leaves them out

    def at(self, positions: Array) -> Array:
        return self.select(np.unravel_index(positions, (1, *self.shape)))


def pick(values: Array | float, shape: Sequence[int], index: Index) -> Array:
    """The entries for the chosen sums, of values that broadcast against them."""
    return np.asarray(np.broadcast_to(values, (1, *shape))[index])


def products(factors: Sequence[Array], rank: int = 1) -> Terms:
    """The factors broadcast against each other, and their last `rank` axes are summed."""
    full = np.broadcast_shapes(*(factor.shape for factor in factors))

    def select(index: Index) -> Array:
        return np.asarray(reduce(np.multiply, (dtypes.widen(pick(item, full, index)) for item in factors)))

    return Terms(full[: len(full) - rank], math.prod(full[len(full) - rank :]), select)


def along(values: Array, axes: Sequence[int]) -> Terms:
    """The sums keep the axes, with length 1."""
    axes = sorted(axis % values.ndim for axis in axes)
    moved = np.moveaxis(values, axes, range(-len(axes), 0))
    return products([np.expand_dims(moved, axes)], len(axes))


def of_matmul(a: Array, b: Array, *scalars: Array) -> Terms:
    """A vector operand leaves an axis of length 1 in the sums' shape."""
    return products(
        [np.atleast_2d(a)[..., None, :], np.atleast_2d(b.mT if b.ndim > 1 else b)[..., None, :, :], *scalars]
    )


def starting_from(terms: Terms, bias: Array | float, shape: tuple[int, ...]) -> Terms:
    """With the bias, which broadcasts to `shape`, added to the first term."""
    biases = np.broadcast_to(bias, shape).reshape(terms.shape)

    def select(index: Index) -> Array:
        rows = np.array(terms.select(index), order="C")
        rows.reshape(len(rows), -1)[:, 0] += biases[None][index]
        return rows

    return Terms(terms.shape, terms.count, select)


def of_einsum(equation: str, operands: Sequence[Array]) -> Terms:
    inputs, arrow, output = equation.replace("...", ".").partition("->")
    letters = [letter for letter in inputs if letter.isalpha()]
    if not arrow:
        output = "." * ("." in inputs) + "".join(sorted(item for item in letters if letters.count(item) == 1))
    summed = "".join(dict.fromkeys(letter for letter in letters if letter not in output))
    labelled = list(zip(inputs.split(","), operands, strict=True))
    # Each axis of the ellipsis gets a number as its label, counted from the last.
    ranks = [operand.ndim - len(labels) + 1 if "." in labels else 0 for labels, operand in labelled]

    def spelled(labels: str, rank: int) -> list[str]:
        before, dot, after = labels.partition(".")
        return [*before, *map(str, range(-rank if dot else 0, 0)), *after]

    order = spelled(output + "." * ("." not in output) + summed, max(ranks))
    factors = []
    for (labels, operand), rank in zip(labelled, ranks, strict=True):
        own = [order.index(label) for label in spelled(labels, rank)]
        lacking = [axis for axis in range(len(order)) if axis not in own]
        factors.append(np.expand_dims(np.einsum(operand, own, sorted(set(own))), lacking))
    return products(factors, len(order) - len(spelled(output, max(ranks))))
