import click

from ovcheck.api.checker import start_runners
from ovcheck.cli.exit_codes import ExitCode, complain
from ovcheck.cli.standard_output import tolerating_closed_pipe
from ovcheck.engine.settings import DEFAULT_TIMEOUT
from ovcheck.runtimes.target import choose_targets


@click.command("doctor")
def command() -> int:
    """Show the installation, and prove that each provider works."""
    from importlib.metadata import version

    from ovcheck import __version__
    from ovcheck.render.run import host_text, versions_text
    from ovcheck.render.terminal.console import Console
    from ovcheck.results.host import describe_host

    console = Console()
    with start_runners(choose_targets(providers=(), options=(), envs=()), DEFAULT_TIMEOUT) as pool:
        pool.verify()
    libraries = {name: version(name) for name in ("onnx", "numpy")}
    with tolerating_closed_pipe():
        for versions in pool.versions.values():
            console.line(f"ovcheck {__version__}, {versions_text(versions | libraries)}", hang="  ")
        console.line(host_text(describe_host()), hang="  ")
        console.line("Telemetry is off (ORT_DISABLE_TELEMETRY=1).")
        console.line()
        for target in pool.targets:
            if target in pool.broken:
                console.line(f"{target.label}: broken", "red")
            elif target in pool.absent:
                absent = f"not available, so it is not checked: {pool.absent[target]}"
                console.line(f"{target.label}: {absent}.", "yellow", hang="  ")
            else:
                proof = "It ran a test model with no fallback, and got it right."
                console.line(f"{target.label}: ok. {proof}", "green")
    for target, why in pool.broken.items():
        complain(f"{target.label} is broken: {why}")
    return ExitCode.CLEAN if pool.working and not pool.broken else ExitCode.NOT_MEASURED
