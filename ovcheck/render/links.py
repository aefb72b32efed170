"""Stores the upstream link of each finding that is a known fault."""

from collections.abc import Mapping

from msgspec.structs import replace

from ovcheck.render.bug_report import vendor_of
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Finding, Report, Run
from ovcheck.triage.known_cases import upstream_link


def with_links(report: Report, calls: Mapping[str, Counterexample]) -> Report:
    """The report with a link in each finding whose call has the signs of a known case."""

    def linked(run: Run, finding: Finding) -> Finding:
        vendor = vendor_of(run, finding)
        if vendor is None or finding.id not in calls:
            return finding
        return replace(finding, link=upstream_link(report, vendor, run, finding, calls[finding.id]))

    runs = [replace(run, findings=[linked(run, finding) for finding in run.findings]) for run in report.runs]
    return replace(report, runs=runs)
