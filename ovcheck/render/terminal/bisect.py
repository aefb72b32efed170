"""The report of `ovcheck bisect`, for a terminal or a log."""

from collections.abc import Sequence

from ovcheck.render.run import host_text, statuses
from ovcheck.render.terminal.console import Console
from ovcheck.render.terminal.faults import severity_style
from ovcheck.render.timeline import conclusion, search_summary, stretches
from ovcheck.results.kinds import Presence
from ovcheck.results.report import Report
from ovcheck.results.timeline import TriedRelease

_STYLES = {Presence.FAILS: "red", Presence.PASSES: "green", Presence.UNCHECKED: "yellow"}


def print_report(console: Console, report: Report, *, show_all: bool = False) -> None:
    assert report.releases is not None
    console.line(f"ovcheck {report.ovcheck}, {host_text(report.host)}", "dim", hang="  ")
    for item in report.bisect or ():
        console.line()
        line = f"{item.severity.capitalize()} fault of {item.provider}: {item.title} [{item.fault}]"
        console.line(line, severity_style(item.severity), indent=f"{console.fault_mark} ")
        _print_releases(console, item.releases)
        console.line(conclusion(item, report.releases), "bold", indent="  ")
    if not report.bisect:
        _print_releases(console, report.releases.unchecked)
        for _, text in statuses([run for run in report.runs if not run.judged]):
            console.line(text, "yellow", indent="- ")
    console.line()
    console.line(search_summary(report, report.releases), "bold", hang="  ")


def _print_releases(console: Console, releases: Sequence[TriedRelease]) -> None:
    for status, text in stretches(releases):
        console.line(text, _STYLES[status], indent="    ", hang=" " * 17)
