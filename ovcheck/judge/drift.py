"""The error that adding a long sum in order explains. It is simulated, so only when a result needs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Protocol

import numpy as np

from ovcheck.numerics import Array


class Simulation(Protocol):
    """One call's sums. It takes flat positions in the output, and may simulate those of top priority only."""

    def excess(self, positions: Array, priority: Array) -> Array:
        """How far beyond its budget an element is only imprecise."""

    def results(self, positions: Array, priority: Array, lanes: int) -> Array:
        """The elements, if so many vector lanes each add from left to right. NaN where that is not known."""


@dataclass(frozen=True)
class Drift:
    simulations: Sequence[Simulation]  # one a call
    size: int  # of one call's output
    numbers: Callable[[], Array]  # of the truth's elements, counted through all the calls

    @classmethod
    def of(cls, simulation: Simulation, value: Array) -> "Drift":
        size, shape = value.size, value.shape
        return cls([simulation], size, lambda: np.arange(size, dtype=np.min_scalar_type(size)).reshape(shape))

    def map(self, change: Callable[[Array], Array], shape: tuple[int, ...]) -> "Drift":
        """Follows a change to a truth of this shape. Few results need the numbers, so they are made late."""
        return replace(self, numbers=lambda: change(np.broadcast_to(self.numbers(), shape)))

    def excess(self, chosen: Array, priority: Array) -> Array:
        """For the elements of a mask, and 0 for the rest."""
        return self._each(lambda simulation: simulation.excess, chosen, priority, 0)

    def results(self, chosen: Array, priority: Array, lanes: int) -> Array:
        """For the elements of a mask, and NaN for the rest."""
        return self._each(
            lambda simulation: partial(simulation.results, lanes=lanes), chosen, priority, np.nan
        )

    def _each(
        self,
        method: Callable[[Simulation], Callable[..., Array]],
        chosen: Array,
        priority: Array,
        rest: float,
    ) -> Array:
        answers = np.full(chosen.shape, rest, priority.dtype)
        if not chosen.any():
            return answers
        numbers = np.broadcast_to(self.numbers(), chosen.shape)[chosen].astype(np.int64)
        if len(self.simulations) == 1:
            with np.errstate(all="ignore"):
                answers[chosen] = method(self.simulations[0])(numbers, priority[chosen])
            return answers
        (calls, positions), elements = np.divmod(numbers, self.size), np.flatnonzero(chosen)
        order, priority = np.argsort(calls, kind="stable"), priority[chosen]
        with np.errstate(all="ignore"):
            for part in np.split(order, np.flatnonzero(np.diff(calls[order])) + 1):
                answers.flat[elements[part]] = method(self.simulations[calls[part[0]]])(
                    positions[part], priority[part]
                )
        return answers


def stack_drifts(drifts: Sequence[Drift | None]) -> Drift | None:
    """Joins those of single calls, along a leading axis."""
    known = [drift for drift in drifts if drift]
    if len(known) < len(drifts):
        return None

    @cache
    def numbers() -> Array:
        return np.stack([own.numbers().astype(np.int64) + call * own.size for call, own in enumerate(known)])

    return replace(known[0], simulations=[drift.simulations[0] for drift in known], numbers=numbers)
