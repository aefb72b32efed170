"""Counts the verdicts of one leg of a large experiment. Bulk workers and lanes both run this."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ovcheck.case.variant import Experiment
from ovcheck.engine.assess import Examiner, Outcome
from ovcheck.engine.census import Census
from ovcheck.engine.crosscheck import crosscheck
from ovcheck.engine.expectation import Expectation, expectations
from ovcheck.engine.plateaus import Plateaus
from ovcheck.engine.profile import Profile
from ovcheck.providers.target import Target

# Fixed, so that the report does not depend on how many processes shared the legs.
LEG_CHUNKS = 32

Leg = list[range]
Examiners = Mapping[Target, Examiner]


def keep_freed_memory() -> None:
    """Makes each chunk reuse the buffers of the one before.

    glibc hands large blocks back to the kernel, and faulting them in again costs more than the
    arithmetic. It stops doing so for any block smaller than the largest that it has seen freed.
    """
    np.empty(16 * 2**20, np.uint8)


def examine_all(examiners: Examiners, expectation: Expectation, *, batched: bool) -> dict[Target, Outcome]:
    outcomes = {target: item.examine(expectation, batched=batched) for target, item in examiners.items()}
    crosscheck(expectation, outcomes)
    return outcomes


@dataclass(frozen=True)
class Count:
    """An experiment to count, in a form that can be sent to another process."""

    experiment: Experiment
    batched: bool
    strict: bool
    offset: int  # the number of points in the run's earlier experiments
    profile: Profile | None

    def legs(self) -> Iterator[Leg]:
        chunks = self.experiment.points.chunks()
        while leg := list(islice(chunks, LEG_CHUNKS)):
            yield leg

    def blank(self) -> Census:
        return Census(profile=self.profile.blank() if self.profile else None)

    def run(
        self, leg: Leg, examiners: Examiners, counted: Callable[[int], None], *, ahead: bool = False
    ) -> dict[Target, Census]:
        """`counted` is told the size of each chunk that is done.

        With `ahead`, a thread computes the next chunk's reference while this one waits for runners.
        """
        censuses = {target: self.blank() for target in examiners}
        plateaus = (
            Plateaus.find(self.experiment, leg, self.profile) if self.batched and self.profile else None
        )
        steep = [chunk for chunk in leg if not (plateaus and chunk in plateaus)]
        expected: Iterator[Iterable[Expectation]] = map(self._expectations, steep if examiners else ())
        if ahead:
            expected = _one_ahead(expected)
        for chunk in leg:
            living = {target: item for target, item in examiners.items() if not censuses[target].keeps_dying}
            for target in examiners.keys() - living.keys():
                censuses[target].pass_over(len(chunk))
            outcomes = (
                plateaus.examine(chunk, living)
                if plateaus and chunk in plateaus
                else self._examine(next(expected, ()), living)
            )
            for target, outcome in outcomes:
                censuses[target].add(outcome, self.offset)
            counted(len(chunk))
        if plateaus:
            plateaus.settle(examiners, censuses)
        return censuses

    def _examine(
        self, expected: Iterable[Expectation], examiners: Examiners
    ) -> Iterator[tuple[Target, Outcome]]:
        for expectation in expected:
            yield from examine_all(examiners, expectation, batched=self.batched).items()

    def _expectations(self, chunk: range) -> Iterable[Expectation]:
        for block in self.experiment.points.chunk_blocks(chunk):
            yield from expectations(self.experiment, block)


def _one_ahead(chunks: Iterator[Iterable[Expectation]]) -> Iterator[Iterable[Expectation]]:
    def compute() -> list[Expectation]:
        with np.errstate(all="ignore"):
            return list(next(chunks, ()))

    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(compute)
        while computed := coming.result():
            coming = thread.submit(compute)
            yield computed
