import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from ovcheck import input_files
from ovcheck.api.requests import BISECTED_PACKAGES, bisect_request
from ovcheck.cli import options
from ovcheck.cli.exit_codes import complain, warnings_as_notes
from ovcheck.cli.output import deliver, record_provider_files
from ovcheck.text import listed


@click.command("bisect")
@click.argument("cases", nargs=-1, required=True, metavar="CASE...")
@click.option("--package", required=True, metavar="NAME", help=f"{listed(BISECTED_PACKAGES)}.")
@click.option(
    "--fault",
    "fault_id",
    metavar="ID",
    help="Bisect this fault of the JSON reports that are given in place of cases.",
)
@click.option("--from", "first", metavar="VERSION", help="The oldest release to try.")
@click.option("--to", "last", metavar="VERSION", help="The newest release to try.")
@options.provider_option("Repeatable. [default: each that the package has]")
@options.provider_settings_option
@options.session_options
@options.format_option("json")
@options.strict_option
@options.quiet_option("Do not show the installs.")
@options.jobs_option()
@options.timeout_option()
def command(**values: Any) -> int:
    """Find the releases that introduced and fixed each fault of a case."""
    if values["fault_id"] is None:
        return _bisect(values)
    from ovcheck.api.stored_reports import write_case_of_fault

    reports = [Path(name) for name in values["cases"]]
    with tempfile.TemporaryDirectory(prefix="ovcheck-") as folder:
        case = write_case_of_fault(reports, values["fault_id"], Path(folder))
        return _bisect({**values, "cases": (str(case),)}, reports)


def _bisect(values: Mapping[str, Any], reports: Sequence[Path] = ()) -> int:
    from ovcheck.api.bisecting import Bisection, read_bisected_suite
    from ovcheck.cli.destinations import check_destinations
    from ovcheck.runtimes.index import releases

    request = bisect_request(options.arguments_of(values))
    output = options.output_options_of(values)
    with input_files.recording() as inputs:
        input_files.record(*reports)
        record_provider_files(request.check)
        destinations = check_destinations(output, inputs)
        suite = read_bisected_suite(request)
        destinations.prepare()
    for warning in suite.warnings:
        complain(warning, "warning")

    def announce(text: str) -> None:
        if not output.quiet:
            complain(text, "note")

    with warnings_as_notes():
        versions = releases(request.package, request.first, request.last)
    return deliver(output, destinations, Bisection(request, suite, versions, announce).run())
