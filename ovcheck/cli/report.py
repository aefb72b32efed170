from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ovcheck import input_files
from ovcheck.api.requests import fail_on
from ovcheck.cli import options
from ovcheck.cli.exit_codes import complain
from ovcheck.cli.output import deliver_check
from ovcheck.errors import InputError

if TYPE_CHECKING:
    from ovcheck.engine.scheduler import CheckResult


@click.command("report")
@click.argument("reports", nargs=-1, required=True, type=options.PATH, metavar="RUN.json...")
@options.format_options
@click.option(
    "--fault",
    metavar="ID",
    help="Write the bug report for this fault, to the --markdown FILE or else to standard output.",
)
@click.option("--repro", metavar="DIR", help="Write a model and a script for each finding.")
@options.save_cases_option
@click.option("--baseline", metavar="FILE", help="Show only what changed since this JSON report.")
@click.option("--update-baseline", is_flag=True, help="Create the baseline, or accept the changes.")
@click.option("--accepted", metavar="FILE", help="Do not fail on the faults in this YAML list.")
@click.option("--update-accepted", is_flag=True, help="Add new faults to that list, and drop those gone.")
@options.fail_on_option
@options.all_option("Show all that the run's own --all shows.")
@options.quiet_option("Print only findings, changes, errors and cases of which nothing was judged.")
def command(reports: tuple[Path, ...], **values: Any) -> int:
    """Show stored JSON reports, merge them, or write any output from them.

    It runs nothing, and exits as the run did.
    """
    from ovcheck.api.stored_reports import judged_anew, publisher_of, read_reports, stored_result
    from ovcheck.cli.destinations import check_destinations

    arguments = options.arguments_of(values)
    severity = fail_on(arguments) if arguments.is_given("fail_on") else None
    output = options.output_options_of(values)
    with input_files.recording() as inputs:
        input_files.record(*reports)
        destinations = check_destinations(output, inputs)
    result = stored_result(read_reports(reports))
    if severity or output.accepted or output.baseline:
        report = judged_anew(result.report, severity, destinations.accepted, destinations.baseline)
        result = replace(result, report=report)
    if result.report.comparison and (output.fault or destinations.saves_findings):
        raise InputError("a report of ovcheck compare has no bug report, repro or case. Use --markdown FILE.")
    destinations.prepare()
    if destinations.publishes:
        destinations = replace(destinations, publisher=publisher_of(result.report))
    code = deliver_check(output, destinations, result)
    _note_missing_calls(output, result)
    return code


def _note_missing_calls(output: options.OutputOptions, result: CheckResult) -> None:
    """Says which scripts and cases were asked for and could not be written, and how to get them."""
    from ovcheck.api.stored_reports import missing_calls

    asked = {"--fault": output.fault, "--repro": output.repro, "--save-cases": output.save_cases}
    words = [str(word) for flag, value in asked.items() if value for word in (flag, value)]
    if not words:
        return
    only_fault = None if output.repro or output.save_cases else output.fault
    with contextlib.suppress(InputError):  # a wrong --fault, which has been told
        for note in missing_calls(result, only_fault, words):
            complain(note, "note")
