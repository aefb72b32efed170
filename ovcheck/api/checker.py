"""Runs cases, scans, models and random graphs on a set of targets, and completes their reports.

The runners load their runtimes while this process loads numpy and onnx, hence the late imports.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ovcheck.engine.settings import FUZZ_SECONDS, Settings
from ovcheck.errors import InputError, MeasurementError, SourceLocation
from ovcheck.results.remarks import Reason, Remark, quoted
from ovcheck.runtimes.env_cache import in_use
from ovcheck.runtimes.exhaustion import NO_DESCRIPTORS, lacks_descriptors
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.session_settings import DEFAULT_SESSION
from ovcheck.text import grouped, listed

if TYPE_CHECKING:
    from ovcheck.baseline.accepted_file import Entry
    from ovcheck.casefile.case import Case
    from ovcheck.casefile.discover import Suite
    from ovcheck.engine.scheduler import CheckResult
    from ovcheck.results.counterexample import Counterexample
    from ovcheck.results.report import Report, Run
    from ovcheck.runtimes.pool import Pool

# Given the amount of work, it yields a function that is told how much is done.
ProgressBar = Callable[[float], AbstractContextManager[Callable[[float], None]]]
# Given a report that holds only some findings, and their calls.
Found = Callable[["Report", "Mapping[str, Counterexample]"], object]
_LEAST_SECONDS_TO_READ = 2  # there is no report without the model, so the shortest limit waits for that


@contextlib.contextmanager
def start_runners(targets: Sequence[Target], timeout: float) -> Iterator[Pool]:
    with contextlib.ExitStack() as stack:
        for python in {target.python for target in targets}:
            stack.enter_context(in_use(python))
        started = []
        for target in targets:
            try:
                started.append(stack.enter_context(contextlib.closing(target.spawn())))
            except OSError as error:
                if lacks_descriptors(error):
                    raise MeasurementError(NO_DESCRIPTORS) from error
                raise InputError(f"cannot start {target.python}: {error.strerror}. Check --env.") from error
        from ovcheck.runtimes.pool import Pool

        yield stack.enter_context(contextlib.closing(Pool(targets, timeout, started)))


@dataclass(frozen=True)
class Checker:
    """Ctrl-C ends a check early, and its result then says so. Wrong input raises InputError."""

    pool: Pool
    settings: Settings
    baseline: Report | None = None
    progress_bar: ProgressBar = lambda total: contextlib.nullcontext(lambda done: None)
    envs_named: bool = False  # then each must run something
    inputs_read: Callable[[], None] = lambda: None  # called before any work, which it may refuse
    accepted: Sequence[Entry] | None = None
    found: Found | None = None  # told of the findings of a scan or a fuzz run as they are made

    def run(self, suite: Suite, *, allow_code: bool) -> CheckResult:
        """The suite's errors, and those that only running a case's code shows, become the result's."""
        from ovcheck.engine.scheduler import check
        from ovcheck.results.report import CaseInfo

        self.inputs_read()
        cases = {
            name: CaseInfo(quoted(case.description) if case.description else None, case.link)
            for name, case in suite.cases.items()
        }
        with self.progress_bar(len(suite.variants)) as progress:
            result = check(
                suite.variants, self.pool, self.settings, command="run", cases=cases, progress=progress
            )
        if suite.timed:
            from ovcheck.timing.check import TimingCheck

            timing = TimingCheck(
                self.pool, self.settings, allow_code, partial(self._is_slower, result.report)
            )
            with self.progress_bar(len(suite.timed)) as progress:
                result = timing.extend(result, suite.timed, progress)
        models = {name: case.graphs for name, case in suite.cases.items() if "model" in case.fields}
        for plan in suite.timed:
            if graphs := plan.model_files:
                models[plan.variant.case] = (*models.get(plan.variant.case, ()), *graphs)
        return self._completed(
            replace(result, input_errors=[*suite.errors, *result.input_errors], models=models)
        )

    def _is_slower(self, report: Report, runs: list[Run]) -> bool:
        """Whether any of those timing runs is much slower than the baseline has it."""
        from msgspec import structs

        from ovcheck.baseline.diff import is_slower

        return self.baseline is not None and is_slower(self.baseline, structs.replace(report, runs=runs))

    def scan(
        self, ops: Sequence[str], dtypes: Sequence[str], opsets: Sequence[int], *, exhaustive: bool
    ) -> CheckResult:
        from ovcheck.engine.scheduler import check
        from ovcheck.plan.scan import plan_scan
        from ovcheck.results.report import CaseInfo

        variants = plan_scan(ops, dtypes, opsets, exhaustive=exhaustive)
        self.inputs_read()
        settings = replace(self.settings, tables=False, exhaustive=exhaustive, packed=not exhaustive)
        named = {variant.case: CaseInfo() for variant in variants} if ops else {}
        with self.progress_bar(len(variants)) as progress:
            result = check(
                variants,
                self.pool,
                settings,
                command="scan",
                cases=named,
                progress=progress,
                finished=lambda done: self._tell(list(done.runs.values()), done.counterexamples),
            )
        narrowed = {
            "dtype": {item.dtype for item in variants if dtypes},
            "opset": {str(opset) for opset in opsets},
        }
        arguments = [f"--{name} {','.join(sorted(items))}" for name, items in narrowed.items() if items]
        return self._completed(result, arguments=["--exhaustive"] * exhaustive + arguments)

    def fuzz(
        self,
        ops: Sequence[str],
        seed: int,
        graphs: int | None,
        seconds: float | None,
        min_coverage: float | None,
    ) -> CheckResult:
        from ovcheck.fuzzing.graphs.generate import parse_operators
        from ovcheck.fuzzing.schedule import Request, fuzz

        request = Request(seed, parse_operators(ops), graphs, math.inf if graphs else seconds or FUZZ_SECONDS)
        self.inputs_read()
        with self.progress_bar(graphs or request.seconds) as progress:
            result = fuzz(
                request, self.pool, replace(self.settings, min_coverage=min_coverage), progress, self._tell
            )
        assert result.report.fuzzing is not None
        tried = f"--seed {seed}", f"--graphs {result.report.fuzzing.graphs}"
        return self._completed(result, arguments=[*request.named, *tried])

    def check_model(
        self,
        path: Path,
        files: Sequence[str],
        shapes: Sequence[str],
        seed: int,
        min_coverage: float | None,
        arrays: Mapping[str, Any] = {},
        seconds: float | None = None,
    ) -> CheckResult:
        from ovcheck.time_limit import OutOfTime, TimeLimit

        limit = TimeLimit(seconds)
        from ovcheck.ir.load import load_model
        from ovcheck.localize.steps import Localizer
        from ovcheck.plan.model_inputs import model_inputs

        try:
            inputs = TimeLimit(seconds and max(seconds, _LEAST_SECONDS_TO_READ)).run(
                lambda: model_inputs(load_model(path, SourceLocation(str(path))), files, shapes, seed, arrays)
            )
        except OutOfTime:
            raise MeasurementError(f"the time ran out while {path} was being read. Raise --time.") from None
        self.inputs_read()
        settings = replace(self.settings, tables=False, min_coverage=min_coverage)
        with self.progress_bar(1) as progress:
            result = Localizer(path.stem, inputs, self.pool, settings, progress, limit).run()
        arguments = [
            *sorted(f"--input {name}" for name in [*(Path(file).name for file in files), *arrays]),
            *sorted(f"--shape {shape}" for shape in shapes),
            *[f"--seed {seed}"] * bool(seed),
        ]
        return self._completed(result, _model_errors(result.report, min_coverage), arguments)

    def _tell(self, runs: list[Run], calls: Mapping[str, Counterexample]) -> None:
        from msgspec import structs

        from ovcheck.engine.scheduler import empty_report

        if self.found and calls:
            empty = empty_report(self.pool, self.settings, "")
            self.found(structs.replace(empty, runs=runs, requirements=dict(self.pool.requirements)), calls)

    def _completed(
        self, result: CheckResult, known: Sequence[str] = (), arguments: Sequence[str] = ()
    ) -> CheckResult:
        from msgspec import structs

        from ovcheck.render.fault import with_faults
        from ovcheck.results.report import DefaultSession

        errors = [] if result.interrupted else self._measurement_errors(result.report, known)
        session = self.pool.targets[0].default_session
        used = session != DEFAULT_SESSION or any(run.default_session for run in result.report.runs)
        unasked = {target.label for target in self.pool.unasked}
        report = structs.replace(
            result.report,
            runs=[run for run in result.report.runs if run.target not in unasked],
            errors=[*result.input_errors, *errors],
            complete=result.report.complete and not result.input_errors,
            arguments=list(arguments),
            requirements=dict(self.pool.requirements),
            default_session=DefaultSession(session.optimizer, session.threads) if used else None,
            precision=dict(self.pool.precision),
        )
        report = with_faults(structs.replace(report, fail_on=self.settings.fail_on))
        if self.accepted is not None:
            from ovcheck.baseline.accepted import with_accepted

            report = with_accepted(report, self.accepted)
        if self.baseline:
            from ovcheck.baseline.diff import compare

            report = structs.replace(
                report, changes=compare(with_faults(self.baseline), report, interrupted=result.interrupted)
            )
        return replace(result, report=report)

    def _measurement_errors(self, report: Report, known: Sequence[str]) -> list[str]:
        """What was asked for and ran nothing is no pass."""
        from ovcheck.render.remarks import sentence
        from ovcheck.results.evidence import was_run

        errors, pool = [*report.errors, *known], self.pool
        if any(map(lacks_descriptors, [*errors, *(sentence(run.reason) for run in report.runs)])):
            errors = [NO_DESCRIPTORS, *(error for error in errors if not lacks_descriptors(error))]
        for target in pool.targets:
            runs = [run for run in report.runs if run.provider == target.provider]
            if report.command == "model":  # its other runs only say what was not judged
                runs = [run for run in runs if run.case in report.cases]
            if target.named and runs and not any(map(was_run, runs)) and target not in pool.broken:
                errors.append(
                    f"{target.provider} was asked for, but ran nothing: {sentence(runs[0].reason)}."
                )
        for targets in grouped(pool.targets, lambda target: target.env):
            env, absent = targets[0].env, all(target in pool.absent for target in targets)
            judged = any(run.env == env and run.judged for run in report.runs)  # perhaps as Python code
            if self.envs_named and absent and not judged and not errors:
                errors.append(f"the environment {env} ran nothing: {pool.absent[targets[0]]}.")
        return list(dict.fromkeys(errors))


def _model_errors(report: Report, min_coverage: float | None) -> list[str]:
    """The limits that the user set and the check did not meet. These count beside findings too."""
    from ovcheck.render.remarks import sentence

    late = [run for run in report.runs if run.reason and run.reason.code is Reason.OUT_OF_TIME]
    if late:
        return [f"{listed(run.target for run in late)}: {sentence(late[0].reason)}. Raise --time."]
    errors = []
    for run in report.runs:
        if run.judged and run.coverage is not None and run.coverage < (min_coverage or 0):
            why = Remark(Reason.LOW_COVERAGE, run.coverage, min_coverage)
            errors.append(f"{run.target}: {sentence(why)}.")
    return [] if report.errors else errors


def read_suite(cases: Sequence[str | Case], accepted: str | None = None) -> Suite:
    """Paths, bundled names or cases. A wrong one is among the suite's errors, and the others still load."""
    from ovcheck.casefile.discover import load_suite

    def plan_timed(case: Case) -> list[Any]:
        from ovcheck.timing.plan import plan_timing

        return plan_timing(case)

    suite = load_suite(cases, plan_timed, Path(accepted) if accepted else None)
    if any(map(lacks_descriptors, suite.errors)):
        raise MeasurementError(NO_DESCRIPTORS)
    return suite
