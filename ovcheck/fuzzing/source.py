"""Where the graphs of a fuzz run come from."""

import random
from functools import lru_cache
from typing import NamedTuple

from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.graphs.generate import generate, opsets_with
from ovcheck.fuzzing.graphs.varied import varied
from ovcheck.fuzzing.windows.draws import WindowDraws

# Enough to fill a few packed sessions. With more, what steering learns would reach other batches later.
BATCH_GRAPHS = 64


class GraphSource(NamedTuple):
    """Makes the graph of each number."""

    seed: int
    named: tuple[str, ...] = ()  # the operators that the user asked for
    excluded: frozenset[str] = frozenset()  # and those that no graph may hold
    windows: WindowDraws | None = None  # of the user's models; with these, no graph is made from nothing

    def is_window(self, number: int) -> bool:
        """Whether that graph is a window as it was cut, which no other graph may replace."""
        return self.windows is not None and number < len(self.windows)

    def graph(self, number: int) -> Draft:
        """Raises InputError if no graph can have the named operators."""
        if self.windows:
            return self.windows.graph(number, self.named, self.excluded)
        return generate(self.seed, number, self._opset(number), self.named, self.excluded)

    def varied_graph(self, original: int, rng: random.Random) -> Draft | None:
        """The graph of that number with some changes, or None if no valid ones were found."""
        return varied(_kept_graph(self, original), rng, self.named, self.excluded)

    def _opset(self, number: int) -> int:
        """It is the same for a whole batch, because only graphs of one opset can share a session."""
        first = number - number % BATCH_GRAPHS
        return random.Random(f"{self.seed} opset {first}").choice(opsets_with(self.named))


@lru_cache(maxsize=128)  # the few graphs that fire a rare pass are varied again and again
def _kept_graph(source: GraphSource, number: int) -> Draft:
    return source.graph(number)
