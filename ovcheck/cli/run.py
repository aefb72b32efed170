from typing import Any

import click

from ovcheck.api.checker import Checker, read_suite
from ovcheck.cli.exit_codes import complain
from ovcheck.cli.options import Options, real_data_option, shared_options
from ovcheck.cli.output import run_check


@click.command("run")
@click.argument("cases", nargs=-1, required=True, metavar="CASE...")
@click.option("--allow-code", is_flag=True, help="Run the Python functions that timing cases name.")
@real_data_option
@shared_options
def command(cases: tuple[str, ...], allow_code: bool, real_data: bool, options: Options) -> int:
    """Run case files, folders of them, or bundled cases by name."""

    def check(checker: Checker) -> Any:
        suite = read_suite(cases, options.accepted)
        for note in () if options.quiet else suite.notes:
            complain(note, "note")
        for warning in suite.warnings:  # also when quiet: the run may pass on values that were not meant
            complain(warning, "warning")
        if suite.variants or suite.timed:
            return checker.run(suite, allow_code=allow_code)
        for error in suite.errors:
            complain(error)
        return None

    return run_check(options, check, real_data=real_data)
