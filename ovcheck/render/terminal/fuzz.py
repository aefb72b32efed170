"""The report of `ovcheck fuzz`, for a terminal or a log."""

from ovcheck.render.fault import fault_counts
from ovcheck.render.terminal.console import Console
from ovcheck.render.terminal.faults import print_faults
from ovcheck.render.terminal.run import print_header, print_summary
from ovcheck.results.report import Report

_DETAILED_FAULTS = 10  # each prints its graph, so more would scroll the serious ones away


def print_report(console: Console, report: Report, *, show_all: bool = False) -> None:
    faults = report.faults or []
    detailed = show_all or len(faults) <= _DETAILED_FAULTS
    print_header(console, report)
    print_faults(console, report, every=detailed)
    print_summary(console, report)
    if faults:
        more = "" if detailed else " --all shows each in full."
        console.line(f"{fault_counts(faults)}.{more}", "bold", hang="  ")
