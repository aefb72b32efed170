"""The one shrinker: it makes something smaller for as long as that fails in the same way.

A pass only proposes candidates. The shrinker owns the predicate, the budget and what has been tried.
"""

import math
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")
# Lists what could stand in the place of the best so far, the boldest first, and always in the same order.
# A candidate is made only when its turn comes, and is None if it turns out not to be valid.
Pass = Callable[[T], Iterable[Callable[[], T | None]]]

# Halving finds a few items among thousands in fewer attempts than this, and each attempt costs a session.
_LIST_ATTEMPTS = 300


@dataclass
class Shrinker(Generic[T]):
    """Holds the smallest thing that is known to fail."""

    best: T
    fails: Callable[[T], bool]
    key: Callable[[T], Hashable] | None = None  # with it, equal candidates are tried only once
    attempts: int = 0  # a remembered candidate counts too, so that the budget ends every search
    _tried: dict[Hashable, bool] = field(default_factory=dict)

    def offer(self, candidates: Iterable[T], most_attempts: float = math.inf) -> bool:
        """Keeps the first candidate that fails, and says whether one did."""
        for candidate in candidates:
            if self.attempts >= most_attempts:
                break
            self.attempts += 1
            if self._still_fails(candidate):
                self.best = candidate
                return True
        return False

    def _still_fails(self, candidate: T) -> bool:
        if self.key is None:
            return self.fails(candidate)
        key = self.key(candidate)
        if key not in self._tried:
            self._tried[key] = self.fails(candidate)
        return self._tried[key]

    def run(self, passes: Collection[Pass[T]], attempts: int) -> None:
        """Repeats the passes until none gains, or until so many further attempts are spent."""
        most = self.attempts + attempts
        again = True
        while again:
            again = False
            for propose in passes:
                start = 0  # a pass goes on from where it last gained
                while (gained_at := self._first_gain(propose, start, most)) is not None:
                    start = gained_at
                    # What was rejected before this gain may be accepted now.
                    again = len(passes) > 1 or start > 0

    def _first_gain(self, propose: Pass[T], start: int, most_attempts: int) -> int | None:
        """Offers a pass's candidates from `start` on, and returns the position of the one that is kept."""
        if self.attempts >= most_attempts:
            return None
        for position, make in enumerate(list(propose(self.best))[start:], start):
            if self.attempts >= most_attempts:
                break
            candidate = make()
            if candidate is not None and self.offer([candidate]):
                return position
        return None


def shrink_list(
    items: Iterable[T], fails: Callable[[list[T]], bool], most_attempts: int = _LIST_ATTEMPTS
) -> list[T]:
    """Drops ever shorter stretches of hashable items, the last first, until no single item can go."""
    shrinker = Shrinker(list(items), fails, key=tuple)
    length = (len(shrinker.best) + 1) // 2
    while len(shrinker.best) > 1:
        before = len(shrinker.best)
        for start in reversed(range(0, before, length)):
            if rest := shrinker.best[:start] + shrinker.best[start + length :]:
                shrinker.offer([rest], most_attempts)
        if length > 1:
            length = (min(length, len(shrinker.best)) + 1) // 2
        elif len(shrinker.best) == before:
            break
    return shrinker.best
