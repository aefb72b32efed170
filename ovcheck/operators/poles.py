"""Where noise takes an operand past a value that gives an infinity. See `operator.Pole`."""

from collections.abc import Sequence

import numpy as np

from ovcheck.numerics import Array


def _changes_sign(clean: Array, noisy: Array) -> Array:
    return np.asarray(np.sign(clean.astype(np.float64)) * np.sign(noisy.astype(np.float64)) < 0)


def divisor(clean: Sequence[Array], noisy: Sequence[Array]) -> Array:
    """For an operator that divides by its last input."""
    return _changes_sign(clean[-1], noisy[-1])


def power(clean: Sequence[Array], noisy: Sequence[Array]) -> Array:
    """A base of zero is a pole where the exponent is negative."""
    return np.asarray((noisy[1] < 0) & _changes_sign(clean[0], noisy[0]))


def tangent(clean: Sequence[Array], noisy: Sequence[Array]) -> Array:
    """A pole lies halfway between each two multiples of pi."""
    clean_turns = np.rint(clean[0].astype(np.float64) / np.pi)
    noisy_turns = np.rint(noisy[0].astype(np.float64) / np.pi)
    return np.asarray(np.abs(clean_turns - noisy_turns) > 0)
