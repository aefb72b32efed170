from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from ovcheck.api.checker import Checker, read_suite
from ovcheck.api.requests import run_request
from ovcheck.cli import options
from ovcheck.cli.exit_codes import complain
from ovcheck.cli.invocation import note_case_files
from ovcheck.cli.output import run_check

if TYPE_CHECKING:
    from ovcheck.engine.scheduler import CheckResult


@click.command("run")
@click.argument("cases", nargs=-1, required=True, metavar="CASE...")
@click.option("--allow-code", is_flag=True, help="Run the Python functions that timing cases name.")
@options.real_data_option
@options.check_options(all_help="Show passing points too.")
def command(**values: Any) -> int:
    """Run case files, folders of them, or bundled cases by name."""
    request = run_request(options.arguments_of(values))
    output = options.output_options_of(values)

    def run_cases(checker: Checker) -> CheckResult | None:
        suite = read_suite(request.cases, request.check.accepted)
        note_case_files(suite)
        if not output.quiet:
            for note in suite.notes:
                complain(note, "note")
        for warning in suite.warnings:  # also when quiet: the run may pass on values that were not meant
            complain(warning, "warning")
        if suite.variants or suite.timed:
            return checker.run(suite, allow_code=request.allow_code)
        for error in suite.errors:
            complain(error)
        return None

    return run_check(request.check, output, run_cases)
