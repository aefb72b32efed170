from collections.abc import Callable
from typing import Any

import click

from ovcheck import input_files
from ovcheck.api.checker import read_suite
from ovcheck.cli.exit_codes import complain, warnings_as_notes
from ovcheck.cli.options import Options, bisect_options
from ovcheck.cli.output import deliver
from ovcheck.engine.settings import Settings
from ovcheck.errors import InputError, suggest
from ovcheck.runtimes.registry import parse_provider
from ovcheck.runtimes.target import Target, choose_targets
from ovcheck.runtimes.worker.session_settings import SessionSettings

_PROVIDERS = {
    "onnxruntime": ("cpu",),
    "openvino": ("openvino-native",),
    "onnxruntime-openvino": ("cpu", "openvino"),
}


def _version(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    from packaging.version import InvalidVersion, Version

    try:
        return None if text is None else Version(Version(text).public)
    except InvalidVersion:
        raise InputError(f"{parameter.opts[0]}: '{text}' is no version. Give one such as 1.21.0.") from None


def _package(context: click.Context, parameter: click.Parameter, text: str) -> str:
    if (name := text.lower().replace("_", "-")) not in _PROVIDERS:
        raise InputError(f"--package: cannot bisect '{text}'. {suggest(text, _PROVIDERS)}")
    return name


def _providers(package: str, options: Options) -> list[str]:
    names = list(map(parse_provider, options.providers or _PROVIDERS[package]))
    for name in names:
        if name not in _PROVIDERS[package]:
            raise InputError(f"{package} has no provider {name}. Use {' or '.join(_PROVIDERS[package])}.")
    for text, *_ in options.provider_options:
        if parse_provider(text) not in names:
            raise InputError(f"--provider-option names {text}, which is not being run. Remove it.")
    return names


@click.command("bisect")
@click.argument("cases", nargs=-1, required=True, metavar="CASE...")
@click.option("--package", required=True, callback=_package, metavar="NAME", help=f"{', '.join(_PROVIDERS)}.")
@click.option("--from", "first", callback=_version, metavar="VERSION", help="The oldest release to try.")
@click.option("--to", "last", callback=_version, metavar="VERSION", help="The newest release to try.")
@bisect_options
def command(cases: tuple[str, ...], package: str, first: Any, last: Any, options: Options) -> int:
    """Find the releases that introduced and fixed each fault of a case."""
    from ovcheck.api.bisecting import Bisection
    from ovcheck.cli.destinations import check_destinations
    from ovcheck.runtimes.index import releases

    if first and last and first > last:
        raise InputError(f"--from {first} is newer than --to {last}. Swap them.")
    providers, session = _providers(package, options), SessionSettings(options.optimizer, options.threads)
    with input_files.recording() as inputs:
        destinations = check_destinations(options, None, inputs)
        suite = read_suite(cases)
        if suite.errors:
            raise InputError("\n".join(suite.errors))
        if suite.timed:
            raise InputError("a timing case cannot be bisected. Compare releases with ovcheck run and --env.")
        destinations.prepare()
    for warning in suite.warnings:
        complain(warning, "warning")

    def announce(text: str) -> None:
        if not options.quiet:
            complain(text, "note")

    def targets_of(version: str, installing: Callable[[str], None]) -> list[Target]:
        env = [f"{package}=={version}"]
        return choose_targets(providers, options.provider_options, env, session, installing)

    with warnings_as_notes():
        listed = releases(package, first and str(first), last and str(last))
    settings = Settings(options.jobs, options.strict, tables=False)
    search = Bisection(suite, package, listed, targets_of, settings, options.timeout, announce)
    return deliver(options, destinations, search.run(oldest_early=first is not None))
