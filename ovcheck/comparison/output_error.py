"""How far outputs are from the original's: as a whole, or in the part that is worst."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import structs

from ovcheck.comparison.difference import FAR, Difference, difference
from ovcheck.comparison.noise import Noise
from ovcheck.comparison.original_output import OriginalOutput
from ovcheck.comparison.parts import FEWEST_VALUES, Parts
from ovcheck.comparison.trace import Trace
from ovcheck.numerics import Array, dtypes
from ovcheck.results.comparison import OutputPart

_STANDS_OUT = 10  # times the usual error; even noise reaches half of that somewhere in a large output


class Measured(NamedTuple):
    error: float  # that counts
    whole: Difference
    part: OutputPart | None = None  # that has this error
    where: Array | None = None  # the elements that count, if not all do


class _PartError(NamedTuple):
    error: float
    samples: float  # of its noise
    parts: Parts
    position: int
    others: int  # parts of this split that stand out too


@dataclass
class OutputMeasure:
    """For the outputs of one trace."""

    trace: Trace
    tolerance: float

    @cached_property
    def _noise(self) -> Noise:
        return Noise(self.trace)

    @cached_property
    def _outputs(self) -> dict[str, OriginalOutput]:
        return {name: OriginalOutput(self.trace, name) for name in self.trace.outputs}

    def worst_error(self, others: Mapping[str, Array], *, learn: bool = True) -> float:
        errors = (self.of(name, others.get(name), learn=learn).error for name in self.trace.outputs)
        return max(errors, default=0.0)

    def of(self, name: str, other: Array | None, *, learn: bool = True) -> Measured:
        """Without `learn` it runs no pass, so threads may share it, and a part in doubt does not count."""
        output = self._outputs[name]
        original = output.values
        if other is None or other.shape != original.shape:
            return Measured(FAR.error, FAR)
        where = output.outside_mask(other)
        whole = difference(original, other) if where is None else difference(original[where], other[where])
        if not whole.largest or whole is FAR or original.dtype == dtypes.BOOL:
            return Measured(whole.error, whole, where=where)
        if dtypes.is_integer(original.dtype):
            return Measured(output.integer_error(other, whole.error), whole)
        with np.errstate(all="ignore"):
            gaps = output.gaps(other, where)
            found = self._worst_part(name, gaps, whole.error, learn=learn)
        if found is None or found.error <= whole.error:
            return Measured(whole.error, whole, where=where)
        part = structs.replace(found.parts.describe(found.position), others=found.others)
        return Measured(found.error, whole, part, _elements(part, output.finite))

    def _worst_part(self, name: str, gaps: Array, whole: float, *, learn: bool) -> _PartError | None:
        output = self._outputs[name]
        level = max(self.tolerance, _STANDS_OUT * min(whole, output.usual_error(gaps)))
        squares = np.square(np.where(gaps > output.noise_floor(self.tolerance), gaps, 0))
        while True:
            found = list(self._standing_out(name, squares, level))
            sure = [item for item in found if item.samples >= FEWEST_VALUES]
            if sure or not found or not learn:
                return max(sure, key=lambda item: item.error, default=None)
            self._noise.add_pass()

    def _standing_out(self, name: str, squares: Array, level: float) -> Iterator[_PartError]:
        """Of each way to split it, the worst part whose noise is known, and the worst of the others."""
        output, passes = self._outputs[name], self._noise.passes
        for parts, signal, counts in output.splits:
            gaps = parts.sums(squares)
            over = gaps > level**2 * signal
            if not over.any():
                continue
            # Where the original has only zeros, as a ReLU may give, a large value stands in for the noise.
            noise = parts.sums(
                np.square(self._noise.sizes(name), where=output.finite != 0, out=np.zeros(squares.shape))
            )
            noise = np.where(counts > 0, noise / counts, output.size_at(0.9) ** 2)
            over &= gaps > level**2 * noise * np.maximum(counts, parts.sums(squares > 0))
            errors = np.sqrt(gaps / np.where(signal > 0, signal, gaps))
            samples = np.where(counts > 0, passes * counts, np.inf)
            for group in (over & (samples >= FEWEST_VALUES), over & (samples < FEWEST_VALUES)):
                if group.any():
                    index = int(np.argmax(np.where(group, errors, 0)))
                    yield _PartError(float(errors[index]), samples[index], parts, index, int(group.sum()) - 1)


def _elements(part: OutputPart, original: Array) -> Array:
    if part.axis is None:
        return np.asarray(np.abs(original) < part.below)
    where = np.zeros(original.shape, bool)
    np.moveaxis(where, part.axis, 0)[part.start : part.stop] = True
    return where
