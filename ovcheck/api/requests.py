"""One checked request for each command, which the command line and the API both make from their arguments.

Light to import: a request is checked before the runners start. What needs numpy, onnx or a file, such as
whether an operator exists, is checked where it is used.
"""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ovcheck import limits
from ovcheck.api.arguments import Arguments, as_list
from ovcheck.engine.settings import (
    DEFAULT_TIMEOUT,
    DEFAULT_TOLERANCE,
    FUZZ_TIMEOUT,
    Settings,
    default_jobs,
)
from ovcheck.errors import InputError, SourceLocation, suggest
from ovcheck.plan.shards import ShardChoice
from ovcheck.results.kinds import SEVERITIES, Severity, parse_severity
from ovcheck.runtimes.registry import parse_provider
from ovcheck.runtimes.session_options import checked_value, in_order, unknown_key_warnings
from ovcheck.runtimes.target import Target, choose_targets, parse_optimizer
from ovcheck.runtimes.worker.session_settings import DEFAULT_SESSION, SessionOptions, SessionSettings

if TYPE_CHECKING:
    from ovcheck.api.given_model import GivenModel
    from ovcheck.numerics import DType
    from ovcheck.plan.given_inputs import GivenInputs, GivenShape

# The packages that can be bisected, with the providers that each has.
BISECTED_PACKAGES = {
    "onnxruntime": ("cpu",),
    "openvino": ("openvino-native",),
    "onnxruntime-openvino": ("cpu", "openvino"),
}

GivenCase = str | Mapping[str, Any]  # a path or a bundled name, or a dict with a case file's keys
ProviderOption = tuple[str, str, str]  # a provider, a key and a value


class CheckRequest(NamedTuple):
    """What every command that runs providers is told."""

    providers: Sequence[str]
    provider_options: Sequence[ProviderOption]
    envs: Sequence[str]
    session: SessionSettings
    custom_ops: Sequence[str]  # absolute paths
    settings: Settings
    timeout: float
    baseline: str | None
    accepted: str | None

    def targets(self, announce: Callable[[str], None] = lambda requirements: None) -> list[Target]:
        """Installs the environments that are missing, and tells `announce` of each before it starts."""
        for warning in unknown_key_warnings(self.session.options):
            warnings.warn(warning, stacklevel=4)  # past `_check_on_runners` and the API's function
        return choose_targets(
            self.providers, self.provider_options, self.envs, self.session, announce, self.custom_ops
        )


class RunRequest(NamedTuple):
    cases: Sequence[GivenCase]
    allow_code: bool
    check: CheckRequest


class ScanRequest(NamedTuple):
    ops: Sequence[str]
    dtypes: Sequence[str]
    opsets: Sequence[int]
    exhaustive: bool
    exclude: Sequence[str]
    shard: ShardChoice | None
    check: CheckRequest


class FuzzRequest(NamedTuple):
    """At most one of `graphs` and `seconds` is set."""

    ops: Sequence[str]
    from_models: Sequence[Path]  # files and folders
    seed: int
    graphs: int | None
    seconds: float | None
    min_coverage: float | None
    exclude: Sequence[str]
    shard: ShardChoice | None
    check: CheckRequest


class ModelRequest(NamedTuple):
    model: GivenModel
    inputs: GivenInputs
    min_coverage: float | None
    seconds: float | None
    check: CheckRequest


class CompareRequest(NamedTuple):
    """Exactly one of `other` and `dtype` is set."""

    original: GivenModel
    other: GivenModel | None
    dtype: DType | None
    inputs: GivenInputs
    tolerance: float
    jobs: int


class BisectRequest(NamedTuple):
    cases: Sequence[GivenCase]
    package: str
    first: str | None  # the oldest release to try
    last: str | None
    check: CheckRequest


def run_request(arguments: Arguments) -> RunRequest:
    return RunRequest(_cases(arguments), arguments.flag("allow_code"), _check_request(arguments))


def scan_request(arguments: Arguments) -> ScanRequest:
    return ScanRequest(
        ops=arguments.texts("ops"),
        dtypes=arguments.texts("dtypes"),
        opsets=[arguments.as_whole_number("opsets", item, least=1) for item in arguments.items("opsets")],
        exhaustive=arguments.flag("exhaustive"),
        exclude=arguments.texts("exclude"),
        shard=_shard(arguments),
        check=_check_request(arguments),
    )


def fuzz_request(arguments: Arguments) -> FuzzRequest:
    if arguments.is_given("time") and arguments.is_given("graphs"):
        both = f"{arguments.spelled('time')} and {arguments.spelled('graphs')}"
        raise InputError(f"{both} each say when to stop. Give only one.")
    return FuzzRequest(
        ops=arguments.texts("ops"),
        from_models=_model_paths(arguments),
        seed=_seed(arguments),
        graphs=arguments.whole_number("graphs", None, least=1),
        seconds=arguments.seconds("time", None),
        min_coverage=_min_coverage(arguments),
        exclude=arguments.texts("exclude"),
        shard=_shard(arguments),
        check=_check_request(arguments, default_timeout=FUZZ_TIMEOUT),
    )


def _model_paths(arguments: Arguments) -> list[Path]:
    texts = arguments.texts("from_models")
    if "" in texts:  # as a path, it would be the current folder
        raise arguments.refusal("from_models", "the path of a model or a folder", "")
    return list(dict.fromkeys(map(Path, texts)))


def model_request(arguments: Arguments) -> ModelRequest:
    from ovcheck.api.given_model import given_model

    return ModelRequest(
        model=given_model(arguments, "path", label="model"),
        inputs=_inputs(arguments),
        min_coverage=_min_coverage(arguments),
        seconds=arguments.seconds("time", None),
        check=_check_request(arguments),
    )


def compare_request(arguments: Arguments) -> CompareRequest:
    from ovcheck.api.given_model import given_model

    if arguments.is_given("other") == arguments.is_given("as_dtype"):
        option = arguments.spelled("as_dtype")
        raise InputError(f"give either a second model, or {option} with float16 or bfloat16.")
    tolerance = arguments.share("tolerance", DEFAULT_TOLERANCE, one_is_all=False)
    if tolerance == 0:
        raise arguments.refusal("tolerance", "a share above 0", arguments.unchecked("tolerance"))
    return CompareRequest(
        original=given_model(arguments, "original", label="original"),
        other=given_model(arguments, "other", label="other") if arguments.is_given("other") else None,
        dtype=_narrow_dtype(arguments),
        inputs=_inputs(arguments),
        tolerance=tolerance,
        jobs=_jobs(arguments),
    )


def bisect_request(arguments: Arguments) -> BisectRequest:
    package = _package(arguments)
    first, last = _release_range(arguments)
    check = _check_request(arguments)
    available = BISECTED_PACKAGES[package]
    providers = [parse_provider(text) for text in check.providers or available]
    for name in providers:
        if name not in available:
            raise InputError(f"{package} has no provider {name}. Use {' or '.join(available)}.")
    for text, _, _ in check.provider_options:
        if parse_provider(text) not in providers:
            option = arguments.spelled("provider_options")
            raise InputError(f"{option} names {text}, which is not being run. Remove it.")
    return BisectRequest(_cases(arguments), package, first, last, check._replace(providers=providers))


def fail_on(arguments: Arguments) -> Severity:
    """The least severity that fails. It is all that `diff` is told beside its two reports."""
    text = arguments.text("fail_on", None)
    if text is None:
        return SEVERITIES[-1]
    return parse_severity(text, arguments.spelled("fail_on"))


def _check_request(arguments: Arguments, default_timeout: float = DEFAULT_TIMEOUT) -> CheckRequest:
    level = arguments.text("optimizer", DEFAULT_SESSION.optimizer)
    session = SessionSettings(
        optimizer=parse_optimizer(level, arguments.spelled("optimizer")),
        threads=arguments.whole_number("threads", DEFAULT_SESSION.threads, least=1, most=limits.THREADS),
        options=_session_options(arguments),
    )
    settings = Settings(
        jobs=_jobs(arguments),
        strict=arguments.flag("strict"),
        show_all=arguments.flag("show_all"),
        fail_on=fail_on(arguments),
    )
    return CheckRequest(
        providers=arguments.texts("providers"),
        provider_options=_provider_options(arguments),
        envs=arguments.texts("envs"),
        session=session,
        custom_ops=_custom_ops(arguments),
        settings=settings,
        timeout=arguments.seconds("timeout", default_timeout),
        baseline=arguments.text("baseline", None),
        accepted=arguments.text("accepted", None),
    )


def _jobs(arguments: Arguments) -> int:
    return arguments.whole_number("jobs", default_jobs(), least=1, most=limits.JOBS)


def _shard(arguments: Arguments) -> ShardChoice | None:
    """Reads the shard: K/N, or in Python also a pair of numbers."""
    if not arguments.is_given("shard"):
        return None
    value = arguments.unchecked("shard")
    text = "/".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    match = re.fullmatch(r"\s*([0-9]{1,9})/([0-9]{1,9})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= limits.SHARDS:
        wanted = f"K/N, such as 2/4, with K from 1 to N and N up to {limits.SHARDS:,}"
        raise arguments.refusal("shard", wanted, text)
    if arguments.flag("update_baseline"):
        raise InputError(
            "--update-baseline would leave only this shard in the baseline. "
            "Give it to 'ovcheck report' with every shard's report."
        )
    return ShardChoice(int(match[1]), int(match[2]))


def _seed(arguments: Arguments) -> int:
    return arguments.whole_number("seed", 0, least=0)


def _min_coverage(arguments: Arguments) -> float | None:
    share = arguments.share("min_coverage", None, one_is_all=True)
    if share is not None and share > 1:
        raise arguments.refusal("min_coverage", "at most 100%", arguments.unchecked("min_coverage"))
    return share


def _provider_options(arguments: Arguments) -> list[ProviderOption]:
    """Reads the provider options: a dict of dicts in Python, and PROVIDER:KEY=VALUE on the command line."""
    name = "provider_options"
    options = []
    if arguments.from_python:
        for provider, values in arguments.as_pairs(name, arguments.unchecked(name)):
            options += [(provider, key, str(value)) for key, value in arguments.as_pairs(name, values)]
        return options
    for text in arguments.texts(name):
        match = re.fullmatch(r"((?:backend:)?[^:]+):([^=]+)=(.*)", text, re.DOTALL)
        if not match:
            raise arguments.refusal(name, "the form PROVIDER:KEY=VALUE", text)
        options.append((match[1], match[2], match[3]))
    return options


def _session_options(arguments: Arguments) -> SessionOptions:
    """Reads the session options: a dict in Python, and KEY=VALUE on the command line."""
    name = "session_options"
    given = {}
    if arguments.from_python:
        for key, value in arguments.as_pairs(name, arguments.unchecked(name)):
            given[key] = str(int(value) if isinstance(value, bool) else value)
    else:
        for text in arguments.texts(name):
            key, equals, value = text.partition("=")
            if not equals:
                raise arguments.refusal(name, "the form KEY=VALUE", text)
            given[key] = value
    place = SourceLocation(arguments.spelled(name))
    return in_order({key: checked_value(key, value, place.error) for key, value in given.items()})


def _custom_ops(arguments: Arguments) -> list[str]:
    """The libraries, each once. Paths are absolute, as a loader would look for a bare name elsewhere."""
    paths = []
    for text in arguments.texts("custom_ops"):
        if not os.path.isfile(text):  # noqa: PTH113 - never raises
            option = arguments.spelled("custom_ops")
            raise InputError(f"{option} names '{text}', which is no file. Give the library's path.")
        paths.append(str(Path(text).resolve()))
    return list(dict.fromkeys(paths))


def _cases(arguments: Arguments) -> list[GivenCase]:
    cases: list[GivenCase] = []
    for case in as_list(arguments.unchecked("cases")):
        if isinstance(case, Mapping):
            cases.append(case)
            continue
        text = arguments.as_text("cases", case)
        if arguments.from_python:
            _refuse_missing_file(text, is_path=not isinstance(case, str))
        cases.append(text)
    if not cases:
        raise InputError("there is no case to run. Give a path, a bundled name or a dict.")
    return cases


def _refuse_missing_file(text: str, *, is_path: bool) -> None:
    """Raises InputError if a case that is spelled like a file does not exist.

    The command line runs the bundled case of that name instead, with a note. The API prints no notes, so
    it would run another case unnoticed.
    """
    names_file = is_path or not text or re.search(r"^cases\b|\.yaml$", text, re.IGNORECASE)
    if names_file and not os.path.lexists(text):
        raise InputError(f"{text}: no such file or folder. A bundled case goes by its bare name.")


def _inputs(arguments: Arguments) -> GivenInputs:
    from ovcheck.plan.given_inputs import GivenInputs

    items = arguments.items("inputs")
    return GivenInputs(
        sources=[item if isinstance(item, Mapping) else arguments.as_text("inputs", item) for item in items],
        shapes=_shapes(arguments),
        seed=_seed(arguments),
        from_python=arguments.from_python,
    )


def _shapes(arguments: Arguments) -> list[GivenShape]:
    """Reads the inputs' shapes: a dict in Python, and NAME=1x128 on the command line."""
    from ovcheck.plan.given_inputs import shape_from_sizes, shape_from_text

    if not arguments.from_python:
        return [shape_from_text(text) for text in arguments.texts("shapes")]
    shapes = []
    for name, shape in arguments.as_pairs("shapes", arguments.unchecked("shapes")):
        sizes = [arguments.as_whole_number("shapes", size, least=0) for size in as_list(shape)]
        shapes.append(shape_from_sizes(name, sizes))
    return shapes


def _narrow_dtype(arguments: Arguments) -> DType | None:
    """The dtype that `compare` simulates. That command starts no runner, so this may load numpy."""
    from ovcheck.numerics import dtypes

    text = arguments.text("as_dtype", None)
    if text is None:
        return None
    option = arguments.spelled("as_dtype")
    dtype = dtypes.parse_dtype(text, SourceLocation(option))
    if dtype not in (dtypes.FLOAT16, dtypes.BFLOAT16):
        fix = f"For {dtype.name}, convert the model and compare both files."
        raise InputError(f"{option} takes float16 or bfloat16. {fix}")
    return dtype


def _package(arguments: Arguments) -> str:
    text = arguments.text("package", "")
    name = text.lower().replace("_", "-")
    if name not in BISECTED_PACKAGES:
        hint = suggest(text, BISECTED_PACKAGES)
        raise InputError(f"{arguments.spelled('package')} names '{text}', which cannot be bisected. {hint}")
    return name


def _release_range(arguments: Arguments) -> tuple[str | None, str | None]:
    """The oldest and the newest release to try."""
    from packaging.version import Version

    first = _version(arguments, "first")
    last = _version(arguments, "last")
    if first and last and Version(first) > Version(last):
        options = f"{arguments.spelled('first')} and {arguments.spelled('last')}"
        raise InputError(f"{options} are in the wrong order, as {first} is newer than {last}. Swap them.")
    return first, last


def _version(arguments: Arguments, name: str) -> str | None:
    """A version in its normal form, without a local part such as +cpu."""
    from packaging.version import InvalidVersion, Version

    text = arguments.text(name, None)
    if text is None:
        return None
    try:
        return Version(text).public
    except InvalidVersion:
        fix = "Give one such as 1.21.0."
        raise InputError(f"{arguments.spelled(name)} names '{text}', which is no version. {fix}") from None
