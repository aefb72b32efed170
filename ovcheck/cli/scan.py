from typing import Any

import click

from ovcheck.api.requests import scan_request
from ovcheck.cli import options
from ovcheck.cli.output import run_check


@click.command("scan")
@click.argument("ops", nargs=-1, metavar="[OP]...")
@click.option("--dtype", "dtypes", multiple=True, metavar="NAME", help="Only this dtype. Repeatable.")
@click.option("--opset", "opsets", multiple=True, type=int, metavar="N", help="Only this opset. Repeatable.")
@click.option(
    "--exhaustive", is_flag=True, help="Put every float32 (or --dtype) value through one-input operators."
)
@options.exclude_option
@options.shard_option
@click.option(
    "--export", metavar="DIR", help="Run nothing, and write the probes in the layout of ONNX's node tests."
)
@options.save_cases_option
@options.check_options(all_help="Show every fault in full, and what was not judged of each operator.")
def command(**values: Any) -> int:
    """Probe operators with no case file; all of them by default."""
    if values["export"] is not None:
        from ovcheck.cli.export import run_export

        return run_export(values)
    request = scan_request(options.arguments_of(values))
    return run_check(request.check, options.output_options_of(values), lambda checker: checker.scan(request))
