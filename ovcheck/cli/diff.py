from pathlib import Path

import click

from ovcheck.cli.exit_codes import ExitCode, complain


@click.command("diff")
@click.argument("old", type=click.Path(path_type=Path), metavar="OLD.json")
@click.argument("new", type=click.Path(path_type=Path), metavar="NEW.json")
@click.option("--quiet", "-q", is_flag=True, help="Print nothing when nothing changed.")
def command(old: Path, new: Path, quiet: bool) -> int:
    """Show what changed between two JSON reports.

    Exits 1 for a new or worse finding, or for lost coverage.
    """
    from ovcheck.baseline.diff import compare
    from ovcheck.cli.standard_output import tolerating_closed_pipe
    from ovcheck.render.terminal.changes import print_changes
    from ovcheck.render.terminal.console import Console
    from ovcheck.results.stored import read_report

    before, after = read_report(old), read_report(new)
    changes = compare(before, after)
    with tolerating_closed_pipe():
        print_changes(Console(), changes, quiet=quiet)
    if (after.errors or not after.complete) and not changes.alarming:
        incomplete = f"{new} is incomplete, so this is no pass."
        complain(f"{new}: {after.errors[0]}" if after.complete else incomplete)
        return ExitCode.NOT_MEASURED
    return ExitCode.FINDINGS if changes.alarming else ExitCode.CLEAN
