import sys
from pathlib import Path

import click

from ovcheck.cli.exit_codes import ExitCode, complain
from ovcheck.cli.options import PATH, fail_on_option
from ovcheck.results.kinds import Severity


@click.command("diff")
@click.argument("old", type=PATH, metavar="OLD.json")
@click.argument("new", type=PATH, metavar="NEW.json")
@click.option("--markdown", metavar="FILE", help="Write the changes as Markdown; - is standard output.")
@fail_on_option
@click.option("--quiet", "-q", is_flag=True, help="Print nothing when nothing changed.")
def command(old: Path, new: Path, markdown: str | None, fail_on: Severity, quiet: bool) -> int:
    """Show what changed between two JSON reports.

    Exits 1 for a new or worse finding, or for lost coverage.
    """
    from msgspec.structs import replace

    from ovcheck import files
    from ovcheck.baseline.diff import compare
    from ovcheck.cli.destinations import STANDARD_OUTPUT, check_report_path
    from ovcheck.cli.standard_output import tolerating_closed_pipe
    from ovcheck.input_files import InputFiles
    from ovcheck.render.evidence import no_pass_reasons
    from ovcheck.render.fault import with_faults
    from ovcheck.render.markdown_changes import render_changes
    from ovcheck.render.own_versions import with_own_versions
    from ovcheck.render.terminal.changes import print_changes
    from ovcheck.render.terminal.console import Console
    from ovcheck.results.evidence import is_pass
    from ovcheck.results.stored import read_report

    before, after = (with_faults(read_report(path)) for path in (old, new))
    changes = compare(before, replace(after, fail_on=fail_on))
    changes = with_own_versions(replace(after, changes=changes)).changes or changes
    standing = replace(after, fail_on=fail_on, changes=changes, accepted=None)
    errors = [f"{new}: {error}" for error in [*after.errors, *no_pass_reasons(standing)][:1]]
    warning = "".join(errors) if after.complete else f"{new} is incomplete, so this is no pass."
    page = ""
    if markdown is not None:
        from ovcheck.render.public import published_changes

        page = render_changes(*published_changes(before, after, changes, warning))
        if markdown != STANDARD_OUTPUT:
            check_report_path("markdown", markdown, InputFiles({old, new}))
            files.write_whole(Path(markdown), page)
    with tolerating_closed_pipe():
        if markdown == STANDARD_OUTPUT:
            sys.stdout.buffer.write(page.encode(errors="backslashreplace"))
        else:
            print_changes(Console(), changes, quiet=quiet)
    if is_pass(standing):
        return ExitCode.CLEAN
    if changes.alarming:
        return ExitCode.FINDINGS
    complain(warning)
    return ExitCode.NOT_MEASURED
