"""The error that adding a long sum in order explains. It is simulated, so only when a result needs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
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
    numbers: Array  # of the truth's elements, counted through all the calls

    @classmethod
    def of(cls, simulation: Simulation, value: Array) -> "Drift":
        return cls([simulation], value.size, np.arange(value.size).reshape(value.shape))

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
        calls, positions = np.divmod(np.broadcast_to(self.numbers, chosen.shape)[chosen], self.size)
        answers, elements = np.full(chosen.size, rest, priority.dtype), np.flatnonzero(chosen)
        order, priority = np.argsort(calls, kind="stable"), priority[chosen]
        with np.errstate(all="ignore"):
            for part in np.split(order, np.flatnonzero(np.diff(calls[order])) + 1) if order.size else ():
                answers[elements[part]] = method(self.simulations[calls[part[0]]])(
                    positions[part], priority[part]
                )
        return answers.reshape(chosen.shape)


def stack_drifts(drifts: Sequence[Drift | None]) -> Drift | None:
    """Joins those of single calls, along a leading axis."""
    known = [drift for drift in drifts if drift]
    if len(known) < len(drifts):
        return None
    numbers = np.stack([drift.numbers + call * drift.size for call, drift in enumerate(known)])
    return replace(known[0], simulations=[drift.simulations[0] for drift in known], numbers=numbers)
