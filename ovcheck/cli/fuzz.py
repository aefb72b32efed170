from typing import Any

import click

from ovcheck import limits
from ovcheck.api.requests import fuzz_request
from ovcheck.cli import options
from ovcheck.cli.output import run_check
from ovcheck.engine.settings import FUZZ_COVERAGE, FUZZ_SECONDS, FUZZ_TIMEOUT


@click.command("fuzz")
@click.argument("ops", nargs=-1, metavar="[OP]...")
@click.option(
    "--from",
    "from_models",
    multiple=True,
    metavar="PATH",
    help="Cut the graphs from this model, or from a folder of models, and vary them. Repeatable.",
)
@options.time_option(f"Start no more graphs after this long. [default: {FUZZ_SECONDS:g}]")
@click.option("--graphs", type=int, metavar="N", help="Try this many graphs, however long it takes.")
@options.seed_option("Chooses the graphs.")
@options.min_coverage_option(
    f"Exit 3 unless this share of the graphs is judged. [default: {FUZZ_COVERAGE:.0%}]"
)
@options.exclude_option
@options.shard_option
@options.save_cases_option
@options.check_options(
    all_help="Show every fault in full, however many there are.",
    default_timeout=FUZZ_TIMEOUT,
    most_jobs=limits.FUZZ_JOBS,
)
def command(**values: Any) -> int:
    """Try small random graphs, each with every named operator."""
    request = fuzz_request(options.arguments_of(values))
    return run_check(request.check, options.output_options_of(values), lambda checker: checker.fuzz(request))
