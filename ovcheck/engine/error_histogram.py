"""Measures how large one target's errors are along a sweep, in bounded memory."""

import math
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.judge.fast_path import Errors
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import Verdict, ulp_error
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.slices import highest
from ovcheck.numerics.slices import part as part_of
from ovcheck.numerics.stacks import spread
from ovcheck.numerics.sweeps import Sweep
from ovcheck.numerics.ulp import ulp
from ovcheck.plan.points import Block
from ovcheck.plan.variant import Experiment
from ovcheck.results.report import Accuracy, Band, ErrorBin
from ovcheck.results.values import plain, plain_ulp

# The histogram's upper limits. Larger errors, and then wrong Inf or NaN, each have one more bin.
_LIMITS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 256.0, 2.0**12, 2.0**16, 2.0**24, sys.float_info.max)
_BANDS = 256
_PROBE_BANDS = 16  # a full scan holds hundreds of probe sweeps
_UNMEASURED = -1.0
_WHOLE = slice(None)


@dataclass
class _Band:
    low: Any
    high: Any
    points: int
    failing: int
    worst: float
    budget: float  # at the worst point

    def merge(self, other: "_Band") -> None:
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.points += other.points
        self.failing += other.failing
        if other.worst > self.worst:
            self.worst, self.budget = other.worst, other.budget


@dataclass
class ErrorHistogram:
    """Flushed, excused and undefined results have no error to measure, and are left out."""

    starts: list[Any]  # the swept value at which each band begins
    bands: dict[int, _Band] = field(default_factory=dict)
    histogram: list[int] = field(default_factory=lambda: [0] * (len(_LIMITS) + 1))
    worst: float = _UNMEASURED
    worst_input: Any = math.nan

    @classmethod
    def for_experiment(cls, experiment: Experiment) -> "ErrorHistogram | None":
        if not experiment.points.swept:
            return None
        sweep = experiment.points.swept_source.sweep
        brief = experiment.probe and sweep.count < 2**32
        return cls(_band_starts(sweep, _PROBE_BANDS if brief else _BANDS))

    def blank(self) -> "ErrorHistogram":
        return ErrorHistogram(self.starts)

    def add(self, outcome: JudgedBlock) -> None:
        block = outcome.expected.block
        if block.swept is None or not outcome.verdicts:
            return
        errors, budgets = _point_errors(outcome)
        self._count(errors, block.swept)
        masks = [fault.points for fault in outcome.faults]
        failing = reduce(np.logical_or, masks) if masks else None
        for number, part, low, high in self._parts(block):
            position, worst, points = errors.position, errors.worst, block.count
            if part is not _WHOLE:
                own = errors.each.reshape(-1)[part]
                best, points = int(own.argmax()), len(own)
                position, worst = part.start + best if isinstance(part, slice) else part[best], own[best]
            budget = budgets if isinstance(budgets, float) else budgets.item(position)
            failed = 0 if failing is None else int(np.count_nonzero(failing[part]))
            self._merge_band(number, _Band(low, high, points, failed, worst, budget))

    def add_correctly_rounded(self, points: int, beside: Any) -> None:
        self.histogram[0] += points
        self.bands[self.band_of(beside)].points += points

    def band_of(self, value: Any) -> int:
        return bisect_right(self.starts, value)

    def _count(self, errors: Errors, swept: Array) -> None:
        if errors.worst < 0:
            return
        first, last = bisect_left(_LIMITS, errors.least), bisect_left(_LIMITS, errors.worst)
        left = len(swept) if errors.least >= 0 else int(np.count_nonzero(errors.each >= 0))
        for number in range(first, last):
            above = int(np.count_nonzero(errors.each > _LIMITS[number]))
            self.histogram[number] += left - above
            left = above
        self.histogram[last] += left
        if errors.least < errors.worst == math.inf:
            errors = Errors.of(np.where(errors.each == math.inf, _UNMEASURED, errors.each))
        if self.worst < errors.worst < math.inf:
            self.worst, self.worst_input = errors.worst, swept[errors.position]

    def _parts(self, block: Block) -> Iterator[tuple[int, slice | Array, Any, Any]]:
        """Each band that the block reaches, with its points there and their extremes. NaN is in none."""
        assert block.swept is not None
        low, high = block.swept_range
        if low == low and (number := self.band_of(low)) == self.band_of(high):
            yield number, _WHOLE, low, high
            return
        values = dtypes.comparable(block.swept)
        if not (numbers := int(np.count_nonzero(values == values))):
            return
        order = None if (values[1:] >= values[:-1]).all() else np.argsort(values, kind="stable")
        values = values if order is None else values[order]
        cuts = [0, *np.searchsorted(values, np.array(self.starts, values.dtype)).tolist()]
        for number, (start, stop) in enumerate(pairwise([*cuts, numbers])):
            if start < stop:
                part = slice(start, stop) if order is None else order[start:stop]
                own = block.swept[part]
                yield number, part, own[0], own[-1]

    def _merge_band(self, number: int, band: _Band) -> None:
        if number in self.bands:
            self.bands[number].merge(band)
        else:
            self.bands[number] = band

    def merge(self, later: "ErrorHistogram") -> None:
        self.histogram = [own + more for own, more in zip(self.histogram, later.histogram, strict=True)]
        if later.worst > self.worst:
            self.worst, self.worst_input = later.worst, later.worst_input
        for number, band in later.bands.items():
            self._merge_band(number, replace(band))

    def accuracy(self, experiment: Experiment, *, exhaustive: bool) -> Accuracy | None:
        if not any(self.histogram):
            return None
        limits = (*_LIMITS[:-1], self.worst, math.inf)
        bins = [ErrorBin(plain(limit), count) for limit, count in zip(limits, self.histogram, strict=True)]
        reached = max(bisect_left(_LIMITS, self.worst), 0) + 1
        return Accuracy(
            worst_ulp=plain_ulp(self.worst if self.worst >= 0 else math.inf),
            worst_input=plain(self.worst_input),
            histogram=[item for number, item in enumerate(bins) if number < reached or item.count],
            bands=[
                Band(
                    plain(band.low),
                    plain(band.high),
                    band.points,
                    plain_ulp(max(band.worst, 0)),
                    plain_ulp(band.budget),
                    band.failing,
                )
                for _, band in sorted(self.bands.items())
            ],
            points=experiment.points.count,
            probe=experiment.probe,
            exhaustive=exhaustive,
        )


def _band_starts(sweep: Sweep, most: int) -> list[Any]:
    """Bands hold equal shares of each segment, so a short sweep gets one for each value."""
    share = max(1, most // len(sweep.segments))
    indices = [span.start + np.arange(share) * len(span) // share for span in sweep.spans()]
    # Without the index, numpy would load its masked arrays, at the cost of a hundred calls.
    values, _ = np.unique(dtypes.comparable(sweep.take(np.concatenate(indices))), return_index=True)
    return list(values[values == values][:: -(-len(values) // most)])


def _point_errors(outcome: JudgedBlock) -> tuple[Errors, Array | float]:
    """Each point's largest error over its outputs' elements, and the budget of that element."""
    count = outcome.expected.block.count
    if len(outcome.verdicts) == 1 == len(outcome.errors):
        ((name, fast),) = outcome.errors.items()
        if outcome.got[name].size == count:
            return fast, outcome.expected.fast_paths[name].budget
    by_output = [_element_errors(outcome, name) for name in outcome.verdicts]
    each, budgets = (np.concatenate(columns, axis=1) for columns in zip(*by_output, strict=True))
    if not each.size:
        each = budgets = np.full((count, 1), _UNMEASURED)
    if each.shape[1] > 1:
        worst = each.argmax(axis=1)[:, None]
        each, budgets = np.take_along_axis(each, worst, 1), np.take_along_axis(budgets, worst, 1)
    return replace(Errors.of(each), least=float(each.min())), budgets


def _element_errors(outcome: JudgedBlock, name: str) -> tuple[Array, Array]:
    """A column with one row a point, for its worst element. An empty output has no column."""
    truth, got, verdicts = outcome.expected.truths[name], outcome.got[name], outcome.verdicts[name]
    count, missing = len(verdicts), spread(~outcome.compared[name], verdicts)
    if not verdicts.size:
        return np.zeros((count, 0)), np.zeros((count, 0))
    if verdicts.size > count:
        worst = highest(
            got.shape, lambda at: _measured(got[at], truth.part(at), verdicts[at], part_of(missing, at))
        )
        index = np.unravel_index(np.arange(count) * (got.size // count) + worst[:, 0], got.shape)
        truth, got, verdicts, missing = truth.take(index), got[index], verdicts[index], missing.reshape(-1)
    errors = _measured(got, truth, verdicts, missing)
    if (errors == _UNMEASURED).all() and _aside(
        outcome.verdicts[name], spread(missing, outcome.got[name])
    ).all():
        return errors.reshape(count, 1), np.zeros((count, 1))
    with np.errstate(all="ignore"):
        step = ulp(truth.value, truth.dtype) if dtypes.is_float(truth.dtype) else 1
        budgets = np.broadcast_to(np.asarray(truth.allowance() / step, np.float64), errors.shape)
    return errors.reshape(count, 1), budgets.reshape(count, 1)


def _aside(verdicts: Array, missing: Array) -> Array:
    return np.asarray((verdicts > int(Verdict.OK)) & (verdicts < int(Verdict.IMPRECISE)) | missing)


def _measured(got: Array, truth: Truth, verdicts: Array, missing: Array) -> Array:
    if (aside := _aside(verdicts, missing)).all():
        return np.full(got.shape, _UNMEASURED)
    errors = ulp_error(got, truth)
    errors[aside | np.isinf(errors)] = _UNMEASURED
    errors[verdicts >= int(Verdict.MASKED)] = np.inf
    return errors
