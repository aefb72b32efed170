from pathlib import Path

import click

from ovcheck.cli.options import (
    PATH,
    Options,
    Texts,
    input_options,
    min_coverage_option,
    positive_seconds,
    real_data_option,
    save_cases_option,
    shared_options,
)
from ovcheck.cli.output import run_check


@click.command("model")
@click.argument("file", type=PATH, metavar="FILE.onnx")
@input_options
@min_coverage_option(
    "Exit 3 unless this share of the nodes is judged, such as 0.9 or 90%. [default: the main nodes]"
)
@click.option(
    "--time",
    "seconds",
    type=float,
    callback=positive_seconds,
    metavar="SECONDS",
    help="Stop after this long, and report what was done. [default: no limit]",
)
@save_cases_option
@real_data_option
@shared_options
def command(
    file: Path,
    inputs: Texts,
    shapes: Texts,
    seed: int,
    min_coverage: float | None,
    seconds: float | None,
    save_cases: Path | None,
    real_data: bool,
    options: Options,
) -> int:
    """Name the nodes of a model that a provider gets wrong."""
    return run_check(
        options,
        lambda checker: checker.check_model(file, inputs, shapes, seed, min_coverage, seconds=seconds),
        save_cases,
        real_data=real_data,
    )
