"""Counts the optimizer's passes that graphs fire, and spends more graphs on those that seldom do."""

import random
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.source import GraphSource

# One graph in this many varies an earlier one. A judgement call: those graphs find no new operator's fault.
_VARIED_EVERY = 6
_KEPT_EXAMPLES = 8  # of each pass; the latest are kept, so that the same few are not varied all the time


@dataclass
class FiredPasses:
    """What some batches have made one target's optimizer do."""

    graphs: Counter[str] = field(default_factory=Counter)  # that fired each pass, which may be none
    examples: dict[str, list[int]] = field(default_factory=dict)  # by pass, the numbers of some of those

    def note(self, passes: Mapping[str, bool], number: int | None) -> None:
        """Counts a graph's passes. It has no `number` if the source cannot make it again."""
        for name, fired in passes.items():
            self.graphs[name] += fired
            if fired and number is not None:
                self.examples.setdefault(name, []).append(number)

    def __add__(self, later: "FiredPasses") -> "FiredPasses":
        graphs = self.graphs.copy()
        graphs.update(later.graphs)  # unlike `+`, it keeps a count of 0
        examples = dict(self.examples)
        for name, numbers in later.examples.items():
            examples[name] = [*examples.get(name, ()), *numbers][-_KEPT_EXAMPLES:]
        return FiredPasses(graphs, examples)

    def steered_graph(self, source: GraphSource, number: int) -> Draft | None:
        """A graph to try in place of that number's, if its turn has come. It is like one that fired a pass.

        A pass is drawn the more often, the fewer graphs have fired it.
        """
        if number % _VARIED_EVERY != 1 or not self.examples or source.is_window(number):
            return None
        rng = random.Random(f"{source.seed} steered {number}")
        names = sorted(self.examples)
        (name,) = rng.choices(names, [1 / self.graphs[name] for name in names])
        return source.varied_graph(rng.choice(self.examples[name]), rng)
