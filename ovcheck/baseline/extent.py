"""How much of a fault an accepted entry covers in one variant."""

import math

from ovcheck.results.kinds import FindingKind

Failing = tuple[tuple[str, int], ...]  # the points that fail, by the kind of finding, in order of its name

_GROWTH = 0.25  # of the accepted points; the instruction set moves an onset by far less
# Where errors hover around the budget, a count varies between hosts like chance, by about its square root.
_RAGGED_KINDS, _DEVIATIONS, _FEWEST_RAGGED = (FindingKind.VALUE, FindingKind.DISAGREE), 3, 4


def is_clearly_more(kind: str, now: float, accepted: float) -> bool:
    margin = max(_GROWTH * accepted, 1)
    if kind in _RAGGED_KINDS and accepted >= _FEWEST_RAGGED:
        margin = max(margin, _DEVIATIONS * math.sqrt(accepted))
    return now > accepted + margin


def is_alike(one: Failing, other: Failing) -> bool:
    counts, others = dict(one), dict(other)
    if counts.keys() != others.keys():
        return False
    return not any(
        is_clearly_more(kind, count, others[kind]) or is_clearly_more(kind, others[kind], count)
        for kind, count in counts.items()
    )
