"""Reads a `sweep:` for one dtype."""

import math
from dataclasses import replace
from decimal import Decimal

import numpy as np

from ovcheck import limits
from ovcheck.casefile import literals
from ovcheck.casefile.yaml_tree import YamlNode
from ovcheck.errors import Mistakes, read_each, suggest
from ovcheck.numerics import Array, DType, dtypes, sweeps
from ovcheck.numerics.conversion import Overflow, overflowed
from ovcheck.numerics.edges import edges
from ovcheck.numerics.sources import Listed, Source, Swept
from ovcheck.numerics.sweeps import Sweep, Values
from ovcheck.numerics.ulp import ordinal
from ovcheck.plan.points import Points
from ovcheck.results.remarks import Note, Remark

_SCALES = ("linear", "log", "bits")
_DEFAULT_COUNT = 100  # of a range that names no count; changing it would change what case files mean


def read_sweep(item: YamlNode, dtype: DType, notes: list[Remark], *, keep_order: bool) -> sweeps.Sweep:
    """The values of a sweep, ascending unless `keep_order`. Raises InputError.

    Finite values that overflow the dtype are left out, with a note. Raises Overflow if none is left.
    """
    item = literals.numbers(item)
    if not item.items():
        raise item.error("the sweep is empty. List some values.")
    reader = _SweepReader(dtype, keep_order)
    read_each(reader.read, item.items())
    reader.end_list()
    count = sum(segment.count for segment in reader.segments)
    item.place.check_limit(count, f"points in {dtype.name}", limits.POINTS, "Sweep a range.")
    if not count:
        raise Overflow(f"every swept value overflows {dtype.name}")
    if skipped := sum(map(len, reader.skipped)):
        notes.append(Remark(Note.SKIPPED_VALUES, skipped, dtype.name))
    sweep = sweeps.Sweep.of(reader.segments, dtype, keep_order=keep_order)
    return replace(sweep, gaps=tuple(reader.skipped) if keep_order else ())


class _SweepReader:
    """Turns a sweep's entries into segments, one entry after another."""

    def __init__(self, dtype: DType, keep_order: bool) -> None:
        self.segments: list[sweeps.Segment] = []
        self.skipped: list[range] = []  # the positions, as written, of the values that overflow
        self._dtype = dtype
        self._keep_order = keep_order
        self._listed: list[int | float] = []  # single values in a row, which become one segment

    def read(self, entry: YamlNode) -> None:
        if isinstance(literals.numbers(entry).value, list):
            raise entry.error("a sweep holds single values. Use 'points:' for whole tensors, or 'pattern:'.")
        if isinstance(entry.value, dict):
            self.end_list()
            self._add_range(_read_range(entry, self._dtype))
        elif entry.text().lower() == "all":
            self.end_list()
            self.segments.append(sweeps.every_value(self._dtype))
        elif entry.text().lower() == "edges":
            self.end_list()
            self.segments.append(sweeps.Values(edges(self._dtype)))
        else:
            self._listed.append(literals.number(entry, self._dtype))

    def end_list(self) -> None:
        """Makes a segment of the single values that were read since the last segment."""
        values = literals.as_array(self._listed, self._dtype)
        start = self._written_count()
        fits = ~overflowed(np.array(self._listed, np.float64), values)
        self.skipped += [range(start + at, start + at + 1) for at in np.flatnonzero(~fits).tolist()]
        kept = values[fits]
        self.segments.append(sweeps.Values(kept) if self._keep_order else sweeps.ascending(kept))
        self._listed.clear()

    def _add_range(self, whole: sweeps.Segment) -> None:
        if not dtypes.is_float(self._dtype):
            self.segments.append(whole)
            return
        part = sweeps.finite_part(whole, self._dtype)
        if part.count == whole.count:
            self.segments.append(whole)
            return
        start = self._written_count()
        first = start + part.start
        self.segments.append(part)
        self.skipped += [range(start, first), range(first + part.count, start + whole.count)]

    def _written_count(self) -> int:
        """How many values the segments stand for, with those that were left out."""
        return sum(segment.count for segment in self.segments) + sum(map(len, self.skipped))


def _read_range(item: YamlNode, dtype: DType) -> sweeps.Segment:
    """The values of an entry such as {from: 0, to: 1, count: 10}."""
    mistakes = Mistakes()
    fields = item.fields(("from", "to", "count", "step", "scale"), mistakes)
    if not fields.keys() >= {"from", "to"} and not mistakes.found:
        mistakes.add(item.error("a range needs both ends, as in {from: 80, to: 100, count: 1000}."))
    if "step" in fields and fields.keys() & {"count", "scale"}:
        mistakes.add(fields["step"].error("a range has a step, or a count and a scale. Remove one."))
    written = [fields[key] for key in ("from", "to") if key in fields]
    ends = mistakes.each(lambda end: literals.finite(end, dtype), written)
    with mistakes:
        scale = fields["scale"].text().lower() if "scale" in fields else "linear"
        if scale not in _SCALES:
            raise fields["scale"].error(f"unknown scale '{scale}'. {suggest(scale, _SCALES)}")
    with mistakes:
        count = literals.whole(fields["count"], max(len(set(ends)), 1)) if "count" in fields else None
        fields.get("count", item).place.check_limit(count or 0, "points", limits.POINTS)
    mistakes.check()
    first, last = ends
    if "step" in fields:
        return _stepped(first, last, fields["step"], dtype)
    if scale == "log":
        if not (min(first, last) > 0 or max(first, last) < 0):
            raise item.error("a log range cannot reach zero. Use ends of one sign, or 'scale: bits'.")
        return sweeps.Spaced(first, last, count or _DEFAULT_COUNT, dtype, logarithmic=True)
    if scale == "linear" and dtypes.is_float(dtype):
        return sweeps.Spaced(first, last, count or _DEFAULT_COUNT, dtype)
    start, stop = _ordinals(ends, dtype)
    available = abs(stop - start) + 1
    if count is None and scale == "bits":
        item.place.check_limit(available, "points", limits.POINTS, "Add a count.")
        count = available
    return sweeps.Ordinals(start, stop, min(count or _DEFAULT_COUNT, available), dtype)


def _ordinals(ends: list[float], dtype: DType) -> list[int]:
    """The positions of a range's ends among all the dtype's values."""
    if dtypes.is_float(dtype):
        info = dtypes.float_info(dtype)
        if not info.has_infinity:
            ends = np.clip(ends, -info.max, info.max).tolist()
    return [ordinal(end, dtype) for end in literals.as_array(ends, dtype)]


def _stepped(first: float, last: float, item: YamlNode, dtype: DType) -> sweeps.Segment:
    """The values from `first` towards `last`, in steps of `item`."""
    floating = dtypes.is_float(dtype)
    # In decimal, so that 0.3 is three steps of 0.1.
    start, stop = Decimal(repr(first)), Decimal(repr(last))
    written = literals.finite(item, dtype if floating else dtypes.INT64)
    step = abs(Decimal(repr(written))).copy_sign(stop - start)
    if not step:
        raise item.error("the step must not be zero.")
    steps = math.floor((stop - start) / step)
    if steps >= limits.POINTS:
        count = f"{Decimal(steps + 1):.3g}"
        raise item.error(f"{count} points, over the limit of {limits.POINTS:,}. Use a larger step.")
    end = start + steps * step
    if floating:
        return sweeps.Spaced(first, float(end), steps + 1, dtype)
    return sweeps.Ordinals(int(first), int(end), steps + 1, dtype)


def _skipped_positions(source: Source) -> tuple[range, ...]:
    return source.sweep.gaps if isinstance(source, Swept) else ()


def without_skipped_points(points: Points) -> Points:
    """Drops from every zipped input the points that any zipped input lost to overflow.

    Raises Overflow when nothing is left. Sources of unequal length are left for the caller to refuse.
    """
    written = {
        name: source.count + sum(map(len, _skipped_positions(source)))
        for name, source in points.sources.items()
    }
    lengths = set(written.values()) - {1}
    if len(lengths) != 1 or not any(map(_skipped_positions, points.sources.values())):
        return points
    (length,) = lengths
    if length > limits.UNBATCHED_POINTS:
        raise Overflow("a zipped swept value overflows the dtype")
    present = {name: np.ones(length, bool) for name, count in written.items() if count > 1}
    for name, mask in present.items():
        for gap in _skipped_positions(points.sources[name]):
            mask[gap.start : gap.stop] = False
    kept = np.all(list(present.values()), axis=0)
    if not kept.any():
        raise Overflow("every zipped point has a value that overflows the dtype")
    chosen = {
        name: _with_only(points.sources[name], np.flatnonzero(kept[mask])) for name, mask in present.items()
    }
    return replace(points, sources={**points.sources, **chosen})


def _with_only(source: Source, indices: Array) -> Source:
    """The source with only its points at these indices."""
    if isinstance(source, Swept):
        return replace(source, sweep=Sweep((Values(source.sweep.take(indices)),), source.sweep.dtype))
    if isinstance(source, Listed) and not isinstance(source.tensors, np.ndarray):
        return Listed([source.tensors[index] for index in indices])
    return Listed(source.take(indices))
