"""Checks one variant on every target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ovcheck import draws, limits
from ovcheck.case.plan import can_batch
from ovcheck.case.points import Points
from ovcheck.case.variant import Experiment, Variant
from ovcheck.dtypes import Array
from ovcheck.edges import edges
from ovcheck.engine.assess import Examiner, Outcome
from ovcheck.engine.census import Census, Key
from ovcheck.engine.crosscheck import crosscheck
from ovcheck.engine.evidence import Evidence
from ovcheck.engine.execute import Executor
from ovcheck.engine.expectation import Expectation, expectations
from ovcheck.engine.investigate import Investigation
from ovcheck.engine.runs import make_run
from ovcheck.engine.settings import Settings
from ovcheck.engine.table import TableBuilder
from ovcheck.providers.client import Runner
from ovcheck.providers.target import Target
from ovcheck.report.model import Run, Table
from ovcheck.report.witness import Witness

_SAMPLE_POINTS = 256

# Told the share of a variant that has just been done.
Advance = Callable[[float], None]


@dataclass
class VariantResult:
    runs: dict[Target, Run] = field(default_factory=dict)
    table: Table | None = None
    witnesses: dict[str, Witness] = field(default_factory=dict)  # by finding id


@dataclass
class _Side:
    """One target's share of the work."""

    examiner: Examiner
    census: Census = field(default_factory=Census)
    evidence: Evidence = field(default_factory=Evidence)
    origins: dict[Key, tuple[Experiment, int]] = field(default_factory=dict)


class VariantCheck:
    def __init__(
        self, variant: Variant, runners: Sequence[Runner], settings: Settings, advance: Advance
    ) -> None:
        self._variant = variant
        self._advance = advance
        self._sides = {
            runner.target: _Side(Examiner(Executor(runner), settings.strict)) for runner in runners
        }
        self._table = TableBuilder(variant, settings.show_all) if settings.tables else None
        self._offset = 0

    def run(self) -> VariantResult:
        swept = ""
        for experiment in self._variant.experiments():
            points = experiment.points
            swept = "" if experiment.probe else points.swept
            if points.count <= limits.DECLARED_SHAPE_POINTS and not experiment.batched:
                self._declared(
                    experiment, np.arange(points.count), {t: s.census for t, s in self._sides.items()}
                )
            else:
                self._streamed(experiment)
            for side in self._sides.values():
                for key in side.census.tallies:
                    side.origins.setdefault(key, (experiment, self._offset))
            self._offset += points.count
        result = VariantResult(table=self._table.build() if self._table else None)
        for target, side in self._sides.items():
            concluded = [self._investigate(side, key).conclude() for key in _reportable(side.census)]
            result.witnesses |= {finding.id: witness for finding, witness in concluded}
            findings = [finding for finding, _ in concluded]
            result.runs[target] = make_run(self._variant, target, side.census, findings, swept)
        return result

    def _investigate(self, side: _Side, key: Key) -> Investigation:
        experiment, offset = side.origins[key]
        exhibits = side.evidence.exhibits.get(key, [])
        return Investigation(
            self._variant, side.examiner, key, side.census.tallies[key], experiment, exhibits, offset
        )

    def _examine(self, expectation: Expectation, *, batched: bool) -> dict[Target, Outcome]:
        outcomes = {
            target: side.examiner.examine(expectation, batched=batched)
            for target, side in self._sides.items()
        }
        crosscheck(expectation, outcomes)
        return outcomes

    def _declared(self, experiment: Experiment, indices: Array, censuses: dict[Target, Census]) -> None:
        """Runs points one call each, and keeps what the table and the findings need of them."""
        for block in experiment.points.blocks(indices):
            for expectation in expectations(experiment, block):
                outcomes = self._examine(expectation, batched=False)
                for target, outcome in outcomes.items():
                    censuses[target].add(outcome, self._offset)
                    self._sides[target].evidence.add(outcome)
                if self._table:
                    self._table.add(expectation, outcomes)
            if not experiment.probe and len(indices) == experiment.points.count:
                self._advance(block.count / len(indices))

    def _streamed(self, experiment: Experiment) -> None:
        """Counts every point, in batches if it can. Then a sample, with the failures, runs as declared."""
        points = experiment.points
        self._count_all(experiment)
        suspects = [
            number - self._offset
            for side in self._sides.values()
            for tally in side.census.tallies.values()
            for number in tally.suspects()
            if number >= self._offset
        ]
        sampled = {target: Census() for target in self._sides}
        if self._table and not experiment.probe:
            self._table.sampled = True
        self._declared(experiment, np.union1d(_sample(points), np.array(suspects, int)), sampled)
        for target, side in self._sides.items():
            side.census.adopt(sampled[target])

    def _count_all(self, experiment: Experiment) -> None:
        points = experiment.points
        batched = can_batch(points)
        for chunk in points.chunks():
            for block in points.blocks(np.arange(chunk.start, chunk.stop)):
                for expectation in expectations(experiment, block):
                    for target, outcome in self._examine(expectation, batched=batched).items():
                        self._sides[target].census.add(outcome, self._offset)
            if not experiment.probe:
                self._advance(len(chunk) / points.count)


def _reportable(census: Census) -> list[Key]:
    """A dispute casts doubt on the reference, but not on a crash."""
    return [key for key in sorted(census.tallies) if not (census.disputed and key.output)]


def _sample(points: Points) -> Array:
    """The ends, the points beside the dtype's edges, and a seeded sample of the rest."""
    drawn = (draws.uniform(draws.stream(0, 0), _SAMPLE_POINTS) * points.count).astype(int)
    parts = [drawn, np.array([0, points.count - 1])]
    if points.swept:
        sweep = points.swept_column.sweep
        parts.append(sweep.indices_near(edges(sweep.dtype)))
    return np.unique(np.concatenate(parts))
