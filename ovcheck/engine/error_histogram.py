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
_BANDS = 256  # enough for a plot, and each adds to the report
_PROBE_BANDS = 16  # a full scan holds hundreds of probe sweeps
_EXHAUSTIVE_POINTS = 2**32  # every float32: a probe this long is its run's purpose, and gets all bands
_UNMEASURED = -1.0  # below every error, so that any measured error is worse
_WHOLE = slice(None)


@dataclass
class _Band:
    """The errors in one stretch of the swept value, from `low` to `high`."""

    low: Any
    high: Any
    points: int
    failing: int
    worst: float
    budget: float  # at the worst point

    def merge(self, other: "_Band") -> None:
        self.low = min(self.low, other.low)
        self.high = max(self.high, other.high)
        self.points += other.points
        self.failing += other.failing
        if other.worst > self.worst:
            self.worst = other.worst
            self.budget = other.budget


@dataclass
class ErrorHistogram:
    """Counts errors by their size in ULP, and keeps the worst of each band of the swept value.

    Flushed, excused and undefined results have no error to measure, and are left out.
    """

    starts: list[Any]  # the swept value at which each band begins
    bands: dict[int, _Band] = field(default_factory=dict)
    histogram: list[int] = field(default_factory=lambda: [0] * (len(_LIMITS) + 1))
    worst: float = _UNMEASURED
    worst_input: Any = math.nan

    @classmethod
    def for_experiment(cls, experiment: Experiment) -> "ErrorHistogram | None":
        """An empty histogram, or None if the experiment sweeps nothing."""
        if not experiment.points.swept:
            return None
        sweep = experiment.points.swept_source.sweep
        brief = experiment.probe and sweep.count < _EXHAUSTIVE_POINTS
        return cls(_band_starts(sweep, _PROBE_BANDS if brief else _BANDS))

    def blank(self) -> "ErrorHistogram":
        """An empty histogram with the same bands."""
        return ErrorHistogram(self.starts)

    def add(self, outcome: JudgedBlock) -> None:
        block = outcome.expected.block
        if block.swept is None or not outcome.verdicts:
            return
        errors, budgets = _point_errors(outcome)
        self._add_to_bins(errors, block.swept)
        masks = [mismatch.points for mismatch in outcome.mismatches]
        failing = reduce(np.logical_or, masks) if masks else None
        for number, part, low, high in self._parts_by_band(block):
            if part is _WHOLE:
                position, worst, points = errors.position, errors.worst, block.count
            else:
                position, worst, points = _worst_in(errors.each.reshape(-1), part)
            budget = budgets if isinstance(budgets, float) else budgets.item(position)
            failed = 0 if failing is None else int(np.count_nonzero(failing[part]))
            self._merge_band(number, _Band(low, high, points, failed, worst, budget))

    def add_correctly_rounded(self, points: int, beside: Any) -> None:
        """Counts points with at most half an ULP of error, in the band of the value `beside`."""
        self.histogram[0] += points
        self.bands[self.band_of(beside)].points += points

    def band_of(self, value: Any) -> int:
        return bisect_right(self.starts, value)

    def _add_to_bins(self, errors: Errors, swept: Array) -> None:
        """Adds each point to its bin, and keeps the worst finite error.

        Only the bins between the least and the worst error need a pass over the points.
        """
        none_measured = errors.worst < 0
        if none_measured:
            return
        first_bin = bisect_left(_LIMITS, errors.least)
        last_bin = bisect_left(_LIMITS, errors.worst)
        all_measured = errors.least >= 0
        uncounted = len(swept) if all_measured else int(np.count_nonzero(errors.each >= 0))
        for number in range(first_bin, last_bin):
            above = int(np.count_nonzero(errors.each > _LIMITS[number]))
            self.histogram[number] += uncounted - above
            uncounted = above
        self.histogram[last_bin] += uncounted
        if errors.worst == math.inf and errors.least < math.inf:
            errors = Errors.of(np.where(errors.each == math.inf, _UNMEASURED, errors.each))
        if self.worst < errors.worst < math.inf:
            self.worst = errors.worst
            self.worst_input = swept[errors.position]

    def _parts_by_band(self, block: Block) -> Iterator[tuple[int, slice | Array, Any, Any]]:
        """For each band that the block reaches: its number, the points in it, and their extremes.

        NaN is in no band. It is told by `x != x`, which works for every dtype.
        """
        assert block.swept is not None
        low, high = block.swept_range
        if low == low and self.band_of(low) == self.band_of(high):
            yield self.band_of(low), _WHOLE, low, high
            return
        values = dtypes.comparable(block.swept)
        not_nan = int(np.count_nonzero(values == values))
        if not not_nan:
            return
        order = None
        if not (values[1:] >= values[:-1]).all():
            order = np.argsort(values, kind="stable")  # NaN comes last
            values = values[order]
        cuts = np.searchsorted(values, np.array(self.starts, values.dtype)).tolist()
        for number, (start, stop) in enumerate(pairwise([0, *cuts, not_nan])):
            if start < stop:
                part = slice(start, stop) if order is None else order[start:stop]
                rising = block.swept[part]
                yield number, part, rising[0], rising[-1]

    def _merge_band(self, number: int, band: _Band) -> None:
        if number in self.bands:
            self.bands[number].merge(band)
        else:
            self.bands[number] = band

    def merge(self, later: "ErrorHistogram") -> None:
        self.histogram = [count + more for count, more in zip(self.histogram, later.histogram, strict=True)]
        if later.worst > self.worst:
            self.worst = later.worst
            self.worst_input = later.worst_input
        for number, band in later.bands.items():
            self._merge_band(number, replace(band))

    def accuracy(self, experiment: Experiment, *, exhaustive: bool) -> Accuracy | None:
        """The report's record of these errors, or None if none was measured."""
        if not any(self.histogram):
            return None
        limits = (*_LIMITS[:-1], self.worst, math.inf)
        bins = [ErrorBin(plain(limit), count) for limit, count in zip(limits, self.histogram, strict=True)]
        bins_up_to_worst = bisect_left(_LIMITS, self.worst) + 1
        return Accuracy(
            worst_ulp=plain_ulp(self.worst if self.worst >= 0 else math.inf),
            worst_input=plain(self.worst_input),
            histogram=[item for number, item in enumerate(bins) if number < bins_up_to_worst or item.count],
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
    """The swept values at which the bands begin, for at most `most` bands.

    Bands hold equal shares of each segment, so a short sweep gets one for each value.
    """
    share = max(1, most // len(sweep.segments))
    indices = [span.start + np.arange(share) * len(span) // share for span in sweep.spans()]
    # Without return_index, np.unique imports numpy.ma, which takes as long as a hundred calls.
    values, _ = np.unique(dtypes.comparable(sweep.take(np.concatenate(indices))), return_index=True)
    stride = math.ceil(len(values) / most)
    without_nan = values[values == values]
    return list(without_nan[::stride])


def _worst_in(errors: Array, part: slice | Array) -> tuple[int, float, int]:
    """The worst error in a part of a block: its position in the block, its size, and the part's length."""
    in_part = errors[part]
    at = int(in_part.argmax())
    position = part.start + at if isinstance(part, slice) else part[at]
    return position, in_part[at], len(in_part)


def _point_errors(outcome: JudgedBlock) -> tuple[Errors, Array | float]:
    """Each point's largest error over its outputs' elements, and the budget of that element."""
    count = outcome.expected.block.count
    if len(outcome.verdicts) == 1 and len(outcome.errors) == 1:
        ((name, already_measured),) = outcome.errors.items()
        if outcome.got[name].size == count:
            return already_measured, outcome.expected.fast_paths[name].budget
    by_output = [_output_errors(outcome, name) for name in outcome.verdicts]
    errors = np.concatenate([column for column, _ in by_output], axis=1)
    budgets = np.concatenate([column for _, column in by_output], axis=1)
    if not errors.size:
        errors = budgets = np.full((count, 1), _UNMEASURED)
    if errors.shape[1] > 1:
        worst = errors.argmax(axis=1)[:, None]
        errors = np.take_along_axis(errors, worst, 1)
        budgets = np.take_along_axis(budgets, worst, 1)
    return replace(Errors.of(errors), least=float(errors.min())), budgets


def _output_errors(outcome: JudgedBlock, name: str) -> tuple[Array, Array]:
    """The error and the budget of each point's worst element of one output, as a column each.

    An empty output has no column.
    """
    truth = outcome.expected.truths[name]
    got = outcome.got[name]
    verdicts = outcome.verdicts[name]
    count = len(verdicts)
    missing = spread(~outcome.compared[name], verdicts)
    if not verdicts.size:
        return np.zeros((count, 0)), np.zeros((count, 0))
    if verdicts.size > count:
        index = _worst_elements(got, truth, verdicts, missing)
        truth = truth.take(index)
        got = got[index]
        verdicts = verdicts[index]
        missing = missing.reshape(-1)
    errors = _ulp_errors(got, truth, verdicts, missing)
    if (errors == _UNMEASURED).all():
        left_out = _is_left_out(outcome.verdicts[name], spread(missing, outcome.got[name]))
        if left_out.all():
            return errors.reshape(count, 1), np.zeros((count, 1))
    with np.errstate(all="ignore"):
        step = ulp(truth.value, truth.dtype) if dtypes.is_float(truth.dtype) else 1
        budgets = np.broadcast_to(np.asarray(truth.allowance() / step, np.float64), errors.shape)
    return errors.reshape(count, 1), budgets.reshape(count, 1)


def _worst_elements(got: Array, truth: Truth, verdicts: Array, missing: Array) -> tuple[Array, ...]:
    """The index that picks each point's element with the largest error."""
    count = len(verdicts)
    worst = highest(
        got.shape, lambda at: _ulp_errors(got[at], truth.part(at), verdicts[at], part_of(missing, at))
    )
    first_elements = np.arange(count) * (got.size // count)
    return np.unravel_index(first_elements + worst[:, 0], got.shape)


def _is_left_out(verdicts: Array, missing: Array) -> Array:
    """A mask of the results that are missing, undefined, excused, borderline or flushed."""
    return np.asarray((verdicts > int(Verdict.OK)) & (verdicts < int(Verdict.IMPRECISE)) | missing)


def _ulp_errors(got: Array, truth: Truth, verdicts: Array, missing: Array) -> Array:
    """Each element's error in ULP: infinite for a wrong or masked Inf or NaN, and _UNMEASURED if left out."""
    left_out = _is_left_out(verdicts, missing)
    if left_out.all():
        return np.full(got.shape, _UNMEASURED)
    errors = ulp_error(got, truth)
    errors[left_out | np.isinf(errors)] = _UNMEASURED
    errors[verdicts >= int(Verdict.MASKED)] = np.inf
    return errors
