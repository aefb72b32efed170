from pathlib import Path

import click

from ovcheck.cli.options import PATH, Options, Texts, save_cases_option, shared_options
from ovcheck.cli.output import run_check


@click.command("model")
@click.argument("file", type=PATH, metavar="FILE.onnx")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="[NAME=]FILE",
    help="An .npz file, NAME=FILE.npy, or a test_data_set folder. Repeatable. [default: seeded inputs]",
)
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="NAME=1x128",
    help="The shape of a seeded input, or the size of a named dimension. Repeatable.",
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="For seeded inputs. [default: 0]"
)
@save_cases_option
@shared_options
def command(
    file: Path, inputs: Texts, shapes: Texts, seed: int, save_cases: Path | None, options: Options
) -> int:
    """Name the nodes of a model that a provider gets wrong."""
    return run_check(options, lambda checker: checker.check_model(file, inputs, shapes, seed), save_cases)
