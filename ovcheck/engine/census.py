"""Counts a run's verdicts as they stream by, in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ovcheck import dtypes
from ovcheck.case.points import Block
from ovcheck.dtypes import Array
from ovcheck.engine.assess import Fault, Outcome
from ovcheck.engine.execute import Route
from ovcheck.engine.expectation import per_point
from ovcheck.engine.profile import Profile
from ovcheck.judge.verdict import Verdict

MOST_SPANS = 16
_SUSPECTS = 16
_MOST_NOTES = 8
# Each crash costs a new process and each hang a whole timeout, so this many end a streamed sweep.
_MOST_DEATHS = {"crash": 64, "timeout": 8}


class Key(NamedTuple):
    """What makes a finding one finding within a run."""

    probe: str
    output: str
    kind: str
    region: str


class Interval(NamedTuple):
    """`count` failing points between two ranks: ordinals of the swept value, or point numbers."""

    low: int
    high: int
    count: int  # type: ignore[assignment]
    first_point: int
    last_point: int


def regions(swept: Array | None, points: Array) -> Iterator[tuple[str, Array]]:
    """Splits a mask of points by the sign of their swept value: two tails are two findings."""
    if swept is None:
        yield "", points
        return
    for region, inside in (("negative", swept < 0), ("positive", swept >= 0), ("nan", swept != swept)):
        if (part := points & inside).any():
            yield region, part


def keyed_faults(outcome: Outcome) -> Iterator[tuple[Key, Array, Fault]]:
    probe, block = outcome.expectation.experiment.probe, outcome.expectation.block
    for fault in outcome.faults:
        only = _only_region(block)
        for region, points in [(only, fault.points)] if only else regions(block.swept, fault.points):
            yield Key(probe, fault.output, fault.kind, region), points, fault


def _only_region(block: Block) -> str:
    """The sign that all the block's swept values share, if none is zero."""
    if block.swept is None:
        return ""
    low, high = block.swept_range
    return "positive" if low > 0 else "negative" if high < 0 else ""


def _join(first: Interval, second: Interval) -> Interval:
    return Interval(
        min(first.low, second.low),
        max(first.high, second.high),
        first.count + second.count,
        min(first.first_point, second.first_point),
        max(first.last_point, second.last_point),
    )


def merged(intervals: list[Interval], most: int) -> list[Interval]:
    """Joins those that touch, and then across the smallest gaps until `most` are left."""
    joined: list[Interval] = []
    for interval in sorted(intervals):
        last = joined[-1] if joined else None
        touching = last and (
            interval.low <= last.high + 1
            or interval.first_point == last.last_point + 1
            or interval.last_point == last.first_point - 1
        )
        joined.append(_join(joined.pop(), interval) if touching else interval)
    by_gap = sorted(range(1, len(joined)), key=lambda i: joined[i - 1].high - joined[i].low)
    kept_gaps = set(by_gap[: most - 1])
    result: list[Interval] = []
    for position, interval in enumerate(joined):
        result.append(interval if not result or position in kept_gaps else _join(result.pop(), interval))
    return result


def _intervals(ranks: Array, numbers: Array) -> list[Interval]:
    """For failing points in their order in a block: one interval for each unbroken run."""
    steps = np.diff(numbers)
    breaks = np.flatnonzero(steps != 1)
    if len(breaks) >= MOST_SPANS:
        breaks = np.sort(breaks[np.argsort(-steps[breaks], kind="stable")[: MOST_SPANS - 1]])
    starts = np.concatenate([[0], breaks + 1])
    ends = np.concatenate([breaks, [len(numbers) - 1]])
    columns = (np.minimum.reduceat(ranks, starts), np.maximum.reduceat(ranks, starts), ends - starts + 1)
    return [Interval(*map(int, row)) for row in zip(*columns, numbers[starts], numbers[ends], strict=True)]


def _failing_intervals(block: Block, points: Array, offset: int) -> list[Interval]:
    first, last = int(block.indices[0]) + offset, int(block.indices[-1]) + offset
    whole = last - first + 1 == block.count and (block.rising or _only_region(block)) and points.all()
    if whole and block.swept is not None:
        ends = block.swept[[0, -1]] if block.rising else block.swept_range
        low, high = (dtypes.ordinal(end, end.dtype) for end in ends)
        return [Interval(low, high, block.count, first, last)]
    positions = np.flatnonzero(points)
    numbers = block.numbers(positions) + offset
    return _intervals(numbers if block.swept is None else dtypes.sort_key(block.swept[positions]), numbers)


@dataclass
class Tally:
    """The failing points of one finding."""

    message: str = ""
    intervals: list[Interval] = field(default_factory=list)

    @property
    def count(self) -> int:
        return sum(interval.count for interval in self.intervals)

    def add(self, intervals: list[Interval]) -> None:
        self.intervals += intervals
        if len(self.intervals) > 64 * MOST_SPANS:
            self.intervals = merged(self.intervals, 16 * MOST_SPANS)

    def suspects(self) -> list[int]:
        """The numbers of some failing points, from each end of each range."""
        return [
            point
            for span in merged(self.intervals, _SUSPECTS)
            for point in (span.first_point, span.last_point)
        ]


@dataclass
class Census:
    """Plain numbers only, so that censuses taken apart can be merged."""

    points: int = 0
    judged: int = 0
    ran: int = 0
    counts: Counter[Verdict] = field(default_factory=Counter)
    tallies: dict[Key, Tally] = field(default_factory=dict)
    declined: dict[str, int] = field(default_factory=dict)  # points, by reason
    notes: dict[str, None] = field(default_factory=dict)  # an ordered set
    unjudged_reason: str = ""
    disputed: bool = False
    batched: bool = False
    route: Route = field(default_factory=Route)
    placement: list[Any] = field(default_factory=list)
    profile: Profile | None = None  # when it counts one sweep

    @property
    def keeps_dying(self) -> bool:
        return bool(self.tallies) and any(
            sum(tally.count for key, tally in self.tallies.items() if key.kind == kind) >= most
            for kind, most in _MOST_DEATHS.items()
        )

    @property
    def all_declined(self) -> bool:
        return 1 < self.points == sum(self.declined.values())

    def pass_over(self, points: int) -> None:
        """Counts points that were not run, because of what happened to those before them."""
        if self.all_declined:
            self.declined[next(iter(self.declined))] += points
        self.points += points

    def add(self, outcome: Outcome, offset: int = 0) -> None:
        """`offset` is the number of points in the run's earlier experiments."""
        block, execution = outcome.expectation.block, outcome.execution
        self.points += block.count
        if execution.declined:
            self.declined[execution.declined] = self.declined.get(execution.declined, 0) + block.count
            return
        self.ran += sum(len(piece.positions) for piece in execution.pieces)
        self.judged += int(np.count_nonzero(outcome.judged))
        self._note(outcome.notes[:3])
        self.unjudged_reason = self.unjudged_reason or outcome.expectation.reason
        self.disputed |= outcome.disputed
        self.batched |= execution.batched
        self._take_route(execution.route)
        self.placement = self.placement or execution.placement
        self._count_verdicts(outcome)
        for key, points, fault in keyed_faults(outcome):
            self.tallies.setdefault(key, Tally(fault.message)).add(_failing_intervals(block, points, offset))
        if self.profile:
            self.profile.add(outcome)

    def add_correctly_rounded(self, points: int, beside: Any) -> None:
        """Counts points that lie between two counted ones, in the band of the swept value `beside`."""
        self.points += points
        self.ran += points
        self.judged += points
        if self.profile:
            self.profile.add_correctly_rounded(points, beside)

    def merge(self, later: "Census") -> None:
        self.points += later.points
        self.judged += later.judged
        self.ran += later.ran
        self.counts.update(later.counts)
        for key, tally in later.tallies.items():
            self.tallies.setdefault(key, Tally(tally.message)).add(tally.intervals)
        for reason, points in later.declined.items():
            self.declined[reason] = self.declined.get(reason, 0) + points
        self._note(later.notes)
        self.unjudged_reason = self.unjudged_reason or later.unjudged_reason
        self.disputed |= later.disputed
        self.batched |= later.batched
        self._take_route(later.route)
        self.placement = self.placement or later.placement
        if self.profile and later.profile:
            self.profile.merge(later.profile)

    def _note(self, notes: Iterable[str]) -> None:
        if len(self.notes) < _MOST_NOTES:
            self.notes |= dict.fromkeys(notes)

    def _take_route(self, route: Route) -> None:
        if (route.mixed, route.padding) > (self.route.mixed, self.route.padding):
            self.route = route

    def adopt(self, sample: "Census") -> None:
        """Takes in what only a sample of the same points showed, when it ran in the declared shape."""
        self.notes |= sample.notes
        self.ran, self.judged = max(self.ran, sample.ran), max(self.judged, sample.judged)
        for key, tally in sample.tallies.items():
            own = self.tallies.setdefault(key, Tally(tally.message))
            own.add(
                [
                    new
                    for new in tally.intervals
                    if not any(new.low <= old.high and old.low <= new.high for old in own.intervals)
                ]
            )

    def fold_repeated_errors(self) -> None:
        """One runtime error that many probes meet is one finding, under the first probe's key."""
        first: dict[str, Tally] = {}
        for key, tally in list(self.tallies.items()):
            if key.kind == "error" and not key.region and first.setdefault(tally.message, tally) is not tally:
                first[tally.message].add(self.tallies.pop(key).intervals)

    def _count_verdicts(self, outcome: Outcome) -> None:
        if outcome.expectation.has_undefined:
            undefined = outcome.expectation.undefined_points(wholly=True)
            self.counts[Verdict.UNDEFINED] += int(np.count_nonzero(undefined))
        noteworthy = [verdicts for verdicts in outcome.verdicts.values() if verdicts.max(initial=0)]
        for verdict in (Verdict.IMPRECISE, Verdict.FLUSHED) if noteworthy else ():
            masks = [per_point(verdicts == int(verdict)) for verdicts in noteworthy]
            self.counts[verdict] += int(np.count_nonzero(reduce(np.logical_or, masks)))
