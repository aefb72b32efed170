"""The options that commands share. Light to import: runners start before the rest loads.

An option's name here is its keyword in the API. api/requests.py checks the values, and has the defaults.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import click

from ovcheck.api.arguments import Arguments
from ovcheck.engine.settings import DEFAULT_TIMEOUT, MOST_DEFAULT_JOBS
from ovcheck.errors import InputError
from ovcheck.render import FORMATS
from ovcheck.results.kinds import SEVERITIES
from ovcheck.runtimes.registry import RUNTIMES
from ovcheck.runtimes.worker.session_settings import DEFAULT_SESSION, OPTIMIZER_LEVELS
from ovcheck.text import listed

Command = Callable[..., int]
Decorator = Callable[[Command], Command]
PATH = click.Path(path_type=Path)
STANDARD_OUTPUT = "-"


class OutputOptions(NamedTuple):
    """What a command prints and writes. The API has no such options, as it returns its report."""

    formats: dict[str, str]  # a path, or "-", by the format's name
    show_all: bool = False
    quiet: bool = False
    fault: str | None = None
    repro: str | None = None
    save_cases: Path | None = None
    real_data: bool = False
    baseline: str | None = None
    update_baseline: bool = False
    accepted: str | None = None
    update_accepted: bool = False


def arguments_of(values: Mapping[str, Any]) -> Arguments:
    """The running command's values, from which its request is made."""
    flags = {str(item.name): item.opts[0] for item in click.get_current_context().command.params}
    # click gives an empty tuple for a repeatable option that was left out.
    return Arguments({name: value for name, value in values.items() if value != ()}, flags)


def output_options_of(values: Mapping[str, Any]) -> OutputOptions:
    """Those of a command's values that say what it prints and writes."""
    formats = {name: values[name] for name in FORMATS if values.get(name) is not None}
    fault = values.get("fault")
    if fault is not None and not fault.strip():
        raise InputError("--fault needs the id of a fault, as a report shows it.")
    if fault and "markdown" not in formats:
        if STANDARD_OUTPUT in formats.values():
            raise InputError("--fault and another format both need standard output. Add --markdown FILE.")
        formats["markdown"] = STANDARD_OUTPUT
    return OutputOptions(formats, **{name: values[name] for name in OutputOptions._fields if name in values})


def all_of(*options: Decorator) -> Decorator:
    """One decorator that adds the options, which the help lists in this order."""

    def add_to(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add_to


# Each of these functions declares an option whose help depends on the command.


def all_option(text: str) -> Decorator:
    return click.option("--all", "show_all", is_flag=True, help=text)


def quiet_option(text: str) -> Decorator:
    return click.option("--quiet", "-q", is_flag=True, help=text)


def time_option(text: str) -> Decorator:
    return click.option("--time", type=float, metavar="SECONDS", help=text)


def seed_option(text: str) -> Decorator:
    return click.option("--seed", type=int, metavar="N", help=f"{text} [default: 0]")


def min_coverage_option(text: str) -> Decorator:
    return click.option("--min-coverage", metavar="SHARE", help=text)


def provider_option(text: str) -> Decorator:
    return click.option("--provider", "providers", multiple=True, metavar="NAME", help=text)


def format_option(name: str) -> Decorator:
    _, text = FORMATS[name]
    return click.option(f"--{name}", metavar="FILE", help=text)


def jobs_option(most_used: int | None = None) -> Decorator:
    text = "Work in parallel." if most_used is None else f"Work in parallel, in at most {most_used} jobs."
    default = f"[default: the cores, up to {MOST_DEFAULT_JOBS}]"
    return click.option("--jobs", "-j", type=int, metavar="N", help=f"{text} {default}")


def timeout_option(default: float = DEFAULT_TIMEOUT) -> Decorator:
    text = f"The longest that one call, or creating one session, may take. [default: {default:g}]"
    return click.option("--timeout", type=float, metavar="SECONDS", help=text)


save_cases_option = click.option(
    "--save-cases", type=PATH, metavar="DIR", help="Write a case file for each finding."
)
exclude_option = click.option(
    "--exclude", multiple=True, metavar="OP", help="Leave out this operator. Repeatable."
)
shard_option = click.option(
    "--shard", metavar="K/N", help="Do only the Kth of N shares of the work. 'ovcheck report' merges them."
)
real_data_option = click.option(
    "--real-data",
    is_flag=True,
    help="Write a model's real weights and inputs into reports, repros and cases, in place of made-up ones.",
)
fail_on_option = click.option(
    "--fail-on",
    metavar="SEVERITY",
    help=f"The least severity that exits 1, of {listed(SEVERITIES)}. [default: any finding]",
)
strict_option = click.option("--strict", is_flag=True, help="Count imprecise results as findings.")
provider_settings_option = click.option(
    "--provider-option",
    "provider_options",
    multiple=True,
    metavar="PROVIDER:KEY=VALUE",
    help="Pass an option to a provider. Repeatable.",
)
format_options = all_of(*(format_option(name) for name in FORMATS))
input_options = all_of(
    click.option(
        "--input",
        "inputs",
        multiple=True,
        metavar="[NAME=]FILE",
        help="An .npz or Polygraphy .json file, NAME=FILE.npy, or a test_data_set folder. Repeatable. "
        "[default: seeded inputs]",
    ),
    click.option(
        "--shape",
        "shapes",
        multiple=True,
        metavar="NAME=1x128",
        help="The shape of a seeded input, or the size of a named dimension. Repeatable. "
        "[default: small sizes that the model takes]",
    ),
    seed_option("For seeded inputs."),
)
session_options = all_of(
    click.option(
        "--threads",
        type=int,
        metavar="N",
        help=f"The threads of a default session. [default: {DEFAULT_SESSION.threads}]",
    ),
    click.option(
        "--optimizer",
        metavar="LEVEL",
        help=f"The graph optimizer: {listed(OPTIMIZER_LEVELS)}. [default: {DEFAULT_SESSION.optimizer}]",
    ),
    click.option(
        "--session-option",
        "session_options",
        multiple=True,
        metavar="KEY=VALUE",
        help="Add a config entry to ONNX Runtime's sessions. Repeatable.",
    ),
    click.option(
        "--custom-ops",
        multiple=True,
        metavar="LIBRARY",
        help="Load a library of custom operators into ONNX Runtime. Repeatable.",
    ),
)


def check_options(
    *, all_help: str, default_timeout: float = DEFAULT_TIMEOUT, most_jobs: int | None = None
) -> Decorator:
    """The options of `run`, `scan`, `fuzz` and `model`. The arguments only go into the help."""
    names = listed(item.name for item in RUNTIMES)
    defaults = listed(item.name for item in RUNTIMES if item.default)
    return all_of(
        provider_option(f"{names}, webgpu, backend:MODULE or a full name. Repeatable. [default: {defaults}]"),
        provider_settings_option,
        click.option(
            "--env",
            "envs",
            multiple=True,
            metavar="[LABEL=]SPEC",
            help="Run in another environment: a path, requirements to install, latest, or default. "
            "Repeatable.",
        ),
        session_options,
        format_options,
        click.option(
            "--fault",
            metavar="ID",
            help="Write the bug report for this fault, to the --markdown FILE or else to standard output.",
        ),
        click.option("--repro", metavar="DIR", help="Write a model and a script for each finding."),
        click.option("--baseline", metavar="FILE", help="Show only what changed since this JSON report."),
        click.option("--update-baseline", is_flag=True, help="Create the baseline, or accept the changes."),
        click.option("--accepted", metavar="FILE", help="Do not fail on the faults in this YAML list."),
        click.option(
            "--update-accepted", is_flag=True, help="Add new faults to that list, and drop those gone."
        ),
        fail_on_option,
        strict_option,
        all_option(all_help),
        quiet_option("Print only findings, changes, errors and cases of which nothing was judged."),
        jobs_option(most_jobs),
        timeout_option(default_timeout),
    )
