import sys
from pathlib import Path
from typing import Any

import click

from ovcheck.api.requests import fail_on
from ovcheck.cli import options
from ovcheck.cli.exit_codes import ExitCode, complain
from ovcheck.cli.standard_output import tolerating_closed_pipe


@click.command("diff")
@click.argument("old", type=options.PATH, metavar="OLD.json")
@click.argument("new", type=options.PATH, metavar="NEW.json")
@click.option("--markdown", metavar="FILE", help="Write the changes as Markdown; - is standard output.")
@options.fail_on_option
@options.quiet_option("Print nothing when nothing changed.")
def command(old: Path, new: Path, markdown: str | None, quiet: bool, **values: Any) -> int:
    """Show what changed between two JSON reports.

    Exits 1 for a new or worse finding, or for lost coverage.
    """
    from ovcheck import files
    from ovcheck.api.diffing import diff_reports
    from ovcheck.cli.destinations import check_report_path
    from ovcheck.input_files import InputFiles
    from ovcheck.render.terminal.changes import print_changes
    from ovcheck.render.terminal.console import Console
    from ovcheck.results.stored import read_report

    severity = fail_on(options.arguments_of(values))
    result = diff_reports(read_report(old), read_report(new), severity, str(new))
    if markdown is not None and markdown != options.STANDARD_OUTPUT:
        check_report_path("markdown", markdown, InputFiles({old, new}))
        files.write_whole(Path(markdown), result.markdown())
    with tolerating_closed_pipe():
        if markdown == options.STANDARD_OUTPUT:
            sys.stdout.buffer.write(result.markdown().encode(errors="backslashreplace"))
        else:
            print_changes(Console(), result.shown_changes, quiet=quiet)
    if result.is_pass:
        return ExitCode.CLEAN
    if result.changes.alarming:
        return ExitCode.FINDINGS
    complain(result.doubt)
    return ExitCode.NOT_MEASURED
