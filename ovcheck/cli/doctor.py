import click

from ovcheck.cli.exit_codes import ExitCode, complain
from ovcheck.cli.standard_output import tolerating_closed_pipe
from ovcheck.providers.target import DEFAULT_PROVIDERS, Target

_SECONDS = 60


@click.command("doctor")
def command() -> int:
    """Show the installation, and prove that each provider really runs a model."""
    from importlib.metadata import version

    from ovcheck import __version__
    from ovcheck.engine.pool import Pool
    from ovcheck.report.host import describe_host
    from ovcheck.report.screen import Screen
    from ovcheck.report.wording import host_text, versions_text

    screen = Screen()
    with Pool([Target(provider) for provider in DEFAULT_PROVIDERS], _SECONDS) as pool:
        pool.verify()
    libraries = {name: version(name) for name in ("onnx", "numpy")}
    with tolerating_closed_pipe():
        for versions in pool.versions.values():
            screen.line(f"ovcheck {__version__}, {versions_text(versions | libraries)}", hang="  ")
        screen.line(host_text(describe_host()), hang="  ")
        screen.line("Telemetry is off (ORT_DISABLE_TELEMETRY=1).")
        screen.line()
        for target in pool.targets:
            if target in pool.broken:
                screen.line(f"{target.label}: broken", "red")
            elif target in pool.absent:
                screen.line(
                    f"{target.label}: not available, so it is not checked: {pool.absent[target]}.",
                    "yellow",
                    hang="  ",
                )
            else:
                screen.line(
                    f"{target.label}: ok. It ran a test model with no fallback, and got it right.", "green"
                )
    for target, why in pool.broken.items():
        complain(f"{target.label} is broken: {why}")
    return ExitCode.CLEAN if pool.working and not pool.broken else ExitCode.NOT_MEASURED
