"""The API's `run`, `scan`, `fuzz`, `check_model` and `compare`. They never exit, and only print warnings."""

from __future__ import annotations

import operator
import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from ovcheck import limits
from ovcheck.api.checker import Checker, read_suite, start_runners
from ovcheck.api.report import Report
from ovcheck.engine.settings import DEFAULT_TIMEOUT, DEFAULT_TOLERANCE, FUZZ_TIMEOUT, Settings, default_jobs
from ovcheck.errors import InputError, SourceLocation, suggest
from ovcheck.results.kinds import SEVERITIES, parse_severity
from ovcheck.runtimes.target import choose_targets, parse_optimizer
from ovcheck.runtimes.worker.session_settings import DEFAULT_SESSION, SessionSettings

if TYPE_CHECKING:
    from ovcheck.engine.scheduler import CheckResult

PathLike = str | os.PathLike[str]
InputSet = PathLike | Mapping[str, Any]
Case = PathLike | Mapping[str, Any]


class Options(TypedDict, total=False):
    """What all the functions take. Each is the command line's option of that name."""

    providers: str | Iterable[str] | None
    envs: PathLike | Iterable[PathLike] | None
    provider_options: Mapping[str, Mapping[str, object]] | None
    baseline: PathLike | None
    accepted: PathLike | None
    threads: int
    optimizer: str
    fail_on: str
    strict: bool
    jobs: int | None
    timeout: float


def run(cases: Case | Iterable[Case], *, allow_code: bool = False, **options: Unpack[Options]) -> Report:
    """Runs cases. Each is a file, a folder, the name of a bundled case, or a dict with a case file's keys."""
    given = [case if isinstance(case, Mapping) else _case_path(case) for case in _each(cases)]
    if not given:
        raise InputError("cases: there is no case to run. Give a path, a bundled name or a dict.")

    def check(checker: Checker) -> CheckResult:
        from ovcheck.api.dict_case import dict_case

        numbered = enumerate(given, 1)
        loaded = [c if isinstance(c, str) else dict_case(c, f"case-{n}") for n, c in numbered]
        suite = read_suite(loaded, os.fspath(options.get("accepted") or ""))
        if suite.mistakes:
            raise InputError.of(suite.mistakes)
        for warning in suite.warnings:
            warnings.warn(warning, stacklevel=4)
        return checker.run(suite, allow_code=allow_code)

    return _report(check, options)


def scan(
    ops: str | Iterable[str] | None = None,
    *,
    dtypes: str | Iterable[str] | None = None,
    opsets: int | Iterable[int] | None = None,
    exhaustive: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Probes operators with no case; all of them by default."""
    names, types = _texts(ops, "ops"), _texts(dtypes, "dtypes")
    versions = [_whole(opset, "opsets", 1) for opset in _some(opsets, "opsets")]
    return _report(lambda checker: checker.scan(names, types, versions, exhaustive=exhaustive), options)


def fuzz(
    ops: str | Iterable[str] | None = None,
    *,
    time: float | None = None,
    graphs: int | None = None,
    seed: int = 0,
    min_coverage: float | None = None,
    **options: Unpack[Options],
) -> Report:
    """Tries small random graphs that have all of `ops`: so many, or for `time` seconds, by default 60."""
    if time is not None and graphs is not None:
        raise InputError("time and graphs each say when to stop. Give only one.")
    names, number = _texts(ops, "ops"), _whole(seed, "seed", 0)
    seconds = None if time is None else _seconds(time, "time")
    count = None if graphs is None else _whole(graphs, "graphs", 1)
    _check_coverage(min_coverage)
    options.setdefault("timeout", FUZZ_TIMEOUT)
    return _report(lambda checker: checker.fuzz(names, number, count, seconds, min_coverage), options)


def check_model(
    path: PathLike,
    inputs: Mapping[str, Any] | PathLike | None = None,
    *,
    shapes: Mapping[str, int | Iterable[int]] | None = None,
    seed: int = 0,
    min_coverage: float | None = None,
    time: float | None = None,
    **options: Unpack[Options],
) -> Report:
    """Names the nodes that a provider gets wrong. `inputs` are arrays by name, or a file of them."""
    model, number = Path(_text(path, "path")), _whole(seed, "seed", 0)
    arrays, files = (inputs, []) if isinstance(inputs, Mapping) else ({}, _texts(inputs, "inputs"))
    sizes = _sizes(shapes)
    _check_coverage(min_coverage)
    seconds = None if time is None else _seconds(time, "time")
    return _report(
        lambda checker: checker.check_model(model, files, sizes, number, min_coverage, arrays, seconds),
        options,
    )


def compare(
    original: PathLike,
    other: PathLike | None = None,
    inputs: InputSet | Iterable[InputSet] | None = None,
    *,
    as_dtype: str | None = None,
    shapes: Mapping[str, int | Iterable[int]] | None = None,
    seed: int = 0,
    tolerance: float = DEFAULT_TOLERANCE,
    jobs: int | None = None,
) -> Report:
    """Finds where `other`, or the model as it would be in `as_dtype`, departs from the original."""
    from ovcheck.api.comparing import CompareRequest

    if (other is None) == (as_dtype is None):
        raise InputError("give either another model, or as_dtype='float16' or 'bfloat16'.")
    if not (isinstance(tolerance, Real) and 0 < tolerance < 1):
        raise InputError(f"tolerance: expected a share between 0 and 1 (5% is 0.05), not {tolerance!r}.")
    sets = _some(inputs, "inputs")
    request = CompareRequest(
        Path(_text(original, "original")),
        None if other is None else Path(_text(other, "other")),
        None if as_dtype is None else _text(as_dtype, "as_dtype"),
        [_text(item, "inputs") for item in sets if not isinstance(item, Mapping)],
        _sizes(shapes),
        _whole(seed, "seed", 0),
        float(tolerance),
        default_jobs() if jobs is None else _whole(jobs, "jobs", 1),
        [item for item in sets if isinstance(item, Mapping)],
    )
    return Report(request.run())


def _check_coverage(share: object) -> None:
    if share is not None and not (isinstance(share, Real) and 0 <= float(share) <= 1):
        raise InputError(f"min_coverage: expected a share from 0 to 1, not {share!r}.")


def _sizes(shapes: object) -> list[str]:
    return [
        f"{name}={'x'.join(str(_whole(size, 'shapes', 0)) for size in _each(shape))}"
        for name, shape in _pairs(shapes, "shapes")
    ]


def _report(check: Callable[[Checker], CheckResult], options: Options) -> Report:
    for name in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{name}'. {suggest(name, Options.__annotations__)}")
    jobs, timeout = options.get("jobs"), _seconds(options.get("timeout", DEFAULT_TIMEOUT), "timeout")
    settings = Settings(
        default_jobs() if jobs is None else _whole(jobs, "jobs", 1),
        bool(options.get("strict")),
        fail_on=parse_severity(_text(options.get("fail_on", SEVERITIES[-1]), "fail_on"), "fail_on"),
    )
    provider_options = [
        (name, key, str(value))
        for name, own in _pairs(options.get("provider_options"), "provider_options")
        for key, value in _pairs(own, "provider_options")
    ]
    envs = _texts(options.get("envs"), "envs")
    level = parse_optimizer(
        _text(options.get("optimizer", DEFAULT_SESSION.optimizer), "optimizer"), "optimizer"
    )
    threads = _whole(options.get("threads", DEFAULT_SESSION.threads), "threads", 1)
    SourceLocation("threads").check_limit(threads, "threads", limits.THREADS)
    providers = _texts(options.get("providers"), "providers")
    targets = choose_targets(providers, provider_options, envs, SessionSettings(level, threads))
    with start_runners(targets, timeout) as pool:
        from ovcheck.baseline.accepted_file import read_accepted
        from ovcheck.results.stored import read_report

        path = options.get("baseline")
        baseline = None if path is None else read_report(Path(_text(path, "baseline")))
        path = options.get("accepted")
        accepted = None if path is None else read_accepted(Path(_text(path, "accepted")))
        result = check(Checker(pool, settings, baseline, envs_named=bool(envs), accepted=accepted))
    if result.interrupted:
        raise KeyboardInterrupt
    if result.input_errors:
        raise InputError.of(map(InputError, result.input_errors))
    return Report(result.report)


def _each(value: Any) -> list[Any]:
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    return [] if value is None else list(value) if several else [value]


def _text(value: object, argument: str) -> str:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{argument}: expected text or a path, not {type(value).__name__}.")
    return str(os.fspath(value))


def _case_path(case: object) -> str:
    """A missing file must not stand for the bundled case of its name, as nothing is printed to say so."""
    text = _text(case, "cases")
    is_name = isinstance(case, str) and not re.search(r"^cases\b|\.yaml$", text, re.IGNORECASE)
    if not text or not (is_name or os.path.lexists(text)):
        raise InputError(f"{text}: no such file or folder. A bundled case goes by its bare name.")
    return text


def _some(value: object, argument: str) -> list[Any]:
    """An empty list is refused: it is a mistake more often than a wish for the default."""
    items = _each(value)
    if value is not None and not items:
        raise InputError(f"{argument}: the list is empty. Name something, or leave the argument out.")
    return items


def _texts(value: object, argument: str) -> list[str]:
    return [_text(item, argument) for item in _some(value, argument)]


def _whole(value: Any, argument: str, least: int) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise InputError(f"{argument}: expected a whole number from {least} up, not {value!r}.")
    return operator.index(value)


def _seconds(value: object, argument: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= limits.TIMEOUT:
        raise InputError(f"{argument}: it must be a number above 0 and at most {limits.TIMEOUT:,} seconds.")
    return float(value)


def _pairs(value: object, argument: str) -> list[tuple[str, Any]]:
    if not isinstance(value, Mapping | None):
        raise InputError(f"{argument}: expected a dict, not {type(value).__name__}.")
    return [(str(key), item) for key, item in (value or {}).items()]
