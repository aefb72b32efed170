"""What earlier graphs have shown, so that a fault that was found does not use up the time."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.rare_passes import FiredPasses
from ovcheck.fuzzing.symptom import Symptom
from ovcheck.fuzzing.traits import Trait, Traits, traits_of
from ovcheck.results.kinds import FindingKind

# These four are judgement calls. Each trades time spent on a known fault against missing a new one like it.

# A graph that is like a known fault may have another fault, so one in this many is checked anyway. Those
# checks also let a tally learn that it is wrong.
_ALWAYS_CHECKED = 8
# This many graphs must shrink to a fault before similar graphs are passed over. The first made the tally,
# so the second is the least proof that its traits predict the fault.
_FEWEST_REPEATS = 2
# Each similar graph that shrank to a different fault takes this many more repeats to outweigh. So graphs are
# passed over only while more than four in five similar graphs have shrunk to the known fault.
_REPEATS_PER_SURPRISE = 4
# Two shrunk graphs with one root must share more than this much of the newer one's traits. Fewer traits
# would also describe many graphs that have nothing to do with the fault.
_LEAST_SHARED_TRAITS = 0.5


class Shrunk(NamedTuple):
    """Describes a graph with no node to spare. Two graphs with equal descriptions have the same root."""

    symptom: Symptom
    ops: tuple[str, ...]
    traits: Traits

    @classmethod
    def of(cls, draft: Draft, symptom: Symptom) -> "Shrunk":
        return cls(symptom, tuple(sorted(draft.ops)), traits_of(draft))


@dataclass
class Tally:
    """What became of the graphs that have all the traits of a shrunk one."""

    passed: int = 0
    failed: int = 0
    repeats: int = 0  # they shrank to its fault
    surprises: int = 0  # they shrank to another
    further: set[Trait] = field(default_factory=set)  # what else the repeats had at its operators

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            passed=self.passed + other.passed,
            failed=self.failed + other.failed,
            repeats=self.repeats + other.repeats,
            surprises=self.surprises + other.surprises,
            further=self.further | other.further,
        )


@dataclass
class History:
    """What some batches have shown of one target."""

    # Each confirmed root, by the root that was suspected before its cause was known.
    found: dict[str, str] = field(default_factory=dict)
    roots: dict[Shrunk, str] = field(default_factory=dict)
    tallies: defaultdict[Shrunk, Tally] = field(default_factory=partial(defaultdict, Tally))
    passes: FiredPasses = field(default_factory=FiredPasses)

    def __add__(self, later: "History") -> "History":
        """Merges two histories. Where they name different roots, the earlier history holds."""
        tallies = self.tallies.copy()
        for shrunk, tally in later.tallies.items():
            tallies[shrunk] += tally
        return History(
            later.found | self.found, later.roots | self.roots, tallies, self.passes + later.passes
        )


class Steering:
    """Tells which graphs of one batch are not worth the time on one target.

    It adds nothing to the history that it is given, and keeps what it learns in `learned`.
    """

    def __init__(self, before: History) -> None:
        self._before = before
        self.learned = History()

    def root(self, shrunk: Shrunk) -> str | None:
        """The root that this shrunk graph is known to have."""
        return self._before.roots.get(shrunk) or self.learned.roots.get(shrunk)

    def found(self, root: str) -> str | None:
        """The confirmed root that a suspected one has turned out to be."""
        return self._before.found.get(root) or self.learned.found.get(root)

    def root_like(self, draft: Draft, symptom: Symptom) -> str | None:
        """The root of the first shrunk graph that has this symptom, and no trait that the draft lacks."""
        for shrunk in self._matches(draft):
            if shrunk.symptom == symptom:
                return self.root(shrunk)
        return None

    def avoids(self, draft: Draft, number: int) -> bool:
        """Whether graph `number` would probably fail for a known fault, and so is not worth running."""
        if number % _ALWAYS_CHECKED == 0:
            return False
        for shrunk in self._matches(draft):
            tally = self._tally(shrunk)
            if tally.failed > tally.passed and self._predicts(shrunk, draft):
                return True
        return False

    def explains(self, draft: Draft, number: int, kind: FindingKind) -> bool:
        """Whether that graph's failure is probably a known fault, and so not worth judging and shrinking."""
        if number % _ALWAYS_CHECKED == 0:
            return False
        alike = [shrunk for shrunk in self._matches(draft) if shrunk.symptom.kind is kind]
        return any(self._predicts(shrunk, draft) for shrunk in alike)

    def count(self, draft: Draft, *, passed: bool) -> None:
        """Adds a graph's pass or failure to the tally of each shrunk graph whose traits it has."""
        outcome = Tally(passed=1) if passed else Tally(failed=1)
        for shrunk in self._matches(draft):
            self.learned.tallies[shrunk] += outcome

    def learn(self, draft: Draft, symptom: Symptom, stages: list[Shrunk], root: str) -> None:
        """Records that a graph has this root, and shrank to it through those stages, if any."""
        self.learned.roots |= dict.fromkeys(stages, root)
        if len(stages) > 1:
            essential = stages[1]  # the first that has only the traits that the fault needs
            self.learned.tallies.setdefault(essential, Tally())
            self._generalize(essential, root)
        for shrunk in self._matches(draft):
            if self.root(shrunk) == root:
                self.learned.tallies[shrunk] += Tally(repeats=1, further=_further_traits(shrunk, draft))
            elif shrunk.symptom.kind is symptom.kind:
                self.learned.tallies[shrunk] += Tally(surprises=1)

    def _tallied(self) -> list[Shrunk]:
        """The shrunk graphs that have a tally, oldest first."""
        new = [shrunk for shrunk in self.learned.tallies if shrunk not in self._before.tallies]
        return [*self._before.tallies, *new]

    def _matches(self, draft: Draft) -> list[Shrunk]:
        """The tallied graphs of which the draft has every trait."""
        traits = traits_of(draft)
        return [shrunk for shrunk in self._tallied() if shrunk.traits <= traits]

    def _tally(self, shrunk: Shrunk) -> Tally:
        return self._before.tallies.get(shrunk, Tally()) + self.learned.tallies.get(shrunk, Tally())

    def _predicts(self, shrunk: Shrunk, draft: Draft) -> bool:
        """Whether graphs like the draft have nearly always shrunk to `shrunk`, and it has no new trait."""
        tally = self._tally(shrunk)
        is_steady = tally.repeats >= _FEWEST_REPEATS + _REPEATS_PER_SURPRISE * tally.surprises
        return is_steady and _further_traits(shrunk, draft) <= tally.further

    def _generalize(self, new: Shrunk, root: str) -> None:
        """Starts a tally for the traits that `new` shares with the closest other graph of that root.

        They are likely all that the fault needs. The tally will tell.
        """
        same_root = [old for old in self._tallied() if self.root(old) == root]
        overlaps = [old.traits & new.traits for old in same_root if old != new]
        shared = max(overlaps, key=len, default=frozenset())
        if len(shared) <= _LEAST_SHARED_TRAITS * len(new.traits):
            return
        if any(old.traits <= shared for old in same_root):  # an older tally is at least as general
            return
        ops = tuple(sorted({trait[0] for trait in shared}))
        general = Shrunk(new.symptom, ops, shared)
        self.learned.roots[general] = root
        self.learned.tallies[general] += Tally(repeats=1)


def _further_traits(shrunk: Shrunk, draft: Draft) -> set[Trait]:
    """The types and attributes that the draft has at the shrunk graph's operators, and `shrunk` lacks.

    Such traits have two items. Traits of three items name a neighbour, which nearly always differs.
    """
    extra = traits_of(draft) - shrunk.traits
    return {trait for trait in extra if trait[0] in shrunk.ops and len(trait) == 2}
