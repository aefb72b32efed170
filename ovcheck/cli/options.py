"""The options that commands share. Light to import: runners start before the rest loads."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from ovcheck import limits
from ovcheck.engine.settings import DEFAULT_TIMEOUT, MOST_DEFAULT_JOBS, default_jobs
from ovcheck.errors import InputError
from ovcheck.render import FORMATS
from ovcheck.results.kinds import SEVERITIES, Severity, parse_severity
from ovcheck.runtimes.registry import RUNTIMES
from ovcheck.runtimes.target import parse_optimizer
from ovcheck.runtimes.worker.session_settings import DEFAULT_SESSION, OPTIMIZER_LEVELS
from ovcheck.text import listed

Texts = tuple[str, ...]
Decorator = Callable[[Callable[..., int]], Callable[..., int]]
PATH = click.Path(path_type=Path)


@dataclass(frozen=True)
class Options:
    formats: dict[str, str]  # a path, or "-", by the format's name
    show_all: bool
    quiet: bool
    jobs: int
    # A command that runs no provider has none of these.
    providers: Texts = ()
    provider_options: Sequence[tuple[str, str, str]] = ()
    environments: Texts = ()
    fault: str | None = None
    repro: str | None = None
    baseline: str | None = None
    update_baseline: bool = False
    accepted: str | None = None
    update_accepted: bool = False
    threads: int = DEFAULT_SESSION.threads
    optimizer: str = DEFAULT_SESSION.optimizer
    fail_on: Severity = SEVERITIES[-1]
    strict: bool = False
    timeout: float = DEFAULT_TIMEOUT


def positive_seconds(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value <= limits.TIMEOUT:
        raise click.BadParameter(f"it must be above 0 and at most {limits.TIMEOUT:,} seconds.")
    return value


def parse_share(text: str) -> float:
    """From 0.05 or 5%. A bare number above 1 could be either."""
    in_percent = text.strip().endswith("%")
    try:
        number = float(text.strip().removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError(f"'{text}' is no share. Write it as 0.05 or 5%.")
    if in_percent:
        return number / 100
    if number > 1:
        raise ValueError(f"'{text}' is ambiguous. Write {number:g}% or {100 * number:g}%.")
    return number


def _coverage(text: str) -> float:
    share = parse_share(text)
    if share > 1:
        raise ValueError(f"'{text}' is more than all. Give at most 100%.")
    return share


def min_coverage_option(text: str) -> Decorator:
    return click.option("--min-coverage", type=_coverage, metavar="SHARE", help=text)


def _fault_id(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None and not text.strip():
        raise click.BadParameter("it needs the id of a fault, as a report shows it.")
    return text


def _provider_option(text: str) -> tuple[str, ...]:
    if match := re.fullmatch(r"((?:backend:)?[^:]+):([^=]+)=(.*)", text, re.DOTALL):
        return match.groups()
    raise InputError(f"--provider-option '{text}' is not of the form PROVIDER:KEY=VALUE.")


save_cases_option = click.option(
    "--save-cases", type=PATH, metavar="DIR", help="Write a case file for each finding."
)
real_data_option = click.option(
    "--real-data",
    is_flag=True,
    help="Write a model's real weights and inputs into reports, repros and cases, in place of made-up ones.",
)
fail_on_option = click.option(
    "--fail-on",
    default=SEVERITIES[-1].value,
    callback=lambda context, parameter, text: parse_severity(text, "--fail-on"),
    metavar="SEVERITY",
    help=f"The least severity that exits 1, of {listed(SEVERITIES)}. [default: any finding]",
)
jobs_option = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1, 256),
    default=default_jobs,
    metavar="N",
    help=f"Work in parallel. [default: the cores, up to {MOST_DEFAULT_JOBS}]",
)


def _all_of(*options: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


input_options = _all_of(
    click.option(
        "--input",
        "inputs",
        multiple=True,
        metavar="[NAME=]FILE",
        help="An .npz file, NAME=FILE.npy, or a test_data_set folder. Repeatable. [default: seeded inputs]",
    ),
    click.option(
        "--shape",
        "shapes",
        multiple=True,
        metavar="NAME=1x128",
        help="The shape of a seeded input, or the size of a named dimension. Repeatable.",
    ),
    click.option(
        "--seed", type=click.IntRange(0), default=0, metavar="N", help="For seeded inputs. [default: 0]"
    ),
)
format_options = _all_of(
    *(click.option(f"--{name}", metavar="FILE", help=text) for name, (_, text) in FORMATS.items())
)
_provider_option_option = click.option(
    "--provider-option",
    "provider_options",
    multiple=True,
    callback=lambda context, parameter, texts: list(map(_provider_option, texts)),
    metavar="PROVIDER:KEY=VALUE",
    help="Repeatable.",
)
_session_options = _all_of(
    click.option(
        "--threads",
        type=click.IntRange(1, limits.THREADS),
        default=DEFAULT_SESSION.threads,
        metavar="N",
        help=f"The threads of a default session. [default: {DEFAULT_SESSION.threads}]",
    ),
    click.option(
        "--optimizer",
        default=DEFAULT_SESSION.optimizer,
        callback=lambda context, parameter, text: parse_optimizer(text, "--optimizer"),
        metavar="LEVEL",
        help=f"The graph optimizer: {listed(OPTIMIZER_LEVELS)}. [default: {DEFAULT_SESSION.optimizer}]",
    ),
)
_timeout_option = click.option(
    "--timeout",
    type=float,
    default=DEFAULT_TIMEOUT,
    callback=positive_seconds,
    show_default=True,
    metavar="SECONDS",
    help="The longest that one call, or creating one session, may take.",
)
_strict_option = click.option("--strict", is_flag=True, help="Count imprecise results as findings.")
_shared = _all_of(
    click.option(
        "--provider",
        "providers",
        multiple=True,
        metavar="NAME",
        help=f"{listed(item.name for item in RUNTIMES)}, backend:MODULE or a full name. Repeatable. "
        f"[default: {listed(item.name for item in RUNTIMES if item.default)}]",
    ),
    _provider_option_option,
    click.option(
        "--env",
        "environments",
        multiple=True,
        metavar="[LABEL=]SPEC",
        help="Run in another environment: a path, requirements to install, latest, or default. Repeatable.",
    ),
    _session_options,
    format_options,
    click.option(
        "--fault",
        callback=_fault_id,
        metavar="ID",
        help="Write the bug report for this fault, to the --markdown FILE or else to standard output.",
    ),
    click.option("--repro", metavar="DIR", help="Write a model and a script for each finding."),
    click.option("--baseline", metavar="FILE", help="Show only what changed since this JSON report."),
    click.option("--update-baseline", is_flag=True, help="Create the baseline, or accept the changes."),
    click.option("--accepted", metavar="FILE", help="Do not fail on the faults in this YAML list."),
    click.option("--update-accepted", is_flag=True, help="Add new faults to that list, and drop those gone."),
    fail_on_option,
    _strict_option,
    click.option("--all", "show_all", is_flag=True, help="Show passing points too."),
    click.option(
        "--quiet",
        "-q",
        is_flag=True,
        help="Print only findings, changes, errors and cases of which nothing was judged.",
    ),
    jobs_option,
    _timeout_option,
)
_for_bisect = _all_of(
    click.option(
        "--provider",
        "providers",
        multiple=True,
        metavar="NAME",
        help="Repeatable. [default: each that the package has]",
    ),
    _provider_option_option,
    _session_options,
    click.option("--json", metavar="FILE", help=FORMATS["json"][1]),
    _strict_option,
    click.option("--quiet", "-q", is_flag=True, help="Do not show the installs."),
    jobs_option,
    _timeout_option,
)


def take_formats(arguments: dict[str, Any]) -> dict[str, str]:
    """Removes them from a command's arguments."""
    return {name: path for name in FORMATS if (path := arguments.pop(name)) is not None}


def shared_options(command: Callable[..., int]) -> Callable[..., int]:
    """Adds the shared options to a command, which receives them as `options`."""

    @functools.wraps(command)
    def bundled(**arguments: Any) -> int:
        arguments["formats"] = take_formats(arguments)
        if arguments["fault"] and "markdown" not in arguments["formats"]:
            if "-" in arguments["formats"].values():
                raise InputError("--fault and another format both need standard output. Add --markdown FILE.")
            arguments["formats"]["markdown"] = "-"
        options = Options(**{item.name: arguments.pop(item.name) for item in fields(Options)})
        return command(options=options, **arguments)

    return _shared(bundled)


def bisect_options(command: Callable[..., int]) -> Callable[..., int]:
    """Those of the shared options that fit a search through releases."""

    @functools.wraps(command)
    def bundled(json: str | None, **arguments: Any) -> int:
        given = {item.name: arguments.pop(item.name) for item in fields(Options) if item.name in arguments}
        return command(options=Options({} if json is None else {"json": json}, False, **given), **arguments)

    return _for_bisect(bundled)
