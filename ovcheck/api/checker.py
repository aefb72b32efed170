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
from ovcheck.errors import InputError, MeasurementError
from ovcheck.plan.shards import WHOLE, ShardChoice
from ovcheck.results.remarks import Reason, Remark, quoted
from ovcheck.runtimes.env_cache import in_use
from ovcheck.runtimes.exhaustion import NO_DESCRIPTORS, lacks_descriptors, quotes_lack_of_descriptors
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.session_settings import DEFAULT_SESSION
from ovcheck.text import grouped, listed

if TYPE_CHECKING:
    from ovcheck.api.requests import FuzzRequest, GivenCase, ModelRequest, ScanRequest
    from ovcheck.baseline.accepted_file import Entry
    from ovcheck.casefile.case import Case
    from ovcheck.casefile.discover import Suite
    from ovcheck.engine.scheduler import CheckResult
    from ovcheck.ir.graph import Graph
    from ovcheck.plan.model_inputs import ModelInputs
    from ovcheck.results.counterexample import Counterexample
    from ovcheck.results.report import CaseInfo, Report, Run, Shard
    from ovcheck.runtimes.pool import Pool
    from ovcheck.time_limit import TimeLimit

# Given the amount of work, it yields a function that is told how much is done.
ProgressBar = Callable[[float], AbstractContextManager[Callable[[float], None]]]
# Given a report that holds only some findings, and their calls.
Found = Callable[["Report", "Mapping[str, Counterexample]"], object]
_LEAST_SECONDS_TO_READ = 2  # no report can be made without the model, so even a shorter --time allows this


def no_progress_bar(total: float) -> AbstractContextManager[Callable[[float], None]]:
    return contextlib.nullcontext(lambda done: None)


@contextlib.contextmanager
def start_runners(targets: Sequence[Target], timeout: float) -> Iterator[Pool]:
    """Starts a runner for each target, and stops them all at the end of the block."""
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
    """Does the work of `run`, `scan`, `fuzz` and `model` on started runners.

    Ctrl-C ends a check early, and its result then says so. Wrong input raises InputError.
    """

    pool: Pool
    settings: Settings
    baseline: Report | None = None
    progress_bar: ProgressBar = no_progress_bar
    envs_named: bool = False  # the user named the environments, so each must run something
    inputs_read: Callable[[], None] = lambda: None  # called before any work, which it may refuse
    accepted: Sequence[Entry] | None = None
    found: Found | None = None  # told of the findings of a scan or a fuzz run as they are made

    def run(self, suite: Suite, *, allow_code: bool) -> CheckResult:
        """Runs the suite. Its errors, and those that only running a case's code shows, join the result."""
        from ovcheck.casefile.saved_fault import with_saved_faults
        from ovcheck.engine.scheduler import check

        self._begin("run")
        cases = {name: self._case_info(case) for name, case in suite.cases.items()}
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
        saved = {name: case.fault for name, case in suite.cases.items()}
        result = replace(result, report=with_saved_faults(result.report, saved))
        input_errors = [*suite.errors, *result.input_errors]
        result = replace(result, input_errors=input_errors, models=_model_files(suite))
        return self._completed(self._triaged(result))

    def _begin(self, command: str) -> None:
        """Makes the last checks before any work."""
        from ovcheck.results.stored import check_earlier

        check_earlier(self.baseline, command)
        self.inputs_read()

    def _case_info(self, case: Case) -> CaseInfo:
        from ovcheck.results.report import CaseInfo

        replaced = {key for target in self.pool.targets for key, _ in target.default_session.options}
        options = {key: value for key, value in case.session_options if key not in replaced}
        return CaseInfo(quoted(case.description) if case.description else None, case.link, options)

    def _is_slower(self, report: Report, runs: list[Run]) -> bool:
        """Whether any of those timing runs is much slower than the baseline has it."""
        from msgspec import structs

        from ovcheck.baseline.diff import is_slower

        return self.baseline is not None and is_slower(self.baseline, structs.replace(report, runs=runs))

    def scan(self, request: ScanRequest) -> CheckResult:
        from msgspec import structs

        from ovcheck.api.scan_work import scan_work
        from ovcheck.engine.scheduler import check
        from ovcheck.results.report import CaseInfo

        exhaustive = request.exhaustive
        work = scan_work(request)
        variants = work.variants
        self._begin("scan")
        settings = replace(self.settings, tables=False, exhaustive=exhaustive, packed=not exhaustive)
        named = {variant.case: CaseInfo() for variant in variants} if request.ops else {}
        with self.progress_bar(len(variants)) as progress:
            result = check(
                variants,
                self.pool,
                settings,
                command="scan",
                cases=named,
                progress=progress,
                finished=lambda done: self._report_found(list(done.runs.values()), done.counterexamples),
            )
        shard = None
        if request.shard:
            shard = self._shard(
                request.shard, work.arguments, "scan", work.shards, work.excluded, bool(request.ops)
            )
            shard = structs.replace(shard, operators=work.shards)
        report = structs.replace(result.report, excluded=work.excluded, shard=shard)
        return self._completed(self._triaged(replace(result, report=report)), work.arguments)

    def fuzz(self, request: FuzzRequest) -> CheckResult:
        from msgspec import structs

        from ovcheck.fuzzing.graphs.generate import parse_operators
        from ovcheck.fuzzing.schedule import FuzzPlan, fuzz
        from ovcheck.fuzzing.source import GraphSource
        from ovcheck.plan.scan import parse_excluded

        seconds = math.inf if request.graphs else request.seconds or FUZZ_SECONDS
        excluded = parse_excluded(request.exclude)
        named = parse_operators(request.ops, excluded)
        windows = cut_models = None
        if request.from_models:
            from ovcheck.api.model_windows import model_windows

            with self.progress_bar(1) as progress:
                windows, cut_models = model_windows(request, named, excluded, progress)
        source = GraphSource(request.seed, named, frozenset(excluded), windows)
        work = FuzzPlan(source, request.graphs, seconds, request.shard or WHOLE)
        self._begin("fuzz")
        # Only names, as a path differs between the machines of a run's shards.
        from_names = sorted(f"--from {path.resolve().name}" for path in request.from_models)
        arguments = [*named, *from_names, f"--seed {request.seed}"]
        if excluded:
            arguments.append(f"--exclude {','.join(excluded)}")
        shard = None
        if request.shard:
            end = f"--graphs {request.graphs}" if request.graphs else f"--time {seconds:g}"
            digests = [windows.digest()] if windows else []
            shard = self._shard(request.shard, [*arguments, end], "fuzz", request.min_coverage, *digests)
            arguments.append(f"--shard {request.shard}")
        # Shrinking may leave an input as an output, which must not pass for the fault that it set out from.
        settings = replace(self.settings, min_coverage=request.min_coverage, kept_outputs=False)
        with self.progress_bar(request.graphs or seconds) as progress:
            result = fuzz(work, self.pool, settings, progress, self._report_found, shard)
        assert result.report.fuzzing is not None
        arguments.append(f"--graphs {work.graphs_to_repeat(result.report.fuzzing.graphs)}")
        fuzzing = structs.replace(result.report.fuzzing, from_models=cut_models)
        report = structs.replace(result.report, excluded=excluded, fuzzing=fuzzing)
        return self._completed(self._triaged(replace(result, report=report)), arguments)

    def _shard(self, choice: ShardChoice, arguments: list[str], *facts: object) -> Shard:
        """A report's record of its shard. `facts` are what else decides the whole run's work."""
        from ovcheck.results.report import Shard, stable_id

        targets = [target.label for target in self.pool.targets]
        return Shard(choice.number, choice.of, stable_id(choice.of, arguments, targets, *facts), arguments)

    def check_model(
        self, request: ModelRequest, on_answer: Callable[[str], object] | None = None
    ) -> CheckResult:
        """Checks the model on each input set. `on_answer` is told each answer at once, as a line of text."""
        from ovcheck.time_limit import TimeLimit

        limit = TimeLimit(request.seconds)  # first, so that the imports count too
        from ovcheck.api.answers import Answers
        from ovcheck.localize.input_sets import check_input_sets
        from ovcheck.localize.kept_outputs import with_changed_outputs
        from ovcheck.localize.reach import Reach
        from ovcheck.localize.steps import Localizer

        sets = _read_model(request)
        settings = replace(self.settings, tables=False, min_coverage=request.min_coverage)
        with contextlib.ExitStack() as stack:
            if folder := sets[0].graph.folder:
                stack.callback(folder.close)
            self.inputs_read()
            progress = stack.enter_context(self.progress_bar(len(sets)))
            answers = stack.enter_context(contextlib.closing(Answers(on_answer)))

            reach = Reach()

            def check_set(number: int) -> CheckResult:
                result = Localizer(
                    request.model.path.stem,
                    sets[number - 1],
                    self.pool,
                    settings,
                    lambda share: progress(number - 1 + share),
                    limit,
                    partial(answers.tell, input_set=number if len(sets) > 1 else None),
                    reach,
                ).run()
                return with_changed_outputs(result, sets[number - 1], self.pool)

            result = check_input_sets(check_set, len(sets), seeded=not request.inputs.sources)
        result = replace(result, report=reach.completed(result.report))
        unmet = _unmet_limits(result.report, request.min_coverage)
        return self._completed(self._with_backtraces(result, limit), _model_arguments(request), unmet)

    def _triaged(self, result: CheckResult) -> CheckResult:
        """The result with the backtraces of its crashes, and with each finding's trigger and fault."""
        if not result.counterexamples:
            return result
        from ovcheck.roots.assign import with_roots

        result = self._with_backtraces(result)
        with self.progress_bar(1) as progress:
            return with_roots(result, self.pool, self.settings.jobs, progress)

    def _with_backtraces(self, result: CheckResult, limit: TimeLimit | None = None) -> CheckResult:
        from ovcheck.triage.crashes import with_backtraces

        return with_backtraces(result, self.pool, self.settings.jobs, limit)

    def _report_found(self, runs: list[Run], calls: Mapping[str, Counterexample]) -> None:
        """Hands the findings of these runs to `found`, in a report that holds only these runs."""
        from msgspec import structs

        from ovcheck.engine.scheduler import empty_report

        if self.found and calls:
            empty = empty_report(self.pool, self.settings, "")
            self.found(structs.replace(empty, runs=runs, requirements=dict(self.pool.requirements)), calls)

    def _completed(
        self, result: CheckResult, arguments: Sequence[str] = (), more_errors: Sequence[str] = ()
    ) -> CheckResult:
        """Adds what every report has: its errors, how it was made, its faults, and any changes.

        `arguments` are the options that decide which faults can show, as the command line spells them.
        """
        from msgspec import structs

        from ovcheck.render.fault import with_faults
        from ovcheck.results.report import DefaultSession

        errors = list(result.input_errors)
        if not result.interrupted:
            errors += self._measurement_errors(result.report, more_errors)
        session = self.pool.targets[0].default_session._replace(options=())
        used = session != DEFAULT_SESSION or any(run.default_session for run in result.report.runs)
        if all(target.runtime.rewriter for target in self.pool.targets):  # a tool has no session
            used = False
        unasked = {target.label for target in self.pool.unasked}
        report = structs.replace(
            result.report,
            runs=[run for run in result.report.runs if run.target not in unasked],
            errors=errors,
            complete=result.report.complete and not result.input_errors and not result.interrupted,
            arguments=list(arguments),
            requirements=dict(self.pool.requirements),
            default_session=DefaultSession(session.optimizer, session.threads) if used else None,
            precision=dict(self.pool.precision),
            fail_on=self.settings.fail_on,
        )
        if result.counterexamples:
            from ovcheck.triage.links import with_links

            report = with_links(report, result.counterexamples)
        report = with_faults(structs.replace(report, shard=self._completed_shard(report)))
        if self.accepted is not None:
            from ovcheck.baseline.accepted import with_accepted

            report = with_accepted(report, self.accepted)
        if self.baseline:
            from ovcheck.baseline.diff import compare

            changes = compare(with_faults(self.baseline), report, interrupted=result.interrupted)
            report = structs.replace(report, changes=changes)
        return replace(result, report=report)

    def _measurement_errors(self, report: Report, more_errors: Sequence[str]) -> list[str]:
        """Why something could not be measured. What was asked for and ran nothing is no pass."""
        from ovcheck.render.evidence import idle_providers

        errors = [*report.errors, *more_errors]
        in_reasons = any(quotes_lack_of_descriptors(run.reason) for run in report.runs)
        if in_reasons or any(map(lacks_descriptors, errors)):
            errors = [NO_DESCRIPTORS, *(error for error in errors if not lacks_descriptors(error))]
        errors += idle_providers(report, self._named_providers())
        if self.envs_named and not errors:
            errors = self._idle_environments(report)[:1]
        return list(dict.fromkeys(errors))

    def _named_providers(self) -> list[str]:
        """The providers that were asked for by name, and are not broken."""
        working = [target for target in self.pool.targets if target not in self.pool.broken]
        return list(dict.fromkeys(target.provider for target in working if target.named))

    def _completed_shard(self, report: Report) -> Shard | None:
        """The report's shard, with what a merge needs to tell the errors of the whole run."""
        from msgspec import structs

        from ovcheck.render.evidence import idle_providers
        from ovcheck.render.redact import without_home

        if report.shard is None:
            return None
        named = self._named_providers()
        idle = idle_providers(report, named)  # another shard may give them work
        errors = [without_home(error) for error in report.errors if error not in idle]
        return structs.replace(report.shard, named_providers=named, errors=errors)

    def _idle_environments(self, report: Report) -> list[str]:
        """An error for each environment that has none of the providers, and ran nothing else."""
        errors = []
        for targets in grouped(self.pool.targets, lambda target: target.env):
            env = targets[0].env
            absent = all(target in self.pool.absent for target in targets)
            judged = any(run.env == env and run.judged for run in report.runs)  # perhaps as Python code
            if absent and not judged:
                errors.append(f"the environment {env} ran nothing: {self.pool.absent[targets[0]]}.")
        return errors


def _model_files(suite: Suite) -> dict[str, Sequence[Graph]]:
    """The graphs that come from the user's model files, by case."""
    models: dict[str, Sequence[Graph]] = {
        name: case.graphs for name, case in suite.cases.items() if "model" in case.fields
    }
    for plan in suite.timed:
        if graphs := plan.model_files:
            name = plan.variant.case
            models[name] = (*models.get(name, ()), *graphs)
    return models


def _read_model(request: ModelRequest) -> list[ModelInputs]:
    """Reads the model and its input sets, within the request's time."""
    from ovcheck.plan.model_inputs import input_sets
    from ovcheck.time_limit import OutOfTime, TimeLimit

    def read() -> list[ModelInputs]:
        return input_sets(request.model.load(), request.inputs)

    seconds = None if request.seconds is None else max(request.seconds, _LEAST_SECONDS_TO_READ)
    try:
        return TimeLimit(seconds).run(read)
    except OutOfTime:
        message = f"the time ran out while {request.model.path} was being read. Raise --time."
        raise MeasurementError(message) from None


def _model_arguments(request: ModelRequest) -> list[str]:
    """The options that chose the model's inputs, as the command line spells them."""
    inputs = request.inputs
    names = [Path(source).name for source in inputs.sources if isinstance(source, str)]
    names += {name for source in inputs.sources if not isinstance(source, str) for name in source}
    arguments = sorted(f"--input {name}" for name in names)
    arguments += sorted(f"--shape {shape.text}" for shape in inputs.shapes)
    if inputs.seed:
        arguments.append(f"--seed {inputs.seed}")
    return arguments


def _unmet_limits(report: Report, min_coverage: float | None) -> list[str]:
    """An error for each limit that the user set and the check did not meet, even if it made findings."""
    from ovcheck.render.remarks import sentence

    late = [run for run in report.runs if run.reason and run.reason.code is Reason.OUT_OF_TIME]
    if late:
        return [f"{listed(run.target for run in late)}: {sentence(late[0].reason)}. Raise --time."]
    if report.errors or min_coverage is None:
        return []
    errors = []
    for run in report.runs:
        if run.judged and run.coverage is not None and run.coverage < min_coverage:
            why = Remark(Reason.LOW_COVERAGE, run.coverage, min_coverage)
            errors.append(f"{run.target}: {sentence(why)}.")
    return errors


def read_suite(cases: Sequence[GivenCase], accepted: str | None = None) -> Suite:
    """Reads paths, bundled names and dicts. `accepted` is a file that is no case, though in a case folder.

    A wrong file is among the suite's errors, and the others still load. A wrong dict raises InputError.
    """
    from ovcheck.casefile.discover import load_suite

    sources: list[str | Case] = []
    for number, case in enumerate(cases, 1):
        if isinstance(case, Mapping):
            from ovcheck.api.dict_case import dict_case

            sources.append(dict_case(case, f"case-{number}"))
        else:
            sources.append(case)
    suite = load_suite(sources, _plan_timed, Path(accepted) if accepted else None)
    if any(map(lacks_descriptors, suite.errors)):
        raise MeasurementError(NO_DESCRIPTORS)
    return suite


def _plan_timed(case: Case) -> list[Any]:
    from ovcheck.timing.plan import plan_timing  # only a timing case loads it

    return plan_timing(case)
