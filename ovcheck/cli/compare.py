from functools import partial
from typing import Any

import click

from ovcheck import input_files
from ovcheck.api.requests import compare_request
from ovcheck.cli import options
from ovcheck.cli.output import deliver
from ovcheck.cli.progress import progress_bar
from ovcheck.engine.settings import DEFAULT_TOLERANCE


@click.command("compare")
@click.argument("original", type=options.PATH, metavar="A.onnx")
@click.argument("other", type=options.PATH, metavar="[B.onnx]", required=False)
@click.option(
    "--as", "as_dtype", metavar="DTYPE", help="In place of B: as it would be in float16 or bfloat16."
)
@options.input_options
@click.option(
    "--tolerance",
    metavar="SHARE",
    help=f"The relative L2 error that an output may have. [default: {DEFAULT_TOLERANCE:.0%}]",
)
@options.format_options
@options.all_option("Show every row of the tables.")
@options.quiet_option("Print nothing if the outputs are within the tolerance.")
@options.jobs_option()
def command(**values: Any) -> int:
    """Find where a converted or quantized model loses its accuracy."""
    from ovcheck.api.comparing import compare_models
    from ovcheck.cli.destinations import check_destinations
    from ovcheck.engine.scheduler import CheckResult

    request = compare_request(options.arguments_of(values))
    output = options.output_options_of(values)
    with input_files.recording() as inputs:
        destinations = check_destinations(output, inputs)
        report = compare_models(request, destinations.prepare, partial(progress_bar, quiet=output.quiet))
    return deliver(output, destinations, CheckResult(report, counterexamples={}, interrupted=False))
