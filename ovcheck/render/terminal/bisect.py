"""The report of `ovcheck bisect`, for a terminal or a log."""

from collections.abc import Sequence

from ovcheck.render.run import host_text, statuses
from ovcheck.render.terminal.console import Console
from ovcheck.render.terminal.faults import severity_style
from ovcheck.render.timeline import conclusion, search_summary, stretches
from ovcheck.results.kinds import Presence, Severity
from ovcheck.results.report import Report, any_judged
from ovcheck.results.timeline import TriedRelease
from ovcheck.text import grouped, listed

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
    _print_unchecked(console, report)
    _print_unsupported(console, report)
    console.line()
    console.line(search_summary(report, report.releases), "bold", hang="  ")


def _print_unchecked(console: Console, report: Report) -> None:
    """Prints the runs that were not checked. If there are timelines, only of cases that no release judged."""
    for runs in grouped(report.runs, lambda run: (run.case, run.provider)):
        if report.bisect and any_judged(runs):
            continue
        for _, text in statuses([run for run in runs if not run.judged]):
            console.line(f"{runs[0].case}: {text}", "yellow", indent="- ")


def _print_unsupported(console: Console, report: Report) -> None:
    """Prints what a provider does not support. Such a fault has no timeline, but counts for the exit code."""
    unsupported = (fault for fault in report.faults or () if fault.severity is Severity.UNSUPPORTED)
    for same in grouped(unsupported, lambda fault: (fault.provider, fault.title)):
        text = f"Not supported by {listed(fault.target for fault in same)}: {same[0].title}"
        console.line(text, "yellow", indent="- ")


def _print_releases(console: Console, releases: Sequence[TriedRelease]) -> None:
    for status, text in stretches(releases):
        console.line(text, _STYLES[status], indent="    ", hang=" " * 17)
