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
_DEFAULT_COUNT = 100


def read_sweep(item: YamlNode, dtype: DType, notes: list[Remark], *, keep_order: bool) -> sweeps.Sweep:
    """Finite values that overflow the dtype are left out, with a note; Overflow if none is left."""
    item = literals.numbers(item)
    if not item.items():
        raise item.error("the sweep is empty. List some values.")
    segments: list[sweeps.Segment] = []
    listed: list[int | float] = []
    gaps: list[range] = []

    def written() -> int:
        return sum(segment.count for segment in segments) + sum(map(len, gaps))

    def end_list() -> None:
        values, start = literals.as_array(listed, dtype), written()
        fits = ~overflowed(np.array(listed, np.float64), values)
        gaps.extend(range(start + at, start + at + 1) for at in np.flatnonzero(~fits).tolist())
        segments.append(sweeps.Values(values[fits]) if keep_order else sweeps.ascending(values[fits]))
        listed.clear()

    def read(entry: YamlNode) -> None:
        if isinstance(literals.numbers(entry).value, list):
            raise entry.error("a sweep holds single values. Use 'points:' for whole tensors, or 'pattern:'.")
        if isinstance(entry.value, dict):
            end_list()
            whole, start = _range(entry, dtype), written()
            floating = dtypes.is_float(dtype)
            part = sweeps.finite_part(whole, dtype) if floating else sweeps.Window(whole, 0, whole.count)
            if part.count == whole.count:
                segments.append(whole)
                return
            segments.append(part)
            first = start + part.start
            gaps.extend([range(start, first), range(first + part.count, start + whole.count)])
        elif entry.text().lower() in literals.SWEEP_WORDS:
            end_list()
            every = entry.text().lower() == "all"
            segments.append(sweeps.every_value(dtype) if every else sweeps.Values(edges(dtype)))
        else:
            listed.append(literals.number(entry, dtype))

    read_each(read, item.items())
    end_list()
    count = sum(segment.count for segment in segments)
    item.place.check_limit(count, f"points in {dtype.name}", limits.POINTS, "Sweep a range.")
    if not count:
        raise Overflow(f"every swept value overflows {dtype.name}")
    if skipped := sum(map(len, gaps)):
        notes.append(Remark(Note.SKIPPED_VALUES, skipped, dtype.name))
    return replace(sweeps.Sweep.of(segments, dtype, keep_order=keep_order), gaps=tuple(gaps) * keep_order)


def _range(item: YamlNode, dtype: DType) -> sweeps.Segment:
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
    if dtypes.is_float(dtype) and not (info := dtypes.float_info(dtype)).has_infinity:
        first, last = np.clip(ends, -info.max, info.max).tolist()
    start, stop = (ordinal(end, dtype) for end in literals.as_array([first, last], dtype))
    available = abs(stop - start) + 1
    if count is None and scale == "bits":
        item.place.check_limit(available, "points", limits.POINTS, "Add a count.")
    count = count or (available if scale == "bits" else _DEFAULT_COUNT)
    return sweeps.Ordinals(start, stop, min(count, available), dtype)


def _stepped(first: float, last: float, item: YamlNode, dtype: DType) -> sweeps.Segment:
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


def _gaps(source: Source) -> tuple[range, ...]:
    return source.sweep.gaps if isinstance(source, Swept) else ()


def without_skipped_points(points: Points) -> Points:
    """Raises Overflow when nothing is left. Sources of unequal length are left for the caller to refuse."""
    written = {name: source.count + sum(map(len, _gaps(source))) for name, source in points.sources.items()}
    lengths = set(written.values()) - {1}
    if len(lengths) != 1 or not any(map(_gaps, points.sources.values())):
        return points
    (length,) = lengths
    if length > limits.UNBATCHED_POINTS:
        raise Overflow("a zipped swept value overflows the dtype")
    present = {name: np.ones(length, bool) for name, count in written.items() if count > 1}
    for name, mask in present.items():
        for gap in _gaps(points.sources[name]):
            mask[gap.start : gap.stop] = False
    kept = np.all(list(present.values()), axis=0)
    if not kept.any():
        raise Overflow("every zipped point has a value that overflows the dtype")
    chosen = {name: _only(points.sources[name], np.flatnonzero(kept[mask])) for name, mask in present.items()}
    return replace(points, sources={**points.sources, **chosen})


def _only(source: Source, indices: Array) -> Source:
    if isinstance(source, Swept):
        return replace(source, sweep=Sweep((Values(source.sweep.take(indices)),), source.sweep.dtype))
    if isinstance(source, Listed) and not isinstance(source.tensors, np.ndarray):
        return Listed([source.tensors[index] for index in indices])
    return Listed(source.take(indices))
