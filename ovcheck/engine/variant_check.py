"""Checks one variant on every target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ovcheck import draws, limits
from ovcheck.case.plan import can_batch
from ovcheck.case.points import Points
from ovcheck.case.variant import Experiment, Variant
from ovcheck.dtypes import Array
from ovcheck.edges import edges
from ovcheck.engine.assess import Examiner
from ovcheck.engine.bulk import Crew, count_all
from ovcheck.engine.census import Census, Key
from ovcheck.engine.counting import Count, examine_all
from ovcheck.engine.evidence import Evidence
from ovcheck.engine.execute import Executor
from ovcheck.engine.expectation import expectations
from ovcheck.engine.investigate import Investigation
from ovcheck.engine.profile import Profile
from ovcheck.engine.runs import make_run
from ovcheck.engine.settings import Settings
from ovcheck.engine.table import TableBuilder
from ovcheck.providers.client import Runner
from ovcheck.providers.target import Target
from ovcheck.report.accuracy_model import Accuracy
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
    causes: set[str] = field(default_factory=set)
    accuracy: Accuracy | None = None


class VariantCheck:
    def __init__(
        self, variant: Variant, runners: Sequence[Runner], settings: Settings, advance: Advance, crew: Crew
    ) -> None:
        self._variant = variant
        self._settings = settings
        self._advance = advance
        self._crew = crew
        self._sides = {
            runner.target: _Side(Examiner(Executor(runner), settings.strict)) for runner in runners
        }
        self._examiners = {target: side.examiner for target, side in self._sides.items()}
        self._table = TableBuilder(variant, settings.show_all) if settings.tables else None
        self._offset = 0

    def run(self) -> VariantResult:
        swept = ""
        for experiment in self._variant.experiments():
            points = experiment.points
            swept = "" if experiment.probe else points.swept
            for target, census in self._check(experiment).items():
                self._record(self._sides[target], experiment, census)
            self._offset += points.count
        result = VariantResult(table=self._table.build() if self._table else None)
        for target, side in self._sides.items():
            side.census.fold_repeated_errors()
            concluded = [self._investigate(side, key).conclude() for key in _reportable(side.census)]
            result.witnesses |= {finding.id: witness for finding, witness in concluded}
            findings = [finding for finding, _ in concluded]
            result.runs[target] = make_run(self._variant, target, side.census, findings, swept, side.accuracy)
        return result

    def _check(self, experiment: Experiment) -> dict[Target, Census]:
        points = experiment.points
        declared = points.count <= limits.DECLARED_SHAPE_POINTS and not experiment.batched
        batched = not declared and can_batch(points)
        count = Count(
            experiment, batched, self._settings.strict, self._offset, Profile.for_experiment(experiment)
        )
        if not declared:
            return self._streamed(count)
        censuses = {target: count.blank() for target in self._sides}
        self._declared(experiment, np.arange(points.count), censuses)
        return censuses

    def _record(self, side: _Side, experiment: Experiment, census: Census) -> None:
        side.census.merge(census)
        for key in census.tallies:
            side.origins.setdefault(key, (experiment, self._offset))
        if census.profile and side.accuracy is None:
            asked = self._settings.exhaustive or not experiment.probe
            exhaustive = asked and experiment.points.swept_column.sweep.has_every_value
            if exhaustive or census.tallies or not experiment.probe:
                side.accuracy = census.profile.accuracy(experiment, exhaustive=exhaustive)

    def _investigate(self, side: _Side, key: Key) -> Investigation:
        experiment, offset = side.origins[key]
        exhibits = side.evidence.exhibits.get(key, [])
        return Investigation(
            self._variant,
            side.examiner,
            key,
            side.census.tallies[key],
            experiment,
            exhibits,
            offset,
            causes=side.causes,
        )

    def _declared(self, experiment: Experiment, indices: Array, censuses: dict[Target, Census]) -> None:
        """Runs points one call each, and keeps what the table and the findings need of them."""
        for block in experiment.points.blocks(indices):
            for expectation in expectations(experiment, block):
                outcomes = examine_all(self._examiners, expectation, batched=False)
                for target, outcome in outcomes.items():
                    censuses[target].add(outcome, self._offset)
                    self._sides[target].evidence.add(outcome)
                if self._table:
                    self._table.add(expectation, outcomes)
            if not experiment.probe and len(indices) == experiment.points.count:
                self._advance(block.count / len(indices))

    def _streamed(self, count: Count) -> dict[Target, Census]:
        """Counts every point, in batches if it can. Then a sample, with the failures, runs as declared."""
        experiment, points = count.experiment, count.experiment.points
        # A variant's probes are many and small, unless one is so large that it is nearly all the work.
        share = 1 / points.count if not experiment.probe or points.is_bulk else 0
        censuses = count_all(count, self._examiners, self._crew, lambda done: self._advance(done * share))
        suspects = [
            number - self._offset
            for census in censuses.values()
            for tally in census.tallies.values()
            for number in tally.suspects()
        ]
        sampled = {target: Census() for target in self._sides}
        if self._table and not experiment.probe:
            self._table.sampled = True
        self._declared(experiment, np.union1d(_sample(points), np.array(suspects, int)), sampled)
        unconfirmed = [
            target for target, census in censuses.items() if census.tallies.keys() - sampled[target].tallies
        ]
        if unconfirmed and count.batched and _batch_changes_the_model(experiment):
            censuses = count_all(
                replace(count, batched=False), self._examiners, self._crew, lambda done: None
            )
            for target in unconfirmed:
                censuses[target].notes[
                    "it failed in batches but not as declared, so each point ran alone"
                ] = None
        for target, census in censuses.items():
            census.adopt(sampled[target])
        return censuses


def _batch_changes_the_model(experiment: Experiment) -> bool:
    """A batch of single values asks vector code the same question. One more axis asks another."""
    points = experiment.points
    tensors = any(column.size > 1 for column in points.columns.values())
    return tensors and not experiment.probe and points.count <= limits.UNBATCHED_POINTS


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
