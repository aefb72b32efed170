"""Where noise takes an operand past a value that gives an infinity. See `operator.Pole`."""

from collections.abc import Sequence

import numpy as np

from ovcheck.numerics import Array


def _changes_sign(clean: Array, noisy: Array) -> Array:
    return np.asarray(np.sign(clean.astype(np.float64)) * np.sign(noisy.astype(np.float64)) < 0)


def divisor(clean: Sequence[Array], noisy: Sequence[Array]) -> Array:
    """A mask of where the last input, which is the divisor, changes its sign."""
    return _changes_sign(clean[-1], noisy[-1])


def power(clean: Sequence[Array], noisy: Sequence[Array]) -> Array:
    """A mask of where the base changes its sign under a negative exponent."""
    return np.asarray((noisy[1] < 0) & _changes_sign(clean[0], noisy[0]))


def tangent(clean: Sequence[Array], noisy: Sequence[Array]) -> Array:
    """A mask of where the input crosses a pole. One lies halfway between each two multiples of pi."""
    clean_turns = np.rint(clean[0].astype(np.float64) / np.pi)
    noisy_turns = np.rint(noisy[0].astype(np.float64) / np.pi)
    return np.asarray(np.abs(clean_turns - noisy_turns) > 0)
