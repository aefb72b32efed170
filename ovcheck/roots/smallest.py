"""Holds the smallest call that is known to have a fault, and tells whether another call has that fault."""

from collections.abc import Hashable

from ovcheck.engine.shrink import Shrinker
from ovcheck.fuzzing import shrink
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import WRONG, Symptom
from ovcheck.roots.drafts import differ_in_dtypes, is_elementwise_part, same_results
from ovcheck.roots.outcome import DraftResult, DraftRunner, errs_alike, gives_the_same, repeats_some_values

_ATTEMPTS = 40  # in each stage; a node has a dozen settings at most, and each attempt costs a session


class SmallestCall:
    def __init__(self, runner: DraftRunner, draft: Draft, *, steady: bool) -> None:
        """`steady` says that the wrong values are the same in every run, as those of stray memory are not."""
        self.runner = runner
        self.steady = steady
        self._results: dict[Hashable, DraftResult] = {}
        self._shrinker = Shrinker(draft, self.has_the_fault)

    @property
    def draft(self) -> Draft:
        return self._shrinker.best

    @property
    def symptom(self) -> Symptom | None:
        return self.result(self.draft).symptom

    def result(self, draft: Draft) -> DraftResult:
        """What the provider makes of a draft. Equal drafts run only once."""
        key = shrink.content_key(draft)
        if key not in self._results:
            self._results[key] = self.runner.result(draft)
        return self._results[key]

    def take(self, draft: Draft) -> None:
        """Goes on from a draft that is known to show the fault, perhaps by another symptom."""
        self._shrinker.best = draft

    def offer(self, candidate: Draft) -> bool:
        """Takes the candidate if it has the fault, and says whether it has."""
        return self._shrinker.offer([candidate])

    def shrink(self, *passes: shrink.Pass) -> None:
        shrink.shrink(self._shrinker, passes, _ATTEMPTS)

    def has_the_fault(self, candidate: Draft) -> bool:
        """Whether it has the symptom, and is wrong in the same way as far as the two can be compared."""
        mine, result = self.result(self.draft), self.result(candidate)
        if result.symptom != mine.symptom:
            return False
        if not self.steady:
            return True
        if same_results(self.draft, candidate):
            return gives_the_same(mine, result)
        if mine.symptom != WRONG:
            return True
        if differ_in_dtypes(self.draft, candidate):
            return errs_alike(self.draft, mine, candidate, result)
        if is_elementwise_part(self.draft, candidate):
            return repeats_some_values(mine, result)
        return True

    def is_wrong_alike(self, candidate: Draft) -> bool:
        """Whether it has the symptom, with the very same outputs."""
        result = self.result(candidate)
        return result.symptom == self.symptom and gives_the_same(self.result(self.draft), result)
