"""Checks one variant on every target."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ovcheck import limits
from ovcheck.engine.counts import FindingKey, RunCounts
from ovcheck.engine.default_session import DefaultSessions
from ovcheck.engine.error_histogram import ErrorHistogram
from ovcheck.engine.evidence import Evidence
from ovcheck.engine.execute import Executor
from ovcheck.engine.expected import expected_blocks
from ovcheck.engine.findings.build import FindingBuilder
from ovcheck.engine.findings.changed_outputs import changed_outputs
from ovcheck.engine.run_status import make_run, with_default_session
from ovcheck.engine.settings import Settings
from ovcheck.engine.sweep_pieces import SweepJob, check_all, count_all
from ovcheck.engine.table.builder import TableBuilder
from ovcheck.engine.trial import Trial
from ovcheck.engine.ways import Way, declared_sample, way_of
from ovcheck.engine.workers import Cores
from ovcheck.numerics import Array
from ovcheck.plan.points import Block
from ovcheck.plan.variant import Experiment, Variant
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.remarks import Note, Remark
from ovcheck.results.report import Accuracy, Finding, Run, Table
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.target import Target

# Told the share of a variant that has just been done.
Advance = Callable[[float], None]


@dataclass
class VariantResult:
    runs: dict[Target, Run] = field(default_factory=dict)
    table: Table | None = None
    counterexamples: dict[str, Counterexample] = field(default_factory=dict)  # by finding id
    error: str = ""  # how ovcheck itself failed on it


class VariantCheck:
    """Runs and judges the experiments of one variant, and then makes its findings."""

    def __init__(
        self,
        variant: Variant,
        runners: Sequence[Runner],
        settings: Settings,
        advance: Advance = lambda share: None,
        cores: Cores | None = None,
        screened: Mapping[Target, Executor] = {},
    ) -> None:
        self._variant = variant
        self._settings = settings
        self._advance = advance
        self._cores = cores or Cores(1)
        self._trials: dict[Target, Trial] = {}
        for runner in runners:
            executor = screened.get(runner.target) or Executor(runner, variant.session_options)
            self._trials[runner.target] = Trial(executor, settings.strict)
        self._isolated = {target: Evidence() for target in self._trials}
        self._default = {target: Evidence() for target in self._trials}
        self._accuracy: dict[Target, Accuracy | None] = {}
        self._table = TableBuilder(variant, settings.show_all) if settings.tables else None
        self._sharing_memory: dict[Target, Block] = {}  # a point whose outputs may change after the call
        self._offset = 0

    def run(self) -> VariantResult:
        swept = ""
        for experiment in self._variant.experiments():
            points = experiment.points
            swept = "" if experiment.probe else points.swept
            for target, counts in self._check(experiment).items():
                self._record(target, experiment, counts)
            self._offset += points.count
        result = VariantResult(table=self._table.build() if self._table else None)
        for target in self._trials:
            findings: list[Finding] = []
            for builder in self._builders(target):
                if concluded := builder.conclude({finding.cause for finding in findings if finding.cause}):
                    finding, counterexample = concluded
                    findings.append(finding)
                    result.counterexamples[finding.id] = counterexample
            if point := self._sharing_memory.get(target):
                for finding, counterexample in changed_outputs(self._variant, self._trials[target], point):
                    findings.append(finding)
                    result.counterexamples[finding.id] = counterexample
            counts = self._isolated[target].counts
            run = make_run(self._variant, target, counts, findings, swept, self._accuracy.get(target))
            result.runs[target] = with_default_session(run, self._default[target].counts)
        return result

    def _check(self, experiment: Experiment) -> dict[Target, RunCounts]:
        points = experiment.points
        way = way_of(experiment)
        errors = ErrorHistogram.for_experiment(experiment)
        job = SweepJob(experiment, way is Way.BATCHED, self._settings.strict, self._offset, errors)
        if way is not Way.DECLARED:
            return self._count_streamed(job)
        totals = {target: job.blank() for target in self._trials}
        self._run_as_declared(experiment, np.arange(points.count), totals)
        return totals

    def _record(self, target: Target, experiment: Experiment, counts: RunCounts) -> None:
        """Adds an experiment's counts to the run. The first sweep worth showing gives the run's accuracy."""
        self._isolated[target].counts.merge(counts)
        self._isolated[target].credit(experiment, self._offset)
        if counts.errors and self._accuracy.get(target) is None:
            asked = self._settings.exhaustive or not experiment.probe
            exhaustive = asked and experiment.points.swept_source.sweep.has_every_value
            if exhaustive or counts.failing or not experiment.probe:
                self._accuracy[target] = counts.errors.accuracy(experiment, exhaustive=exhaustive)

    def _builders(self, target: Target) -> Iterator[FindingBuilder]:
        """Yields a builder for each finding. A finding of both sessions is built from the isolated one."""
        isolated = self._isolated[target]
        default = self._default[target]
        in_isolated = set(isolated.counts.failing)
        in_default = set(default.counts.failing)
        for evidence in (isolated, default):
            evidence.counts.fold_repeated_errors()
            for key in _reportable_keys(evidence.counts, disputed=isolated.counts.disputed):
                if evidence is default and key in in_isolated:
                    continue
                experiment, offset = evidence.origins[key]
                failures = evidence.counts.failing[key]
                samples = evidence.samples.by_key.get(key, [])
                ran_in_default = key.probe in default.probes
                yield FindingBuilder(
                    self._variant,
                    self._trials[target],
                    key,
                    failures,
                    experiment,
                    samples,
                    offset,
                    has_default_session=ran_in_default,
                    default_session_lacks_it=ran_in_default and key not in in_default,
                )

    def _run_as_declared(
        self, experiment: Experiment, indices: Array, totals: dict[Target, RunCounts]
    ) -> None:
        """Runs points one call each, and keeps what the table and the findings need of them."""
        sessions = DefaultSessions(experiment, self._offset, self._trials, self._default)
        for block in experiment.points.blocks(indices):
            for expected in expected_blocks(experiment, block):
                outcomes = check_all(self._trials, expected, batched=False)
                for target, outcome in outcomes.items():
                    totals[target].add(outcome, self._offset)
                    self._isolated[target].samples.add(outcome)
                if self._settings.default_session:
                    outcomes = sessions.check(expected, outcomes)
                if self._table:
                    self._table.add(expected, outcomes)
            if not experiment.probe and len(indices) == experiment.points.count:
                self._advance(block.count / len(indices))
        for target, trial in self._trials.items():
            point = sessions.point_run_on(target)
            if point and trial.runner.shares_memory and self._settings.kept_outputs:
                self._sharing_memory.setdefault(target, point)
        sessions.check_other_size(self._isolated)

    def _count_streamed(self, job: SweepJob) -> dict[Target, RunCounts]:
        """Counts every point, in batches if it can. Then a sample, with the failures, runs as declared."""
        experiment = job.experiment
        points = experiment.points
        # A variant's probes are many and small, unless one is so large that it is nearly all the work.
        share = 1 / points.count if not experiment.probe or points.is_bulk else 0
        totals = count_all(job, self._trials, self._cores, lambda done: self._advance(done * share))
        failing = [failures for counts in totals.values() for failures in counts.failing.values()]
        suspects = [number - self._offset for failures in failing for number in failures.suspects()]
        sampled = {target: RunCounts() for target in self._trials}
        if self._table and not experiment.probe:
            self._table.sampled = True
        self._run_as_declared(
            experiment, np.union1d(declared_sample(points), np.array(suspects, int)), sampled
        )
        unconfirmed = [target for target in totals if totals[target].failing.keys() - sampled[target].failing]
        if unconfirmed and job.batched and _batch_changes_the_model(experiment):
            totals = count_all(replace(job, batched=False), self._trials, self._cores, lambda done: None)
            for target in unconfirmed:
                totals[target].notes[Remark(Note.RAN_UNBATCHED)] = None
        for target, counts in totals.items():
            counts.adopt(sampled[target])
        return totals


def _batch_changes_the_model(experiment: Experiment) -> bool:
    """Whether batching changes the case's model, and the points are few enough to run one by one.

    A batch of single values reaches the same vector code. One more axis on a tensor may reach other code.
    """
    points = experiment.points
    has_tensor_input = any(source.size > 1 for source in points.sources.values())
    return has_tensor_input and not experiment.probe and points.count <= limits.UNBATCHED_POINTS


def _reportable_keys(counts: RunCounts, *, disputed: bool) -> list[FindingKey]:
    """The keys that become findings. A dispute casts doubt on wrong outputs, but not on a failed call."""
    return [key for key in sorted(counts.failing) if not (disputed and key.output)]
