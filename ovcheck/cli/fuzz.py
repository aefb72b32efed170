from pathlib import Path

import click

from ovcheck.cli.options import (
    Options,
    Texts,
    min_coverage_option,
    positive_seconds,
    save_cases_option,
    shared_options,
)
from ovcheck.cli.output import run_check
from ovcheck.engine.settings import FUZZ_COVERAGE, FUZZ_SECONDS, FUZZ_TIMEOUT


@click.command("fuzz", context_settings={"default_map": {"timeout": FUZZ_TIMEOUT}})
@click.argument("ops", nargs=-1, metavar="[OP]...")
@click.option(
    "--time",
    "seconds",
    type=float,
    callback=positive_seconds,
    metavar="SECONDS",
    help=f"Start no more graphs after this long. [default: {FUZZ_SECONDS:g}]",
)
@click.option(
    "--graphs", type=click.IntRange(1), metavar="N", help="Try this many graphs, however long it takes."
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="Chooses the graphs. [default: 0]"
)
@min_coverage_option(f"Exit 3 unless this share of the graphs is judged. [default: {FUZZ_COVERAGE:.0%}]")
@save_cases_option
@shared_options
def command(
    ops: Texts,
    seconds: float | None,
    graphs: int | None,
    seed: int,
    min_coverage: float | None,
    save_cases: Path | None,
    options: Options,
) -> int:
    """Try small random graphs, each with every named operator."""
    if seconds and graphs:
        raise click.UsageError("--time and --graphs each say when to stop. Give only one.")
    return run_check(
        options, lambda checker: checker.fuzz(ops, seed, graphs, seconds, min_coverage), save_cases
    )
