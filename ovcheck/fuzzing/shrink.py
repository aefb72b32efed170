"""Shrinks a draft, in stages."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from ovcheck.engine.shrink import Shrinker
from ovcheck.fuzzing.candidates import Candidates
from ovcheck.fuzzing.candidates.fewer_bodies import smaller_bodies, unfolded_bodies
from ovcheck.fuzzing.candidates.fewer_nodes import (
    bypassed_nodes,
    earlier_outputs,
    fewer_outputs,
    later_inputs,
)
from ovcheck.fuzzing.candidates.needless_nodes import without_needless_nodes
from ovcheck.fuzzing.candidates.plainer_nodes import fewer_settings, plainer_operators
from ovcheck.fuzzing.candidates.plainer_tensors import (
    halved_sizes,
    plainer_types,
    plainer_values,
    small_again,
    smaller_shapes,
)
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import REJECTIONS

Pass = Callable[[Draft], Candidates]


class Stage(NamedTuple):
    passes: Collection[Pass]
    attempts: int  # a judgement call: more give a smaller graph, and leave less time for new ones


FEWER_NODES = Stage(
    (
        unfolded_bodies,
        without_needless_nodes,
        earlier_outputs,
        fewer_outputs,
        later_inputs,
        bypassed_nodes,
    ),
    80,
)


def stages(named: Collection[str], excluded: Collection[str] = (), *, deadly: bool) -> list[Stage]:
    """The stages in order. After each, a graph may turn out to be a known one, and need no more."""
    plainer = Stage([plainer_types, partial(plainer_operators, named, excluded)], 40)
    # A crash often needs its sizes, and each crash costs a new process.
    smaller = (
        [] if deadly else [Stage([smaller_shapes], 16), Stage([halved_sizes], 12), Stage([plainer_values], 8)]
    )
    first = FEWER_NODES._replace(passes=[small_again, *FEWER_NODES.passes])
    return [first, Stage([smaller_bodies, fewer_settings], 60), plainer, *smaller]


def draft_shrinker(draft: Draft, fails: Callable[[Draft], bool]) -> Shrinker[Draft]:
    return Shrinker(draft, fails, key=content_key)


def content_key(draft: Draft) -> Hashable:
    """A key that is equal for drafts with the same model and inputs."""
    return draft.serialized, draft.form, *(tensor.tobytes() for tensor in draft.fed.values())


def shrink(shrinker: Shrinker[Draft], passes: Collection[Pass], attempts: int) -> None:
    """Runs the passes until none gains, or the attempts are spent."""
    shrinker.run([partial(_proposals, candidates) for candidates in passes], attempts)


def _proposals(candidates: Pass, draft: Draft) -> list[Callable[[], Draft | None]]:
    return [partial(if_valid, make) for make in candidates(draft)]


def if_valid(make: Callable[[], Draft]) -> Draft | None:
    """Makes the candidate. None if it is not valid."""
    try:
        return make()
    except REJECTIONS:
        return None


def valid(candidates: Iterable[Callable[[], Draft]]) -> Iterator[Draft]:
    """Makes each candidate, and leaves out those that are not valid."""
    return filter(None, map(if_valid, candidates))
