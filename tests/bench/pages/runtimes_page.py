"""Prints docs/results/runtimes.md with a new table of full scans. `make runtimes` runs it."""

import re
import sys
from pathlib import Path

from ovcheck.render.run import host_text, versions_text
from ovcheck.results.kinds import SEVERITIES
from ovcheck.results.report import Report
from ovcheck.results.stored import read_report
from tests.bench.pages.parts import day_written, table

PAGE = Path(__file__).parents[3] / "docs" / "results" / "runtimes.md"
MEASURED_PART = re.compile(r"(?<=<!-- make runtimes -->\n).*(?=<!-- end -->)", re.DOTALL)
COLUMNS = ["Provider", "Version", "Operators", *(severity.value.capitalize() for severity in SEVERITIES)]


def row(report: Report) -> list[object]:
    """The cells for the full scan of one provider."""
    ((provider, env),) = {(run.provider, run.env) for run in report.runs}
    versions = {name: version for name, version in report.environments[env].items() if name != "python"}
    judged = {run.op for run in report.runs if run.judged}
    scanned = {run.op for run in report.runs}
    severities = [fault.severity for fault in report.faults or ()]
    counts = [severities.count(severity) for severity in SEVERITIES]
    return [f"`{provider}`", versions_text(versions), f"{len(judged)} of {len(scanned)}", *counts]


def main(paths: list[Path]) -> None:
    reports = [read_report(path) for path in paths]
    for path, report in zip(paths, reports, strict=True):
        if report.command != "scan" or report.arguments or not report.complete:
            sys.exit(f"{path} is not the report of a full scan.")
    scans = table(COLUMNS, [row(report) for report in reports])
    measured = f"{scans}\n\nMeasured on {day_written(paths[0])}, on {host_text(reports[0].host)}.\n"
    print(MEASURED_PART.sub(lambda match: measured, PAGE.read_text(encoding="utf-8")), end="")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
