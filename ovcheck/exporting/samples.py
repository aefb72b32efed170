"""Chooses which of a probe's points are exported, where all would take too much room."""

from collections.abc import Sequence

import numpy as np

from ovcheck.engine.ways import declared_sample
from ovcheck.exporting.accepted import AcceptedBlock
from ovcheck.numerics import Array, dtypes, seeded
from ovcheck.plan.points import Points

_MOST_OF_A_SEGMENT = 4096  # points of a sweep; that is over a hundred for each binade of float16
_BINADES_ALIKE = 8  # tensors whose largest magnitudes are further apart go after other hazards


def evenly_spaced(count: int, most: int) -> Array:
    """Up to `most` of the numbers below `count`, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def considered_points(points: Points) -> Array:
    """The numbers of all points, or for a long sweep, of its edges and of a sample of each segment."""
    if not points.swept or points.count <= _MOST_OF_A_SEGMENT:
        return np.arange(points.count)
    spans = points.swept_source.sweep.spans()
    return np.unique(np.concatenate([declared_sample(points), *map(_sample_of, spans)]))


def _sample_of(span: range) -> Array:
    """A seeded number from each of many equal stretches. A fixed stride would repeat the same low bits."""
    if len(span) <= _MOST_OF_A_SEGMENT:
        return np.arange(span.start, span.stop)
    places = np.arange(_MOST_OF_A_SEGMENT) + seeded.uniform(seeded.stream(0, 0), _MOST_OF_A_SEGMENT)
    return np.asarray(span.start + (places * len(span) / _MOST_OF_A_SEGMENT).astype(int))


def varied_points(blocks: Sequence[AcceptedBlock], most: int) -> list[AcceptedBlock]:
    """The blocks, cut down to `most` points in all that differ in kind as far as they can."""
    counts = [accepted.block.count for accepted in blocks]
    if sum(counts) <= most:
        return list(blocks)
    kinds = np.unique(np.vstack([_traits(accepted) for accepted in blocks]), axis=0, return_inverse=True)[1]
    kinds = kinds.reshape(-1)
    chosen = np.zeros(len(kinds), bool)
    wanted = evenly_spaced(kinds.max() + 1, most)
    for turn, kind in enumerate(wanted):
        members = np.flatnonzero(kinds == kind)
        # Probes move a special value through a tensor, and its first and last place reach different code.
        share = -(-most // len(wanted))
        ends = evenly_spaced(len(members), share) if share > 1 else [-(turn % 2)]
        chosen[members[ends]] = True
    extra = np.flatnonzero(chosen)
    chosen[np.setdiff1d(extra, extra[evenly_spaced(len(extra), most)])] = False
    masks = np.split(chosen, np.cumsum(counts)[:-1])
    return [item.take(np.flatnonzero(mask)) for item, mask in zip(blocks, masks, strict=True) if mask.any()]


def _traits(accepted: AcceptedBlock) -> Array:
    """A row of numbers for each point. They tell its tensors' special values, and roughly their sizes."""
    count = accepted.block.count
    columns = [np.zeros(count)]
    for stack in (*(output.value for output in accepted.outputs.values()), *accepted.block.stacks.values()):
        if dtypes.is_string(stack.dtype):
            continue
        rows = stack.astype(np.float64).reshape(len(stack), -1)
        largest = np.abs(rows).max(axis=1, where=np.isfinite(rows), initial=0)
        special = [mask.any(axis=1) for mask in (np.isnan(rows), rows == np.inf, rows == -np.inf)]
        size = np.frexp(largest)[1] // _BINADES_ALIKE
        columns += [np.broadcast_to(column, count) for column in (*special, size)]
    return np.stack(columns, axis=1)
