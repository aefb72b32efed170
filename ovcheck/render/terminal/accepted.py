"""What became of the accepted list, for a terminal or a cron mail."""

from ovcheck.render.accepted import accepted_lines, accepted_summary
from ovcheck.render.terminal.console import Console
from ovcheck.results.report import Report


def print_accepted(console: Console, report: Report, *, quiet: bool) -> None:
    for label, text in accepted_lines(report):
        console.line(text, "" if label == "gone" else "red", indent=f"{label:<6} ")
    if not quiet:
        console.line(accepted_summary(report), "bold", hang="  ")
