"""Runs timing cases, one at a time and after all other work, and adds them to the report."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from msgspec.structs import replace

from ovcheck.engine.run_status import skipped_run
from ovcheck.engine.scheduler import CheckResult, Progress
from ovcheck.engine.settings import Settings
from ovcheck.errors import InputError, own_failure
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Reason, Remark
from ovcheck.results.report import Run, Table
from ovcheck.runtimes.pool import Pool
from ovcheck.runtimes.registry import PYTHON
from ovcheck.runtimes.target import Target
from ovcheck.timing.alternatives import Alternative
from ovcheck.timing.client import TimedProcesses
from ovcheck.timing.plan import TimingPlan
from ovcheck.timing.results import conclude
from ovcheck.timing.rounds import time_again, time_series
from ovcheck.timing.series import TimingSeries
from ovcheck.timing.verify_outputs import OutputVerification


def _advance(progress: Progress, finished: int, share: float) -> None:
    progress(finished + share)


@dataclass
class TimingCheck:
    pool: Pool
    settings: Settings
    allow_code: bool
    slower_than_baseline: Callable[[list[Run]], bool]
    _input_errors: list[str] = field(default_factory=list)  # those that only running the code could show
    _errors: list[str] = field(default_factory=list)
    _runs: list[Run] = field(default_factory=list)
    _tables: list[Table] = field(default_factory=list)
    _counterexamples: dict[str, Counterexample] = field(default_factory=dict)

    def extend(self, checked: CheckResult, plans: Sequence[TimingPlan], progress: Progress) -> CheckResult:
        """The result with the runs of these plans added. After Ctrl-C it holds what was finished."""
        interrupted = checked.interrupted
        try:
            if not interrupted:
                for position, plan in enumerate(plans):
                    self._runs += self._guarded(plan, partial(_advance, progress, position))
        except KeyboardInterrupt:
            self.pool.close()
            interrupted = True
        report = checked.report
        report = replace(
            report,
            complete=report.complete and not interrupted and not self._errors,
            runs=[*report.runs, *self._runs],
            tables=[*report.tables, *self._tables],
            errors=[*report.errors, *self._errors],
        )
        counterexamples = {**checked.counterexamples, **self._counterexamples}
        return CheckResult(report, counterexamples, interrupted, list(dict.fromkeys(self._input_errors)))

    def _guarded(self, plan: TimingPlan, progress: Progress) -> list[Run]:
        """Like `_check`, but an error is noted, so that the other plans still run."""
        try:
            return self._check(plan, progress)
        except InputError as error:
            self._input_errors.append(str(error))
            return []
        except Exception as error:
            self._errors.append(own_failure(f" on {plan.variant.case}", error))
            with self.pool.runner_set() as runners:
                for runner in runners:
                    runner.discard()  # it may be in the middle of a reply
            return conclude(self._all_series(plan))

    def _check(self, plan: TimingPlan, progress: Progress) -> list[Run]:
        """Checks the outputs, times the calls, and times them again if they seem slow."""
        all_series = self._all_series(plan)
        processes = TimedProcesses(self.pool.timeout)
        with self.pool.runner_set() as runners, contextlib.closing(processes):
            by_target = {runner.target: runner for runner in runners}
            verification = OutputVerification(plan, by_target, self.settings, processes)
            with np.errstate(all="ignore"):
                verification.run(all_series)
        self._tables += verification.tables
        self._counterexamples |= verification.counterexamples
        time_series(all_series, self.pool.timeout, progress)
        runs = conclude(all_series)
        slow = any(finding.kind is FindingKind.SLOW for run in runs for finding in run.findings)
        if not slow and not self.slower_than_baseline(runs):
            return runs
        time_again(all_series, self.pool.timeout)
        return conclude(all_series)

    def _all_series(self, plan: TimingPlan) -> list[TimingSeries]:
        """An empty series for each alternative on each target. A function gets one series per environment."""
        pythons = {item.env: Target(PYTHON, item.env, item.python) for item in self.pool.targets}
        all_series = []
        for alternative in plan.alternatives:
            targets = pythons.values() if alternative.function else self.pool.targets
            for target in targets:
                reason = self._why_not(alternative, target) or plan.variant.skipped
                run = skipped_run(plan.variant, target, reason or Remark(Reason.OVCHECK_FAILED))
                all_series.append(TimingSeries(plan, alternative, target, run, active=not reason))
        return all_series

    def _why_not(self, alternative: Alternative, target: Target) -> Remark | None:
        if alternative.function and not self.allow_code:
            return Remark(Reason.NEEDS_CODE, alternative.function.file.name)
        return self.pool.unavailable(target)
