"""How far outputs are from the original's: as a whole, or in the part that is worst."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import structs

from ovcheck.comparison.noise import Noise
from ovcheck.comparison.original_output import MAJORITY, OriginalOutput, Split
from ovcheck.comparison.parts import FEWEST_VALUES, Parts
from ovcheck.comparison.trace import ComparedTrace
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.distance import FAR, Distance, difference
from ovcheck.results.comparison import OutputPart

_STANDS_OUT = 10  # times the usual error; even noise reaches half of that somewhere in a large output
_RUINED = 0.25  # the error of a full part, which is not small by chance, that cancellation does not excuse
# What rounding leaves where all cancels, as a share of the terms' size.
_FLOAT32_NOISE = 1e-4  # the least that is excused
_FLOAT16_NOISE = 1e-3  # the most
# A part with only zeros, as a ReLU may give, has no noise. This quantile of the output's sizes stands in.
_LARGE_VALUE = 0.9


class Measured(NamedTuple):
    """How far one output is from the original's."""

    error: float  # that counts against the tolerance
    whole: Distance
    part: OutputPart | None = None  # that has this error
    where: Array | None = None  # the elements that count, if not all do


class _PartError(NamedTuple):
    """The worst part of one split."""

    error: float
    sure: bool  # its noise has been measured often enough
    parts: Parts
    position: int
    others: int  # parts of this split that stand out too


@dataclass
class OutputMeasure:
    """Measures how far another model's outputs are from those of one trace."""

    trace: ComparedTrace
    tolerance: float

    @cached_property
    def _noise(self) -> Noise:
        return Noise(self.trace)

    @cached_property
    def _outputs(self) -> dict[str, OriginalOutput]:
        return {name: OriginalOutput(self.trace, name) for name in self.trace.outputs}

    def worst_error(self, others: Mapping[str, Array], *, learn: bool = True) -> float:
        """The error of the worst output. One that `others` lacks is infinitely far."""
        errors = (self.of(name, others.get(name), learn=learn).error for name in self.trace.outputs)
        return max(errors, default=0.0)

    def of(self, name: str, other: Array | None, *, learn: bool = True) -> Measured:
        """Measures one output.

        Without `learn` it measures no more noise, so threads may share it, and a part in doubt is left out.
        """
        output = self._outputs[name]
        original = output.values
        if other is None or other.shape != original.shape:
            return Measured(FAR.error, FAR)
        where = output.outside_mask(other)
        whole = difference(original, other) if where is None else difference(original[where], other[where])
        if not whole.largest or whole is FAR:
            return Measured(whole.error, whole, where=where)
        with np.errstate(all="ignore"):
            if output.has_labels(other):
                error = _wrong_share(output, other)
                found = _worst_of(_lost_parts(output, other, error))
            else:
                deviations = output.deviations(other, where)
                error = whole.error
                if not dtypes.is_float(original.dtype):
                    error = max(error, _error_against_spread(output, deviations))
                found = self._worst_part(name, deviations, error, learn=learn)
        if found is None or found.error <= error:
            return Measured(error, whole, where=where)
        part = structs.replace(found.parts.describe(found.position), others=found.others)
        elements = found.parts.elements(found.position).reshape(original.shape)
        return Measured(found.error, whole, part, elements)

    def _worst_part(
        self, name: str, deviations: Array, whole_error: float, *, learn: bool
    ) -> _PartError | None:
        """The worst part whose error is more than noise. Measures the noise while that is in doubt."""
        output = self._outputs[name]
        unusual = _STANDS_OUT * min(whole_error, output.usual_error(deviations))
        squares = np.square(np.where(deviations > output.noise_floor(self.tolerance), deviations, 0))
        while True:
            found: list[_PartError] = []
            for split in output.splits:
                found += self._standing_out(output, split, squares, unusual)
            sure = [part for part in found if part.sure]
            if sure or not found or not learn:
                return _worst_of(sure)
            self._noise.add_pass()

    def _standing_out(
        self, output: OriginalOutput, split: Split, squares: Array, unusual: float
    ) -> Iterator[_PartError]:
        """Yields the worst part of a split whose noise is known, and the worst whose noise is still in doubt.

        `squares` has each element's squared deviation. A part's error must exceed both the tolerance
        and `unusual`.
        """
        parts, signal, counts, is_full = split
        level = max(self.tolerance, unusual)
        # Each array below has an entry per part. `signal`, `deviation` and `noise` are sums of squares.
        deviation = parts.sums(squares)
        over_level = deviation > level**2 * signal
        if not over_level.any():
            return
        errors = np.sqrt(deviation / np.where(signal > 0, signal, deviation))
        noise = parts.sums(np.square(np.where(output.finite != 0, self._noise.sizes(output.name), 0)))

        rounding = np.clip(unusual, _FLOAT32_NOISE, _FLOAT16_NOISE)
        ruined = is_full & (errors > _RUINED) & (np.minimum(signal, deviation) > rounding**2 * noise)
        mean_noise = np.where(counts > 0, noise / counts, output.size_at(_LARGE_VALUE) ** 2)
        over_noise = deviation > level**2 * mean_noise * np.maximum(counts, parts.sums(squares > 0))
        counted = over_level & (ruined | over_noise)

        noise_is_known = (self._noise.passes * counts >= FEWEST_VALUES) | (counts == 0)
        yield from _worst_counted(parts, errors, counted & noise_is_known, sure=True)
        yield from _worst_counted(parts, errors, counted & ~noise_is_known, sure=False)


def _worst_of(parts: Iterable[_PartError]) -> _PartError | None:
    return max(parts, key=lambda part: part.error, default=None)


def _worst_counted(parts: Parts, errors: Array, counted: Array, *, sure: bool) -> Iterator[_PartError]:
    """Yields the worst of the counted parts, if there is one."""
    if counted.any():
        position = int(np.argmax(np.where(counted, errors, 0)))
        yield _PartError(float(errors[position]), sure, parts, position, int(counted.sum()) - 1)


def _wrong_share(output: OriginalOutput, other: Array) -> float:
    """The share of the labels that differ. A background that both have is left out."""
    values = output.values
    labels = output.labels
    counted = values.size
    if labels.counts.max() > MAJORITY * values.size:
        background = labels.values[labels.counts.argmax()]
        counted = int(np.count_nonzero((values != background) | (other != background)))
    return int(np.count_nonzero(values != other)) / counted


def _lost_parts(output: OriginalOutput, other: Array, share: float) -> Iterator[_PartError]:
    """The channels and labels that are mostly wrong. A few labels flip along any boundary."""
    wrong = output.values != other
    every = np.ones(wrong.shape, bool)
    for parts in (*output.channels, output.labels):
        counts = parts.sums(wrong)
        errors = counts / parts.sums(every)
        lost = (counts >= FEWEST_VALUES) & (errors > max(MAJORITY, _STANDS_OUT * share))
        yield from _worst_counted(parts, errors, lost, sure=True)


def _error_against_spread(output: OriginalOutput, deviations: Array) -> float:
    """The error of rounded integers relative to their spread, because a zero point inflates their size.

    It is at most the share of them that differ.
    """
    share = float(np.mean(deviations > 0))
    spread = float(np.std(output.finite))
    if not spread:
        return share
    return min(share, float(np.sqrt(np.mean(np.square(deviations)))) / spread)
