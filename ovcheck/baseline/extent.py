"""How much of a fault an accepted entry covers in one variant."""

import math

from ovcheck.results.kinds import FindingKind

Failing = tuple[tuple[str, int], ...]  # the points that fail, by the kind of finding, in order of its name

_GROWTH = 0.25  # of the accepted points; the instruction set moves an onset by far less
# Where errors hover around the budget, a count varies between hosts like chance, by about its square root.
_RAGGED_KINDS = (FindingKind.VALUE, FindingKind.DISAGREE)
_DEVIATIONS = 3  # chance rarely goes further
_FEWEST_RAGGED = 4  # with fewer points, the square-root margin would let a fault nearly triple unnoticed


def is_clearly_more(kind: str, now: float, accepted: float) -> bool:
    """Whether more points fail than were accepted, by more than hosts differ."""
    margin = max(_GROWTH * accepted, 1)
    if kind in _RAGGED_KINDS and accepted >= _FEWEST_RAGGED:
        margin = max(margin, _DEVIATIONS * math.sqrt(accepted))
    return now > accepted + margin


def is_alike(one: Failing, other: Failing) -> bool:
    """Whether both have the same kinds of finding, and neither has clearly more points of any."""
    counts = dict(one)
    other_counts = dict(other)
    if counts.keys() != other_counts.keys():
        return False
    return not any(
        is_clearly_more(kind, count, other_counts[kind]) or is_clearly_more(kind, other_counts[kind], count)
        for kind, count in counts.items()
    )
