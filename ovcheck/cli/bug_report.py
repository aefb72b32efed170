"""`--fault ID`: the Markdown of a run is then the bug report for one fault."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ovcheck import files
from ovcheck.cli.destinations import Destinations
from ovcheck.cli.exit_codes import ExitCode, complain
from ovcheck.cli.options import STANDARD_OUTPUT
from ovcheck.engine.scheduler import CheckResult
from ovcheck.errors import InputError, MeasurementError, own_failure
from ovcheck.render.bug_report import find_fault


def deliver_with_fault(
    wanted: str, destinations: Destinations, result: CheckResult, deliver: Callable[[Destinations], ExitCode]
) -> ExitCode:
    """Writes the bug report for the `wanted` fault. `deliver` does all the rest, also if that fails."""
    formats = dict(destinations.formats)
    failure: Exception | None = None
    try:
        find_fault(result.report, wanted)
        if formats["markdown"] != STANDARD_OUTPUT:
            text = destinations.render("markdown", result, wanted)
            files.write_whole(Path(formats["markdown"]), text)
    except (InputError, MeasurementError) as error:
        failure = error
    except Exception as error:
        failure = MeasurementError(own_failure(" to write the bug report", error))
    if failure or formats["markdown"] != STANDARD_OUTPUT:
        del formats["markdown"]
    code = deliver(replace(destinations, formats=formats))
    if failure is None:
        return code
    complain(str(failure))
    if code in (ExitCode.INTERRUPTED, ExitCode.BAD_INPUT):
        return code
    return ExitCode.BAD_INPUT if isinstance(failure, InputError) else ExitCode.NOT_MEASURED
