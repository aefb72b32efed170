"""The functions of the Python API. They never exit, and only print warnings."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Union, Unpack, overload

from ovcheck.api import requests
from ovcheck.api.arguments import Arguments
from ovcheck.api.changes import Diff
from ovcheck.api.checker import Checker, read_suite, start_runners
from ovcheck.api.report import Report
from ovcheck.engine.settings import DEFAULT_TOLERANCE
from ovcheck.errors import InputError, suggest
from ovcheck.results.export import Export

if TYPE_CHECKING:
    import onnx

    from ovcheck.engine.scheduler import CheckResult
    from ovcheck.results import report as internal

PathLike = str | os.PathLike[str]
InputSet = PathLike | Mapping[str, Any]
Case = PathLike | Mapping[str, Any]
Model = Union[PathLike, "onnx.ModelProto"]  # onnx is imported late
Share = float | str  # 0.05 or "5%"
Shard = str | tuple[int, int]  # "2/4" or (2, 4)


class BisectOptions(TypedDict, total=False):
    """What every function that runs providers takes. Each is the command line's option of that name."""

    providers: str | Iterable[str] | None
    provider_options: Mapping[str, Mapping[str, object]] | None
    session_options: Mapping[str, object] | None
    custom_ops: PathLike | Iterable[PathLike] | None
    threads: int
    optimizer: str
    strict: bool
    jobs: int | None
    timeout: float


class Options(BisectOptions, total=False):
    """What `run`, `scan`, `fuzz` and `check_model` take."""

    envs: PathLike | Iterable[PathLike] | None
    baseline: PathLike | None
    accepted: PathLike | None
    fail_on: str


def run(cases: Case | Iterable[Case], *, allow_code: bool = False, **options: Unpack[Options]) -> Report:
    """Runs cases. Each is a file, a folder, the name of a bundled case, or a dict with a case file's keys."""
    request = requests.run_request(_arguments(Options, options, cases=cases, allow_code=allow_code))

    def run_cases(checker: Checker) -> CheckResult:
        suite = read_suite(request.cases, request.check.accepted)
        if suite.mistakes:
            raise InputError.of(suite.mistakes)
        for warning in suite.warnings:
            warnings.warn(warning, stacklevel=4)  # past `_check_on_runners` and `run`
        return checker.run(suite, allow_code=request.allow_code)

    return _check_on_runners(request.check, run_cases)


@overload
def scan(
    ops: str | Iterable[str] | None = None,
    *,
    dtypes: str | Iterable[str] | None = None,
    opsets: int | Iterable[int] | None = None,
    exhaustive: bool = False,
    exclude: str | Iterable[str] | None = None,
    shard: Shard | None = None,
    export: None = None,
    **options: Unpack[Options],
) -> Report: ...


@overload
def scan(
    ops: str | Iterable[str] | None = None,
    *,
    dtypes: str | Iterable[str] | None = None,
    opsets: int | Iterable[int] | None = None,
    exclude: str | Iterable[str] | None = None,
    shard: Shard | None = None,
    export: PathLike,
    strict: bool = False,
    jobs: int | None = None,
) -> Export: ...


def scan(
    ops: str | Iterable[str] | None = None,
    *,
    dtypes: str | Iterable[str] | None = None,
    opsets: int | Iterable[int] | None = None,
    exhaustive: bool = False,
    exclude: str | Iterable[str] | None = None,
    shard: Shard | None = None,
    export: PathLike | None = None,
    **options: Unpack[Options],
) -> Report | Export:
    """Probes operators with no case; all of them by default.

    With `export`, it runs nothing, and writes the probes to that folder in the layout of ONNX's node tests.
    """
    arguments = _arguments(
        Options,
        options,
        ops=ops,
        dtypes=dtypes,
        opsets=opsets,
        exhaustive=exhaustive,
        exclude=exclude,
        shard=shard,
        export=export,
    )
    if export is not None:
        from ovcheck.api.exporting import export_scan

        return export_scan(arguments, options)
    request = requests.scan_request(arguments)
    return _check_on_runners(request.check, lambda checker: checker.scan(request))


def fuzz(
    ops: str | Iterable[str] | None = None,
    *,
    from_models: PathLike | Iterable[PathLike] | None = None,
    time: float | None = None,
    graphs: int | None = None,
    seed: int = 0,
    min_coverage: Share | None = None,
    exclude: str | Iterable[str] | None = None,
    shard: Shard | None = None,
    **options: Unpack[Options],
) -> Report:
    """Tries small random graphs that have all of `ops`: so many, or for `time` seconds, by default 60.

    With `from_models`, the graphs are cut from those models, or folders of models, and varied.
    """
    arguments = _arguments(
        Options,
        options,
        ops=ops,
        from_models=from_models,
        time=time,
        graphs=graphs,
        seed=seed,
        min_coverage=min_coverage,
        exclude=exclude,
        shard=shard,
    )
    request = requests.fuzz_request(arguments)
    return _check_on_runners(request.check, lambda checker: checker.fuzz(request))


def check_model(
    path: Model,
    inputs: InputSet | Iterable[InputSet] | None = None,
    *,
    shapes: Mapping[str, int | Iterable[int]] | None = None,
    seed: int = 0,
    min_coverage: Share | None = None,
    time: float | None = None,
    on_answer: Callable[[str], object] | None = None,
    **options: Unpack[Options],
) -> Report:
    """Names the nodes that a provider gets wrong.

    `inputs` are arrays by name, a file of them, or a list of such sets. `on_answer` is called with a line
    of text as soon as each answer is known.
    """
    arguments = _arguments(
        Options,
        options,
        path=path,
        inputs=inputs,
        shapes=shapes,
        seed=seed,
        min_coverage=min_coverage,
        time=time,
    )
    request = requests.model_request(arguments)
    if on_answer is not None and not callable(on_answer):
        raise arguments.refusal("on_answer", "a function", on_answer)
    return _check_on_runners(request.check, lambda checker: checker.check_model(request, on_answer))


def compare(
    original: Model,
    other: Model | None = None,
    inputs: InputSet | Iterable[InputSet] | None = None,
    *,
    as_dtype: str | None = None,
    shapes: Mapping[str, int | Iterable[int]] | None = None,
    seed: int = 0,
    tolerance: Share = DEFAULT_TOLERANCE,
    jobs: int | None = None,
) -> Report:
    """Finds where `other`, or the model as it would be in `as_dtype`, departs from the original."""
    from ovcheck.api.comparing import compare_models

    values = {
        "original": original,
        "other": other,
        "inputs": inputs,
        "as_dtype": as_dtype,
        "shapes": shapes,
        "seed": seed,
        "tolerance": tolerance,
        "jobs": jobs,
    }
    return Report(compare_models(requests.compare_request(Arguments(values))))


def bisect(
    cases: Case | Iterable[Case],
    package: str,
    *,
    first: str | None = None,
    last: str | None = None,
    **options: Unpack[BisectOptions],
) -> Report:
    """Finds the releases of `package` that introduced and fixed each fault of the cases.

    It installs releases from `first` to `last` as it needs them. The report's `timelines` hold the answer.
    """
    from ovcheck.api.bisecting import Bisection, read_bisected_suite
    from ovcheck.runtimes.index import releases

    arguments = _arguments(BisectOptions, options, cases=cases, package=package, first=first, last=last)
    request = requests.bisect_request(arguments)
    suite = read_bisected_suite(request)
    for warning in suite.warnings:
        warnings.warn(warning, stacklevel=2)
    listed = releases(request.package, request.first, request.last)
    return _report_of(Bisection(request, suite, listed).run())


def report(
    reports: PathLike | Iterable[PathLike],
    *,
    baseline: PathLike | None = None,
    accepted: PathLike | None = None,
    fail_on: str | None = None,
) -> Report:
    """Reads JSON reports, and merges them if there are several. It runs nothing.

    With any of the options, their findings are held against those given, in place of their runs' own.
    """
    from ovcheck.api.stored_reports import judged_anew, read_reports, stored_result
    from ovcheck.baseline.accepted_file import read_accepted
    from ovcheck.results.stored import read_report

    arguments = Arguments(
        {"reports": reports, "baseline": baseline, "accepted": accepted, "fail_on": fail_on}
    )
    paths = [Path(name) for name in arguments.texts("reports")]
    if not paths:
        raise arguments.refusal("reports", "the path of a JSON report", reports)
    severity = None if fail_on is None else requests.fail_on(arguments)
    entries = None if accepted is None else read_accepted(arguments.path("accepted"))
    earlier = None if baseline is None else read_report(arguments.path("baseline"))
    stored = stored_result(read_reports(paths)).report
    if severity or entries is not None or earlier:
        stored = judged_anew(stored, severity, entries, earlier)
    return Report(stored)


def diff(old: Report | PathLike, new: Report | PathLike, *, fail_on: str | None = None) -> Diff:
    """Finds what changed between two reports. Each is a `Report`, or the path of a JSON report."""
    from ovcheck.api.diffing import diff_reports

    arguments = Arguments({"old": old, "new": new, "fail_on": fail_on})
    severity = requests.fail_on(arguments)
    before = _report_to_diff(arguments, "old")
    after = _report_to_diff(arguments, "new")
    name = "the new report" if isinstance(new, Report) else os.fspath(new)
    return Diff(diff_reports(before, after, severity, name))


def _report_to_diff(arguments: Arguments, name: str) -> internal.Report:
    from ovcheck.results.stored import read_report

    given = arguments.unchecked(name)
    if isinstance(given, Report):
        return given._report
    return read_report(arguments.path(name))


def _arguments(allowed: type, options: Mapping[str, object], **named: object) -> Arguments:
    """Joins a function's own arguments and its `options`, whose keywords the TypedDict `allowed` lists."""
    keywords = allowed.__annotations__
    for name in options:
        if name not in keywords:
            raise TypeError(f"unexpected keyword argument '{name}'. {suggest(name, [*named, *keywords])}")
    return Arguments({**named, **options})


def _check_on_runners(request: requests.CheckRequest, work: Callable[[Checker], CheckResult]) -> Report:
    """Starts the runners, and does the work on them."""
    with start_runners(request.targets(), request.timeout) as pool:
        from ovcheck.baseline.accepted_file import read_accepted
        from ovcheck.results.stored import read_report

        checker = Checker(
            pool,
            request.settings,
            baseline=None if request.baseline is None else read_report(Path(request.baseline)),
            accepted=None if request.accepted is None else read_accepted(Path(request.accepted)),
            envs_named=bool(request.envs),
        )
        result = work(checker)
    return _report_of(result)


def _report_of(result: CheckResult) -> Report:
    """The public report. Raises what cut the check short: Ctrl-C, or wrong input."""
    from ovcheck.api.storing import stored_report

    if result.interrupted:
        raise KeyboardInterrupt
    if result.input_errors:
        raise InputError.of(map(InputError, result.input_errors))
    return Report(stored_report(result, publisher=None))
