"""Puts the findings that have one root together (docs/judging/faults.md)."""

from typing import NamedTuple

from ovcheck.results.report import Report
from ovcheck.text import grouped
from ovcheck.triage.alike import Member, alike_groups, plainness
from ovcheck.triage.ranking import rank


class OneRoot(NamedTuple):
    """The findings of one fault."""

    id: str
    members: list[Member]  # the plainest of the worst comes first
    other_ids: list[str]  # of the groups that its findings look like


def group_findings(report: Report) -> list[OneRoot]:
    """The report's findings, grouped into faults, with the worst fault first."""
    by_looks = {finding.id: group.id for group in alike_groups(report) for _, finding in group.members}

    def fault_id(member: Member) -> str:
        _, finding = member
        return finding.fault or by_looks[finding.id]

    faults = []
    for members in grouped(sorted(report.findings(), key=plainness), fault_id):
        id_ = fault_id(members[0])
        other_ids = {by_looks[finding.id] for _, finding in members} - {id_}
        faults.append(OneRoot(id_, members, sorted(other_ids)))
    return sorted(faults, key=lambda fault: rank(fault.id, fault.members, report.command))
