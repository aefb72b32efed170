"""Keeps a few failing and passing points of each finding, to confirm and explain it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ovcheck.engine.counts import FindingKey, keyed_mismatches
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.findings.simulation import CauseInput
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.stacks import take_rows
from ovcheck.numerics.ulp import ordinal

# Every cause is simulated on every sample, so larger ones cost time, and smaller ones let a wrong cause fit.
_FAILING_POINTS = 48  # in a sample
_PASSING_POINTS = 128
_ELEMENTS = 20_000  # in one input of a sample's failing points, and again of its passing ones
_SAMPLES = 8  # kept for each finding: those with the smallest inputs


class Sample(NamedTuple):
    """Some points of one block, with what the target gave for one output."""

    expected: ExpectedBlock
    failing: Array  # a mask over the points
    got: Array | None  # None when no values were compared
    verdicts: Array | None
    example: JudgedBlock | None  # the plainest failing point alone
    at_onset: bool = False  # it holds the last step of a bisection between floats

    @property
    def size(self) -> int:
        """The number of elements in one point's inputs."""
        return sum(rows[0, ...].size for rows in self.expected.block.stacks.values())

    def cause_input_of_failures(self, output: str) -> CauseInput:
        """The sample's failing points alone, in the form that a cause's simulation takes.

        `output` names the output that the sample was taken for. Its values must have been compared.
        """
        assert self.got is not None
        at_failures = self.expected.take(np.flatnonzero(self.failing))
        block = at_failures.block
        got = take_rows(self.got, self.failing)
        return CauseInput(block.subject, block.stacks, output, truth=at_failures.truths[output], got=got)


def _evenly_spread(positions: Array, most: int) -> Array:
    """At most `most` of the positions, evenly spread, with both ends."""
    if len(positions) <= most:
        return positions
    return positions.take(np.linspace(0, len(positions) - 1, most).astype(int))


def _at_onset(swept: Array | None, failing: Array) -> bool:
    """Whether the points are a failing float and its passing neighbour, both finite and not zero."""
    if swept is None or not dtypes.is_float(swept.dtype):
        return False
    if len(failing) != 2 or failing.tolist() != [True, False]:
        return False
    bad, good = (ordinal(value, swept.dtype) for value in swept)
    return abs(bad - good) == 1 and bool(np.isfinite(swept).all() and swept.all())


def sample_of(outcome: JudgedBlock, output: str, failing: Array) -> Sample:
    """Some of the block's points that are in the mask `failing`, and some that pass."""
    block = outcome.expected.block
    mismatched = np.any([failing, *(mismatch.points for mismatch in outcome.mismatches)], axis=0)
    size = max((rows[0, ...].size for rows in block.stacks.values()), default=1)
    most_points = max(2, _ELEMENTS // max(size, 1))
    bad = np.flatnonzero(failing)
    if block.swept is not None:
        bad = bad[np.argsort(np.abs(block.swept[bad].astype(np.float64)), kind="stable")]
    at_onset = _at_onset(block.swept, failing) and bool(outcome.judged.all())
    # An onset's neighbour stays even if it has another mismatch.
    passing = ~failing if at_onset else outcome.judged & ~mismatched
    good = _evenly_spread(np.flatnonzero(passing), min(most_points, _PASSING_POINTS))
    positions = np.sort(np.concatenate([_evenly_spread(bad, min(most_points, _FAILING_POINTS)), good]))
    got = outcome.got.get(output)
    verdicts = outcome.verdicts.get(output)
    return Sample(
        outcome.expected.take(positions),
        failing[positions],
        None if got is None else take_rows(got, positions),
        None if verdicts is None else take_rows(verdicts, positions),
        outcome.point(int(bad[0])) if bad.size else None,
        at_onset,
    )


@dataclass
class SampleStore:
    by_key: dict[FindingKey, list[Sample]] = field(default_factory=dict)

    def add(self, outcome: JudgedBlock) -> None:
        for key, points, _ in keyed_mismatches(outcome):
            kept = self.by_key.setdefault(key, [])
            kept.append(sample_of(outcome, key.output, points))
            kept.sort(key=lambda item: item.size)
            del kept[_SAMPLES:]
