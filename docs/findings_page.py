"""Prints docs/findings.md from the JSON report of a full `ovcheck scan`."""

import sys
from pathlib import Path

from ovcheck.render.fault import MEANINGS, fault_counts
from ovcheck.render.finding import FindingText
from ovcheck.render.markdown_escape import text as escape
from ovcheck.render.run import host_text, versions_text
from ovcheck.results.kinds import Severity
from ovcheck.results.report import Fault, Report
from ovcheck.results.stored import read_report
from ovcheck.text import clipped, counted, grouped

HEAD = """\
# Findings

A full scan of {operators} has {findings}, in {faults}.
[Faults](faults.md) explains the severities.
`ovcheck scan OP` shows an operator's faults with their exact inputs.

Measured with ovcheck {report.ovcheck}, {versions}, on {host}.
Each instruction set has kernels of its own, so another processor has some
[other faults](scan.md#instruction-sets).
`make findings` writes this page."""


def row(report: Report, fault: Fault) -> str:
    _, finding = report.members(fault)[0]
    detail = finding.convention or clipped(FindingText(finding).example, 240)
    cells = [fault.target, fault.title, *[detail] * (fault.severity is not Severity.UNSUPPORTED)]
    return f"| {' | '.join(map(escape, cells))} | `{fault.id}` |"


def main(path: str) -> None:
    report = read_report(Path(path))
    if not report.complete or report.command != "scan" or report.faults is None:
        sys.exit("give the complete report of a scan by this release")
    facts = {
        "operators": counted(len({run.op for run in report.runs}), "operator"),
        "findings": counted(len(report.findings()), "finding"),
        "versions": versions_text(report.environments["default"]),
    }
    print(
        HEAD.format(report=report, faults=fault_counts(report.faults), host=host_text(report.host), **facts)
    )
    for faults in grouped(report.faults, lambda fault: fault.severity):
        severity = faults[0].severity
        detail = {Severity.CONVENTION: ["Why"], Severity.UNSUPPORTED: []}.get(severity, ["Example"])
        columns = ["Provider", "Fault", *detail, "Id"]
        print(f"\n## {severity.capitalize()}\n\n{MEANINGS[severity].capitalize()}.\n")
        print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
        for fault in sorted(faults, key=lambda fault: (fault.target, fault.title)):
            print(row(report, fault))


if __name__ == "__main__":
    main(sys.argv[1])
