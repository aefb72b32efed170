from pathlib import Path

import click

from ovcheck.cli.options import Options, Texts, save_cases_option, shared_options
from ovcheck.cli.output import run_check


@click.command("scan")
@click.argument("ops", nargs=-1, metavar="[OP]...")
@click.option("--dtype", "dtypes", multiple=True, metavar="NAME", help="Only this dtype. Repeatable.")
@click.option(
    "--opset",
    "opsets",
    multiple=True,
    type=click.IntRange(1),
    metavar="N",
    help="Only this opset. Repeatable.",
)
@click.option(
    "--exhaustive", is_flag=True, help="Put every float32 (or --dtype) value through one-input operators."
)
@save_cases_option
@shared_options
def command(
    ops: Texts,
    dtypes: Texts,
    opsets: tuple[int, ...],
    exhaustive: bool,
    save_cases: Path | None,
    options: Options,
) -> int:
    """Probe operators with no case file; all of them by default."""
    return run_check(
        options, lambda checker: checker.scan(ops, dtypes, opsets, exhaustive=exhaustive), save_cases
    )
