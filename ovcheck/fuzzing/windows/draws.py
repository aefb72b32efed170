"""Gives each graph of a fuzz run its window."""

import itertools
import random
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.graphs.varied import varied
from ovcheck.fuzzing.windows.window import ModelWindow
from ovcheck.results.report import stable_id
from ovcheck.text import grouped

_SAME_OPSET = 16  # graphs in a row, which fill a packed session
_TRIES = 4  # windows, of which nearly always one can be varied


class WindowDraws:
    """The first graphs are the windows as they are. Each later one varies a window that is drawn."""

    def __init__(
        self, windows: Mapping[str, ModelWindow], models: Sequence[Sequence[str]], seed: int
    ) -> None:
        """`windows` are by their likeness, and `models` has the likenesses of each model's windows."""
        self._seed = seed
        weights = _weights(windows, models)
        rng = random.Random(f"{seed} windows")
        # In the order of their draws, so that a short run too gets to many models and operators.
        keys = sorted(sorted(windows), key=lambda key: rng.expovariate(weights[key]))
        self._windows = [windows[key] for key in keys]
        self._by_opset = [
            ([windows[key] for key in same], list(itertools.accumulate(weights[key] for key in same)))
            for same in grouped(keys, lambda key: windows[key].opset)
        ]

    def __len__(self) -> int:
        return len(self._windows)

    def digest(self) -> str:
        """It differs between runs that would try other graphs."""
        parts = []
        for window in self._windows:
            protos = [node.proto.SerializeToString(deterministic=True) for node in window.nodes]
            tensors = [(tensor.shape, tensor.tobytes()) for tensor in window.tensors.values()]
            parts.append(stable_id(repr([window.opset, protos, tensors, window.dynamic])))
        return stable_id(parts, [totals for _, totals in self._by_opset])

    def graph(self, number: int, named: Collection[str], excluded: Collection[str]) -> Draft:
        if number < len(self._windows):
            return self._windows[number].draft()
        of_group = random.Random(f"{self._seed} opset {number // _SAME_OPSET}")
        ((windows, totals),) = of_group.choices(self._by_opset, [totals[-1] for _, totals in self._by_opset])
        rng = random.Random(f"{self._seed} {number}")
        for window in rng.choices(windows, cum_weights=totals, k=_TRIES):
            draft = window.draft()
            if result := varied(draft, rng, named, excluded):
                return result
        return draft


def _weights(windows: Mapping[str, ModelWindow], models: Sequence[Sequence[str]]) -> dict[str, float]:
    """How often each window is drawn. The models share half of the draws equally, and the operators half."""
    weights = dict.fromkeys(windows, 0.0)
    for keys in sorted(models, key=list):
        for key in keys:
            weights[key] += 1 / (len(models) * len(keys))
    with_op = Counter(op for window in windows.values() for op in set(window.ops))
    for key, window in windows.items():
        weights[key] += sum(1 / (len(with_op) * with_op[op]) for op in sorted(set(window.ops)))
    return weights
