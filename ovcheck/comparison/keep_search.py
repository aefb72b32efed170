"""Finds few nodes that, kept in float32, bring a converted model's outputs within the tolerance."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ovcheck.comparison.narrowing import Narrowing, narrowed_error
from ovcheck.comparison.output_error import OutputMeasure
from ovcheck.comparison.own_error import OwnError, model_elements
from ovcheck.engine.shrink import shrink_list
from ovcheck.ir.node import Node
from ovcheck.results.comparison import OVERFLOW, UNDERFLOW, OutOfRange

_MARGIN = 0.8  # of the tolerance, as kernels round a little differently
_SHRINKING_ELEMENTS, _FEWEST_ATTEMPTS = 2**31, 8  # in all the passes that try a smaller set


@dataclass
class KeepSearch:
    measures: Sequence[OutputMeasure]  # of one model
    narrowing: Narrowing
    tolerance: float
    _errors: dict[frozenset[Node], float] = field(default_factory=dict)

    def run(
        self, ranges: Sequence[OutOfRange], errors: Sequence[OwnError]
    ) -> tuple[list[Node], float] | None:
        """The nodes in the graph's order, and the error with them. None if no set suffices."""
        wiring = self.measures[0].trace.wiring
        for kept in self._growing(ranges, errors):
            if self._suffices(kept):
                work = sum(model_elements(measure.trace) for measure in self.measures)
                kept = shrink_list(kept, self._suffices, max(_SHRINKING_ELEMENTS // work, _FEWEST_ATTEMPTS))
                return sorted(kept, key=wiring.position.__getitem__), self._errors[frozenset(kept)]
        return None

    def _suffices(self, kept: Collection[Node]) -> bool:
        key, enough = frozenset(kept), _MARGIN * self.tolerance
        if key not in self._errors:
            self._errors[key] = 0.0
            for measure in self.measures:
                self._errors[key] = max(self._errors[key], narrowed_error(measure, self.narrowing, key))
                if self._errors[key] > enough:
                    break
        return self._errors[key] <= enough

    def _growing(self, ranges: Sequence[OutOfRange], errors: Sequence[OwnError]) -> Iterator[list[Node]]:
        """Ever larger sets. Each has the likeliest nodes first, as the shrinker drops the last ones first."""
        trace = self.measures[0].trace
        overflows = [item.tensor for item in ranges if item.cause == OVERFLOW and not item.weight]
        kept = dict.fromkeys(self._holding(overflows))
        ranked = sorted((own for own in errors if own.error), key=lambda own: own.rank, reverse=True)
        yield from [list(kept)] * bool(kept)
        count = 1
        while ranked:
            for own in ranked[:count]:
                operands = filter(trace.is_float, trace.wiring.operands[own.node])
                makers = (trace.wiring.maker[name] for name in operands if name in trace.wiring.maker)
                # A node gains little unless what it reads is exact too, and a lost result needs its readers.
                lost = [own.source or own.tensor] * (own.cause in (OVERFLOW, UNDERFLOW))
                kept |= dict.fromkeys([own.node, *self._holding(lost), *makers])
            yield list(kept)
            ranked, count = ranked[count:], 2 * count
        yield list(kept | dict.fromkeys(trace.graph.nodes))

    def _holding(self, tensors: Iterable[str]) -> Iterator[Node]:
        """A tensor stays in float32 only between nodes that do."""
        wiring = self.measures[0].trace.wiring
        for name in tensors:
            yield from [wiring.maker[name]] if name in wiring.maker else []
            yield from wiring.readers.get(name, ())
