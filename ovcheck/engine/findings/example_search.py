"""Looks for the plainest call that shows a finding at its worst."""

from collections.abc import Iterator, Sequence

import numpy as np

from ovcheck.engine.findings.ordinary import is_ordinary, ordinary_points
from ovcheck.engine.findings.rerun import Rerun
from ovcheck.engine.findings.samples import Sample
from ovcheck.engine.findings.severity import OF_WIDE_INTEGERS, grade
from ovcheck.engine.findings.smaller_inputs import shrink_inputs
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.shrink import Shrinker
from ovcheck.plan.points import Block
from ovcheck.results.kinds import Severity

# These causes need an extreme input, so a failure on an ordinary input would be a different fault.
OF_EXTREME_INPUTS = (
    *("negated-comparison", "dropped-nan", "clamped-infinity", "early-exp-overflow", "signed-low-half"),
    *OF_WIDE_INTEGERS,
)
_MOST_ELEMENTS = 2**22  # each try copies the inputs, and runs the reference again
_SAMPLED_POINTS = 12  # of each kind, ordinary and extreme; each is run and graded alone


class ExampleSearch:
    """Holds the best example so far, with its grade."""

    def __init__(self, rerun: Rerun, outcome: JudgedBlock) -> None:
        self.rerun = rerun
        self.outcome = outcome
        self.grade = grade(outcome, rerun.key)

    def _adopt_if_worse(self, block: Block, *, if_equal: bool) -> bool:
        """Makes the point the example if it fails with a worse severity, or with `if_equal` the same one."""
        outcome = self.rerun.check(block)[-1]
        if not self.rerun.shows(outcome):
            return False
        graded = grade(outcome, self.rerun.key)
        is_worse = graded.severity.rank < self.grade.severity.rank
        if is_worse or (if_equal and graded.severity is self.grade.severity):
            self.outcome = outcome
            self.grade = graded.with_ids_of(self.grade)
            return True
        self.grade = self.grade.with_ids_of(graded)
        return False

    def _may_be_worse(self) -> bool:
        return self.grade.severity not in (Severity.SERIOUS, Severity.UNSUPPORTED)

    def try_samples(self, samples: Sequence[Sample]) -> None:
        """Tries other failing points. The example is the point nearest to zero, and need not be the worst."""
        failing_count = sum(int(sample.failing.sum()) for sample in samples)
        if not self._may_be_worse() or failing_count < 2:  # the only failing point is the example
            return
        ordinary = []
        extreme = []
        for point in _failing_points(samples):
            if all(is_ordinary(tensor) for tensor in point.tensors.values()):
                ordinary.append(point)
            else:
                extreme.append(point)
        self._try_some(ordinary)
        if self.grade.severity.rank > Severity.EXTREME.rank:
            self._try_some(extreme)

    def _try_some(self, points: Sequence[Block]) -> None:
        step = 1 + len(points) // _SAMPLED_POINTS
        for point in points[::step]:
            if self._may_be_worse():
                self._adopt_if_worse(point, if_equal=False)

    def try_ordinary(self) -> None:
        """Tries the call with ordinary values, in case the finding does not need the extreme ones."""
        block = self.outcome.expected.block
        if not self._may_be_worse() or any(tensor.size > _MOST_ELEMENTS for tensor in block.tensors.values()):
            return
        is_extreme = Severity.EXTREME in (self.grade.severity, self.grade.in_ids)
        for point in ordinary_points(block, scale_any=is_extreme):
            if self._adopt_if_worse(point, if_equal=False) and not self._may_be_worse():
                return

    def shrink(self, *, repeat: bool) -> None:
        """Makes the example smaller and plainer.

        With `repeat`, the finding repeats one of another opset. It then keeps its severity, and also its
        shapes, because each new shape costs a session.
        """
        outcome = self.outcome
        graded = self.grade
        shrinker = Shrinker(
            self.outcome.expected.block, lambda block: self._adopt_if_worse(block, if_equal=True)
        )
        shrink_inputs(shrinker, None if repeat else graded.element)
        if repeat and self.grade.severity is not graded.severity:
            self.outcome = outcome
            self.grade = graded


def _failing_points(samples: Sequence[Sample]) -> Iterator[Block]:
    for sample in samples:
        yield from map(sample.expected.block.point, np.flatnonzero(sample.failing).tolist())
