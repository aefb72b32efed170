"""Simulates what adding in order does to the long sums of one call."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ovcheck.numerics import Array, DType
from ovcheck.numerics.simulated import running_errors
from ovcheck.operators.math.terms import Terms

MOST_DRIFT = 1e-3  # of the sum of the terms' magnitudes
# Equal terms round alike, and which way hangs on their last bits. A kernel's terms may differ from ours by
# a factor (1 / n, another peak under exp), so several are tried, and the worst counts a few times.
_FACTORS_BY_LANES = {1: (1, 1.137, 1.319, 1.523, 1.759), 4: (1, 1.231, 1.627), 8: (1,), 16: (1,)}
_MARGIN = 4
_TERMS_AT_ONCE = 2**18
# Where each element has a sum of its own, one question costs no more than this.
_MOST_TERMS = 2**22
_LEAST_SUMS = 8

# From an error for each sum, in the shape of its Terms, to the output that they give.
Finish = Callable[..., Array]


def _flat(terms: Array) -> Array:
    return terms.reshape(len(terms), -1)


def _worst_error(terms: Array, dtype: DType) -> Array:
    """The most that a partial sum is off, in the orders that kernels use."""
    rows = _flat(terms)
    orders = [(rows, factor, lanes) for lanes, factors in _FACTORS_BY_LANES.items() for factor in factors]
    orders.append((rows[:, ::-1], 1, 1))
    if terms.ndim > 2:  # channels last
        orders.append((_flat(np.moveaxis(terms, 1, -1)), 1, 1))
    errors = [
        np.abs(running_errors(ordered * factor, dtype, lanes)).max(axis=1).sum(axis=-1)
        for ordered, factor, lanes in orders
    ]
    return np.asarray(np.minimum(_MARGIN * np.max(errors, axis=0), MOST_DRIFT * np.abs(rows).sum(axis=1)))


def _error(terms: Array, dtype: DType, lanes: int | None) -> Array:
    # Scaled by a power of two, as overflow and underflow are not a matter of order.
    exponents = np.frexp(np.abs(_flat(terms)).max(axis=1))[1]
    scaled = np.ldexp(terms, -exponents.reshape(-1, *[1] * (terms.ndim - 1)))
    error = (
        running_errors(_flat(scaled), dtype, lanes)[:, -1].sum(axis=-1)
        if lanes
        else _worst_error(scaled, dtype)
    )
    return np.asarray(np.nan_to_num(np.ldexp(error, exponents), posinf=0))


@dataclass
class InOrder:
    """See `judge.drift.Simulation`."""

    value: Array
    scale: Array | float
    budgeted: Array | float  # what the budget already gives for the sums' length
    computed_in: DType
    find_terms: Callable[[], Sequence[Terms]]
    finish: Finish
    _known: dict[tuple[int, int | None], Array] = field(default_factory=dict)

    def excess(self, positions: Array, priority: Array) -> Array:
        simulated = self._simulated(positions, priority)
        drift = self._drift(positions[simulated]) if self._per_element_terms else self._whole_drift
        drift = drift[positions]
        if not simulated.all():  # the rest drift no more than the worst of these
            scale = np.fmax(np.abs(self.value), self.scale).ravel()[positions]
            drift = np.where(simulated, drift, np.fmax.reduce((drift / scale)[simulated]) * scale)
        return np.asarray(
            np.fmax(drift - np.broadcast_to(self.budgeted, self.value.shape).ravel()[positions], 0)
        )

    def results(self, positions: Array, priority: Array, lanes: int) -> Array:
        simulated = self._simulated(positions, priority)
        errors = [
            self._errors(number, lanes, positions[simulated]) if terms.in_spec else np.zeros(terms.shape)
            for number, terms in enumerate(self._terms)
        ]
        return np.where(simulated, self.finish(*errors).ravel()[positions], np.nan)

    @cached_property
    def _terms(self) -> Sequence[Terms]:
        return self.find_terms()

    def _is_per_element(self, terms: Terms) -> bool:
        return math.prod(terms.shape) == self.value.size

    @cached_property
    def _per_element_terms(self) -> int:
        return sum(terms.count for terms in self._terms if self._is_per_element(terms))

    def _simulated(self, positions: Array, priority: Array) -> Array:
        """A mask of the positions that there is time for."""
        room, simulated = (
            max(_LEAST_SUMS, _MOST_TERMS // max(self._per_element_terms, 1)),
            np.ones(len(positions), bool),
        )
        if self._per_element_terms and len(positions) > room:
            simulated[np.argpartition(-priority, room)[room:]] = False
        return simulated

    @cached_property
    def _whole_drift(self) -> Array:
        return self._drift(np.zeros(0, int))

    def _drift(self, positions: Array) -> Array:
        """For the whole output, though only these positions' own sums are simulated."""
        errors = [self._errors(number, None, positions) for number in range(len(self._terms))]
        value, drift = self.value.ravel(), np.zeros(self.value.size)
        # One sum at a time: the margin covers the others, and their limits must not add up.
        for signs in (*np.eye(len(errors)), *-np.eye(len(errors))):
            moved = self.finish(*(sign * error for sign, error in zip(signs, errors, strict=True)))
            drift = np.fmax(drift, np.abs(moved.ravel() - value))
        return drift

    def _errors(self, number: int, lanes: int | None, positions: Array) -> Array:
        """Of the sums that these elements need: with so many lanes, or else the worst."""
        terms = self._terms[number]
        known = self._known.setdefault((number, lanes), np.full(math.prod(terms.shape), np.nan))
        needed = positions if self._is_per_element(terms) else np.arange(known.size)
        missing, step = np.unique(needed[np.isnan(known[needed])]), max(_TERMS_AT_ONCE // terms.count, 1)
        for start in range(0, len(missing), step):
            part = missing[start : start + step]
            known[part] = _error(terms.at(part), self.computed_in, lanes)
        return np.where(np.isnan(known), 0, known).reshape(terms.shape)
