"""Changes in words, for any format, and their report for a terminal or a cron mail."""

from collections import Counter

from ovcheck.render.run import variants_text
from ovcheck.render.terminal.console import Console
from ovcheck.results.changes import ALARMS, KINDS, Changes
from ovcheck.text import grouped


def change_lines(changes: Changes) -> list[tuple[str, str]]:
    """Each kind with a sentence. Variants that changed alike share one."""
    lines = []
    for alike in grouped(changes.items, lambda c: (c.kind, c.case, c.alternative, c.target, c.text)):
        first = alike[0]
        case = f"{first.case} ({first.alternative})" if first.alternative else first.case
        lines.append((first.kind, f"{case} in {variants_text(alike)}: {first.target} {first.text}"))
    return lines


def change_summary(changes: Changes) -> str:
    counts = Counter(change.kind for change in changes.items)
    parts = [f"{counts[kind]:,} {kind}" for kind in KINDS if counts[kind]]
    if parts:
        return f"Changes: {', '.join(parts)}."
    return "No change in the results." if changes.versions else "No change."


def print_changes(console: Console, changes: Changes, *, quiet: bool) -> None:
    if quiet and not changes.items and not changes.versions:
        return
    for kind, text in change_lines(changes):
        console.line(text, "red" if kind in ALARMS else "", indent=f"{kind:<6} ")
    for text in [*changes.versions, *changes.context]:
        console.line(text, hang="  ")
    console.line(change_summary(changes), "bold")
