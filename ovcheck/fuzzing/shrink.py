"""Shrinks a draft, in stages."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from ovcheck.engine.findings.shrink import Shrinker
from ovcheck.fuzzing.candidates import Candidates
from ovcheck.fuzzing.candidates.fewer_nodes import (
    bypassed_nodes,
    earlier_outputs,
    fewer_outputs,
    later_inputs,
)
from ovcheck.fuzzing.candidates.plainer_nodes import fewer_settings, plainer_operators
from ovcheck.fuzzing.candidates.plainer_tensors import plainer_types, plainer_values, smaller_shapes
from ovcheck.fuzzing.draft import REJECTIONS, Draft

Pass = Callable[[Draft], Candidates]


class Stage(NamedTuple):
    passes: Collection[Pass]
    attempts: int


FEWER_NODES = Stage((earlier_outputs, fewer_outputs, later_inputs, bypassed_nodes), 80)


def stages(named: Collection[str], *, deadly: bool) -> list[Stage]:
    """After each, a graph may turn out to be one that is known, and so need no more."""
    plainer = Stage([plainer_types, partial(plainer_operators, named)], 40)
    # A crash often needs its sizes, and each one costs a process.
    smaller = [] if deadly else [Stage([smaller_shapes], 16), Stage([plainer_values], 8)]
    return [FEWER_NODES, Stage([fewer_settings], 30), plainer, *smaller]


def shrink(shrinker: Shrinker[Draft], passes: Collection[Pass], attempts: int) -> None:
    """Each pass goes on from where it last gained, and all are repeated until none gains."""
    most, gained = shrinker.attempts + attempts, True
    while gained:
        gained = False
        for candidates in passes:
            tried = 0
            while shrinker.attempts < most:
                remaining = list(candidates(shrinker.best))[tried:]
                kept = (at for at, make in enumerate(remaining) if shrinker.offer(valid([make]), most))
                if (skipped := next(kept, None)) is None:
                    break
                tried += skipped
                gained = len(passes) > 1 or tried > 0  # what failed before this gain may work now


def tried_once(fails: Callable[[Draft], bool]) -> Callable[[Draft], bool]:
    """The passes come back to the same candidates."""
    known: dict[tuple[bytes, ...], bool] = {}

    def remembering(draft: Draft) -> bool:
        key = draft.serialized, *(tensor.tobytes() for tensor in draft.fed.values())
        if key not in known:
            known[key] = fails(draft)
        return known[key]

    return remembering


def valid(candidates: Iterable[Callable[[], Draft]]) -> Iterator[Draft]:
    for make in candidates:
        with contextlib.suppress(*REJECTIONS):
            yield make()
