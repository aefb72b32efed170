"""Runs further points for one finding, and tells which of them have it too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ovcheck.engine.counts import FindingKey, regions
from ovcheck.engine.expected import expected_blocks
from ovcheck.engine.findings.samples import Sample, sample_of
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.trial import Trial
from ovcheck.numerics import Array
from ovcheck.plan.points import Block
from ovcheck.plan.variant import Experiment
from ovcheck.results.kinds import Region
from ovcheck.runtimes.calls import Calls


@dataclass(frozen=True)
class Rerun:
    trial: Trial  # with the kind of session that shows the finding
    experiment: Experiment
    key: FindingKey

    def with_calls(self, calls: Calls) -> "Rerun":
        return replace(self, trial=self.trial.with_calls(calls))

    def without_expect(self) -> "Rerun":
        """The same rerun, judged by the reference: the case's stated outputs hold only for its inputs."""
        return replace(self, experiment=replace(self.experiment, expect={}))

    def check(self, block: Block) -> list[JudgedBlock]:
        return [self.trial.check(expected) for expected in expected_blocks(self.experiment, block)]

    def outputs(self, block: Block) -> Iterator[list[Array] | None]:
        """The outputs of each point, or None where its call failed. That is far quicker than `check`."""
        for expected in expected_blocks(self.experiment, block):
            execution = self.trial.run_expected(expected)
            if execution.later:  # only the verdicts tell which of the calls is the wrong one
                execution = self.trial.judge(expected, execution).execution
            yield from map(execution.outputs_at, range(expected.block.count))

    def failing(self, outcome: JudgedBlock) -> Array:
        """A mask of the points that have this finding."""
        points = outcome.failing(self.key.output, self.key.kind)
        parts = dict(regions(outcome.expected.block.swept, points))
        return parts.get(self.key.region, parts.get(Region.NONE, np.zeros_like(points)))

    def shows(self, outcome: JudgedBlock) -> bool:
        return bool(self.failing(outcome).any())

    def sample(self, outcome: JudgedBlock) -> Sample:
        return sample_of(outcome, self.key.output, self.failing(outcome))
