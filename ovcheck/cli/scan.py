from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from ovcheck.cli.options import Options, shared_options
from ovcheck.cli.session import open_session
from ovcheck.errors import InputError, SourceLocation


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
    "--save-cases",
    "case_folder",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write a case file for each finding.",
)
@shared_options
def command(
    ops: tuple[str, ...],
    dtype_names: tuple[str, ...],
    opsets: tuple[int, ...],
    exhaustive: bool,
    case_folder: Path | None,
    options: Options,
) -> int:
    """Probe operators with no case file; all of them by default."""
    with open_session(options, tables=False) as session:
        from ovcheck import files
        from ovcheck.casefile.write import save_cases
        from ovcheck.cli.deliver import deliver
        from ovcheck.numerics.dtypes import parse_dtype
        from ovcheck.plan.scan import choose_operators, exhaustive_variants, scan_variants
        from ovcheck.render.terminal.scan import print_scan
        from ovcheck.text import listed

        dtypes = [
            parse_dtype(name, SourceLocation("--dtype")) for text in dtype_names for name in text.split(",")
        ]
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
        if case_folder:
            files.prepare_folder(case_folder)
        session = replace(session, settings=replace(session.settings, exhaustive=exhaustive))
        checked = session.check(variants, "scan")
        code = deliver(session, checked, partial(print_scan, show_all=options.show_all))
        if case_folder:
            save_cases(case_folder, checked.report, checked.counterexamples)
        return code
