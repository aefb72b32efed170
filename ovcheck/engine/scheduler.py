"""Checks variants on all cores, and gathers the Report."""

import contextlib
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np
from msgspec import structs

from ovcheck import __version__
from ovcheck.engine import scan_worker
from ovcheck.engine.bulk.pool import WorkerPool
from ovcheck.engine.bulk.shard import keep_freed_memory
from ovcheck.engine.check_group import check_group
from ovcheck.engine.check_variant import VariantResult
from ovcheck.engine.run_status import skipped_run
from ovcheck.engine.settings import Settings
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
_SECONDS_BEFORE_MORE_THREADS = 1.0
_VARIANTS_FOR_WORKER = 200  # fewer do not repay its start
_GROUP_VARIANTS = 64  # more would fill packs better, and leave a thread idle for longer at the end

# Told how many variants' worth of work has been done so far.
Progress = Callable[[float], None]
Finished = Callable[[VariantResult], None]  # told of each variant at once, by the thread that checked it


@dataclass(frozen=True)
class CheckResult:
    report: Report
    counterexamples: Mapping[str, Counterexample]  # by finding id
    interrupted: bool = False
    input_errors: Sequence[str] = ()
    models: Mapping[str, Sequence[Graph]] = field(default_factory=dict)  # the user's own files, by case


@dataclass
class Scheduler:
    """One thread a job, as providers work in other processes. A long scan gives all but one a worker."""

    variants: Sequence[Variant]
    pool: Pool
    settings: Settings
    progress: Progress
    workers: WorkerPool
    finished: Finished = lambda result: None
    results: dict[int, VariantResult] = field(default_factory=dict)  # by position, so the order never varies
    _shares: dict[int, float] = field(default_factory=dict)
    _running: set[int] = field(default_factory=set)  # the positions that threads have taken
    _turn: threading.Condition = field(default_factory=threading.Condition)

    def run(self) -> None:
        queue = self._groups()[::-1]
        threads: list[threading.Thread] = []
        started = time.monotonic()
        while queue or any(thread.is_alive() for thread in threads):
            warmed_up = time.monotonic() - started > _SECONDS_BEFORE_MORE_THREADS
            spare_cores = warmed_up and not self.workers.turn.locked()
            if queue and len(threads) < (self.settings.jobs if spare_cores else 1):
                in_worker = (
                    bool(threads) and self.settings.packed and sum(map(len, queue)) >= _VARIANTS_FOR_WORKER
                )
                threads.append(threading.Thread(target=self._work, args=(queue, in_worker), daemon=True))
                threads[-1].start()
            self.progress(sum(list(self._shares.values())))
            next((thread for thread in threads if thread.is_alive()), threads[-1]).join(0.1)

    def _groups(self) -> list[list[int]]:
        """The positions that one thread takes together. Only variants of one opset can share a model."""
        groups = [[position] for position in range(len(self.variants))]
        if self.settings.packed and any(target.runtime.packs for target in self.pool.working):
            alike = defaultdict(list)
            for position, variant in enumerate(self.variants):
                alike[variant.opset, position in self._follows].append(position)
            parts = (np.array_split(same, math.ceil(len(same) / _GROUP_VARIANTS)) for same in alike.values())
            groups = [group.tolist() for group in chain(*parts)]
        return sorted(groups, key=lambda group: (group[0] in self._follows, -len(group)))

    @cached_property
    def _follows(self) -> dict[int, int]:
        """For a scanned variant at another opset, the position of that at the default opset."""
        scanned = dict(enumerate(self.variants if self.settings.packed else ()))
        positions = {(item.op, item.dtype, item.opset): at for at, item in scanned.items()}
        firsts = {
            at: positions.get((item.op, item.dtype, default_opset(item.op))) for at, item in scanned.items()
        }
        return {at: first for at, first in firsts.items() if first is not None and first != at}

    def _variant(self, position: int) -> Variant:
        first = self.results.get(self._follows.get(position, -1), VariantResult())
        return replace(self.variants[position], at_default_opset=list(first.runs.values()))

    def _work(self, queue: list[list[int]], in_worker: bool) -> None:
        groups = contextlib.closing(self._taken(queue))
        with contextlib.suppress(Stopped), np.errstate(all="ignore"), groups as taken:
            failed = self._hand_to_worker(taken) if in_worker else []
            with self.pool.runner_set() as runners:
                for group in chain(failed, taken):
                    variants, advance = list(map(self._variant, group)), partial(self._advance, group)
                    self._keep(group, check_group(variants, runners, self.settings, self.workers, advance))

    def _hand_to_worker(self, taken: Iterator[list[int]]) -> list[list[int]]:
        """Until no group is left, or the process fails. Returns the group that it failed on, if any."""
        process, targets = self.workers.spawn(scan_worker.__name__), self.pool.working
        failed = []
        for group in taken:
            variants = list(map(self._variant, group))
            results = scan_worker.check_in_worker(
                process, variants, targets, self.settings, self.pool.timeout
            )
            if results is None:
                failed.append(group)
                break
            self._keep(group, results)
        self.workers.dismiss(process)
        return failed

    def _taken(self, queue: list[list[int]]) -> Generator[list[int]]:
        """A group waits for the variants that it follows, so that its results never depend on timing."""

        def is_ready() -> bool:
            return not queue or self._running.isdisjoint(map(self._follows.get, queue[-1]))

        while True:
            with self._turn:
                self._turn.wait_for(is_ready)
                if not queue or self.pool.closed:
                    return
                self._running.update(group := queue.pop())
            try:
                yield group
            finally:
                with self._turn:
                    self._running.difference_update(group)
                    self._turn.notify_all()

    def _keep(self, group: list[int], results: Iterable[VariantResult]) -> None:
        for position, result in zip(group, results, strict=True):
            if self.pool.closed:
                return
            self.results[position], self._shares[position] = result, 1
            self.finished(result)

    def _advance(self, group: list[int], number: int, share: float) -> None:
        self._shares[group[number]] = self._shares.get(group[number], 0) + share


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
    """Ctrl-C ends the work early, and the report then holds what was finished."""
    scheduler = Scheduler(variants, pool, settings, progress, WorkerPool(settings.jobs), finished)
    keep_freed_memory()
    interrupted = False
    try:
        pool.verify()
        scheduler.run()
    except KeyboardInterrupt:
        pool.close()
        interrupted = True
    finally:
        scheduler.workers.close()
    results = sorted(dict(scheduler.results).items())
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
    """With what is known of the targets so far."""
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
        errors=[f"{target.label} is broken: {why}" for target, why in list(pool.broken.items())],
    )


def _runs_of(variant: Variant, result: VariantResult, pool: Pool) -> Iterator[Run]:
    for target in pool.targets:
        reason = pool.unavailable(target) or variant.skipped or Remark(Reason.OVCHECK_FAILED)
        yield result.runs.get(target) or skipped_run(variant, target, reason)
