from functools import partial
from pathlib import Path
from typing import Any

import click

from ovcheck import input_files
from ovcheck.cli.exit_codes import ExitCode
from ovcheck.cli.options import (
    PATH,
    Options,
    Texts,
    format_options,
    input_options,
    jobs_option,
    parse_share,
    take_formats,
)
from ovcheck.cli.output import deliver
from ovcheck.cli.progress import progress_bar
from ovcheck.engine.settings import DEFAULT_TOLERANCE
from ovcheck.errors import InputError


def _tolerance(text: str) -> float:
    if text.strip() == "1":  # no tolerance is meant to be 100%
        raise ValueError("'1' is ambiguous. Write 1% or 100%.")
    share = parse_share(text)
    if not share:
        raise ValueError(f"'{text}' is no share above 0. Write it as 0.01 or 1%.")
    return share


@click.command("compare")
@click.argument("original", type=PATH, metavar="A.onnx")
@click.argument("other", type=PATH, metavar="[B.onnx]", required=False)
@click.option("--as", "dtype", metavar="DTYPE", help="In place of B: as it would be in float16 or bfloat16.")
@input_options
@click.option(
    "--tolerance",
    type=_tolerance,
    default=f"{DEFAULT_TOLERANCE:.0%}",
    metavar="SHARE",
    help=f"The relative L2 error that an output may have. [default: {DEFAULT_TOLERANCE:.0%}]",
)
@format_options
@click.option("--all", "show_all", is_flag=True, help="Show every row of the tables.")
@click.option("--quiet", "-q", is_flag=True, help="Print nothing if the outputs are within the tolerance.")
@jobs_option
def command(
    original: Path,
    other: Path | None,
    dtype: str | None,
    inputs: Texts,
    shapes: Texts,
    seed: int,
    tolerance: float,
    **others: Any,
) -> ExitCode:
    """Find where a converted or quantized model loses its accuracy."""
    from ovcheck.api.comparing import CompareRequest
    from ovcheck.cli.destinations import check_destinations
    from ovcheck.engine.scheduler import CheckResult

    if (other is None) == (dtype is None):
        raise InputError("give either a second model, or --as float16 or --as bfloat16.")
    options = Options(take_formats(others), **others)
    request = CompareRequest(original, other, dtype, inputs, shapes, seed, tolerance, options.jobs)
    with input_files.recording() as read:
        destinations = check_destinations(options, None, read)
        report = request.run(destinations.prepare, partial(progress_bar, quiet=options.quiet))
    return deliver(options, destinations, CheckResult(report, {}, False))
