"""Puts a finding with those of the provider that is to blame for it."""

from msgspec.structs import replace

from ovcheck.results.report import Report
from ovcheck.triage.alike import alike_groups


def ids_as_blamed(report: Report) -> dict[str, str]:
    """The id that each finding with `blamed` has by its looks, as if that provider had given it."""
    blamed = {finding.id for _, finding in report.findings() if finding.blamed}
    if not blamed:
        return {}
    runs = []
    for run in report.runs:  # each keeps its position, by which a merged report knows its command
        findings = [finding for finding in run.findings if finding.blamed]
        runs.append(replace(run, provider=findings[0].blamed, findings=findings) if findings else run)
    groups = alike_groups(replace(report, runs=runs))
    return {finding.id: group.id for group in groups for _, finding in group.members if finding.id in blamed}
