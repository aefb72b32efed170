"""Runs timing cases, one at a time and after all other work, and adds them to the report."""

import os
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from msgspec.structs import replace

from ovcheck.engine.run_status import skipped_run
from ovcheck.engine.scheduler import CheckResult, Progress
from ovcheck.engine.settings import Settings
from ovcheck.errors import InputError, describe_failure
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Run, Table
from ovcheck.runtimes.pool import Pool
from ovcheck.runtimes.target import Target
from ovcheck.timing.alternatives import Alternative
from ovcheck.timing.client import TimedProcesses
from ovcheck.timing.plan import TimingPlan
from ovcheck.timing.results import conclude
from ovcheck.timing.rounds import time_series
from ovcheck.timing.series import PYTHON, TimingSeries
from ovcheck.timing.verify_outputs import OutputVerification


def _advance(progress: Progress, finished: int, share: float) -> None:
    progress(finished + share)


@dataclass
class TimingCheck:
    pool: Pool
    settings: Settings
    timeout: float
    allow_code: bool
    input_errors: list[str] = field(default_factory=list)  # those that only running the code could show
    _errors: list[str] = field(default_factory=list)
    _runs: list[Run] = field(default_factory=list)
    _tables: list[Table] = field(default_factory=list)
    _counterexamples: dict[str, Counterexample] = field(default_factory=dict)

    def extend(self, checked: CheckResult, plans: Sequence[TimingPlan], progress: Progress) -> CheckResult:
        """Ctrl-C ends the work early, and the report then holds what was finished."""
        interrupted = checked.interrupted
        try:
            for position, plan in enumerate([] if interrupted else plans):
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
        return CheckResult(report, {**checked.counterexamples, **self._counterexamples}, interrupted)

    def _guarded(self, plan: TimingPlan, progress: Progress) -> list[Run]:
        try:
            return self._check(plan, progress)
        except InputError as error:
            self.input_errors.append(str(error))
            return []
        except Exception as error:
            if os.environ.get("OVCHECK_TRACEBACK"):
                traceback.print_exc()
            self._errors.append(f"ovcheck failed on {plan.variant.case}: {describe_failure(error)}")
            with self.pool.runner_set() as runners:
                for runner in runners:
                    runner.discard()  # it may be in the middle of a reply
            return conclude(self._all_series(plan))

    def _check(self, plan: TimingPlan, progress: Progress) -> list[Run]:
        all_series = self._all_series(plan)
        with self.pool.runner_set() as runners, TimedProcesses(self.timeout) as processes:
            by_target = {runner.target: runner for runner in runners}
            verification = OutputVerification(plan, by_target, self.settings, processes)
            with np.errstate(all="ignore"):
                verification.run(all_series)
        self._tables += verification.tables
        self._counterexamples |= verification.counterexamples
        time_series(all_series, self.timeout, progress)
        return conclude(all_series)

    def _all_series(self, plan: TimingPlan) -> list[TimingSeries]:
        commands = {target.env: target.command for target in self.pool.targets}
        pythons = [Target(PYTHON, env, command) for env, command in commands.items()]
        all_series = []
        for alternative in plan.alternatives:
            for target in pythons if alternative.function else self.pool.targets:
                reason = self._why_not(alternative, target) or plan.variant.skipped
                run = skipped_run(plan.variant, target, reason or "ovcheck failed")
                all_series.append(TimingSeries(plan, alternative, target, run, active=not reason))
        return all_series

    def _why_not(self, alternative: Alternative, target: Target) -> str:
        if alternative.function:
            return (
                ""
                if self.allow_code
                else f"it runs {alternative.function.file.name}, which needs --allow-code"
            )
        return "the provider is broken" if target in self.pool.broken else self.pool.absent.get(target, "")
