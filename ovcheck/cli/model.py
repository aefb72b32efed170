from typing import Any

import click

from ovcheck.api.requests import model_request
from ovcheck.cli import options
from ovcheck.cli.exit_codes import print_to_stderr
from ovcheck.cli.output import run_check


@click.command("model")
@click.argument("path", type=options.PATH, metavar="FILE.onnx")
@options.input_options
@options.min_coverage_option(
    "Exit 3 unless this share of the nodes is judged, such as 0.9 or 90%. [default: the main nodes]"
)
@options.time_option("Stop after this long, and report what was done. [default: no limit]")
@options.save_cases_option
@options.real_data_option
@options.check_options(all_help="Show every finding, and name every node that shares one or was not judged.")
def command(**values: Any) -> int:
    """Name the nodes of a model that a provider gets wrong."""
    request = model_request(options.arguments_of(values))
    output = options.output_options_of(values)
    on_answer = None if output.quiet else print_to_stderr
    return run_check(request.check, output, lambda checker: checker.check_model(request, on_answer))
