"""Whether a finding covers more points than before, or other ones, beyond noise (docs/guide/ci.md)."""

import math
from dataclasses import dataclass

from ovcheck.numerics.dtypes import TYPES, float_info, is_float8, is_narrow
from ovcheck.results.kinds import ChangeKind, FindingKind, Region
from ovcheck.results.report import Finding, Number, Run

# How far an end may move, as (relative, absolute): 16 float32 steps, or one step of a narrow type.
# float64 gets float32's margin, because providers compute it in float32.
_FULL_WIDTH = (16 * 2.0**-23, 16 * 2.0**-149)
_COUNT_MARGIN = 0.001
_DENSE_POINTS = 1000
_DENSE_COUNT_MARGIN = 32  # both ends may move by 16 steps
# A report lists at most this many ranges and joins the rest, so that the gaps of a full list mean nothing.
_FULL_LIST = 16

Stretch = tuple[float, float]


def _number(value: Number) -> float:
    return float(value) if isinstance(value, str) else value


@dataclass(frozen=True)
class _Side:
    run: Run
    finding: Finding

    @property
    def swept_dtype(self) -> str:
        example = self.finding.example
        return example.dtypes.get(self.run.swept, self.run.dtype) if example else self.run.dtype

    @property
    def ragged(self) -> bool:
        """Errors that hover around a budget pass and fail on their last bit, so they have no sharp edge."""
        example = self.finding.example
        result = example.dtypes.get(self.finding.output, self.run.dtype) if example else self.run.dtype
        return self.finding.kind in (FindingKind.VALUE, FindingKind.DISAGREE) and "float" in result

    def stretches(self, *, joined: bool) -> list[Stretch]:
        finding = self.finding
        stored = finding.ranges or finding.failing_points
        spans = [(_number(span.first), _number(span.last)) for span in stored]
        if finding.first is not None and finding.last is not None:
            low, high = _number(finding.first), _number(finding.last)
            spans = spans or [(low, high)]
            spans[0] = (low, spans[0][1])
            spans[-1] = (spans[-1][0], high)
        return [(spans[0][0], spans[-1][1])] if joined and spans else spans

    def widened(self, stretch: Stretch) -> Stretch:
        if self.finding.first is None or not all(isinstance(end, float) for end in stretch):
            return stretch  # point numbers and integers are exact
        swept = (dtype for dtype in TYPES if dtype.name == self.swept_dtype)
        narrow = (float_info(dtype) for dtype in swept if is_narrow(dtype) or is_float8(dtype))
        relative, absolute = next(((info.eps, info.subnormal) for info in narrow), _FULL_WIDTH)
        low, high = (0 if math.isinf(end) else max(abs(end) * relative, absolute) for end in stretch)
        return stretch[0] - low, stretch[1] + high


def _reaches_beyond(side: _Side, other: _Side, *, joined: bool) -> bool:
    cover = [other.widened(stretch) for stretch in other.stretches(joined=joined)]
    covered = (any(a <= low and high <= b for a, b in cover) for low, high in side.stretches(joined=joined))
    return bool(cover) and not all(covered)


def _apart(old: _Side, new: _Side) -> bool:
    hulls = [side.widened(hull) for side in (old, new) for hull in side.stretches(joined=True)]
    return len(hulls) == 2 and max(low for low, _ in hulls) > min(high for _, high in hulls)


def _count_margin(old: _Side) -> float:
    count = old.finding.count
    if old.run.points <= _DENSE_POINTS:
        return 0
    if old.ragged:
        return max(count * 10 * _COUNT_MARGIN, 3 * math.sqrt(count))
    return max(count * _COUNT_MARGIN, _DENSE_COUNT_MARGIN * bool(old.finding.refined))


def _same_swept_points(old: _Side, new: _Side) -> bool:
    """Whether only bisected ends differ. In a ragged edge, bisection may stop anywhere."""
    bisected = set(old.finding.refined) & set(new.finding.refined)
    before, after = ([end for span in side.stretches(joined=False) for end in span] for side in (old, new))
    inner = slice(int("from" in bisected), -1 if "to" in bisected else None)
    return before[inner] == after[inner] and not _apart(old, new)


def compare_extent(
    old_run: Run, old_finding: Finding, new_run: Run, new_finding: Finding
) -> ChangeKind | None:
    """'worse' if a point that passed now fails, 'moved' if some only stopped failing, else None."""
    old, new = _Side(old_run, old_finding), _Side(new_run, new_finding)
    same_points = old_run.points == new_run.points
    swept = old_finding.first is not None and new_finding.first is not None
    if not same_points and not swept:
        return None  # the case was edited, so counts and point numbers do not compare
    growth = new_finding.count - old_finding.count if same_points else 0
    margin = _count_margin(old)
    if growth > margin:
        return ChangeKind.WORSE
    if old_finding.region is Region.NAN:
        return ChangeKind.MOVED if -growth > margin else None
    if old.ragged and same_points and -growth <= margin:
        if margin and not _apart(old, new):
            return None
        if not growth and _same_swept_points(old, new):
            return None
    joined = not same_points or any(len(side.stretches(joined=False)) >= _FULL_LIST for side in (old, new))
    if _reaches_beyond(new, old, joined=joined):
        return ChangeKind.WORSE
    return ChangeKind.MOVED if -growth > margin or _reaches_beyond(old, new, joined=joined) else None
