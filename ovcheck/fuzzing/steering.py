"""What earlier graphs have shown, so that a fault that was found does not use up the time."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import Symptom
from ovcheck.fuzzing.traits import Trait, Traits, traits_of
from ovcheck.results.kinds import FindingKind

# A graph that is like a known fault may have another, so one in so many is checked regardless.
_ALWAYS_CHECKED = 8
_FEWEST_REPEATS = 2
_REPEATS_A_SURPRISE = 4


class Shrunk(NamedTuple):
    """A graph with no node to spare. Two that are equal in this have one root."""

    symptom: Symptom
    ops: tuple[str, ...]
    traits: Traits

    @classmethod
    def of(cls, draft: Draft, symptom: Symptom) -> "Shrunk":
        return cls(symptom, tuple(sorted(draft.ops)), traits_of(draft))


@dataclass
class Tally:
    """Of the graphs that have all the traits of a shrunk one."""

    passed: int = 0
    failed: int = 0
    repeats: int = 0  # they shrank to its fault
    surprises: int = 0  # they shrank to another
    further: set[Trait] = field(default_factory=set)  # what else the repeats had at its operators

    def __add__(self, other: "Tally") -> "Tally":
        counts = self.passed + other.passed, self.failed + other.failed
        shrunk = self.repeats + other.repeats, self.surprises + other.surprises
        return Tally(*counts, *shrunk, self.further | other.further)


@dataclass
class History:
    """Of one target."""

    found: dict[str, str] = field(
        default_factory=dict
    )  # each confirmed root, by that before its cause was known
    roots: dict[Shrunk, str] = field(default_factory=dict)
    tallies: defaultdict[Shrunk, Tally] = field(default_factory=partial(defaultdict, Tally))

    def __add__(self, later: "History") -> "History":
        tallies = self.tallies.copy()
        for shrunk, tally in later.tallies.items():
            tallies[shrunk] += tally
        return History(later.found | self.found, later.roots | self.roots, tallies)


class Steering:
    """For one batch on one target. It adds nothing to `before`, and keeps what it learns in `learned`."""

    def __init__(self, before: History) -> None:
        self._before, self.learned = before, History()

    def root(self, shrunk: Shrunk) -> str | None:
        return self._before.roots.get(shrunk) or self.learned.roots.get(shrunk)

    def found(self, root: str) -> str | None:
        return self._before.found.get(root) or self.learned.found.get(root)

    def root_like(self, draft: Draft, symptom: Symptom) -> str | None:
        """That of a shrunk graph with this symptom, whose traits it has."""
        return next((self.root(item) for item in self._matches(draft) if item.symptom == symptom), None)

    def _matches(self, draft: Draft) -> list[Shrunk]:
        traits = traits_of(draft)
        new = (shrunk for shrunk in self.learned.tallies if shrunk not in self._before.tallies)
        return [shrunk for shrunk in (*self._before.tallies, *new) if shrunk.traits <= traits]

    def _steady_tally(self, shrunk: Shrunk, draft: Draft) -> Tally | None:
        """Its tally, if graphs like this one have nearly always shrunk to it."""
        tally = self._before.tallies.get(shrunk, Tally()) + self.learned.tallies.get(shrunk, Tally())
        steady = tally.repeats >= _FEWEST_REPEATS + _REPEATS_A_SURPRISE * tally.surprises
        return tally if steady and _further(shrunk, draft) <= tally.further else None

    def avoids(self, draft: Draft, number: int) -> bool:
        """Whether it would probably fail for a known fault, and so is not worth running."""
        tallies = (self._steady_tally(shrunk, draft) for shrunk in self._matches(draft))
        return bool(number % _ALWAYS_CHECKED) and any(item and item.failed > item.passed for item in tallies)

    def explains(self, draft: Draft, number: int, kind: FindingKind) -> bool:
        """Whether its failure is probably a known fault, and so is not worth judging and shrinking."""
        alike = (shrunk for shrunk in self._matches(draft) if shrunk.symptom.kind is kind)
        return bool(number % _ALWAYS_CHECKED) and any(self._steady_tally(shrunk, draft) for shrunk in alike)

    def count(self, draft: Draft, *, passed: bool) -> None:
        for shrunk in self._matches(draft):
            self.learned.tallies[shrunk] += Tally(int(passed), int(not passed))

    def learn(self, draft: Draft, symptom: Symptom, stages: list[Shrunk], root: str) -> None:
        """The graph shrank through those stages, of which the second has only the traits that it needs."""
        self.learned.roots |= dict.fromkeys(stages, root)
        if len(stages) > 1:
            self.learned.tallies[stages[1]] += Tally()
            self._generalize(stages[1], root)
        for shrunk in self._matches(draft):
            if self.root(shrunk) == root:
                self.learned.tallies[shrunk] += Tally(repeats=1, further=_further(shrunk, draft))
            elif shrunk.symptom.kind is symptom.kind:
                self.learned.tallies[shrunk] += Tally(surprises=1)

    def _generalize(self, new: Shrunk, root: str) -> None:
        """What two shrunk graphs with one root share is likely all that it needs. Its tally will tell."""
        alike = [old for old in (*self._before.tallies, *self.learned.tallies) if self.root(old) == root]
        shared = max((old.traits & new.traits for old in alike if old != new), key=len, default=frozenset())
        if 2 * len(shared) > len(new.traits) and not any(old.traits <= shared for old in alike):
            ops = tuple(sorted({trait[0] for trait in shared}))
            self.learned.roots[general := Shrunk(new.symptom, ops, shared)] = root
            self.learned.tallies[general] += Tally(repeats=1)


def _further(shrunk: Shrunk, draft: Draft) -> set[Trait]:
    """Without their neighbours, which nearly always differ."""
    return {trait for trait in traits_of(draft) - shrunk.traits if trait[0] in shrunk.ops and len(trait) == 2}
