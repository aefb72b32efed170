"""The options that `run`, `scan` and `model` share. Light to import: runners start before the rest loads."""

import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import click

from ovcheck.errors import InputError, suggest
from ovcheck.runtimes.environments import choose_environments
from ovcheck.runtimes.target import DEFAULT_ENV, DEFAULT_PROVIDERS, NATIVE, Target

_FULL_NAMES = {"cpuexecutionprovider": "cpu", "openvinoexecutionprovider": "openvino"}
_SHORT_NAMES = (*DEFAULT_PROVIDERS, NATIVE)
_MOST_DEFAULT_JOBS = 4


@dataclass(frozen=True)
class Options:
    providers: tuple[str, ...]
    provider_options: tuple[str, ...]
    environments: tuple[str, ...]
    json_file: str | None
    markdown_file: str | None
    html_file: str | None
    junit_file: str | None
    repro: str | None
    baseline: str | None
    update_baseline: bool
    strict: bool
    show_all: bool
    quiet: bool
    jobs: int
    timeout: float


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _seconds(context: click.Context, parameter: click.Parameter, value: float) -> float:
    if not 0 < value <= 1e6:
        raise click.BadParameter("it must be above 0 and at most 1,000,000 seconds.")
    return value


_OPTIONS = (
    click.option(
        "--provider",
        "providers",
        multiple=True,
        metavar="NAME",
        help="cpu, openvino, openvino-native or a full name. Repeatable. [default: cpu, openvino]",
    ),
    click.option(
        "--provider-option",
        "provider_options",
        multiple=True,
        metavar="PROVIDER:KEY=VALUE",
        help="Repeatable.",
    ),
    click.option(
        "--env",
        "environments",
        multiple=True,
        metavar="[LABEL=]SPEC",
        help="Run in another environment: a path, requirements to install, or default. Repeatable.",
    ),
    click.option("--json", "json_file", metavar="FILE", help="Write the JSON report; - is standard output."),
    click.option("--markdown", "markdown_file", metavar="FILE", help="Write a bug report to paste."),
    click.option("--html", "html_file", metavar="FILE", help="Write one page with plots."),
    click.option("--junit", "junit_file", metavar="FILE", help="Write JUnit XML, for CI."),
    click.option("--repro", metavar="DIR", help="Write a model and a script for each finding."),
    click.option("--baseline", metavar="FILE", help="Show only what changed since this JSON report."),
    click.option("--update-baseline", is_flag=True, help="Create the baseline, or accept the changes."),
    click.option("--strict", is_flag=True, help="Count imprecise results as findings."),
    click.option("--all", "show_all", is_flag=True, help="Show passing points too."),
    click.option("--quiet", "-q", is_flag=True, help="Print only findings, changes and errors."),
    click.option(
        "--jobs",
        "-j",
        type=click.IntRange(1, 256),
        default=lambda: min(_cores(), _MOST_DEFAULT_JOBS),
        metavar="N",
        help=f"Work in parallel. [default: the cores, up to {_MOST_DEFAULT_JOBS}]",
    ),
    click.option(
        "--timeout",
        type=float,
        default=60.0,
        callback=_seconds,
        show_default=True,
        metavar="SECONDS",
        help="The longest that one call, or creating one session, may take.",
    ),
)


def shared_options(command: Callable[..., int]) -> Callable[..., int]:
    """Adds the shared options to a command, which receives them as `options`."""

    @functools.wraps(command)
    def bundled(**arguments: Any) -> int:
        options = Options(**{item.name: arguments.pop(item.name) for item in fields(Options)})
        return command(options=options, **arguments)

    for option in reversed(_OPTIONS):
        bundled = option(bundled)
    return bundled


def _provider_name(text: str) -> str:
    name = _FULL_NAMES.get(text.lower(), text.lower())
    if name in _SHORT_NAMES:
        return name
    if re.fullmatch(r"\w+ExecutionProvider", text):
        return text
    raise InputError(
        f"unknown provider '{text}'. {suggest(text, _SHORT_NAMES)} "
        "Name any other ONNX Runtime provider in full, such as CUDAExecutionProvider."
    )


def choose_targets(options: Options) -> list[Target]:
    providers = list(dict.fromkeys(map(_provider_name, options.providers or DEFAULT_PROVIDERS)))
    settings: dict[str, dict[str, str]] = {provider: {} for provider in providers}
    for text in options.provider_options:
        match = re.fullmatch(r"([^:]+):([^=]+)=(.*)", text, re.DOTALL)
        if not match:
            raise InputError(f"--provider-option '{text}' is not of the form PROVIDER:KEY=VALUE.")
        provider = _provider_name(match[1])
        if provider not in settings:
            raise InputError(
                f"--provider-option names {provider}, which is not being run. Add --provider {provider}."
            )
        settings[provider][match[2]] = match[3]
    targets = []
    for environment in choose_environments(options.environments):
        # Whoever asks for an environment with the openvino package means to run it.
        native = (
            not options.providers and environment.label != DEFAULT_ENV and environment.has_native_openvino
        )
        targets += [
            Target(
                name, environment.label, environment.command, settings.get(name, {}), bool(options.providers)
            )
            for name in [*providers, *[NATIVE] * native]
        ]
    return targets
