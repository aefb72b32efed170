"""Simulates what adding in order does to the long sums of one call."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ovcheck.numerics import Array, DType
from ovcheck.numerics.simulated import running_errors
from ovcheck.numerics.slices import Shape, each_element
from ovcheck.operators.math.terms import Terms
from ovcheck.time_limit import stop_if_given_up

# A share of the sum of the terms' magnitudes. A larger error is a finding, even if the order explains it.
MOST_DRIFT = 1e-3
# Equal terms all round the same way, and their last bits decide which way. A kernel's terms may differ from
# ours by a factor (1 / n, another peak under exp), so several factors are tried.
_FACTORS_BY_LANES = {1: (1, 1.137, 1.319, 1.523, 1.759), 4: (1, 1.231, 1.627), 8: (1,), 16: (1,)}
_MARGIN = 4  # multiplies the worst error that those factors give
_TERMS_AT_ONCE = 2**18  # it bounds the memory of one simulation
# The most terms that one call of `excess` or `results` simulates, where each element has a separate sum.
_MOST_TERMS = 2**22
_LEAST_SUMS = 8  # are simulated however long they are, because the other sums' drift is estimated from them

# From an error for each sum, in the shape of its Terms, to the output that they give.
Finish = Callable[..., Array]
Known = dict[tuple[int, int | None], Array]  # the sums' errors, by the number of their Terms and the lanes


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


def _sum_errors(terms: Array, dtype: DType, lanes: int | None) -> Array:
    """Each sum's error if so many lanes add it, or with no `lanes`, its worst error."""
    # The terms are scaled by a power of two, to keep overflow and underflow out of the order's error.
    exponents = np.frexp(np.abs(_flat(terms)).max(axis=1))[1]
    scaled = np.ldexp(terms, -exponents.reshape(-1, *[1] * (terms.ndim - 1)))
    if lanes:
        by_lane = running_errors(_flat(scaled), dtype, lanes)[:, -1]
        error = by_lane.sum(axis=-1)
    else:
        error = _worst_error(scaled, dtype)
    return np.asarray(np.nan_to_num(np.ldexp(error, exponents), posinf=0))


def _positions_to_simulate(priority: Array, per_element_terms: int) -> Array:
    """A mask of the positions of top priority, as many as _MOST_TERMS allows."""
    room = max(_LEAST_SUMS, _MOST_TERMS // max(per_element_terms, 1))
    simulated = np.ones(len(priority), bool)
    if per_element_terms and len(priority) > room:
        simulated[np.argpartition(-priority, room)[room:]] = False
    return simulated


def _excess(simulated: Array, drift: Array, scale: Array, budgeted: Array) -> Array:
    """How far each element's drift goes beyond what is budgeted."""
    if not simulated.all():  # the other elements get the worst simulated drift, relative to their scale
        drift = np.where(simulated, drift, np.fmax.reduce(drift[simulated] / scale[simulated]) * scale)
    return np.asarray(np.fmax(drift - budgeted, 0))


@dataclass
class InOrder:
    """The `judge.drift.Simulation` of one call."""

    value: Array
    scale: Array | float
    budgeted: Array | float  # what the budget already gives for the sums' length
    computed_in: DType
    find_terms: Callable[[], Sequence[Terms]]
    finish: Finish
    known: Known = field(default_factory=dict)

    def excess(self, positions: Array, priority: Array) -> Array:
        simulated = _positions_to_simulate(priority, self.per_element_terms)
        return _excess(simulated, *self.drifts(positions, simulated))

    def results(self, positions: Array, priority: Array, lanes: int) -> Array:
        return self.results_of(positions, _positions_to_simulate(priority, self.per_element_terms), lanes)

    def drifts(self, positions: Array, simulated: Array) -> Array:
        """Three rows for these positions: drift, scale and `budgeted`. Only `simulated` drifts are valid."""
        drift = self._drift(positions[simulated]) if self.per_element_terms else self._whole_drift
        scale = np.fmax(np.abs(self.value), self.scale)
        budgeted = np.broadcast_to(self.budgeted, self.value.shape)
        return np.stack([values.ravel()[positions] for values in (drift, scale, budgeted)])

    def results_of(self, positions: Array, simulated: Array, lanes: int) -> Array:
        """The elements if so many lanes add their sums, and NaN for those that are not `simulated`."""
        errors = [
            self._errors(number, lanes, positions[simulated]) if terms.in_spec else np.zeros(terms.shape)
            for number, terms in enumerate(self._terms)
        ]
        return np.where(simulated, self.finish(*errors).ravel()[positions], np.nan)

    def shared_errors(self) -> Known:
        """The known errors of sums that many elements share: they are few, and the slowest to find again."""
        return {key: errors for key, errors in self.known.items() if errors.size < self.value.size}

    @cached_property
    def _terms(self) -> Sequence[Terms]:
        return self.find_terms()

    def _is_per_element(self, terms: Terms) -> bool:
        return math.prod(terms.shape) == self.value.size

    @cached_property
    def per_element_terms(self) -> int:
        """The number of terms in the sums that serve one element alone. 0 if elements share every sum."""
        return sum(terms.count for terms in self._terms if self._is_per_element(terms))

    @cached_property
    def _whole_drift(self) -> Array:
        return self._drift(np.zeros(0, int))

    def _drift(self, positions: Array) -> Array:
        """How far each element of the output drifts, with only these positions' own sums simulated."""
        errors = [self._errors(number, lanes=None, positions=positions) for number in range(len(self._terms))]
        value = self.value.ravel()
        drift = np.zeros(self.value.size)
        # One sum at a time, in either direction: the margin covers the others, and limits must not add up.
        one_at_a_time = np.eye(len(errors))
        for signs in (*one_at_a_time, *(-one_at_a_time)):
            moved = self.finish(*(sign * error for sign, error in zip(signs, errors, strict=True)))
            drift = np.fmax(drift, np.abs(moved.ravel() - value))
        return drift

    def _errors(self, number: int, lanes: int | None, positions: Array) -> Array:
        """The errors of the sums that these elements need: with so many lanes, or else the worst."""
        terms = self._terms[number]
        known = self.known.setdefault((number, lanes), np.full(math.prod(terms.shape), np.nan))
        needed = positions if self._is_per_element(terms) else np.arange(known.size)
        missing = np.unique(needed[np.isnan(known[needed])])
        step = max(_TERMS_AT_ONCE // terms.count, 1)
        for start in range(0, len(missing), step):
            stop_if_given_up()
            part = missing[start : start + step]
            known[part] = _sum_errors(terms.at(part), self.computed_in, lanes)
        return np.where(np.isnan(known), 0, known).reshape(terms.shape)


@dataclass
class InSlices:
    """The `Simulation` of a call whose truth was computed in slices. A slice is computed again if needed."""

    shape: Shape
    slice_shape: Shape
    simulation: Callable[[int], InOrder]  # by the slice's number
    _known: dict[int, Known] = field(default_factory=dict)

    def excess(self, positions: Array, priority: Array) -> Array:
        simulated = _positions_to_simulate(priority, self._per_element_terms)
        drifts = None
        for simulation, members, in_slice in self._parts(positions):
            rows = simulation.drifts(in_slice, simulated[members])
            if drifts is None:
                drifts = np.empty((len(rows), len(positions)), rows.dtype)
            drifts[:, members] = rows
        assert drifts is not None
        return _excess(simulated, *drifts)

    def results(self, positions: Array, priority: Array, lanes: int) -> Array:
        chosen = np.flatnonzero(_positions_to_simulate(priority, self._per_element_terms))
        results = np.full(len(positions), np.nan, priority.dtype)
        for simulation, members, in_slice in self._parts(positions[chosen]):
            results[chosen[members]] = simulation.results_of(in_slice, np.ones(len(in_slice), bool), lanes)
        return results

    @cached_property
    def _per_element_terms(self) -> int:
        return self.simulation(0).per_element_terms

    def _parts(self, positions: Array) -> Iterator[tuple[InOrder, Array, Array]]:
        """For each slice with some `positions`: its simulation, their indices, and their places in it."""
        shape = np.array(self.shape)
        steps = np.array(self.slice_shape)
        grid = tuple(-(-shape // steps))  # the number of slices along each axis

        def coordinates(flat: Array) -> Array:
            return np.stack(np.unravel_index(flat, self.shape), axis=1)

        def slice_numbers(flat: Array) -> Array:
            return np.asarray(np.ravel_multi_index(tuple((coordinates(flat) // steps).T), grid), np.int32)

        numbers = each_element(slice_numbers, positions)
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            members = np.flatnonzero(numbers == number)
            start = steps * np.unravel_index(number, grid)
            lengths = tuple(np.minimum(steps, shape - start))
            inside = tuple((coordinates(positions[members]) - start).T)
            simulation = self.simulation(number)
            simulation.known |= self._known.get(number, {})
            yield simulation, members, np.ravel_multi_index(inside, lengths)
            self._known[number] = simulation.shared_errors()
