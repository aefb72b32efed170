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
from ovcheck.comparison.trace import ComparedTrace
from ovcheck.numerics import Array, dtypes
from ovcheck.results.comparison import OutputPart

_STANDS_OUT = 10  # times the usual error; even noise reaches half of that somewhere in a large output
_RUINED = 0.25  # the error of a full part, which is not small by chance, that cancellation does not excuse
_FLOAT32_NOISE, _FLOAT16_NOISE = 1e-4, 1e-3  # what rounding leaves where all cancels, of the terms' size


class Measured(NamedTuple):
    error: float  # that counts
    whole: Difference
    part: OutputPart | None = None  # that has this error
    where: Array | None = None  # the elements that count, if not all do


class _PartError(NamedTuple):
    error: float
    sure: bool  # its noise has been measured often enough
    parts: Parts
    position: int
    others: int  # parts of this split that stand out too


@dataclass
class OutputMeasure:
    """For the outputs of one trace."""

    trace: ComparedTrace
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
        if not whole.largest or whole is FAR:
            return Measured(whole.error, whole, where=where)
        with np.errstate(all="ignore"):
            if output.has_labels(other):
                error = _wrong_share(output, other)
                found = max(_lost_parts(output, other, error), key=lambda item: item.error, default=None)
            else:
                gaps = output.gaps(other, where)
                error = (
                    whole.error if dtypes.is_float(original.dtype) else _rounded_error(output, gaps, whole)
                )
                found = self._worst_part(name, gaps, error, learn=learn)
        if found is None or found.error <= error:
            return Measured(error, whole, where=where)
        part = structs.replace(found.parts.describe(found.position), others=found.others)
        return Measured(
            found.error, whole, part, found.parts.elements(found.position).reshape(original.shape)
        )

    def _worst_part(self, name: str, gaps: Array, whole: float, *, learn: bool) -> _PartError | None:
        output = self._outputs[name]
        unusual = _STANDS_OUT * min(whole, output.usual_error(gaps))
        squares = np.square(np.where(gaps > output.noise_floor(self.tolerance), gaps, 0))
        while True:
            found = list(self._standing_out(name, squares, unusual))
            sure = [item for item in found if item.sure]
            if sure or not found or not learn:
                return max(sure, key=lambda item: item.error, default=None)
            self._noise.add_pass()

    def _standing_out(self, name: str, squares: Array, unusual: float) -> Iterator[_PartError]:
        """Of each way to split it, the worst part whose noise is known, and the worst of the others."""
        output, passes = self._outputs[name], self._noise.passes
        level, rounding = max(self.tolerance, unusual), np.clip(unusual, _FLOAT32_NOISE, _FLOAT16_NOISE)
        for parts, signal, counts, is_full in output.splits:
            gaps = parts.sums(squares)
            over = gaps > level**2 * signal
            if not over.any():
                continue
            errors = np.sqrt(gaps / np.where(signal > 0, signal, gaps))
            noise = parts.sums(np.square(np.where(output.finite != 0, self._noise.sizes(name), 0)))
            ruined = is_full & (errors > _RUINED) & (np.minimum(signal, gaps) > rounding**2 * noise)
            # Where the original has only zeros, as a ReLU may give, a large value stands in for the noise.
            noise = np.where(counts > 0, noise / counts, output.size_at(0.9) ** 2)
            over &= ruined | (gaps > level**2 * noise * np.maximum(counts, parts.sums(squares > 0)))
            known = (passes * counts >= FEWEST_VALUES) | (counts == 0)
            yield from _worst(parts, errors, over & known, sure=True)
            yield from _worst(parts, errors, over & ~known, sure=False)


def _worst(parts: Parts, errors: Array, counted: Array, *, sure: bool) -> Iterator[_PartError]:
    if counted.any():
        position = int(np.argmax(np.where(counted, errors, 0)))
        yield _PartError(float(errors[position]), sure, parts, position, int(counted.sum()) - 1)


def _wrong_share(output: OriginalOutput, other: Array) -> float:
    """Of the labels, less a background that both have."""
    values, labels = output.values, output.labels
    counted = values.size
    if 2 * labels.counts.max() > values.size:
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
        lost = (counts >= FEWEST_VALUES) & (errors > max(0.5, _STANDS_OUT * share))
        yield from _worst(parts, errors, lost, sure=True)


def _rounded_error(output: OriginalOutput, gaps: Array, whole: Difference) -> float:
    """Also against the integers' spread, as a zero point is no size."""
    share, spread = float(np.mean(gaps > 0)), float(np.std(output.finite))
    against_spread = float(np.sqrt(np.mean(np.square(gaps)))) / spread if spread else 1.0
    return max(whole.error, min(share, against_spread))
