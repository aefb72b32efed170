"""Checks variants on all cores, and gathers the Report."""

import contextlib
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import structs

from ovcheck import __version__
from ovcheck.engine.check_group import Group, check_group, start_in_worker
from ovcheck.engine.check_variant import VariantResult
from ovcheck.engine.run_status import skipped_run
from ovcheck.engine.settings import Settings
from ovcheck.engine.sweep_pieces import keep_freed_memory
from ovcheck.engine.workers import POLL_SECONDS, Cores, Workers, WorkerSetup
from ovcheck.ir.graph import Graph
from ovcheck.ir.schemas import default_opset
from ovcheck.plan.variant import Variant
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.host import describe_host
from ovcheck.results.remarks import Reason, Remark
from ovcheck.results.report import FORMAT, CaseInfo, Report, Run
from ovcheck.runtimes.pool import Pool
from ovcheck.runtimes.process import Stopped

# More runners cost more to start than they save on work shorter than this.
_SECONDS_BEFORE_MORE_JOBS = 1.0
_VARIANTS_FOR_WORKER = 200  # fewer do not repay its start
_GROUP_VARIANTS = 64  # more would fill packs better, and leave a job idle for longer at the end

# Told how many variants' worth of work has been done so far.
Progress = Callable[[float], None]
Finished = Callable[[VariantResult], None]  # told of each variant as soon as it is checked, from any thread
_Results = dict[int, VariantResult]  # by the variant's position, so that the report's order never varies


@dataclass(frozen=True)
class CheckResult:
    report: Report
    counterexamples: Mapping[str, Counterexample]  # by finding id
    interrupted: bool = False
    input_errors: Sequence[str] = ()
    models: Mapping[str, Sequence[Graph]] = field(default_factory=dict)  # the user's own files, by case


class Scheduler:
    """Checks groups of variants side by side.

    Threads are mostly enough, because providers work in other processes. But nearly half of a scan is Python,
    so in a long scan each job but the first has a worker.
    """

    def __init__(
        self, variants: Sequence[Variant], pool: Pool, settings: Settings, finished: Finished
    ) -> None:
        self.results: _Results = {}
        self._variants = variants
        self._pool = pool
        self._settings = settings
        self._finished = finished
        self._cores = Cores(settings.jobs)
        self._shares_done: dict[int, float] = {}  # by position
        self._follows = _at_default_opset(variants) if settings.packed else {}
        self._waiting: deque[list[int]] = deque()  # each group's positions
        self._running: dict[Future[_Results], list[int]] = {}

    def run(self, progress: Progress) -> None:
        """Fills `results`."""
        self._waiting.extend(self._groups())
        with self._workers() as workers, contextlib.closing(self._cores):
            try:
                self._hand_out_groups(workers, progress)
            except BaseException:
                self._pool.close()  # before the workers, or a sweep would report their end as its failure
                raise

    def _hand_out_groups(self, workers: Workers[Group, _Results], progress: Progress) -> None:
        """Starts with one job, and adds the others once the work has proved long."""
        started = time.monotonic()
        jobs = 1
        while (self._waiting or self._running) and not self._pool.closed:
            is_long = time.monotonic() - started > _SECONDS_BEFORE_MORE_JOBS
            if is_long and jobs < self._settings.jobs and not self._cores.are_taken:
                jobs += 1
            while len(self._running) < jobs and self._next_group_is_ready():
                positions = self._waiting.popleft()
                group = {position: self._variant(position) for position in positions}
                self._running[workers.submit(group)] = positions
            progress(sum(self._shares_done.copy().values()))  # other threads add to it
            self._collect_finished_groups()

    def _workers(self) -> Workers[Group, _Results]:
        jobs = self._settings.jobs
        # The first group is under way before a second job starts.
        shared_variants = sum(len(group) for group in list(self._waiting)[1:])
        is_long_scan = self._settings.packed and shared_variants >= _VARIANTS_FOR_WORKER
        setup = WorkerSetup(partial(start_in_worker, self._pool.working, self._pool.timeout, self._settings))
        return Workers(self._check_here, setup, jobs=jobs, jobs_here=1 if is_long_scan else jobs)

    def _groups(self) -> list[list[int]]:
        """The positions that a job takes together: large groups first, and those that follow others last."""
        if self._settings.packed and any(target.runtime.packs for target in self._pool.working):
            groups = self._packable_groups()
        else:
            groups = [[position] for position in range(len(self._variants))]
        return sorted(groups, key=lambda group: (group[0] in self._follows, -len(group)))

    def _packable_groups(self) -> list[list[int]]:
        """Groups of even size, each of one opset, because only such variants can share a model."""
        alike = defaultdict(list)
        for position, variant in enumerate(self._variants):
            alike[variant.opset, position in self._follows].append(position)
        groups: list[list[int]] = []
        for positions in alike.values():
            count = math.ceil(len(positions) / _GROUP_VARIANTS)
            groups += [part.tolist() for part in np.array_split(positions, count)]
        return groups

    def _next_group_is_ready(self) -> bool:
        """Whether the next group may start.

        A variant at another opset follows the same operator and dtype at the default opset. Its group waits
        for that variant, so that results never depend on timing.
        """
        if not self._waiting:
            return False
        followed = {self._follows[position] for position in self._waiting[0] if position in self._follows}
        return all(followed.isdisjoint(positions) for positions in self._running.values())

    def _variant(self, position: int) -> Variant:
        """The variant at that position, with the runs of the one that it follows."""
        runs: list[Run] = []
        if position in self._follows and self._follows[position] in self.results:
            runs = list(self.results[self._follows[position]].runs.values())
        return replace(self._variants[position], at_default_opset=runs)

    def _check_here(self, group: Group) -> _Results:
        """Checks a group in this process, and returns no results.

        Each result is stored as soon as it is ready, so that Ctrl-C loses none.
        """
        positions = list(group)

        def advance(number: int, share: float) -> None:
            position = positions[number]
            self._shares_done[position] = self._shares_done.get(position, 0) + share

        with contextlib.suppress(Stopped), self._pool.runner_set() as runners:
            results = check_group(list(group.values()), runners, self._settings, self._cores, advance)
            for position, result in zip(positions, results, strict=True):
                if self._pool.closed:
                    break
                self._keep(position, result)
        return {}

    def _collect_finished_groups(self) -> None:
        """Waits a moment for a group to finish, and keeps what workers have sent."""
        for future in wait(self._running, POLL_SECONDS, FIRST_COMPLETED).done:
            del self._running[future]
            for position, result in future.result().items():
                # The runs are keyed by the worker's copies of the targets. A skipped variant has none.
                result.runs = dict(zip(self._pool.working, result.runs.values(), strict=False))
                self._keep(position, result)

    def _keep(self, position: int, result: VariantResult) -> None:
        self.results[position] = result
        self._shares_done[position] = 1
        self._finished(result)


def _at_default_opset(variants: Sequence[Variant]) -> dict[int, int]:
    """Maps each variant at another opset to the same variant at the default opset, by their positions."""
    positions = {(item.op, item.dtype, item.opset): position for position, item in enumerate(variants)}
    follows = {}
    for position, variant in enumerate(variants):
        at_default = positions.get((variant.op, variant.dtype, default_opset(variant.op)))
        if at_default is not None and at_default != position:
            follows[position] = at_default
    return follows


def check(
    variants: Sequence[Variant],
    pool: Pool,
    settings: Settings,
    *,
    command: str,
    cases: Mapping[str, CaseInfo] | None = None,
    progress: Progress = lambda done: None,
    finished: Finished = lambda result: None,
) -> CheckResult:
    """Checks each variant on each target.

    Ctrl-C ends the work early, and the report then holds what was finished.
    """
    scheduler = Scheduler(variants, pool, settings, finished)
    keep_freed_memory()
    interrupted = False
    try:
        pool.verify()
        scheduler.run(progress)
    except KeyboardInterrupt:
        pool.close()
        interrupted = True
    # After Ctrl-C, a thread may still add a result.
    results = sorted(scheduler.results.copy().items())
    runs = [run for position, result in results for run in _runs_of(variants[position], result, pool)]
    empty = empty_report(pool, settings, command)
    errors = [*empty.errors, *(result.error for _, result in results if result.error)]
    report = structs.replace(
        empty,
        complete=not interrupted and not errors,
        runs=runs,
        cases=dict(cases or {}),
        tables=[result.table for _, result in results if result.table],
        errors=errors,
    )
    counterexamples = {id_: call for _, result in results for id_, call in result.counterexamples.items()}
    return CheckResult(report, counterexamples, interrupted)


def empty_report(pool: Pool, settings: Settings, command: str) -> Report:
    """A report with no runs, and with what is known of the targets so far."""
    return Report(
        format=FORMAT,
        ovcheck=__version__,
        complete=False,
        host=describe_host(),
        environments={env: dict(versions) for env, versions in list(pool.versions.items())},
        runs=[],
        command=command,
        strict=settings.strict,
        provider_options={target.provider: dict(target.options) for target in pool.targets if target.options},
        session_options=dict(option for target in pool.targets for option in target.default_session.options),
        custom_ops=sorted({Path(library).name for target in pool.targets for library in target.custom_ops}),
        errors=[f"{target.label} is broken: {why}" for target, why in list(pool.broken.items())],
    )


def _runs_of(variant: Variant, result: VariantResult, pool: Pool) -> Iterator[Run]:
    """Yields a run for each target. A target that was not checked gets a skipped run, with the reason."""
    for target in pool.targets:
        reason = pool.unavailable(target) or variant.skipped or Remark(Reason.OVCHECK_FAILED)
        yield result.runs.get(target) or skipped_run(variant, target, reason)
