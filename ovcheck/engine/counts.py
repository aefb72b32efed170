"""Counts a run's verdicts as they stream by, in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ovcheck.engine.error_histogram import ErrorHistogram
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.mismatches import Mismatch
from ovcheck.engine.placement import Placement, PlacementAttempt
from ovcheck.judge.verdict import Verdict
from ovcheck.numerics import Array
from ovcheck.numerics.intervals import MOST_SPANS, Interval, intervals_of, merged
from ovcheck.numerics.stacks import any_per_point
from ovcheck.numerics.ulp import ordinal, sort_key
from ovcheck.plan.points import Block
from ovcheck.reference.undefined import why_undefined
from ovcheck.results.kinds import FindingKind, Region
from ovcheck.results.remarks import Reason, Remark

_SUSPECT_RANGES = 16  # a finding's points are merged into this many ranges, whose ends run again singly
# A note may quote a runtime, whose words can differ at every point. A reader needs only a few.
_MOST_NOTES = 8
_MOST_NOTES_A_BLOCK = 3
# Merging is slow and loses detail, so it waits for many intervals, and leaves far more than a report shows.
_MOST_INTERVALS = 64 * MOST_SPANS
_INTERVALS_AFTER_MERGING = 16 * MOST_SPANS
# Each crash costs a new process and each hang a whole timeout, so this many end a streamed sweep.
_MOST_DEATHS = {FindingKind.CRASH: 64, FindingKind.TIMEOUT: 8}


class FindingKey(NamedTuple):
    """What makes a finding one finding within a run."""

    probe: str
    output: str
    kind: FindingKind
    region: Region


def regions(swept: Array | None, points: Array) -> Iterator[tuple[Region, Array]]:
    """Splits a mask of points by the sign of their swept value: two tails are two findings."""
    if swept is None:
        yield Region.NONE, points
        return
    signs = {Region.NEGATIVE: swept < 0, Region.POSITIVE: swept >= 0, Region.NAN: swept != swept}
    for region, inside in signs.items():
        if (part := points & inside).any():
            yield region, part


def keyed_mismatches(outcome: JudgedBlock) -> Iterator[tuple[FindingKey, Array, Mismatch]]:
    """Yields each mismatch once per finding that it belongs to, with a mask of that finding's points."""
    probe = outcome.expected.experiment.probe
    block = outcome.expected.block
    for mismatch in outcome.mismatches:
        if shared := _only_region(block):  # this spares a large block three masks
            parts = [(shared, mismatch.points)]
        else:
            parts = list(regions(block.swept, mismatch.points))
        for region, points in parts:
            yield FindingKey(probe, mismatch.output, mismatch.kind, region), points, mismatch


def _only_region(block: Block) -> Region:
    """The region that all the block's swept values share. NONE if they span or include zero."""
    if block.swept is None:
        return Region.NONE
    low, high = block.swept_range
    if low > 0:
        return Region.POSITIVE
    if high < 0:
        return Region.NEGATIVE
    return Region.NONE


def _failing_intervals(block: Block, points: Array, offset: int) -> list[Interval]:
    """The points of the mask as intervals: of their swept values, or else of their numbers in the run."""
    first = int(block.indices[0]) + offset
    last = int(block.indices[-1]) + offset
    is_unbroken = last - first + 1 == block.count and (block.rising or _only_region(block))
    if block.swept is not None and is_unbroken and points.all():  # this spares a large block the sorting
        ends = block.swept[[0, -1]] if block.rising else block.swept_range
        low, high = (ordinal(end, end.dtype) for end in ends)
        return [Interval(low, high, block.count, first, last)]
    positions = np.flatnonzero(points)
    numbers = block.numbers(positions) + offset
    return intervals_of(numbers if block.swept is None else sort_key(block.swept[positions]), numbers)


@dataclass
class FailingPoints:
    """The failing points of one finding."""

    message: Remark | None = None
    intervals: list[Interval] = field(default_factory=list)

    @property
    def count(self) -> int:
        return sum(interval.count for interval in self.intervals)

    def add(self, intervals: list[Interval]) -> None:
        self.intervals += intervals
        if len(self.intervals) > _MOST_INTERVALS:
            self.intervals = merged(self.intervals, _INTERVALS_AFTER_MERGING)

    def overlaps(self, other: Interval) -> bool:
        return any(other.low <= item.high and item.low <= other.high for item in self.intervals)

    def suspects(self) -> list[int]:
        """The numbers of some failing points, from each end of each range."""
        spans = merged(self.intervals, _SUSPECT_RANGES)
        return [point for span in spans for point in (span.first_point, span.last_point)]


@dataclass
class RunCounts:
    """What the points of a run came to. It holds no tensor, so counts taken apart can be merged."""

    points: int = 0
    judged: int = 0
    empty: int = 0  # of the judged points, those whose outputs have no elements
    ran: int = 0
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    failing: dict[FindingKey, FailingPoints] = field(default_factory=dict)
    declined: dict[Remark, int] = field(default_factory=dict)  # points, by reason
    notes: dict[Remark, None] = field(default_factory=dict)  # an ordered set
    unjudged_reason: Remark | None = None
    undefined_reason: Remark | None = None
    allowance: float = 0.0  # the largest, as a share of its signal
    disputed: bool = False
    batched: bool = False
    attempt: PlacementAttempt = field(default_factory=PlacementAttempt)
    placement: Placement = field(default_factory=list)
    errors: ErrorHistogram | None = None  # when it counts one sweep

    @property
    def keeps_dying(self) -> bool:
        """Whether so many points crashed or hung that the rest of a sweep is not worth running."""
        for kind, most in _MOST_DEATHS.items():
            if sum(failures.count for key, failures in self.failing.items() if key.kind == kind) >= most:
                return True
        return False

    @property
    def all_declined(self) -> bool:
        """Whether there were several points, and the provider declined each."""
        return 1 < self.points == sum(self.declined.values())

    def pass_over(self, points: int) -> None:
        """Counts points that were not run, because of what happened to those before them."""
        if self.all_declined:
            self.declined[next(iter(self.declined))] += points
        self.points += points

    def add(self, outcome: JudgedBlock, offset: int = 0) -> None:
        """Counts a block. `offset` is the number of points in the run's earlier experiments."""
        block = outcome.expected.block
        execution = outcome.execution
        self.points += block.count
        if execution.declined:
            self.declined[execution.declined] = self.declined.get(execution.declined, 0) + block.count
            return
        self.ran += sum(len(part.positions) for part in execution.slices)
        self.judged += int(np.count_nonzero(outcome.judged))
        truths = outcome.expected.truths
        outputs_are_empty = bool(truths) and not any(truth.value.size for truth in truths.values())
        if outputs_are_empty:
            self.empty += int(np.count_nonzero(outcome.judged))
        self._add_notes(outcome.notes[:_MOST_NOTES_A_BLOCK])
        self.unjudged_reason = self.unjudged_reason or outcome.expected.reason or outcome.too_wide
        self.allowance = max([self.allowance, *outcome.expected.allowances.values()])
        self.disputed |= outcome.disputed
        self.batched |= execution.batched
        self._take_attempt(execution.attempt)
        self.placement = self.placement or execution.placement
        self._count_verdicts(outcome)
        for key, points, mismatch in keyed_mismatches(outcome):
            failures = self.failing.setdefault(key, FailingPoints(mismatch.message))
            failures.add(_failing_intervals(block, points, offset))
        if self.errors:
            self.errors.add(outcome)

    def add_correctly_rounded(self, points: int, beside: Any) -> None:
        """Counts points that lie between two counted ones, in the band of the swept value `beside`."""
        self.points += points
        self.ran += points
        self.judged += points
        if self.errors:
            self.errors.add_correctly_rounded(points, beside)

    def merge(self, later: "RunCounts") -> None:
        self.points += later.points
        self.judged += later.judged
        self.empty += later.empty
        self.ran += later.ran
        self.verdicts.update(later.verdicts)
        for key, failures in later.failing.items():
            self.failing.setdefault(key, FailingPoints(failures.message)).add(failures.intervals)
        for reason, points in later.declined.items():
            self.declined[reason] = self.declined.get(reason, 0) + points
        self._add_notes(later.notes)
        self.unjudged_reason = self.unjudged_reason or later.unjudged_reason
        self.undefined_reason = self.undefined_reason or later.undefined_reason
        self.allowance = max(self.allowance, later.allowance)
        self.disputed |= later.disputed
        self.batched |= later.batched
        self._take_attempt(later.attempt)
        self.placement = self.placement or later.placement
        if self.errors and later.errors:
            self.errors.merge(later.errors)

    def _add_notes(self, notes: Iterable[Remark]) -> None:
        if len(self.notes) < _MOST_NOTES:
            self.notes |= dict.fromkeys(notes)

    def _take_attempt(self, attempt: PlacementAttempt) -> None:
        """Keeps the attempt that is furthest from the plain model, for the report to name."""
        if (attempt.mixed, attempt.padding) > (self.attempt.mixed, self.attempt.padding):
            self.attempt = attempt

    def adopt(self, sample: "RunCounts") -> None:
        """Adds what only a sample of the same points showed, when the sample ran in the declared shape."""
        self.notes |= sample.notes
        self.ran = max(self.ran, sample.ran)
        self.judged = max(self.judged, sample.judged)
        for key, failures in sample.failing.items():
            counted = self.failing.setdefault(key, FailingPoints(failures.message))
            counted.add([new for new in failures.intervals if not counted.overlaps(new)])

    def fold_repeated_errors(self) -> None:
        """Makes one finding of a runtime error that many probes meet, under the first probe's key."""
        by_message: dict[Remark | None, FailingPoints] = {}
        for key, failures in list(self.failing.items()):
            if key.kind != FindingKind.ERROR or key.region:
                continue
            if failures.message in by_message:
                by_message[failures.message].add(failures.intervals)
                del self.failing[key]
            else:
                by_message[failures.message] = failures

    def _count_verdicts(self, outcome: JudgedBlock) -> None:
        """Counts the points that are undefined, imprecise or flushed."""
        if outcome.expected.has_undefined:
            undefined = outcome.expected.undefined_points(wholly=True)
            self.verdicts[Verdict.UNDEFINED] += int(np.count_nonzero(undefined))
            if undefined.all() and not self.judged and not self.undefined_reason:
                block = outcome.expected.block.point(0)
                self.undefined_reason = Remark(
                    Reason.ALL_UNDEFINED, why_undefined(block.subject, block.stacks)
                )
        noteworthy = [verdicts for verdicts in outcome.verdicts.values() if verdicts.max(initial=0)]
        if not noteworthy:
            return
        for verdict in (Verdict.IMPRECISE, Verdict.FLUSHED):
            masks = [any_per_point(verdicts == int(verdict)) for verdicts in noteworthy]
            self.verdicts[verdict] += int(np.count_nonzero(reduce(np.logical_or, masks)))
