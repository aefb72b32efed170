"""Runs timing cases, one at a time and after all other work, and adds them to the report."""

import os
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from msgspec.structs import replace

from ovcheck.case.alternatives import Way
from ovcheck.case.timing import Ladder
from ovcheck.engine.check import Checked, Progress
from ovcheck.engine.pool import Pool
from ovcheck.engine.runs import skipped_run
from ovcheck.engine.settings import Settings
from ovcheck.engine.timing.entrant import PYTHON, Entrant
from ovcheck.engine.timing.processes import TimedProcesses
from ovcheck.engine.timing.qualify import Qualification
from ovcheck.engine.timing.results import conclude
from ovcheck.engine.timing.rounds import time_entrants
from ovcheck.errors import InputError, describe_failure
from ovcheck.providers.target import Target
from ovcheck.report.model import Run, Table
from ovcheck.report.witness import Witness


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
    _witnesses: dict[str, Witness] = field(default_factory=dict)

    def extend(self, checked: Checked, ladders: Sequence[Ladder], progress: Progress) -> Checked:
        """Ctrl-C ends the work early, and the report then holds what was finished."""
        interrupted = checked.interrupted
        try:
            for position, ladder in enumerate([] if interrupted else ladders):
                self._runs += self._guarded(ladder, partial(_advance, progress, position))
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
        return Checked(report, {**checked.witnesses, **self._witnesses}, interrupted)

    def _guarded(self, ladder: Ladder, progress: Progress) -> list[Run]:
        try:
            return self._check(ladder, progress)
        except InputError as error:
            self.input_errors.append(str(error))
            return []
        except Exception as error:
            if os.environ.get("OVCHECK_TRACEBACK"):
                traceback.print_exc()
            self._errors.append(f"ovcheck failed on {ladder.variant.case}: {describe_failure(error)}")
            with self.pool.lane() as runners:
                for runner in runners:
                    runner.discard()  # it may be in the middle of a reply
            return conclude(self._entrants(ladder))

    def _check(self, ladder: Ladder, progress: Progress) -> list[Run]:
        entrants = self._entrants(ladder)
        with self.pool.lane() as runners, TimedProcesses(self.timeout) as processes:
            by_target = {runner.target: runner for runner in runners}
            qualification = Qualification(ladder, by_target, self.settings, processes)
            with np.errstate(all="ignore"):
                qualification.run(entrants)
        self._tables += qualification.tables
        self._witnesses |= qualification.witnesses
        time_entrants(entrants, self.timeout, progress)
        return conclude(entrants)

    def _entrants(self, ladder: Ladder) -> list[Entrant]:
        commands = {target.env: target.command for target in self.pool.targets}
        pythons = [Target(PYTHON, env, command) for env, command in commands.items()]
        entrants = []
        for way in ladder.ways:
            for target in pythons if way.function else self.pool.targets:
                reason = self._why_not(way, target) or ladder.variant.skipped
                run = skipped_run(ladder.variant, target, reason or "ovcheck failed")
                entrants.append(Entrant(ladder, way, target, run, climbing=not reason))
        return entrants

    def _why_not(self, way: Way, target: Target) -> str:
        if way.function:
            return "" if self.allow_code else f"it runs {way.function.file.name}, which needs --allow-code"
        return "the provider is broken" if target in self.pool.broken else self.pool.absent.get(target, "")
