"""Counts the verdicts of one leg of a large experiment. Bulk workers and lanes both run this."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np

from ovcheck.case.variant import Experiment
from ovcheck.engine.assess import Examiner, Outcome
from ovcheck.engine.census import Census
from ovcheck.engine.crosscheck import crosscheck
from ovcheck.engine.expectation import Expectation, expectations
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
        expected = map(self._expectations, leg if examiners else ())
        for chunk, chunk_expectations in zip_longest(leg, _one_ahead(expected) if ahead else expected):
            living = {target: item for target, item in examiners.items() if not censuses[target].keeps_dying}
            for target in examiners.keys() - living.keys():
                censuses[target].pass_over(len(chunk))
            for expectation in chunk_expectations or ():
                for target, outcome in examine_all(living, expectation, batched=self.batched).items():
                    censuses[target].add(outcome, self.offset)
            counted(len(chunk))
        return censuses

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
