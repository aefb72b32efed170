"""Whether a finding covers more points than before, or other ones, beyond noise (docs/judging/changes.md)."""

import math
from dataclasses import dataclass

from ovcheck.numerics.dtypes import TYPES, float_info, is_float8, is_narrow
from ovcheck.results.kinds import ChangeKind, FindingKind, Region
from ovcheck.results.report import Finding, Number, Run

# How far an end may move, as (relative, absolute): 16 float32 steps, or one step of a narrow type.
# float64 gets float32's margin, because providers compute it in float32.
_FULL_WIDTH = (16 * 2.0**-23, 16 * 2.0**-149)
# Up to this many points, each was chosen and must keep its verdict. More are a sweep, whose count may wobble.
_DENSE_POINTS = 1000
_COUNT_MARGIN = 0.001  # of the count; wider would hide a range that grows, narrower would alarm between hosts
_RAGGED_FACTOR = 10  # how much wider that margin is where errors hover around the budget
_RAGGED_DEVIATIONS = 3  # such a count varies like chance, by about its square root
_DENSE_COUNT_MARGIN = 32  # both ends may move by 16 steps
# A report lists at most this many ranges and joins the rest, so the gaps in a full list mean nothing.
_FULL_LIST = 16

Stretch = tuple[float, float]


def _number(value: Number) -> float:
    return float(value) if isinstance(value, str) else value


@dataclass(frozen=True)
class _Side:
    """The old or the new finding, with its run."""

    run: Run
    finding: Finding

    @property
    def swept_dtype(self) -> str:
        example = self.finding.example
        return example.dtypes.get(self.run.swept, self.run.dtype) if example else self.run.dtype

    @property
    def ragged(self) -> bool:
        """Whether its errors may hover around a budget, where the last bit decides and no edge is sharp."""
        example = self.finding.example
        result = example.dtypes.get(self.finding.output, self.run.dtype) if example else self.run.dtype
        return self.finding.kind in (FindingKind.VALUE, FindingKind.DISAGREE) and "float" in result

    def stretches(self, *, joined: bool) -> list[Stretch]:
        """The ranges that fail, as swept values or point numbers. If `joined`, one range around them all."""
        finding = self.finding
        stored = finding.ranges or finding.failing_points
        spans = [(_number(span.first), _number(span.last)) for span in stored]
        if finding.first is not None and finding.last is not None:
            low = _number(finding.first)
            high = _number(finding.last)
            spans = spans or [(low, high)]
            spans[0] = (low, spans[0][1])
            spans[-1] = (spans[-1][0], high)
        return [(spans[0][0], spans[-1][1])] if joined and spans else spans

    def widened(self, stretch: Stretch) -> Stretch:
        """The stretch with the noise margin added at both ends."""
        if self.finding.first is None or not all(isinstance(end, float) for end in stretch):
            return stretch  # point numbers and integers are exact
        relative, absolute = _end_margin(self.swept_dtype)
        below, above = (0 if math.isinf(end) else max(abs(end) * relative, absolute) for end in stretch)
        return stretch[0] - below, stretch[1] + above

    def ends(self) -> list[float]:
        """The start and the end of each range that fails, in order."""
        return [end for stretch in self.stretches(joined=False) for end in stretch]


def _end_margin(dtype_name: str) -> tuple[float, float]:
    """How far an end of that dtype may move, as (relative, absolute)."""
    for dtype in TYPES:
        if dtype.name == dtype_name and (is_narrow(dtype) or is_float8(dtype)):
            info = float_info(dtype)
            return info.eps, info.subnormal
    return _FULL_WIDTH


def _reaches_beyond(side: _Side, other: _Side, *, joined: bool) -> bool:
    """Whether `side` fails somewhere outside the ranges of `other` and their margins."""
    cover = [other.widened(stretch) for stretch in other.stretches(joined=joined)]
    if not cover:
        return False
    for low, high in side.stretches(joined=joined):
        if not any(start <= low and high <= end for start, end in cover):
            return True
    return False


def _apart(old: _Side, new: _Side) -> bool:
    """Whether one finding ends before the other starts, margins included."""
    hulls = [side.widened(hull) for side in (old, new) for hull in side.stretches(joined=True)]
    return len(hulls) == 2 and max(low for low, _ in hulls) > min(high for _, high in hulls)


def _count_margin(old: _Side) -> float:
    """By how many points the count may change and still be the same."""
    count = old.finding.count
    if old.run.points <= _DENSE_POINTS:
        return 0
    if old.ragged:
        return max(count * _RAGGED_FACTOR * _COUNT_MARGIN, _RAGGED_DEVIATIONS * math.sqrt(count))
    if old.finding.refined:
        return max(count * _COUNT_MARGIN, _DENSE_COUNT_MARGIN)
    return count * _COUNT_MARGIN


def _same_swept_points(old: _Side, new: _Side) -> bool:
    """Whether only bisected ends differ. In a ragged edge, bisection may stop anywhere."""
    bisected = set(old.finding.refined) & set(new.finding.refined)
    before = old.ends()
    after = new.ends()
    if "from" in bisected:
        before = before[1:]
        after = after[1:]
    if "to" in bisected:
        before = before[:-1]
        after = after[:-1]
    return before == after and not _apart(old, new)


def compare_extent(
    old_run: Run, old_finding: Finding, new_run: Run, new_finding: Finding
) -> ChangeKind | None:
    """'worse' if a point that passed now fails, 'moved' if some only stopped failing, else None."""
    old = _Side(old_run, old_finding)
    new = _Side(new_run, new_finding)
    same_points = old_run.points == new_run.points
    swept = old_finding.first is not None and new_finding.first is not None
    if not same_points and not swept:
        return None  # the case was edited, so counts and point numbers do not compare
    growth = new_finding.count - old_finding.count if same_points else 0
    margin = _count_margin(old)
    if growth > margin:
        return ChangeKind.WORSE
    has_shrunk = -growth > margin
    if old_finding.region is Region.NAN:
        return ChangeKind.MOVED if has_shrunk else None
    if old.ragged and same_points and not has_shrunk:
        if margin and not _apart(old, new):
            return None
        if not growth and _same_swept_points(old, new):
            return None
    joined = not same_points or any(len(side.stretches(joined=False)) >= _FULL_LIST for side in (old, new))
    if _reaches_beyond(new, old, joined=joined):
        return ChangeKind.WORSE
    if has_shrunk or _reaches_beyond(old, new, joined=joined):
        return ChangeKind.MOVED
    return None
