"""Keeps zipped inputs in step when one of them skips a value that overflows its dtype."""

from dataclasses import replace

import numpy as np

from ovcheck import limits
from ovcheck.numerics.conversion import Overflow
from ovcheck.numerics.dtypes import Array
from ovcheck.numerics.sources import Listed, Source, Swept
from ovcheck.numerics.sweeps import Sweep, Values
from ovcheck.plan.points import Points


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
