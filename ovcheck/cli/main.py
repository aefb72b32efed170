"""The entry point: finds the command, and turns errors into exit codes."""

import contextlib
import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click

from ovcheck import __version__
from ovcheck.cli.exit_codes import ExitCode, complain
from ovcheck.errors import InputError, MeasurementError, own_failure
from ovcheck.runtimes.exhaustion import NO_DESCRIPTORS, lacks_descriptors

# Each is the `command` of the module with its name, loaded only when it is used.
_COMMANDS = (
    "run",
    "scan",
    "fuzz",
    "model",
    "compare",
    "report",
    "bisect",
    "diff",
    "new",
    "ops",
    "envs",
    "doctor",
)
# Start-up makes many objects and frees none, so Python's frequent collections only cost time.
_ALLOCATIONS_PER_COLLECTION = 200_000


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"ovcheck.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Lists the commands. In a narrow terminal a summary wraps, where click would cut it off."""
        rows = []
        for name in _COMMANDS:
            if command := self.get_command(ctx, name):
                rows.append((name, command.get_short_help_str(sys.maxsize)))
        with formatter.section("Commands"):
            formatter.write_dl(rows)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="ovcheck", message="%(prog)s %(version)s")
def cli() -> None:
    """Check ONNX execution providers against stable references.

    \b
    Exit codes: 0 no finding, 1 findings, 2 wrong command line or case file,
    3 could not measure, 130 interrupted.
    """


def invoke(arguments: Sequence[str] | None = None) -> int:
    """Runs one command line, prints any error, and returns the exit code."""
    try:
        return int(cli.main(arguments, prog_name="ovcheck", standalone_mode=False) or ExitCode.CLEAN)
    except click.ClickException as error:
        error.show()
        return ExitCode.BAD_INPUT
    except (KeyboardInterrupt, click.Abort):
        complain("interrupted.")
        return ExitCode.INTERRUPTED
    except Exception as error:
        if lacks_descriptors(error):  # whichever file it was, it is not at fault
            complain(NO_DESCRIPTORS)
            return ExitCode.NOT_MEASURED
        if isinstance(error, InputError):
            complain(str(error))
            return ExitCode.BAD_INPUT
        complain(str(error) if isinstance(error, MeasurementError) else own_failure("", error))
        return ExitCode.NOT_MEASURED


def main() -> NoReturn:
    """Sets the process up, runs its command line, and exits."""
    for name in ("stdin", "stdout", "stderr"):  # in order, so that they get the descriptors 0, 1 and 2 back
        if getattr(sys, name) is None:  # closed by the shell
            setattr(sys, name, Path(os.devnull).open("r+", encoding="utf-8"))  # noqa: SIM115
    # BLAS threads would only compete with the providers, and take long to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # nohup ignores it
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    code = invoke()
    gc.freeze()  # or Python's exit would spend time on collecting every object
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    sys.exit(code)
