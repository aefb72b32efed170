"""The error that adding a long sum in order explains. It is simulated only when a result needs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol

import numpy as np

from ovcheck.numerics import Array


class Simulation(Protocol):
    """Simulates one call's sums at flat positions in its output, or only at those of top priority."""

    def excess(self, positions: Array, priority: Array) -> Array:
        """How far beyond its budget an element is only imprecise."""

    def results(self, positions: Array, priority: Array, lanes: int) -> Array:
        """The elements, if so many vector lanes each add from left to right. NaN where that is not known."""


@dataclass(frozen=True)
class Drift:
    """Leads from each element of a truth to the simulation of its sum."""

    simulations: Sequence[Simulation]  # one for each call
    size: int  # of one call's output
    numbers: Callable[[], Array]  # gives each element's flat position, counted through all the calls

    @classmethod
    def of(cls, simulation: Simulation, value: Array) -> "Drift":
        size, shape = value.size, value.shape
        return cls([simulation], size, lambda: np.arange(size, dtype=np.min_scalar_type(size)).reshape(shape))

    def map(self, change: Callable[[Array], Array], shape: tuple[int, ...]) -> "Drift":
        """The drift after `change` is applied to a truth of this shape.

        The change is put off until `numbers` is called, because few results need the numbers.
        """
        return replace(self, numbers=lambda: change(np.broadcast_to(self.numbers(), shape)))

    def excess(self, chosen: Array, priority: Array) -> Array:
        """`Simulation.excess` for the elements of a mask, and 0 for the rest."""

        def ask(simulation: Simulation, positions: Array, priority: Array) -> Array:
            return simulation.excess(positions, priority)

        return self._answers(ask, chosen, priority, rest=0)

    def results(self, chosen: Array, priority: Array, lanes: int) -> Array:
        """`Simulation.results` for the elements of a mask, and NaN for the rest."""

        def ask(simulation: Simulation, positions: Array, priority: Array) -> Array:
            return simulation.results(positions, priority, lanes)

        return self._answers(ask, chosen, priority, rest=np.nan)

    def _answers(
        self, ask: Callable[[Simulation, Array, Array], Array], chosen: Array, priority: Array, rest: float
    ) -> Array:
        """Asks each call's simulation about its chosen elements. The other elements get `rest`."""
        answers = np.full(chosen.shape, rest, priority.dtype)
        if not chosen.any():
            return answers
        numbers = np.broadcast_to(self.numbers(), chosen.shape)[chosen].astype(np.int64)
        priority = priority[chosen]
        if len(self.simulations) == 1:
            with np.errstate(all="ignore"):
                answers[chosen] = ask(self.simulations[0], numbers, priority)
            return answers
        calls, positions = np.divmod(numbers, self.size)
        elements = np.flatnonzero(chosen)
        by_call = np.argsort(calls, kind="stable")
        call_starts = np.flatnonzero(np.diff(calls[by_call])) + 1
        with np.errstate(all="ignore"):
            for members in np.split(by_call, call_starts):
                simulation = self.simulations[calls[members[0]]]
                answers.flat[elements[members]] = ask(simulation, positions[members], priority[members])
        return answers


def stack_drifts(drifts: Sequence[Drift | None]) -> Drift | None:
    """Joins the drifts of single calls along a leading axis. None if any call has none."""
    known = [drift for drift in drifts if drift]
    if len(known) < len(drifts):
        return None

    @cache
    def numbers() -> Array:
        return np.stack(
            [drift.numbers().astype(np.int64) + call * drift.size for call, drift in enumerate(known)]
        )

    return replace(known[0], simulations=[drift.simulations[0] for drift in known], numbers=numbers)
