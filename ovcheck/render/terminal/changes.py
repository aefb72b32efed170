"""Changes, for a terminal or a cron mail."""

from ovcheck.render.changes import change_lines, change_summary, context_lines, without_accepted_changes
from ovcheck.render.terminal.console import Console
from ovcheck.results.kinds import ALARMS
from ovcheck.results.report import Changes


def print_changes(console: Console, changes: Changes, *, quiet: bool) -> None:
    changes = without_accepted_changes(changes) if quiet else changes
    if quiet and not changes.items and not changes.versions:
        return
    console.line(change_summary(changes), "bold", hang="  ")
    for text in context_lines(changes):
        console.line(text, hang="  ")
    for kind, text in change_lines(changes):
        console.line(text, "red" if kind in ALARMS else "", indent=f"{kind:<6} ")
