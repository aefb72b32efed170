from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from ovcheck.cli.options import Options, shared_options
from ovcheck.cli.session import open_session
from ovcheck.errors import InputError, Place


@click.command("scan")
@click.argument("ops", nargs=-1, metavar="[OP]...")
@click.option("--dtype", "dtype_names", multiple=True, metavar="NAME", help="Only this dtype. Repeatable.")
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
@click.option(
    "--save-cases", type=click.Path(path_type=Path), metavar="DIR", help="Write a case file for each finding."
)
@shared_options
def command(
    ops: tuple[str, ...],
    dtype_names: tuple[str, ...],
    opsets: tuple[int, ...],
    exhaustive: bool,
    save_cases: Path | None,
    options: Options,
) -> int:
    """Probe operators with no case file; all of them by default."""
    with open_session(options, tables=False) as session:
        from ovcheck.case.scan_plan import choose_operators, exhaustive_variants, scan_variants
        from ovcheck.cli.deliver import deliver
        from ovcheck.dtypes import parse_dtype
        from ovcheck.report import case_file, files
        from ovcheck.report.scan_terminal import print_scan
        from ovcheck.report.wording import listed

        dtypes = [parse_dtype(name, Place("--dtype")) for text in dtype_names for name in text.split(",")]
        variants = []
        for op in choose_operators(ops):
            own = list(
                (exhaustive_variants if exhaustive else scan_variants)(op, dtypes, sorted(set(opsets)))
            )
            if ops and exhaustive and not own:
                kinds = listed(dtype.name for dtype in dtypes) or "float32"
                raise InputError(
                    f"--exhaustive needs an elementwise operator of one {kinds} input, and {op} is not one"
                    f"{' at that --opset' if opsets else ''}. Scan it without --exhaustive, "
                    "or write a case that gives one input 'sweep: all'."
                )
            if ops and not own:
                raise InputError(
                    f"{op} has no variant with that --dtype and --opset. 'ovcheck ops {op}' lists them."
                )
            variants += own
        if save_cases:
            files.prepare_folder(save_cases)
        session = replace(session, settings=replace(session.settings, exhaustive=exhaustive))
        checked = session.check(variants, "scan")
        code = deliver(session, checked, partial(print_scan, show_all=options.show_all))
        if save_cases:
            case_file.save_cases(save_cases, checked.report, checked.witnesses)
        return code
