"""`ovcheck scan --export`."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from ovcheck.api.exporting import export_scan
from ovcheck.cli import options
from ovcheck.cli.exit_codes import ExitCode
from ovcheck.cli.progress import progress_bar
from ovcheck.cli.standard_output import tolerating_closed_pipe
from ovcheck.render.export import export_lines
from ovcheck.text import printable


def run_export(values: Mapping[str, Any]) -> ExitCode:
    """Writes the tests, and prints what they hold."""
    start = time.monotonic()
    quiet = values["quiet"]
    export = export_scan(options.arguments_of(values), values, partial(progress_bar, quiet=quiet))
    if not quiet:
        with tolerating_closed_pipe():
            print(printable("\n".join(export_lines(export, time.monotonic() - start))))
    return ExitCode.CLEAN
