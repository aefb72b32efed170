"""Keeps zipped inputs in step when one of them skips a value that overflows its dtype."""

from dataclasses import replace

import numpy as np

from ovcheck import limits
from ovcheck.case.numbers import Overflow
from ovcheck.case.points import Column, Listed, Points, Swept
from ovcheck.dtypes import Array
from ovcheck.sweeps import Sweep, Values


def _gaps(column: Column) -> tuple[range, ...]:
    return column.sweep.gaps if isinstance(column, Swept) else ()


def without_skipped_points(points: Points) -> Points:
    """Raises Overflow when nothing is left. Columns of unequal length are left for the caller to refuse."""
    written = {name: column.count + sum(map(len, _gaps(column))) for name, column in points.columns.items()}
    lengths = set(written.values()) - {1}
    if len(lengths) != 1 or not any(map(_gaps, points.columns.values())):
        return points
    (length,) = lengths
    if length > limits.UNBATCHED_POINTS:
        raise Overflow("a zipped swept value overflows the dtype")
    present = {name: np.ones(length, bool) for name, count in written.items() if count > 1}
    for name, mask in present.items():
        for gap in _gaps(points.columns[name]):
            mask[gap.start : gap.stop] = False
    kept = np.all(list(present.values()), axis=0)
    if not kept.any():
        raise Overflow("every zipped point has a value that overflows the dtype")
    chosen = {name: _only(points.columns[name], np.flatnonzero(kept[mask])) for name, mask in present.items()}
    return replace(points, columns={**points.columns, **chosen})


def _only(column: Column, indices: Array) -> Column:
    if isinstance(column, Swept):
        return replace(column, sweep=Sweep((Values(column.sweep.take(indices)),), column.sweep.dtype))
    if isinstance(column, Listed) and not isinstance(column.tensors, np.ndarray):
        return Listed([column.tensors[index] for index in indices])
    return Listed(column.take(indices))
