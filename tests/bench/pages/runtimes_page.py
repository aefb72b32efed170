"""Writes the measured table of other runtimes. `make runtimes` runs it."""

import re
import sys
from pathlib import Path

from ovcheck.render.run import host_text, versions_text
from ovcheck.results.kinds import SEVERITIES
from ovcheck.results.report import Report
from ovcheck.results.stored import read_report

PAGE = Path(__file__).with_name("runtimes.md")
TABLE = re.compile(r"(?<=<!-- make runtimes -->\n).*(?=<!-- end -->)", re.DOTALL)


def row(report: Report) -> list[object]:
    ((provider, env),) = {(run.provider, run.env) for run in report.runs}
    versions = {name: version for name, version in report.environments[env].items() if name != "python"}
    judged, scanned = {run.op for run in report.runs if run.judged}, {run.op for run in report.runs}
    counts = [sum(fault.severity is severity for fault in report.faults or ()) for severity in SEVERITIES]
    return [f"`{provider}`", versions_text(versions), f"{len(judged)} of {len(scanned)}", *counts]


def table(reports: list[Report]) -> str:
    head = ["Provider", "Version", "Operators", *(severity.value.capitalize() for severity in SEVERITIES)]
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in (head, *map(row, reports))]
    lines.insert(1, "|---" * len(head) + "|")
    return "\n".join([*lines, "", f"Measured on {host_text(reports[0].host)}.", ""])


def main(paths: list[str]) -> None:
    reports = [read_report(Path(path)) for path in paths]
    for path, report in zip(paths, reports, strict=True):
        if report.command != "scan" or report.arguments or not report.complete:
            sys.exit(f"{path} is not the report of a full scan.")
    print(TABLE.sub(lambda match: table(reports), PAGE.read_text(encoding="utf-8")), end="")


if __name__ == "__main__":
    main(sys.argv[1:])
