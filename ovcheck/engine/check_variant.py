"""Checks one variant on every target."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ovcheck import limits
from ovcheck.engine.bulk.pool import WorkerPool, count_all
from ovcheck.engine.bulk.shard import SweepJob, check_all
from ovcheck.engine.counts import FindingKey, RunCounts
from ovcheck.engine.default_session import DefaultSession, at_other_size, needs_default_session
from ovcheck.engine.error_histogram import ErrorHistogram
from ovcheck.engine.execute import Executor
from ovcheck.engine.expected import ExpectedBlock, expected_blocks
from ovcheck.engine.findings.build import FindingBuilder
from ovcheck.engine.findings.samples import SampleStore
from ovcheck.engine.judge_block import BlockChecker, JudgedBlock, Outcomes
from ovcheck.engine.run_status import make_run, with_default_session
from ovcheck.engine.settings import Settings
from ovcheck.engine.table.builder import TableBuilder
from ovcheck.numerics import Array, seeded
from ovcheck.numerics.edges import edges
from ovcheck.plan.points import Points, can_batch
from ovcheck.plan.variant import Experiment, Variant
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Note, Remark
from ovcheck.results.report import Accuracy, Run, Table
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.target import Target

_SAMPLE_POINTS = 256

# Told the share of a variant that has just been done.
Advance = Callable[[float], None]


@dataclass
class VariantResult:
    runs: dict[Target, Run] = field(default_factory=dict)
    table: Table | None = None
    counterexamples: dict[str, Counterexample] = field(default_factory=dict)  # by finding id


@dataclass
class _Side:
    """One target's share of the work, in its isolated sessions or in its default ones."""

    checker: BlockChecker
    counts: RunCounts = field(default_factory=RunCounts)
    samples: SampleStore = field(default_factory=SampleStore)
    origins: dict[FindingKey, tuple[Experiment, int]] = field(default_factory=dict)
    causes: set[str] = field(default_factory=set)
    accuracy: Accuracy | None = None
    probes: set[str] = field(default_factory=set)  # those that it ran


class VariantCheck:
    def __init__(
        self,
        variant: Variant,
        runners: Sequence[Runner],
        settings: Settings,
        advance: Advance = lambda share: None,
        workers: WorkerPool | None = None,
    ) -> None:
        self._variant = variant
        self._settings = settings
        self._advance = advance
        self._workers = workers or WorkerPool(1)
        self._sides = {
            runner.target: _Side(BlockChecker(Executor(runner), settings.strict)) for runner in runners
        }
        self._defaults = {
            target: _Side(side.checker, causes=side.causes) for target, side in self._sides.items()
        }
        self._checkers = {target: side.checker for target, side in self._sides.items()}
        self._table = TableBuilder(variant, settings.show_all) if settings.tables else None
        self._offset = 0

    def run(self) -> VariantResult:
        swept = ""
        for experiment in self._variant.experiments():
            points = experiment.points
            swept = "" if experiment.probe else points.swept
            for target, counts in self._check(experiment).items():
                self._record(self._sides[target], experiment, counts)
            self._offset += points.count
        result = VariantResult(table=self._table.build() if self._table else None)
        for target, side in self._sides.items():
            default = self._defaults[target]
            concluded = list(filter(None, (builder.conclude() for builder in self._builders(side, default))))
            result.counterexamples |= {finding.id: counterexample for finding, counterexample in concluded}
            findings = [finding for finding, _ in concluded]
            run = make_run(self._variant, target, side.counts, findings, swept, side.accuracy)
            result.runs[target] = with_default_session(run, default.counts)
        return result

    def _check(self, experiment: Experiment) -> dict[Target, RunCounts]:
        points = experiment.points
        declared = points.count <= limits.DECLARED_SHAPE_POINTS and not experiment.batched
        batched = not declared and can_batch(points)
        errors = ErrorHistogram.for_experiment(experiment)
        job = SweepJob(experiment, batched, self._settings.strict, self._offset, errors)
        if not declared:
            return self._streamed(job)
        totals = {target: job.blank() for target in self._sides}
        self._declared(experiment, np.arange(points.count), totals)
        return totals

    def _record(self, side: _Side, experiment: Experiment, counts: RunCounts) -> None:
        side.counts.merge(counts)
        for key in counts.failing:
            side.origins.setdefault(key, (experiment, self._offset))
        if counts.errors and side.accuracy is None:
            asked = self._settings.exhaustive or not experiment.probe
            exhaustive = asked and experiment.points.swept_source.sweep.has_every_value
            if exhaustive or counts.failing or not experiment.probe:
                side.accuracy = counts.errors.accuracy(experiment, exhaustive=exhaustive)

    def _builders(self, isolated: _Side, default: _Side) -> Iterator[FindingBuilder]:
        """A fault that both sessions have is one finding, and the isolated run shows it."""
        for key in default.counts.failing.keys() & isolated.counts.failing:
            default.samples.by_key.pop(key)
        for side in (isolated, default):
            side.counts.fold_repeated_errors()
            for key in _reportable(side.counts, disputed=isolated.counts.disputed):
                if side is default and key not in default.samples.by_key:
                    continue
                experiment, offset = side.origins[key]
                origin = experiment, side.samples.by_key.get(key, []), offset
                ran = key.probe in default.probes
                yield FindingBuilder(
                    *(self._variant, side.checker, key, side.counts.failing[key], *origin, side.causes),
                    has_default_session=ran,
                    default_session_lacks_it=ran and key not in default.counts.failing,
                )

    def _declared(self, experiment: Experiment, indices: Array, totals: dict[Target, RunCounts]) -> None:
        """Runs points one call each, and keeps what the table and the findings need of them."""
        sessions: dict[Target, DefaultSession] = {}
        first: ExpectedBlock | None = None
        for block in experiment.points.blocks(indices):
            for expected in expected_blocks(experiment, block):
                outcomes = check_all(self._checkers, expected, batched=False)
                for target, outcome in outcomes.items():
                    totals[target].add(outcome, self._offset)
                    self._sides[target].samples.add(outcome)
                if self._settings.default_session and needs_default_session(expected):
                    first = first or expected
                    outcomes = self._in_default_sessions(sessions, outcomes)
                if self._table:
                    self._table.add(expected, outcomes)
            if not experiment.probe and len(indices) == experiment.points.count:
                self._advance(block.count / len(indices))
        if first and sessions and (other := at_other_size(first)):
            for target, session in sessions.items():
                for outcome in session.there_and_back(other, first):
                    self._add_default(target, outcome, experiment, unless_known=True)

    def _in_default_sessions(self, sessions: dict[Target, DefaultSession], isolated: Outcomes) -> Outcomes:
        """Returns what the table should show: the isolated results, unless only the default ones fail."""
        shown = dict(isolated)
        for target, outcome in isolated.items():
            # A hang would cost its timeouts again.
            if outcome.execution.declined or ("", FindingKind.TIMEOUT) in outcome.fault_keys:
                continue
            session = sessions.setdefault(target, DefaultSession(self._checkers[target]))
            default = session.check(outcome.expected)
            self._add_default(target, default, outcome.expected.experiment)
            if default.faults and not outcome.faults and not default.execution.left_all_to_cpu:
                shown[target] = default
        return shown

    def _add_default(
        self, target: Target, outcome: JudgedBlock, experiment: Experiment, unless_known: bool = False
    ) -> None:
        side = self._defaults[target]
        if unless_known:  # a further size is no further point of a finding that is there already
            keys = (*self._sides[target].samples.by_key, *side.counts.failing)
            known = {(key.output, key.kind) for key in keys}
            outcome.faults = [item for item in outcome.faults if (item.output, item.kind) not in known]
        side.counts.add(outcome, self._offset)
        side.samples.add(outcome)
        side.probes.add(experiment.probe)
        for key in side.counts.failing:
            side.origins.setdefault(key, (experiment, self._offset))

    def _streamed(self, job: SweepJob) -> dict[Target, RunCounts]:
        """Counts every point, in batches if it can. Then a sample, with the failures, runs as declared."""
        experiment, points = job.experiment, job.experiment.points
        # A variant's probes are many and small, unless one is so large that it is nearly all the work.
        share = 1 / points.count if not experiment.probe or points.is_bulk else 0
        totals = count_all(job, self._checkers, self._workers, lambda done: self._advance(done * share))
        failing = [failures for counts in totals.values() for failures in counts.failing.values()]
        suspects = [number - self._offset for failures in failing for number in failures.suspects()]
        sampled = {target: RunCounts() for target in self._sides}
        if self._table and not experiment.probe:
            self._table.sampled = True
        self._declared(experiment, np.union1d(_sample(points), np.array(suspects, int)), sampled)
        unconfirmed = [target for target in totals if totals[target].failing.keys() - sampled[target].failing]
        if unconfirmed and job.batched and _batch_changes_the_model(experiment):
            totals = count_all(replace(job, batched=False), self._checkers, self._workers, lambda done: None)
            for target in unconfirmed:
                totals[target].notes[Remark(Note.RAN_UNBATCHED)] = None
        for target, counts in totals.items():
            counts.adopt(sampled[target])
        return totals


def _batch_changes_the_model(experiment: Experiment) -> bool:
    """A batch of single values asks vector code the same question. One more axis asks another."""
    points = experiment.points
    tensors = any(source.size > 1 for source in points.sources.values())
    return tensors and not experiment.probe and points.count <= limits.UNBATCHED_POINTS


def _reportable(counts: RunCounts, *, disputed: bool) -> list[FindingKey]:
    """A dispute casts doubt on the reference, but not on a crash."""
    return [key for key in sorted(counts.failing) if not (disputed and key.output)]


def _sample(points: Points) -> Array:
    """The ends, the points beside the dtype's edges, and a seeded sample of the rest."""
    drawn = (seeded.uniform(seeded.stream(0, 0), _SAMPLE_POINTS) * points.count).astype(int)
    parts = [drawn, np.array([0, points.count - 1])]
    if points.swept:
        sweep = points.swept_source.sweep
        parts.append(sweep.indices_near(edges(sweep.dtype)))
    return np.unique(np.concatenate(parts))
