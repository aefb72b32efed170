"""The ranges of swept values that have a finding, with exact onsets at both ends."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ovcheck.engine.counts import FailingPoints
from ovcheck.engine.findings.rerun import Rerun
from ovcheck.engine.findings.samples import Sample
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.mismatches import ELEMENT_KINDS
from ovcheck.judge.onset import find_onset
from ovcheck.numerics import Array, DType
from ovcheck.numerics.intervals import MOST_SPANS, merged
from ovcheck.numerics.sweeps import Ordinals
from ovcheck.numerics.ulp import from_ordinals, ordinal
from ovcheck.results.kinds import FindingKind, Region
from ovcheck.results.report import Span
from ovcheck.results.values import plain

_SAMPLES_BETWEEN_ENDS = 64  # one request's worth, which shows a finding that is scattered over its range
_VALUES_A_STEP = 31  # so each request of a bisection settles five bits
# The lower and the upper end: its name in a report, its index, and the direction that leads out of the range.
_ENDS = (("from", 0, -1), ("to", -1, 1))


@dataclass
class SweptRanges:
    spans: list[Span] = field(default_factory=list)
    refined: list[str] = field(default_factory=list)  # the ends that are exact onsets
    samples: list[Sample] = field(default_factory=list)  # a simulated cause must put the onsets there too
    is_scattered: bool = False  # some values inside its one range pass


def swept_ranges(rerun: Rerun, failures: FailingPoints, *, refine: bool) -> SweptRanges:
    """The finding's ranges. With `refine`, each outer end is bisected, if a passing value lies beyond it."""
    sweep = rerun.experiment.points.swept_source.sweep
    intervals = merged(failures.intervals, MOST_SPANS)
    bounds = [list(from_ordinals([item.low, item.high], sweep.dtype)) for item in intervals]
    found = SweptRanges()
    if refine and rerun.key.region is not Region.NAN:
        for name, end, direction in _ENDS:
            bad = bounds[end][end]
            good = sweep.beyond(bad, direction)
            if good is not None and (bisected := _bisect_onset(rerun, bad, good)):
                onset, samples = bisected
                bounds[end][end] = onset
                found.refined.append(name)
                found.samples += samples
    found.is_scattered = len(bounds) == 1 and bool(found.refined) and _passes_between(rerun, *bounds[0])
    for (low, high), interval in zip(bounds, intervals, strict=True):
        found.spans.append(_span(low, high, interval.count, sweep.dtype))
    return found


def _span(low: Any, high: Any, count: int, dtype: DType) -> Span:
    """A zero has its sign only where no other value fails, as the sign is then what the fault needs."""
    if ordinal(low, dtype) != ordinal(high, dtype):
        low, high = (abs(end) if end == 0 else end for end in (low, high))
    return Span(plain(low), plain(high), count)


def _passes_between(rerun: Rerun, low: Any, high: Any) -> bool:
    """Whether some values between the ends pass, so that the bisected edge is only one of many."""
    points = rerun.experiment.points
    dtype = points.swept_source.sweep.dtype
    if rerun.key.kind not in ELEMENT_KINDS or points.swept in points.constants:
        return False
    between = Ordinals(ordinal(low, dtype), ordinal(high, dtype), _SAMPLES_BETWEEN_ENDS, dtype)
    outcomes = rerun.check(points.at(between.take(np.arange(_SAMPLES_BETWEEN_ENDS))))
    return not all(rerun.failing(outcome).all() for outcome in outcomes)


def _bisect_onset(rerun: Rerun, bad: Any, good: Any) -> tuple[Any, list[Sample]] | None:
    """The last failing value on the way from `bad` to `good`, with samples of it and its neighbour.

    None if the finding cannot be bisected, or if on a second run that value passes or its neighbour fails.
    """
    points = rerun.experiment.points
    if rerun.key.kind in (FindingKind.TIMEOUT, FindingKind.DISAGREE):
        return None
    # A constant needs a session for each value, and a crash needs a new process.
    singly = points.swept in points.constants or rerun.key.kind == FindingKind.CRASH
    dtype = points.swept_source.sweep.dtype

    def check(values: Array) -> list[JudgedBlock]:
        parts = np.split(values, len(values)) if singly else [values]
        return [outcome for part in parts for outcome in rerun.check(points.at(part))]

    def failing(outcomes: list[JudgedBlock]) -> Array:
        return np.concatenate([rerun.failing(outcome) for outcome in outcomes])

    width = 1 if singly else _VALUES_A_STEP
    onset = find_onset(bad, good, dtype, lambda values: failing(check(values)), width=width)
    rank = ordinal(onset, dtype)
    neighbour = rank + 1 if ordinal(good, dtype) > rank else rank - 1
    final = check(from_ordinals([rank, neighbour], dtype))
    if failing(final).tolist() != [True, False]:
        return None
    return onset, [rerun.sample(outcome) for outcome in final]
