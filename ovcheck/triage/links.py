"""Whose tracker a finding belongs in, and the issue that it has there if it is a known fault."""

from collections.abc import Mapping

from msgspec.structs import replace

from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import ONNXRUNTIME_CAUSES
from ovcheck.results.report import Finding, Report, Run
from ovcheck.runtimes.registry import ONNXRUNTIME, Vendor, runtime
from ovcheck.triage.known_cases import upstream_link


def vendor_of(run: Run, finding: Finding) -> Vendor | None:
    """Who can fix the finding. A fault of the graph optimizer is ONNX Runtime's, under any provider."""
    record = runtime(finding.blamed or run.provider)
    if record.in_onnxruntime and finding.cause in ONNXRUNTIME_CAUSES and not finding.only_exposed:
        return ONNXRUNTIME
    return record.vendor


def with_links(report: Report, calls: Mapping[str, Counterexample]) -> Report:
    """The report with a link in each finding whose call has the signs of a known case."""

    def linked(run: Run, finding: Finding) -> Finding:
        vendor = vendor_of(run, finding)
        if vendor is None or finding.id not in calls:
            return finding
        return replace(finding, link=upstream_link(report, vendor, run, finding, calls[finding.id]))

    runs = [replace(run, findings=[linked(run, finding) for finding in run.findings]) for run in report.runs]
    return replace(report, runs=runs)
